/* Conditional SMC (Andrieu, Doucet and Holenstein, 2010), in which the first particle follows the
 * filter's reference path. Followed by a backward pass, it leaves the posterior of paths invariant.
 * The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CONDITIONAL_H
#define NK_FILTER_CONDITIONAL_H

#include "kernel/filter/backward.h"

/* Sets log_increment to each particle's unnormalised probability (not its log) of being the parent
 * of the reference path's state at time_index. Returns their sum. */
NK_STAGE double nk_backward_weights(const NkParticleSet *set, int time_index) {
    const double *path = nk_path(set->args, set->index, time_index);
    double *backward = set->log_increment;
    NkStatePairs pairs = {set->state, set->gathered, set->size, set->size};
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(set->gathered, i, set->size), path[i], set->size);
    nk_fill(backward, 0, set->size);
    nk_add_move_density(set->args, &set->parameters, time_index, pairs, backward);
    NK_LANES (lane, set->size) {
        backward[lane] = backward[lane] < INFINITY ? backward[lane] : -INFINITY;
    }
    double peak = nk_max_increment(set);
    double total = 0;
    NK_LANES_SUM (lane, set->size, total) {
        double weight = set->weight[lane] * set->status.weight_scale;
        backward[lane] = (weight > NK_MIN_WEIGHT ? weight : 0) *
                         nestor_exp_weight(nestor_min(backward[lane] - peak, 0));
        total += backward[lane];
    }
    return peak > -INFINITY ? total : 0;
}

/* Ancestor sampling (Lindsten, Jordan and Schon, 2014). */
NK_STAGE int nk_sample_reference_ancestor(const NkParticleSet *set, int time_index) {
    double total = nk_backward_weights(set, time_index);
    NestorStream stream = nk_filter_stream(set, NK_FOR_WEIGHTS, time_index, 0);
    int picked =
        nk_draw_index(set->log_increment, set->size, total * nestor_random_uniform(&stream));
    nk_sync();
    return total > 0 ? picked : 0;
}

/* Resampling is multinomial, so that the other particles' parents are independent of the
 * reference's. */
NK_STAGE void nk_conditional_resample(NkParticleSet *set, int time_index) {
    int parent = set->args->options.conditional.ancestor_sampling
                     ? nk_sample_reference_ancestor(set, time_index)
                     : 0;
    nk_copy(set->cdf, set->weight, set->size);
    nk_cumulative_sum(set->cdf, set->size);
    nk_draw_indices(set, nk_filter_seed(set, NK_FOR_RESAMPLING, time_index, 0), set->ancestor,
                    set->size);
    if (nk_is_leader())
        set->ancestor[0] = parent;
    nk_apply_ancestors(set);
}

/* Replaces the first particle, which has just moved like the others, by the reference path's state,
 * and scores it. `before` has its state before the move. Returns the largest log increment. */
NK_STAGE double nk_impose_reference(const NkParticleSet *set, int time_index,
                                    const NkBlockInputs *before) {
    const NkFilterBatchArgs *args = set->args;
    const double *path = nk_path(args, set->index, time_index);
    if (nk_is_leader()) {
        NkBlockInputs inputs = NK_HAS_OBSERVE ? nk_observe_inputs(args, time_index)
                                              : nk_move_inputs(args, time_index, 0);
        NkCall call = {NK_HAS_OBSERVE ? NK_OBSERVE : nk_move_block(&args->series, time_index),
                       time_index, &inputs, &set->parameters};
        NkTrace trace;
        for (int i = 0; i < NK_STATE_SIZE; i++) {
            *NK_ROW(set->state, i, set->size) = path[i];
            inputs.state[i] =
                NK_HAS_OBSERVE ? path[i] : before->state[i] * nk_keeps_field(args, time_index, i);
        }
        trace.log_density = 0;
        if (!args->series.point[time_index].unobserved)
            nk_trace_data(&call, NULL, nk_data(&args->series, time_index), &trace);
        set->log_increment[0] = trace.log_density < INFINITY ? trace.log_density : -INFINITY;
    }
    return nk_max_increment(set);
}

/* Propagates, reweights, and stores the frame. */
NESTOR_INLINE void nk_conditional_step(NkParticleSet *set, int time_index, bool resampled) {
    NkBlockInputs before = nk_empty_inputs();
    double reference_weight = 0;
    if (nk_is_leader()) {
        before = nk_with_state(&before, set->state, set->size, 0);
        reference_weight = set->weight[0];
    }
    if (nk_propagate_and_score(set, time_index, false) == -INFINITY)
        nk_fill(set->log_increment, -INFINITY, set->size);
    if (nk_is_leader())
        set->weight[0] = reference_weight;
    nk_reweight(set, time_index, nk_impose_reference(set, time_index, &before));
    nk_store_frame(set, time_index, resampled);
}

NESTOR_INLINE void nk_conditional_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet set = nk_open_set(args, index);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&set); time_index++) {
        bool starts_series = args->series.point[time_index].substeps == 0;
        bool resampled = !starts_series && set.status.ess < 1 - 1e-9;
        if (starts_series)
            nk_reset_weights(&set);
        if (resampled)
            nk_conditional_resample(&set, time_index);
        nk_conditional_step(&set, time_index, resampled);
    }
    nk_close_set(&set);
}

#endif
