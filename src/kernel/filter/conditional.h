/* Conditional SMC (Andrieu, Doucet and Holenstein, 2010), in which the first particle follows the
 * filter's reference path. Followed by a backward pass, it leaves the posterior of paths invariant.
 * The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CONDITIONAL_H
#define NK_FILTER_CONDITIONAL_H

#include "kernel/filter/backward.h"

/* Sets log_increment to each particle's unnormalised probability (not its log) of being the parent
 * of the reference path's state at time_index. Returns their sum. */
NK_STAGE double nk_backward_weights(const NkFilter *filter, int time_index) {
    const double *path = nk_path(filter->args, filter->index, time_index);
    double *backward = filter->log_increment;
    NkStatePairs pairs = {filter->set.state, filter->gathered, filter->set.size, filter->set.size};
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(filter->gathered, i, filter->set.size), path[i], filter->set.size);
    nk_fill(backward, 0, filter->set.size);
    nk_add_move_density(filter->args, &filter->parameters, time_index, pairs, backward);
    NK_LANES (lane, filter->set.size) {
        backward[lane] = backward[lane] < INFINITY ? backward[lane] : -INFINITY;
    }
    double peak = nk_max_increment(filter);
    double total = 0;
    NK_LANES_SUM (lane, filter->set.size, total) {
        double weight = filter->set.weight[lane] * filter->set.weight_scale;
        backward[lane] = (weight > NK_MIN_WEIGHT ? weight : 0) *
                         nestor_exp_weight(nestor_min(backward[lane] - peak, 0));
        total += backward[lane];
    }
    return peak > -INFINITY ? total : 0;
}

/* Ancestor sampling (Lindsten, Jordan and Schon, 2014). */
NK_STAGE int nk_sample_reference_ancestor(const NkFilter *filter, int time_index) {
    double total = nk_backward_weights(filter, time_index);
    NestorStream stream = nk_filter_stream(filter, NK_FOR_WEIGHTS, time_index, 0);
    int picked = nk_draw_index(filter->log_increment, filter->set.size,
                               total * nestor_random_uniform(&stream));
    nk_sync();
    return total > 0 ? picked : 0;
}

/* Resampling is multinomial, so that the other particles' parents are independent of the
 * reference's. */
NK_STAGE void nk_conditional_resample(NkFilter *filter, int time_index) {
    int parent = filter->args->options.conditional.ancestor_sampling
                     ? nk_sample_reference_ancestor(filter, time_index)
                     : 0;
    nk_copy(filter->cdf, filter->set.weight, filter->set.size);
    nk_cumulative_sum(filter->cdf, filter->set.size);
    nk_draw_indices(filter, nk_filter_seed(filter, NK_FOR_RESAMPLING, time_index, 0),
                    filter->ancestor, filter->set.size);
    if (nk_is_leader())
        filter->ancestor[0] = parent;
    nk_apply_ancestors(filter);
}

/* Replaces the first particle, which has just moved like the others, by the reference path's state,
 * and scores it. `before` has its state before the move. Returns the largest log increment. */
NK_STAGE double nk_impose_reference(const NkFilter *filter, int time_index,
                                    const NkBlockInputs *before) {
    const NkFilterBatchArgs *args = filter->args;
    const double *path = nk_path(args, filter->index, time_index);
    if (nk_is_leader()) {
        NkBlockInputs inputs = NK_HAS_OBSERVE ? nk_observe_inputs(args, time_index)
                                              : nk_move_inputs(args, time_index, 0);
        NkCall call = {NK_HAS_OBSERVE ? NK_OBSERVE : nk_move_block(&args->series, time_index),
                       time_index, &inputs, &filter->parameters};
        NkTrace trace;
        for (int i = 0; i < NK_STATE_SIZE; i++) {
            *NK_ROW(filter->set.state, i, filter->set.size) = path[i];
            inputs.state[i] =
                NK_HAS_OBSERVE ? path[i] : before->state[i] * nk_keeps_field(args, time_index, i);
        }
        trace.log_density = 0;
        if (!args->series.point[time_index].unobserved)
            nk_trace_data(&call, NULL, nk_data(&args->series, time_index), &trace);
        filter->log_increment[0] = trace.log_density < INFINITY ? trace.log_density : -INFINITY;
    }
    return nk_max_increment(filter);
}

/* Propagates, reweights, and stores the frame. */
NESTOR_INLINE void nk_conditional_step(NkFilter *filter, int time_index, bool resampled) {
    NkBlockInputs before = nk_empty_inputs();
    double reference_weight = 0;
    if (nk_is_leader()) {
        before = nk_with_state(&before, filter->set.state, filter->set.size, 0);
        reference_weight = filter->set.weight[0];
    }
    if (nk_propagate_and_score(filter, time_index, false) == -INFINITY)
        nk_fill(filter->log_increment, -INFINITY, filter->set.size);
    if (nk_is_leader())
        filter->set.weight[0] = reference_weight;
    nk_reweight(filter, time_index, nk_impose_reference(filter, time_index, &before));
    nk_store_frame(filter, time_index, resampled);
}

NESTOR_INLINE void nk_conditional_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&filter);
         time_index++) {
        bool starts_series = args->series.point[time_index].substeps == 0;
        bool resampled = !starts_series && filter.ess < 1 - 1e-9;
        if (starts_series)
            nk_reset_weights(&filter);
        if (resampled)
            nk_conditional_resample(&filter, time_index);
        nk_conditional_step(&filter, time_index, resampled);
    }
    nk_close_filter(&filter);
}

#endif
