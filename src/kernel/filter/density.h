/* The densities of moves, of data, and of whole paths. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_DENSITY_H
#define NK_FILTER_DENSITY_H

#include "kernel/filter/filter.h"

/* `count` states before and after a move. Both arrays are [state fields][stride]. */
typedef struct {
    const double *before, *after;
    int stride, count;
} NkStatePairs;

NESTOR_INLINE void nk_score_pairs(NkBlock block, const NkFilterBatchArgs *args,
                                  const NkParameters *given_parameters, int time_index,
                                  NkStatePairs pairs, double *sum) {
    const NkParameters parameters = *given_parameters;
    const NkBlockInputs common = nk_move_inputs(args, time_index, 0);
    double keep[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
    double ignore[NK_AT_LEAST_ONE(NK_STATE_SIZE)]; /* NaN where data replace the model's value */
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        keep[i] = nk_keeps_field(args, time_index, i);
        ignore[i] =
            !NK_HAS_OBSERVE && nestor_finite(nk_data(&args->series, time_index)[i]) ? NAN : 0;
    }
    NK_MODEL_LANES (lane, pairs.count) {
        NkBlockInputs inputs = nk_with_state(&common, pairs.before, pairs.stride, lane);
        NkBlockInputs after = nk_with_state(&common, pairs.after, pairs.stride, lane);
        double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            inputs.state[i] *= keep[i];
        NestorContext context = nestor_context(NESTOR_SCORE, NK_STATE_SIZE, next, after.state, NULL,
                                               NULL, NULL, sum[lane]);
        nk_call_block(block, &context, &inputs, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            context.log_density += nk_mismatch(next[i], after.state[i] + ignore[i]);
        sum[lane] = context.log_density;
    }
}

/* Adds the moves' log densities to sum[count]. At the start of a series, `before` may be any finite
 * states. */
NK_HOT void nk_add_move_density(const NkFilterBatchArgs *args, const NkParameters *parameters,
                                int time_index, NkStatePairs pairs, double *sum) {
    if (nk_move_block(&args->series, time_index) == NK_INITIAL)
        nk_score_pairs(NK_INITIAL, args, parameters, time_index, pairs, sum);
    else
        nk_score_pairs(NK_TRANSITION, args, parameters, time_index, pairs, sum);
}

NK_HOT void nk_add_data_density(const NkFilterBatchArgs *args, const NkParameters *given_parameters,
                                int time_index, NkStatePairs pairs, double *sum) {
    const NkParameters parameters = *given_parameters;
    const NkBlockInputs common = nk_observe_inputs(args, time_index);
    const NkObservation given = nk_copy_data(&args->series, time_index);
    NK_MODEL_LANES (lane, pairs.count) {
        NkBlockInputs inputs = nk_with_state(&common, pairs.after, pairs.stride, lane);
        NkObservation out;
        NestorContext context = nestor_context(NESTOR_CONDITION, NK_OBSERVED_SIZE, out.field,
                                               given.field, NULL, NULL, NULL, sum[lane]);
        nk_call_block(NK_OBSERVE, &context, &inputs, &parameters);
        sum[lane] = context.log_density;
    }
}

/* Computes log p(path, data) for each of one filter's paths, under one parameter set. */
NESTOR_INLINE void nk_path_density(const NkFilterBatchArgs *args, int task) {
    int filter = task / args->parameter_sets;
    NkParameters parameters = nk_parameter_set(args, filter, task % args->parameter_sets);
    double *sum = NK_ROW(args->log_density, task, args->paths);
    bool alive = args->status[filter].log_likelihood > -INFINITY;
    nk_fill(sum, alive ? 0 : -INFINITY, args->paths);
    for (int time_index = 0; alive && time_index < args->series.length; time_index++) {
        NkStatePairs pairs = {nk_frame(args, filter, time_index - (time_index > 0)).state,
                              nk_frame(args, filter, time_index).state, args->size, args->paths};
        nk_add_move_density(args, &parameters, time_index, pairs, sum);
        if (NK_HAS_OBSERVE && !args->series.point[time_index].unobserved)
            nk_add_data_density(args, &parameters, time_index, pairs, sum);
    }
}

#endif
