#include "smc/fit/evidence.h"

#include "numerics/mcmc_diagnostics.h"

/* log(unnormalised posterior / proposal), at [count] posterior draws and [count] proposal draws. */
typedef struct {
    double *at_draws, *at_proposals;
} Ratios;

/* Sets terms[count] to the logistic of sign x (log_ratio - log_evidence). */
static Spread overlap(const double *log_ratio, int count, double level, double sign,
                      double *terms) {
    for (int i = 0; i < count; i++)
        terms[i] = 1 / (1 + exp(sign * (level - log_ratio[i])));
    return sample_spread((Sample){terms, (size_t)count, 1});
}

static Status find_ratios(Arena *arena, LogPosterior *posterior, Points *points, Bridge bridge,
                          Ratios ratios) {
    const Inference *inference = posterior->inference;
    int size = inference->problem->unknowns;
    int count = bridge.draws.count;
    int groups = lanes_groups(count);
    double *proposed = ARENA_NEW(arena, double, (size_t)count *(size_t)size);
    Lanes *scratch = ARENA_NEW(arena, Lanes, 2 * size);
    Lanes *result = ARENA_NEW(arena, Lanes, groups * LOG_PARTS);
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int group = 0; group < groups; group++) {
        NkRange own = nk_piece(group, NK_VECTOR, count);
        StudentMixture proposal = bridge.proposal[own.first >= bridge.middle];
        lanes_load(size, NK_ROW(bridge.draws.position, own.first, bridge.draws.stride),
                   bridge.draws.stride, own.count, points->position);
        log_posterior_evaluate_prior(posterior, points, 0);
        Lanes at_draws = student_mixture_log_density(proposal, points->position, scratch);
        student_mixture_draw(proposal, &stream, points->position, scratch);
        Lanes at_proposals = student_mixture_log_density(proposal, points->position, scratch);
        lanes_store(size, points->position, NK_ROW(proposed, own.first, size), (size_t)size,
                    own.count);
        for (int lane = 0, i = own.first; lane < own.count; lane++, i++) {
            ratios.at_draws[i] =
                bridge.log_likelihood[i] + points->log_prior.at[lane] - at_draws.at[lane];
            ratios.at_proposals[i] = -at_proposals.at[lane];
        }
    }
    TRY(log_posterior_each(posterior, points, (Positions){proposed, (size_t)size, count}, false,
                           result));
    for (int i = 0; i < count; i++)
        for (int part = 0; part < LOG_PARTS; part++)
            ratios.at_proposals[i] +=
                NK_CELL(result, i / NK_VECTOR, LOG_PARTS, part).at[i % NK_VECTOR];
    return STATUS_OK;
}

static LogMean solve(Bridge bridge, Ratios ratios, double *terms) {
    int count = bridge.draws.count;
    double level = sample_spread((Sample){ratios.at_draws, (size_t)count, 1}).mean;
    Spread proposals = {0, 0};
    Spread draws = {0, 0};
    double change = INFINITY;
    for (int round = 0; round < 1000 && fabs(change) > 1e-6; round++) {
        proposals = overlap(ratios.at_proposals, count, level, 1, terms);
        draws = overlap(ratios.at_draws, count, level, -1, terms);
        /* A half step keeps the iteration from oscillating when the two samples overlap little. */
        change = log(proposals.mean / draws.mean);
        level += (proposals.mean < 0.1 ? 0.5 : 1) * change;
    }
    double effective =
        fmin(clusters_effective_size((Clusters){bridge.cluster, count}, terms), count);
    return (LogMean){level, sqrt(pow(proposals.sd / proposals.mean, 2) / count +
                                 pow(draws.sd / draws.mean, 2) / effective)};
}

Status evidence_by_bridge(LogPosterior *posterior, Points *points, Bridge bridge,
                          LogMean *evidence) {
    Arena arena = {0};
    int count = bridge.draws.count;
    Ratios ratios = {ARENA_NEW(&arena, double, count), ARENA_NEW(&arena, double, count)};
    Status status = find_ratios(&arena, posterior, points, bridge, ratios);
    if (status == STATUS_OK)
        *evidence = solve(bridge, ratios, ARENA_NEW(&arena, double, count));
    arena_release(&arena);
    return status;
}
