/* Propagates a particle set to the next time, scores the data there, and handles NaNs. */
#ifndef NK_FILTER_PROPAGATE_H
#define NK_FILTER_PROPAGATE_H

#include "kernel/filter/lanewise.h"
#include "kernel/linalg/algebra.h"

/* Returns the first observed field whose log density is NaN or +inf, or -inf if `impossible`.
 * Returns -1 if there is none. */
NESTOR_INLINE int nk_field_at_fault(const NkTrace *trace, const double *given, bool impossible) {
    if (impossible && trace->report.unsampled)
        return trace->report.unsampled - 1;
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        const NestorSite *site = &trace->site[i];
        double density = site->line ? nk_traced_density(site->distribution, given[i])
                                    : nk_mismatch(trace->fields[i], given[i]);
        if (given[i] == given[i] && (impossible ? density == -INFINITY : !(density < INFINITY)))
            return i;
    }
    return -1;
}

/* What is needed to repeat one particle's call of a block. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs scene;
    NestorStream stream;
} NkLane;

NESTOR_INLINE NkLane nk_lane(const NkParticleSet *swarm, const NkMove *move, bool varied,
                             int lane) {
    NkLane own = {nk_lane_parameters(&swarm->parameters, varied, swarm->value, swarm->size, lane),
                  nk_with_state(&move->scene, swarm->state, swarm->size, lane),
                  nk_move_stream(move->seed, swarm->stock, swarm->size, lane)};
    return own;
}

/* Repeats the call for each particle whose increment is NaN, with the full samplers and densities
 * instead of the single-try ones. */
NESTOR_OUTLINE void nk_finish_lanes(const NkParticleSet *swarm, const NkMove *move, bool varied) {
    const double *given = nk_data(&swarm->args->record, move->row);
    NK_SHARE (lane, swarm->size) {
        if (swarm->fresh[lane] == swarm->fresh[lane])
            continue;
        NkLane own = nk_lane(swarm, move, varied, lane);
        NkCall call = {move->block, move->row, &own.scene, &own.parameters};
        NkTrace trace;
        if (move->conditioned)
            nk_trace_data(&call, move->block == NK_OBSERVE ? NULL : &own.stream, given, &trace);
        else
            nk_trace(&call, &own.stream, NULL, &trace);
        if (move->block == NK_OBSERVE) {
            for (int i = 0; i < NK_SEEN_SIZE; i++)
                trace.log_density += nk_mismatch(trace.fields[i], given[i]);
            swarm->fresh[lane] = trace.log_density;
            continue;
        }
        swarm->fresh[lane] =
            nk_settle_state(trace.fields, move->conditioned, given, trace.log_density);
        for (int i = 0; swarm->fresh[lane] < INFINITY && i < NK_STATE_SIZE; i++)
            *(NK_ROW(swarm->state, i, swarm->size) + lane) = trace.fields[i];
    }
}

