/* Conditional SMC (Andrieu, Doucet and Holenstein, 2010), in which the first particle follows the
 * filter's reference path. Followed by a backward pass, it leaves the posterior of paths invariant.
 * The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CONDITIONAL_H
#define NK_FILTER_CONDITIONAL_H

#include "kernel/filter/backward.h"

/* Sets log_increment to each particle's unnormalised probability (not its log) of being the parent
 * of the reference path's state at time_index. Returns their sum. */
NK_STAGE double nk_parent_odds(const NkParticleSet *swarm, int row) {
    const double *path = nk_path(swarm->args, swarm->index, row);
    double *odds = swarm->fresh;
    NkPairs pairs = {swarm->state, swarm->gathered, swarm->size, swarm->size};
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(swarm->gathered, i, swarm->size), path[i], swarm->size);
    nk_fill(odds, 0, swarm->size);
    nk_add_move_density(swarm->args, &swarm->parameters, row, pairs, odds);
    NK_LANES (lane, swarm->size) {
        odds[lane] = odds[lane] < INFINITY ? odds[lane] : -INFINITY;
    }
    double peak = nk_live_peak(swarm);
    double total = 0;
    NK_LANES_SUM (lane, swarm->size, total) {
        double weight = swarm->weight[lane] * swarm->standing.scale;
        odds[lane] = (weight > NK_MIN_WEIGHT ? weight : 0) *
                     nestor_exp_weight(nestor_min(odds[lane] - peak, 0));
        total += odds[lane];
    }
    return peak > -INFINITY ? total : 0;
}

/* Ancestor sampling (Lindsten, Jordan and Schon, 2014). */
NK_STAGE int nk_adoptive_parent(const NkParticleSet *swarm, int row) {
    double total = nk_parent_odds(swarm, row);
    NestorStream stream = nk_swarm_stream(swarm, NK_FOR_WEIGHTS, row, 0);
    int picked = nk_pick(swarm->fresh, swarm->size, total * nestor_random_unit(&stream));
    nk_sync();
    return total > 0 ? picked : 0;
}

/* Resampling is multinomial, so that the other particles' parents are independent of the
 * reference's. */
NK_STAGE void nk_resample_around_path(NkParticleSet *swarm, int row) {
    int parent = swarm->args->renews ? nk_adoptive_parent(swarm, row) : 0;
    nk_copy(swarm->reach, swarm->weight, swarm->size);
    nk_accumulate(swarm->reach, swarm->size);
    nk_pick_each(swarm, nk_swarm_seed(swarm, NK_FOR_RESAMPLING, row, 0), swarm->ancestor,
                 swarm->size);
    if (nk_leads())
        swarm->ancestor[0] = parent;
    nk_inherit_swarm(swarm);
}

/* Replaces the first particle, which has just moved like the others, by the reference path's state,
 * and scores it. `before` has its state before the move. Returns the largest log increment. */
NK_STAGE double nk_impose_path(const NkParticleSet *swarm, int row, const NkBlockInputs *before) {
    const NkFilterBatchArgs *args = swarm->args;
    const double *path = nk_path(args, swarm->index, row);
    if (nk_leads()) {
        NkBlockInputs scene =
            NK_HAS_OBSERVE ? nk_observing_scene(args, row) : nk_row_scene(args, row, 0);
        NkCall call = {NK_HAS_OBSERVE ? NK_OBSERVE : nk_moving_block(&args->record, row), row,
                       &scene, &swarm->parameters};
        NkTrace trace;
        for (int i = 0; i < NK_STATE_SIZE; i++) {
            *NK_ROW(swarm->state, i, swarm->size) = path[i];
            scene.state[i] = NK_HAS_OBSERVE ? path[i] : before->state[i] * nk_kept(args, row, i);
        }
        trace.log_density = 0;
        if (!args->record.row[row].blank)
            nk_trace_data(&call, NULL, nk_data(&args->record, row), &trace);
        swarm->fresh[0] = trace.log_density < INFINITY ? trace.log_density : -INFINITY;
    }
    return nk_live_peak(swarm);
}

/* Propagates, reweights, and stores the frame. */
NESTOR_INLINE void nk_carry_around_path(NkParticleSet *swarm, int row, bool resampled) {
    NkBlockInputs before = nk_empty_scene();
    double own_weight = 0;
    if (nk_leads()) {
        before = nk_with_state(&before, swarm->state, swarm->size, 0);
        own_weight = swarm->weight[0];
    }
    if (nk_carry(swarm, row, false) == -INFINITY)
        nk_fill(swarm->fresh, -INFINITY, swarm->size);
    if (nk_leads())
        swarm->weight[0] = own_weight;
    nk_weigh(swarm, row, nk_impose_path(swarm, row, &before));
    nk_remember(swarm, row, resampled);
}

NESTOR_INLINE void nk_conditional_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    for (int row = args->first; row < args->end && nk_is_alive(&swarm); row++) {
        bool opens = args->record.row[row].substeps == 0;
        bool resampled = !opens && swarm.standing.ess < 1 - 1e-9;
        if (opens)
            nk_even_weights(&swarm);
        if (resampled)
            nk_resample_around_path(&swarm, row);
        nk_carry_around_path(&swarm, row, resampled);
    }
    nk_close_swarm(&swarm);
}

#endif
