#include "smc/fit/missed_modes.h"

#include "comm/comm.h"
#include "smc/fit/mode_search.h"

enum { MAX_CANDIDATES = 128, PROPOSAL_DRAWS = 256, MIN_SEARCH_PARTICLES = 32 };

/* The search's estimate of a mode's mass can be far out, so it rules out only a mode that has less
 * than this fraction of the evidence. */
static const double MIN_ROUGH_MASS = 1e-5;

static const double MIN_MASS = 0.002, MAX_STANDARD_ERRORS = 4;

/* By Markov's inequality, importance sampling overestimates the evidence by this factor with a
 * probability below its reciprocal. */
static const double MAX_EVIDENCE_RATIO = 1e4;

typedef enum { MODE_MISSED, MODE_COVERED, MODE_NEGLIGIBLE } ModeStatus;

/* The overlap of the posterior with a candidate distribution can be estimated from the draws of
 * either. If the candidate's draws give more, it covers mass that the posterior's draws lack. */
static Status test_candidate(LogPosterior *posterior, PointGroup *points, CheckedDraws draws,
                             StudentMixture candidate, ModeStatus *status) {
    SCOPED_ARENA(arena);
    double log_evidence = draws.log_evidence.value + 3 * draws.log_evidence.standard_error;
    int count = draws.sample.draws.count;
    double *ratio = ARENA_NEW(&arena, double, count + PROPOSAL_DRAWS);
    double *terms = ARENA_NEW(&arena, double, count + PROPOSAL_DRAWS);
    draws.sample.proposal = (StudentMixture[]){candidate, candidate};
    bridge_ratios_at_draws(posterior, points, draws.sample, ratio);
    MeanSd by_draws = bridge_terms(ratio, count, log_evidence, -1, terms);
    TRY(bridge_ratios_at_proposals(posterior, points, draws.sample, PROPOSAL_DRAWS, ratio));
    MeanSd by_candidate = bridge_terms(ratio, PROPOSAL_DRAWS, log_evidence, 1, terms);
    /* Draws that all miss the candidate have terms that do not vary. So their variance is taken to
     * be at least what the candidate's own terms imply for a correct sample. */
    double variance = fmax(pow(by_draws.sd, 2), by_candidate.mean * (1 - 2 * by_candidate.mean) -
                                                    pow(by_candidate.sd, 2));
    double error = sqrt(variance / draws.ess + pow(by_candidate.sd, 2) / PROPOSAL_DRAWS);
    bool missed = by_candidate.mean - by_draws.mean > MIN_MASS + MAX_STANDARD_ERRORS * error ||
                  sample_log_mean_exp((Sample){ratio, PROPOSAL_DRAWS, 1}).value >
                      log_evidence + log(MAX_EVIDENCE_RATIO);
    *status = missed ? MODE_MISSED : by_candidate.mean > MIN_MASS ? MODE_COVERED : MODE_NEGLIGIBLE;
    comm_broadcast(status, sizeof *status);
    return STATUS_OK;
}

static const double *best_draw(BridgeSample sample) {
    int best = 0;
    for (int i = 0; i < sample.draws.count; i++)
        best = sample.log_likelihood[i] > sample.log_likelihood[best] ? i : best;
    return NK_ROW(sample.draws.unconstrained, best, sample.draws.stride);
}

static void select_modes(StudentMixture candidates, const ModeStatus *status,
                         StudentMixture modes) {
    student_mixture_clear(modes);
    for (ModeStatus wanted = MODE_MISSED; wanted < MODE_NEGLIGIBLE; wanted++)
        for (int i = 0; i < student_mixture_count(candidates); i++)
            if (status[i] == wanted)
                student_mixture_add_from(modes, candidates, i);
}

static Status find(Inference *inference, CheckedDraws draws, StudentMixture modes, bool *missed) {
    SCOPED_ARENA(arena);
    Memory memory = {.arena = &arena, .backend = inference->backend};
    int size = inference->problem->unknowns;
    LogPosterior posterior = log_posterior_create(&memory, inference, PROPOSAL_DRAWS / NK_VECTOR);
    PointGroup *points = log_posterior_points(&memory, &posterior);
    /* A component takes size^2 values, and in many dimensions few maxima get a Hessian anyway. */
    int capacity = size <= 32 ? MAX_CANDIDATES : MAX_CANDIDATES / 4;
    StudentMixture candidates = student_mixture_create(&memory, size, capacity);
    /* Smaller filters are enough to locate a mode. */
    posterior.particles =
        round_up_to_vector(fmax(draws.state_particles / 4.0, MIN_SEARCH_PARTICLES));
    TRY(mode_search(&posterior, points, best_draw(draws.sample),
                    draws.log_evidence.value + log(MIN_ROUGH_MASS), candidates));
    posterior.particles = draws.state_particles;
    for (int i = 0; i < student_mixture_count(modes); i++)
        student_mixture_add_from(candidates, modes, i);
    ModeStatus status[MAX_CANDIDATES] = {0};
    StudentMixture some = student_mixture_create(&memory, size, capacity);
    for (int i = 0; i < student_mixture_count(candidates); i++) {
        student_mixture_clear(some);
        student_mixture_add_from(some, candidates, i);
        TRY(test_candidate(&posterior, points, draws, some, &status[i]));
        *missed |= status[i] == MODE_MISSED;
    }
    /* Many small modes may each lack too little to show, so they are also tested together. */
    select_modes(candidates, status, some);
    ModeStatus pooled = MODE_COVERED;
    if (!*missed && student_mixture_count(some) > 2)
        TRY(test_candidate(&posterior, points, draws, some, &pooled));
    *missed |= pooled == MODE_MISSED;
    if (*missed)
        select_modes(candidates, status, modes);
    return STATUS_OK;
}

/* Filters that fail far from the posterior say nothing about the model, so they are not counted. */
Status missed_modes_find(Inference *inference, CheckedDraws draws, StudentMixture modes,
                         bool *missed) {
    *missed = false;
    FilterFailures failures = inference->failures;
    Status status =
        inference->problem->unknowns > 0 ? find(inference, draws, modes, missed) : STATUS_OK;
    inference->failures = failures;
    return status;
}
