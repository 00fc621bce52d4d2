/* Takes a swarm's particles to the next row, and scores its data. With `varied`, a constant, each
 * particle has unknowns of its own. `check` reports a model as vectorised if the loops over lanes
 * in this file are. */
#ifndef NK_CARRY_H
#define NK_CARRY_H

#include "kernel/algebra.h"
#include "kernel/swarm/swarm.h"

/* One call of INITIAL or TRANSITION for every particle. */
typedef struct {
    NkBlock block;
    int row;
    bool conditioned; /* it gives a state that is seen */
    uint64_t seed;
    NkScene scene;
} NkMove;

NESTOR_INLINE NkParameters nk_lane_parameters(const NkParameters *shared, bool varied,
                                              const double *value, int size, int lane) {
    return varied ? nk_with_unknowns(shared, value, size, lane) : *shared;
}

NESTOR_INLINE NestorStream nk_move_stream(uint64_t seed, const float *stock, int size, int lane) {
    NestorStream stream = nk_quick_stream(seed, lane);
    stream.stocked = NK_STOCKED;
    stream.stock = stock + lane;
    stream.stock_stride = size;
    return stream;
}

/* Sets fresh[size]. A particle that meets a NaN gets one there, and keeps its old state. */
NESTOR_INLINE void nk_move_lanes(const NkSwarm *swarm, const NkMove *move, NkBlock block,
                                 bool conditioned, bool varied) {
    const int size = swarm->size & -NK_VECTOR;
    const NkParameters shared = swarm->parameters;
    const NkScene common = move->scene;
    const NkOutcome given = nk_given(&swarm->args->record, move->row);
    const uint64_t seed = move->seed;
    const float *stock = swarm->stock;
    const double *value = swarm->value;
    double *state = swarm->state;
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, varied, value, size, lane);
        NkScene scene = nk_with_state(&common, state, size, lane);
        NestorStream stream = nk_move_stream(seed, stock, size, lane);
        double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
        NestorContext context = {conditioned ? NESTOR_CONDITION : NESTOR_SIMULATE,
                                 NK_STATE_SIZE,
                                 next,
                                 given.field,
                                 NULL,
                                 &stream,
                                 NULL,
                                 0,
                                 0};
        nk_call_block(block, &context, &scene, &parameters);
        double log_density = context.log_density;
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++) {
            next[i] = conditioned && given.field[i] == given.field[i] ? given.field[i] : next[i];
            log_density += 0 * next[i];
        }
        fresh[lane] = log_density;
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            NK_ROW(state, i, size)[lane] = log_density < INFINITY ? next[i] : scene.state[i];
    }
}

NESTOR_INLINE void nk_observe_lanes(const NkSwarm *swarm, int row, bool varied) {
    const int size = swarm->size & -NK_VECTOR;
    const NkParameters shared = swarm->parameters;
    const NkScene common = nk_observing_scene(swarm->args, row);
    const NkOutcome given = nk_given(&swarm->args->record, row);
    const double *value = swarm->value;
    const double *state = swarm->state;
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, varied, value, size, lane);
        NkScene scene = nk_with_state(&common, state, size, lane);
        NkOutcome out;
        NestorContext context = {
            NESTOR_CONDITION, NK_SEEN_SIZE, out.field, given.field, NULL, NULL, NULL, 0, 0};
        nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_SEEN_SIZE; i++)
            context.log_density += nk_mismatch(out.field[i], given.field[i]);
        fresh[lane] = context.log_density;
    }
}

NESTOR_INLINE void nk_move_by_block(const NkSwarm *swarm, const NkMove *move, bool varied) {
    bool conditioned = !NK_HAS_OBSERVE && move->conditioned;
    if (move->block == NK_INITIAL && conditioned)
        nk_move_lanes(swarm, move, NK_INITIAL, true, varied);
    else if (move->block == NK_INITIAL)
        nk_move_lanes(swarm, move, NK_INITIAL, false, varied);
    else if (conditioned)
        nk_move_lanes(swarm, move, NK_TRANSITION, true, varied);
    else
        nk_move_lanes(swarm, move, NK_TRANSITION, false, varied);
}

/* These are compiled only where they are used. */
NK_HOT void nk_move_alike(const NkSwarm *swarm, const NkMove *move) {
    nk_move_by_block(swarm, move, false);
}

NK_HOT void nk_move_varied(const NkSwarm *swarm, const NkMove *move) {
    nk_move_by_block(swarm, move, true);
}

NK_HOT void nk_observe_alike(const NkSwarm *swarm, int row) {
    nk_observe_lanes(swarm, row, false);
}

NK_HOT void nk_observe_varied(const NkSwarm *swarm, int row) {
    nk_observe_lanes(swarm, row, true);
}

/* The first field whose density is NaN or +inf, or with `impossible` is -inf; else -1. */
NESTOR_INLINE int nk_field_at_fault(const NkTrace *trace, const double *given, bool impossible) {
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        const NestorSite *site = &trace->site[i];
        double density = site->line ? nestor_log_density(site->law, given[i])
                                    : nk_mismatch(trace->fields[i], given[i]);
        if (given[i] == given[i] && (impossible ? density == -INFINITY : !(density < INFINITY)))
            return i;
    }
    return -1;
}

