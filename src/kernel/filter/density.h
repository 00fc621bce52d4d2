/* The densities of moves, of data, and of whole paths. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_DENSITY_H
#define NK_FILTER_DENSITY_H

#include "kernel/filter/particle_set.h"

/* `count` states before and after a move. Both arrays are [state fields][stride]. */
typedef struct {
    const double *before, *after;
    int stride, count;
} NkPairs;

NESTOR_INLINE void nk_score_pairs(NkBlock block, const NkFilterBatchArgs *args,
                                  const NkParameters *given_parameters, int row, NkPairs pairs,
                                  double *sum) {
    const NkParameters parameters = *given_parameters;
    const NkBlockInputs common = nk_row_scene(args, row, 0);
    double kept[NK_AT_MIN_ONE(NK_STATE_SIZE)];
    double forgiven[NK_AT_MIN_ONE(NK_STATE_SIZE)]; /* NaN where data replace the model's value */
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        kept[i] = nk_kept(args, row, i);
        forgiven[i] = !NK_HAS_OBSERVE && nestor_finite(nk_data(&args->record, row)[i]) ? NAN : 0;
    }
    NK_MODEL_LANES (lane, pairs.count) {
        NkBlockInputs scene = nk_with_state(&common, pairs.before, pairs.stride, lane);
        NkBlockInputs after = nk_with_state(&common, pairs.after, pairs.stride, lane);
        double next[NK_AT_MIN_ONE(NK_STATE_SIZE)];
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            scene.state[i] *= kept[i];
        NestorContext context = nestor_context(NESTOR_SCORE, NK_STATE_SIZE, next, after.state, NULL,
                                               NULL, NULL, sum[lane]);
        nk_call_block(block, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            context.log_density += nk_mismatch(next[i], after.state[i] + forgiven[i]);
        sum[lane] = context.log_density;
    }
}

/* Adds the moves' log densities to sum[count]. At the start of a series, `before` may be any finite
 * states. */
NK_HOT void nk_add_move_density(const NkFilterBatchArgs *args, const NkParameters *parameters,
                                int row, NkPairs pairs, double *sum) {
    if (nk_moving_block(&args->record, row) == NK_INITIAL)
        nk_score_pairs(NK_INITIAL, args, parameters, row, pairs, sum);
    else
        nk_score_pairs(NK_TRANSITION, args, parameters, row, pairs, sum);
}

NK_HOT void nk_add_data_density(const NkFilterBatchArgs *args, const NkParameters *given_parameters,
                                int row, NkPairs pairs, double *sum) {
    const NkParameters parameters = *given_parameters;
    const NkBlockInputs common = nk_observing_scene(args, row);
    const NkOutcome given = nk_given(&args->record, row);
    NK_MODEL_LANES (lane, pairs.count) {
        NkBlockInputs scene = nk_with_state(&common, pairs.after, pairs.stride, lane);
        NkOutcome out;
        NestorContext context = nestor_context(NESTOR_CONDITION, NK_SEEN_SIZE, out.field,
                                               given.field, NULL, NULL, NULL, sum[lane]);
        nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
        sum[lane] = context.log_density;
    }
}

/* Computes log p(path, data) for each of one filter's paths, under one parameter set. */
NESTOR_INLINE void nk_path_density(const NkFilterBatchArgs *args, int task) {
    int swarm = task / args->probes;
    NkParameters parameters = nk_probe(args, swarm, task % args->probes);
    double *sum = NK_ROW(args->density, task, args->paths);
    bool alive = args->standing[swarm].log_likelihood > -INFINITY;
    nk_fill(sum, alive ? 0 : -INFINITY, args->paths);
    for (int row = 0; alive && row < args->record.rows; row++) {
        NkPairs pairs = {nk_frame(args, swarm, row - (row > 0)).state,
                         nk_frame(args, swarm, row).state, args->size, args->paths};
        nk_add_move_density(args, &parameters, row, pairs, sum);
        if (NK_HAS_OBSERVE && !args->record.row[row].blank)
            nk_add_data_density(args, &parameters, row, pairs, sum);
    }
}

#endif