/* Records what went wrong for one particle. Only the team's leader calls it. */
NK_COLD void nk_explain_lane(const NkParticleSet *swarm, const NkMove *move, bool varied, int lane,
                             bool impossible) {
    NkLane own = nk_lane(swarm, move, varied, lane);
    const double *given = nk_data(&swarm->args->record, move->row);
    NkCall call = {move->block, move->row, &own.scene, &own.parameters};
    NkFault *fault = swarm->fault;
    NkTrace trace;
    if (fault->kind != NK_NO_FAULT)
        return;
    if (!move->conditioned) {
        if (nk_simulate(&call, &own.stream, false, trace.fields, fault))
            nk_record(fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
    } else {
        nk_trace_data(&call, move->block == NK_OBSERVE ? NULL : &own.stream, given, &trace);
        if (impossible || (nk_samples_fields_once(fault, &call, &trace) &&
                           nk_lacks_flaw(fault, NESTOR_INVALID_DISTRIBUTION, &call, &trace)))
            nk_record(fault, impossible ? NK_FAULT_UNEXPLAINED : NK_FAULT_NO_DENSITY, &call, &trace,
                      nk_field_at_fault(&trace, given, impossible));
    }
    fault->particle = (swarm->args->model.batch.first + swarm->index) * swarm->size + lane + 1;
}

/* The largest log increment among particles that have weight; +inf if any of theirs is NaN. */
NESTOR_INLINE double nk_live_peak(const NkParticleSet *swarm) {
    const double *fresh = swarm->fresh;
    const double *weight = swarm->weight;
    double scale = swarm->standing.scale;
    double peak = -INFINITY;
    NK_LANES_MAX (lane, swarm->size & -NK_VECTOR, peak) {
        double own = fresh[lane] < INFINITY ? fresh[lane] : INFINITY;
        double live = weight[lane] * scale > NK_MIN_WEIGHT ? own : -INFINITY;
        peak = live > peak ? live : peak;
    }
    return peak;
}

/* Zeroes the weight of particles that met a NaN. Returns the largest log increment of the rest, or
 * -inf if the filter cannot go on. */
NK_STAGE double nk_screen(NkParticleSet *swarm, const NkMove *move, bool varied) {
    double peak = nk_live_peak(swarm);
    if (peak == INFINITY) {
        nk_finish_lanes(swarm, move, varied);
        peak = nk_live_peak(swarm);
    }
    if (nestor_finite(peak))
        return peak;
    nk_sync();
    if (nk_leads()) {
        int lane = 0;
        while (lane < swarm->size - 1 &&
               (swarm->weight[lane] * swarm->standing.scale <= NK_MIN_WEIGHT ||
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

NESTOR_INLINE void nk_clear_counters(const NkParticleSet *swarm, int row) {
    for (int i = 0; i < NK_STATE_SIZE; i++)
        if (nk_kept(swarm->args, row, i) == 0)
            nk_fill(NK_ROW(swarm->state, i, swarm->size), 0, swarm->size);
}

/* Describes one sub-step's move, and fills the buffer of normals for it. */
NESTOR_INLINE NkMove nk_open_move(const NkParticleSet *swarm, int row, int substep) {
    const NkTimeSeries *record = &swarm->args->record;
    NkMove move = {nk_moving_block(record, row), row,
                   !NK_HAS_OBSERVE && !record->row[row].blank &&
                       substep + 1 == nk_calls(record, row),
                   nk_swarm_seed(swarm, NK_FOR_OUTCOME, row, substep),
                   nk_row_scene(swarm->args, row, substep)};
    nk_stock_normals(nk_swarm_seed(swarm, NK_FOR_STOCK, row, substep), swarm->stock,
                     NK_STOCKED * swarm->size);
    return move;
}

/* This and the next two functions set log_increment, and return its maximum as nk_screen_increments
 * does. */
NESTOR_INLINE double nk_move_swarm(NkParticleSet *swarm, int row, bool varied) {
    double peak = 0;
    if (nk_is_tied(&swarm->args->record, row)) {
        nk_fill(swarm->fresh, 0, swarm->size);
        return peak;
    }
    nk_clear_counters(swarm, row);
    for (int substep = 0; substep < nk_calls(&swarm->args->record, row) && peak > -INFINITY;
         substep++) {
        NkMove move = nk_open_move(swarm, row, substep);
        bool plain = varied ? nk_move_varied(swarm, &move) : nk_move_alike(swarm, &move);
        peak = plain ? 0 : nk_screen(swarm, &move, varied);
    }
    return peak;
}

NESTOR_INLINE double nk_observe_swarm(NkParticleSet *swarm, int row, bool varied) {
    if (varied)
        nk_observe_varied(swarm, row);
    else
        nk_observe_alike(swarm, row);
    NkMove look = {NK_OBSERVE, row, true, 0, nk_observing_scene(swarm->args, row)};
    return nk_screen(swarm, &look, varied);
}

NESTOR_INLINE double nk_carry(NkParticleSet *swarm, int row, bool varied) {
    bool blank = swarm->args->record.row[row].blank;
    double peak = nk_move_swarm(swarm, row, varied);
    if (NK_STATE_SIZE == 0 && blank)
        nk_fill(swarm->fresh, 0, swarm->size);
    return !NK_HAS_OBSERVE || blank || peak == -INFINITY ? peak
                                                         : nk_observe_swarm(swarm, row, varied);
}

#endif