/* Goes over one particle's call again, and records what went wrong. The leader calls it. */
NESTOR_OUTLINE void nk_explain_lane(const NkSwarm *swarm, const NkMove *move, bool varied, int lane,
                                    bool impossible) {
    NkParameters parameters =
        nk_lane_parameters(&swarm->parameters, varied, swarm->value, swarm->size, lane);
    NkScene scene = nk_with_state(&move->scene, swarm->state, swarm->size, lane);
    NestorStream stream = nk_move_stream(move->seed, swarm->stock, swarm->size, lane);
    const double *given = nk_data(&swarm->args->record, move->row);
    NkCall call = {move->block, move->row, &scene, &parameters};
    NkFault *fault = swarm->fault;
    NkTrace trace;
    if (fault->kind != NK_NO_FAULT)
        return;
    if (!move->conditioned) {
        if (nk_simulate(&call, &stream, false, trace.fields, fault))
            nk_record(fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
    } else {
        nk_trace_data(&call, move->block == NK_OBSERVE ? NULL : &stream, given, &trace);
        if (impossible || (nk_samples_fields_once(fault, &call, &trace) &&
                           nk_lacks_flaw(fault, NESTOR_INVALID_LAW, &call, &trace)))
            nk_record(fault, impossible ? NK_FAULT_UNEXPLAINED : NK_FAULT_NO_DENSITY, &call, &trace,
                      nk_field_at_fault(&trace, given, impossible));
    }
    fault->particle = (swarm->args->model.batch.first + swarm->index) * swarm->size + lane + 1;
}

/* The highest of fresh[size] among particles that have weight; +inf if any of theirs is NaN. */
NESTOR_INLINE double nk_live_peak(const NkSwarm *swarm) {
    const double *fresh = swarm->fresh;
    const double *weight = swarm->weight;
    double scale = swarm->standing.scale;
    double peak = -INFINITY;
    NK_LANES_MAX (lane, swarm->size & -NK_VECTOR, peak) {
        double own = fresh[lane] < INFINITY ? fresh[lane] : INFINITY;
        double live = weight[lane] * scale > NK_LEAST_WEIGHT ? own : -INFINITY;
        peak = live > peak ? live : peak;
    }
    return peak;
}

/* Takes the weight from particles that met a NaN. Returns the peak of the rest, or -inf if the
 * swarm cannot go on. */
NK_STAGE double nk_screen(NkSwarm *swarm, const NkMove *move, bool varied) {
    double peak = nk_live_peak(swarm);
    if (nestor_finite(peak))
        return peak;
    nk_sync();
    if (nk_leads()) {
        int lane = 0;
        while (lane < swarm->size - 1 &&
               (swarm->weight[lane] * swarm->standing.scale <= NK_LEAST_WEIGHT ||
                (peak > 0 && swarm->fresh[lane] < INFINITY)))
            lane++;
        nk_explain_lane(swarm, move, varied, lane, peak < 0);
    }
    nk_sync();
    if (peak < 0)
        return peak;
    swarm->standing.invalid = 1;
    NK_SHARE (lane, swarm->size) {
        swarm->weight[lane] = swarm->fresh[lane] < INFINITY ? swarm->weight[lane] : 0;
    }
    return swarm->args->strict ? -INFINITY : nk_live_peak(swarm);
}

/* Leaves the row's log densities in fresh[size], and returns their peak as nk_screen does. */
NESTOR_INLINE double nk_carry(NkSwarm *swarm, int row, bool varied) {
    const NkSwarmArgs *args = swarm->args;
    bool blank = args->record.row[row].blank;
    int calls = nk_calls(&args->record, row);
    double peak = 0;
    for (int i = 0; i < NK_STATE_SIZE; i++)
        if (nk_kept(args, row, i) == 0)
            nk_fill(NK_ROW(swarm->state, i, swarm->size), 0, swarm->size);
    for (int substep = 0; substep < calls && peak > -INFINITY; substep++) {
        NkMove move = {nk_moving_block(&args->record, row), row,
                       !NK_HAS_OBSERVE && !blank && substep + 1 == calls,
                       nk_swarm_seed(swarm, NK_FOR_OUTCOME, row, substep),
                       nk_row_scene(args, row, substep)};
        nk_stock_normals(nk_swarm_stream(swarm, NK_FOR_OUTCOME, row, substep), swarm->stock,
                         NK_STOCKED * swarm->size);
        if (varied)
            nk_move_varied(swarm, &move);
        else
            nk_move_alike(swarm, &move);
        peak = nk_screen(swarm, &move, varied);
    }
    if (calls == 0 && blank)
        nk_fill(swarm->fresh, 0, swarm->size);
    if (!NK_HAS_OBSERVE || blank || peak == -INFINITY)
        return peak;
    if (varied)
        nk_observe_varied(swarm, row);
    else
        nk_observe_alike(swarm, row);
    NkMove look = {NK_OBSERVE, row, true, 0, nk_observing_scene(args, row)};
    return nk_screen(swarm, &look, varied);
}

#endif
