/* The belief from which lookahead chooses. The unknowns are moved by Metropolis steps, as in IBIS.
 * If the hidden state is random, each particle carries a small filter, which makes this SMC^2. With
 * no unknowns it is a bootstrap filter. */
#ifndef NK_LOOKAHEAD_POSTERIOR_H
#define NK_LOOKAHEAD_POSTERIOR_H

#include "kernel/design/episode_posterior.h"
#include "kernel/design/inner_filter.h"
#include "kernel/lookahead/lookahead_args.h"

/* Restarts from the prior that are tried for an observation that no particle explains. */
enum { NK_MAX_RESTARTS = 8 };

/* A restart replaces the set if its mean log posterior is this much higher. */
#define NK_RESTART_MARGIN 3.0

/* An observation is an outlier if it lowers the mean log posterior by this much, and as much again
 * for each field. That is about 12 sds for one field, and no choice of units explains it. */
#define NK_OUTLIER_DROP 36.0

/* Conditions the set on the update's last step. Returns the realised information, or NaN if no
 * particle explains the observation. */
NESTOR_INLINE double nk_posterior_update(NkInnerUpdate *update) {
    double realised = 0;
    if (NK_UNKNOWNS > 0) {
        nk_condition(update, &realised);
        return realised;
    }
    if (nk_ess_is_low(update->set))
        nk_belief_resample(update);
    nk_predict_and_score(update);
    NkReweighting reweighting = nk_belief_reweight(update);
    return reweighting.mean_log_likelihood - reweighting.log_evidence;
}

NESTOR_INLINE double nk_mean_log_posterior(NkParticleSet set) {
    double mean = 0;
    NK_LANES_SUM (lane, set.size, mean) {
        mean += set.weight[lane] > 0 ? set.weight[lane] * set.log_posterior[lane] : 0;
    }
    return mean;
}

/* Conditions update->set, from the prior, on all the steps so far. Returns whether it explains
 * them. */
NESTOR_INLINE bool nk_restart(NkInnerUpdate *update, int attempt) {
    nk_inner_from_prior(update, &update->stream);
    if (NK_UNKNOWNS > 0)
        return nk_condition_on_episode(update, nk_steps_together(update, attempt)) == NK_EXPLAINED;
    int last = update->last;
    bool explained = true;
    for (int step = 0; explained && step <= last; step++) {
        update->last = step;
        explained = nestor_finite(nk_posterior_update(update));
    }
    update->last = last;
    return explained;
}

/* After a surprise the set may have dropped the region that holds the truth, and moves cannot bring
 * it back. So another set starts from the prior. Returns whether the observation is explained. */
NESTOR_NOINLINE bool nk_recover(const NkPosteriorArgs *args, const NkInnerUpdate *update,
                                bool explained) {
    int replicas = nk_replicas(update->scratch);
    NkInnerUpdate restarted = *update;
    restarted.first = NK_FIRST_OBSERVED;
    restarted.set =
        nk_replicated_set(args->spare_sets, nk_team_index(), update->set.size, replicas);
    double to_beat = explained ? nk_mean_log_posterior(update->set) + NK_RESTART_MARGIN : -INFINITY;
    for (int attempt = 0; attempt < (explained ? 1 : NK_MAX_RESTARTS); attempt++) {
        if (!nk_restart(&restarted, attempt) || nk_mean_log_posterior(restarted.set) < to_beat)
            continue;
        nk_sync();
        for (size_t i = 0; i < nk_inner_set_length(NK_HIDDEN_SIZE * replicas, NK_UNKNOWNS, 1); i++)
            nk_copy(NK_ROW(update->set.state, i, restarted.set.size),
                    NK_ROW(restarted.set.state, i, restarted.set.size), restarted.set.size);
        nk_sync();
        return true;
    }
    return explained;
}

/* The first field that has a value though no particle sets it under the action, or -1. Without a
 * hidden state, the likelihood would ignore it. */
NESTOR_NOINLINE int nk_unmeasured_field(const NkInnerUpdate *update) {
    const double *given = nk_observation(&update->model->paths, update->row, update->last);
    NkBlockInputs inputs = nk_observation_inputs(update->model, update->row, update->last);
    int field = 0;
    for (int lane = 0; lane < update->set.size && field < NK_OBSERVED_SIZE; lane++) {
        NkParameters parameters = nk_inner_parameters(&update->model->problem, update->set, lane);
        NkCall call = {NK_OBSERVE, update->last, &inputs, &parameters};
        NkTrace trace;
        nk_trace(&call, NULL, given, &trace);
        while (field < NK_OBSERVED_SIZE &&
               (given[field] != given[field] || nk_is_unset(trace.fields[field]) == 0))
            field++;
    }
    return field < NK_OBSERVED_SIZE ? field : -1;
}

NESTOR_INLINE void nk_posterior_step(const NkPosteriorArgs *args, int row) {
    const NkInnerFilterArgs *filter = &args->filter;
    if (nk_inner_filter_is_idle(filter, row))
        return;
    NkScratch scratch = nk_team_scratch(&filter->scratch);
    NkInnerUpdate update = nk_inner_update(filter, &scratch, row);
    update.thorough = true;
    if (filter->model.step == 0)
        nk_inner_filter_start(filter, &update);
    bool observed = nk_is_observed(&filter->model.problem, filter->model.step);
    NkObservationCheck check = {-1, false, false};
    if (NK_HAS_OBSERVE && NK_HIDDEN_SIZE == 0 && observed)
        check.unmeasured = nk_unmeasured_field(&update);
    double before = NK_UNKNOWNS > 0 ? nk_mean_log_posterior(update.set) : 0;
    double realised = observed || NK_HIDDEN_SIZE > 0 ? nk_posterior_update(&update) : 0;
    bool explained = realised == realised;
    if (!explained || (NK_UNKNOWNS > 0 && realised > log((double)update.set.size)))
        explained = nk_recover(args, &update, explained);
    check.unexplained = !explained;
    check.outlier = NK_UNKNOWNS > 0 && before - nk_mean_log_posterior(update.set) >
                                           NK_OUTLIER_DROP * (1 + NK_OBSERVED_SIZE);
    if (nk_is_leader())
        args->check[row] = check;
}

#endif
