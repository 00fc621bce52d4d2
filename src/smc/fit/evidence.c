#include "smc/fit/evidence.h"

#include "numerics/mcmc_diagnostics.h"

typedef struct {
    double *at_draws, *at_proposals;
} LogRatios;

MeanSd bridge_terms(const double *log_ratio, int count, double log_evidence, double sign,
                    double *terms) {
    for (int i = 0; i < count; i++)
        terms[i] = 1 / (1 + exp(sign * (log_evidence - log_ratio[i])));
    return sample_mean_sd((Sample){terms, (size_t)count, 1});
}

void bridge_ratios_at_draws(const LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                            double *log_ratio) {
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    for (int group = 0; group < lanes_groups(bridge.draws.count); group++) {
        NkRange range = nk_subrange(group, NK_VECTOR, bridge.draws.count);
        lanes_load(posterior->inference->problem->unknowns,
                   NK_ROW(bridge.draws.unconstrained, range.first, bridge.draws.stride),
                   bridge.draws.stride, range.count, points->unconstrained);
        log_posterior_evaluate_prior(posterior, points, 0);
        Lanes log_proposal = student_mixture_log_density(
            bridge.proposal[range.first >= bridge.split], points->unconstrained, scratch);
        for (int lane = 0, i = range.first; lane < range.count; lane++, i++)
            log_ratio[i] =
                bridge.log_likelihood[i] + points->log_prior.at[lane] - log_proposal.at[lane];
    }
}

Status bridge_ratios_at_proposals(LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                                  int count, double *log_ratio) {
    const Inference *inference = posterior->inference;
    int size = inference->problem->unknowns;
    SCOPED_ARENA(arena);
    double *proposed = ARENA_NEW(&arena, double, (size_t)count *(size_t)size);
    double *log_density = ARENA_NEW(&arena, double, count);
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int group = 0; group < lanes_groups(count); group++) {
        NkRange range = nk_subrange(group, NK_VECTOR, count);
        StudentMixture proposal = bridge.proposal[range.first >= bridge.split];
        student_mixture_draw(proposal, &stream, points->unconstrained, scratch);
        Lanes log_proposal = student_mixture_log_density(proposal, points->unconstrained, scratch);
        lanes_store(size, points->unconstrained, NK_ROW(proposed, range.first, size), (size_t)size,
                    range.count);
        for (int lane = 0; lane < range.count; lane++)
            log_ratio[range.first + lane] = -log_proposal.at[lane];
    }
    TRY(log_posterior_densities(posterior, points, (Draws){proposed, (size_t)size, count},
                                log_density, NULL));
    add_doubles(log_ratio, 1, log_density, (size_t)count);
    return STATUS_OK;
}

static LogMean solve_fixed_point(BridgeSample bridge, LogRatios ratios, double *terms) {
    int count = bridge.draws.count;
    double log_evidence = sample_mean_sd((Sample){ratios.at_draws, (size_t)count, 1}).mean;
    MeanSd proposals = {0, 0};
    MeanSd draws = {0, 0};
    double change = INFINITY;
    for (int iteration = 0; iteration < 1000 && fabs(change) > 1e-6; iteration++) {
        proposals = bridge_terms(ratios.at_proposals, count, log_evidence, 1, terms);
        draws = bridge_terms(ratios.at_draws, count, log_evidence, -1, terms);
        /* A half step keeps the iteration from oscillating when the two samples overlap little. */
        change = log(proposals.mean / draws.mean);
        log_evidence += (proposals.mean < 0.1 ? 0.5 : 1) * change;
    }
    double ess = fmin(clusters_ess((Clusters){bridge.cluster, count}, terms), count);
    return (LogMean){log_evidence, sqrt(pow(proposals.sd / proposals.mean, 2) / count +
                                        pow(draws.sd / draws.mean, 2) / ess)};
}

Status evidence_by_bridge(LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                          LogMean *evidence) {
    SCOPED_ARENA(arena);
    int count = bridge.draws.count;
    LogRatios ratios = {ARENA_NEW(&arena, double, count), ARENA_NEW(&arena, double, count)};
    bridge_ratios_at_draws(posterior, points, bridge, ratios.at_draws);
    TRY(bridge_ratios_at_proposals(posterior, points, bridge, count, ratios.at_proposals));
    *evidence = solve_fixed_point(bridge, ratios, ARENA_NEW(&arena, double, count));
    return STATUS_OK;
}
