#include "smc/fit/missed_modes.h"

#include "comm/comm.h"
#include "kernel/model/unconstrained.h"
#include "smc/fit/laplace.h"
#include "smc/fit/smc2.h"

enum { MAX_CANDIDATES = 16, PROPOSAL_DRAWS = 256 };

/* A Laplace approximation can be far out, so it rules out only a mode that has less than this
 * fraction of the evidence. */
static const double MIN_LAPLACE_MASS = 1e-5;

/* A candidate whose overlap with the draws is larger needs no test. Its maximum is 1/2. */
static const double COVERED_OVERLAP = 0.1;

static const double MIN_MISSED_MASS = 0.002, MAX_STANDARD_ERRORS = 4;

/* An importance sampler's mean weight exceeds the evidence by this factor less than once in as many
 * runs, by Markov's inequality. */
static const double MAX_EVIDENCE_RATIO = 1e4;

static bool has_gradient(const Inference *inference) {
    bool has_counts = false;
    for (int i = 0; i < inference->problem->unknowns; i++)
        has_counts |= nk_is_count(inference->problem->prior[i]);
    return !has_counts && !inference_is_noisy(inference);
}

/* The overlap of the posterior with a candidate can be estimated from the draws of either. If the
 * candidate's draws give more, it covers mass that the posterior's draws lack. */
static Status test_candidate(Arena *arena, LogPosterior *posterior, PointGroup *points,
                             CheckedDraws draws, bool *covered, bool *missed) {
    double log_evidence = draws.log_evidence.value + 3 * draws.log_evidence.standard_error;
    int count = draws.sample.draws.count;
    double *ratio = ARENA_NEW(arena, double, count + PROPOSAL_DRAWS);
    double *terms = ARENA_NEW(arena, double, count + PROPOSAL_DRAWS);
    bridge_ratios_at_draws(posterior, points, draws.sample, ratio);
    MeanSd by_draws = bridge_terms(ratio, count, log_evidence, -1, terms);
    *covered = comm_any(by_draws.mean > COVERED_OVERLAP);
    *missed = false;
    if (*covered)
        return STATUS_OK;
    TRY(bridge_ratios_at_proposals(posterior, points, draws.sample, PROPOSAL_DRAWS, ratio));
    MeanSd by_candidate = bridge_terms(ratio, PROPOSAL_DRAWS, log_evidence, 1, terms);
    /* The draws may all be far from the candidate, and then their terms do not vary. But if the
     * draws are right, their mean square is that of t (1 - t) over the candidate's terms t. */
    double variance = fmax(pow(by_draws.sd, 2),
                           by_candidate.mean * (1 - by_candidate.mean) - pow(by_candidate.sd, 2));
    double error = sqrt(variance / draws.ess + pow(by_candidate.sd, 2) / PROPOSAL_DRAWS);
    *missed = comm_any(by_candidate.mean - by_draws.mean >
                           MIN_MISSED_MASS + MAX_STANDARD_ERRORS * error ||
                       sample_log_mean_exp((Sample){ratio, PROPOSAL_DRAWS, 1}).value >
                           log_evidence + log(MAX_EVIDENCE_RATIO));
    return STATUS_OK;
}

static Status find(Inference *inference, CheckedDraws draws, StudentMixture modes, bool *missed) {
    SCOPED_ARENA(arena);
    Memory memory = {.arena = &arena, .backend = inference->backend};
    int size = inference->problem->unknowns;
    LogPosterior posterior = log_posterior_create(&memory, inference, PROPOSAL_DRAWS / NK_VECTOR);
    posterior.particles = draws.state_particles;
    PointGroup *points = log_posterior_points(&memory, &posterior);
    StudentMixture candidates = student_mixture_create(&memory, size, MAX_CANDIDATES);
    TRY(has_gradient(inference)
            ? laplace_find_modes(&posterior, points, draws.sample.draws,
                                 draws.log_evidence.value + log(MIN_LAPLACE_MASS), candidates)
            : smc2_pilot(inference, draws.state_particles, candidates));
    StudentMixture candidate = student_mixture_create(&memory, size, 1);
    draws.sample.proposal = (StudentMixture[]){candidate, candidate};
    bool covered[MAX_CANDIDATES] = {false};
    bool lacking[MAX_CANDIDATES] = {false};
    for (int i = 0; i < student_mixture_count(candidates); i++) {
        clear_doubles(candidate.values, student_mixture_length(candidate));
        student_mixture_add_from(candidate, candidates, i);
        TRY(test_candidate(&arena, &posterior, points, draws, &covered[i], &lacking[i]));
        *missed |= lacking[i];
    }
    for (int i = 0, added = 0; *missed && i < 2 * MAX_CANDIDATES && added < MAX_MODES; i++)
        if ((i < MAX_CANDIDATES ? lacking : covered)[i % MAX_CANDIDATES]) {
            student_mixture_add_from(modes, candidates, i % MAX_CANDIDATES);
            added++;
        }
    return STATUS_OK;
}

/* Filters that fail far from the posterior say nothing about the model, so they are not counted. */
Status missed_modes_find(Inference *inference, CheckedDraws draws, StudentMixture modes,
                         bool *missed) {
    *missed = false;
    if (inference->problem->unknowns == 0)
        return STATUS_OK;
    FilterFailures failures = inference->failures;
    Status status = find(inference, draws, modes, missed);
    inference->failures = failures;
    return status;
}
