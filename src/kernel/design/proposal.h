/* Fits the importance proposal of the bounds to an episode's data. The bounds hold only if it never
 * sees the truth. One sampler may lose the mode that holds it, so several can pool their
 * particles. */
#ifndef NK_DESIGN_PROPOSAL_H
#define NK_DESIGN_PROPOSAL_H

#include "kernel/design/episode_posterior.h"
#include "kernel/design/mixture.h"

/* Up to twice the fewest samplers run, until the two highest log evidences are within
 * NK_EVIDENCE_AGREEMENT. Many more do while the best fits the data badly. */
enum { NK_MAX_RUNS = 200 };
#define NK_EVIDENCE_AGREEMENT 3.0

/* Gives a share of the pool's lanes to particles of the update's set, and leaves them equally
 * weighted. */
NESTOR_INLINE void nk_add_to_pool(NkInnerUpdate *update, NkParticleSet pool, double share) {
    NkParticleSet set = update->set;
    const int *ancestor = update->scratch->ancestor;
    const uint64_t seed = nestor_random_seed(&update->stream);
    nk_systematic_resample(set.weight, set.size, nestor_random_uniform(&update->stream),
                           update->scratch->ancestor, set.size);
    NK_SCALAR_LANES (lane, set.size) {
        pool.weight[lane] = 1.0 / set.size;
        if (nestor_uniform64(nk_splitmix_at(seed, lane)) > share)
            continue;
        for (int i = 0; i < NK_UNKNOWNS; i++)
            NK_CELL(pool.unconstrained, i, set.size, lane) =
                NK_CELL(set.unconstrained, i, set.size, ancestor[lane]);
    }
    nk_sync();
}

/* Whether the data fit the set far worse than data that one of its particles simulates. Samplers
 * that agree may all have ended in the same poor mode. */
NESTOR_NOINLINE bool nk_fits_badly(const NkInnerUpdate *update) {
    const NkModelArgs *model = update->model;
    NkParticleSet set = update->set;
    NkParameters parameters =
        nk_inner_parameters(&model->problem, set, nk_draw_index(set.weight, set.size, 0.5));
    double shortfall = 0;
    NK_LANES_SUM (step, update->last + 1, shortfall) {
        if (step < update->first)
            continue;
        NkBlockInputs inputs = nk_observation_inputs(model, update->row, step);
        NkCall call = {nk_observation_block(step), step, &inputs, &parameters};
        NestorStream stream = nk_lane_stream(&update->stream, step);
        NkTrace simulated;
        NkTrace scored;
        nk_trace(&call, &stream, NULL, &simulated);
        nk_trace(&call, NULL, simulated.fields, &scored);
        shortfall += scored.log_density;
        nk_trace(&call, NULL, nk_observation(&model->paths, update->row, step), &scored);
        shortfall -= scored.log_density;
    }
    return shortfall > 10 + 5 * sqrt((double)update->last * NK_OBSERVED_SIZE);
}

/* Returns false after a fault. */
NESTOR_INLINE bool nk_fit_proposal(const NkBoundsArgs *args, NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    NkParticleSet pool = nk_replicated_set(args->set, 2 * nk_team_index() + 1, set.size,
                                           nk_replicas(update->scratch));
    double best = -1e300;
    double second = -INFINITY;
    double pooled = 0; /* the runs' total weight, relative to the best's */
    int most = args->runs > 1 ? NK_MAX_RUNS : 1;
    bool settled = false;
    bool best_fits = true;
    for (int run = 0; run < args->runs || (run < most && !settled); run++) {
        nk_inner_from_prior(update, &update->stream);
        update->log_evidence = nk_inner_condition_on_targets(update);
        if (run == 0)
            nk_fit_ellipsoid(nk_ellipsoid(update->scratch, NK_PRIOR_ELLIPSOID), set.unconstrained,
                             set.weight, set.size, 1);
        NkConditioning result = nk_condition_on_episode(update, nk_steps_together(update, run));
        if (result == NK_FAULTED)
            return false;
        if (most == 1)
            break;
        /* The estimates of the evidence are noisy, so a run's weight is only the square root. */
        double log_evidence =
            result == NK_EXPLAINED ? nestor_max(update->log_evidence, -1e299) : -1e299;
        second = nestor_max(second, nestor_min(best, log_evidence));
        pooled *= exp(0.5 * nestor_min(best - log_evidence, 0));
        if (NK_HIDDEN_SIZE == 0 && log_evidence > best)
            best_fits = !nk_fits_badly(update);
        best = nestor_max(best, log_evidence);
        settled = best_fits && (best - second < NK_EVIDENCE_AGREEMENT || run + 1 >= 2 * args->runs);
        double weight = exp(0.5 * (log_evidence - best));
        pooled += weight;
        nk_add_to_pool(update, pool, weight / pooled);
    }
    update->set = most == 1 ? set : pool;
    nk_fit_mixture(update);
    update->set = set;
    return true;
}

#endif
