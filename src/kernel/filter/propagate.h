/* Propagates a particle set to the next time, scores the data there, and handles NaNs. */
#ifndef NK_FILTER_PROPAGATE_H
#define NK_FILTER_PROPAGATE_H

#include "kernel/filter/lanewise.h"

/* Returns the first observed field whose log density is NaN or +inf, or -inf if `impossible`.
 * Returns -1 if there is none. */
NESTOR_INLINE int nk_field_at_fault(const NkTrace *trace, const double *given, bool impossible) {
    if (impossible && trace->report.unsampled)
        return trace->report.unsampled - 1;
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        const NestorSite *site = &trace->site[i];
        double density = site->line ? nk_traced_log_density(site->distribution, given[i])
                                    : nk_mismatch(trace->fields[i], given[i]);
        if (given[i] == given[i] && (impossible ? density == -INFINITY : !(density < INFINITY)))
            return i;
    }
    return -1;
}

/* Records what went wrong for one particle. Only the team's leader calls it. */
NK_COLD void nk_record_lane_fault(const NkFilter *filter, const NkBlockPass *pass,
                                  bool per_particle, int lane, bool impossible) {
    NkParticleCall particle = nk_particle_call(nk_operands(filter, per_particle), pass, lane);
    const double *given = nk_data(&filter->args->series, pass->time_index);
    NkCall call = {pass->block, pass->time_index, &particle.inputs, &particle.parameters};
    NkFault *fault = filter->fault;
    NkTrace trace;
    if (fault->kind != NK_NO_FAULT)
        return;
    if (!pass->conditioned) {
        nk_diagnose_move(nk_operands(filter, per_particle), pass, lane, fault);
    } else {
        nk_trace_data(&call, pass->block == NK_OBSERVE ? NULL : &particle.stream, given, &trace);
        if (impossible || (nk_check_sampled_once(fault, &call, &trace) &&
                           nk_check_no_flaw(fault, NESTOR_INVALID_DISTRIBUTION, &call, &trace)))
            nk_record_fault(fault, impossible ? NK_FAULT_UNEXPLAINED : NK_FAULT_NO_DENSITY, &call,
                            &trace, nk_field_at_fault(&trace, given, impossible));
    }
    fault->particle =
        (filter->args->model.batch.first + filter->index) * filter->set.size + lane + 1;
}

NESTOR_INLINE double nk_max_increment(const NkFilter *filter) {
    return nk_max_log_likelihood(filter->set, filter->log_increment);
}

/* Zeroes the weight of particles that met a NaN. Returns the largest log increment of the rest, or
 * -inf if the filter cannot go on. */
NK_STAGE double nk_screen_increments(NkFilter *filter, const NkBlockPass *pass, bool per_particle) {
    double peak = nk_max_increment(filter);
    if (peak == INFINITY) {
        nk_redo_nan_lanes(nk_operands(filter, per_particle), pass,
                          pass->conditioned ? nk_data(&filter->args->series, pass->time_index)
                                            : NULL);
        peak = nk_max_increment(filter);
    }
    if (nestor_finite(peak))
        return peak;
    nk_sync();
    if (nk_is_leader()) {
        int lane = 0;
        while (lane < filter->set.size - 1 &&
               (filter->set.weight[lane] * filter->set.weight_scale <= NK_MIN_WEIGHT ||
                (peak > 0 && filter->log_increment[lane] < INFINITY)))
            lane++;
        nk_record_lane_fault(filter, pass, per_particle, lane, peak < 0);
    }
    nk_sync();
    if (peak < 0)
        return peak;
    double dropped = 0;
    NK_SCALAR_LANES (lane, filter->set.size) {
        bool drops = filter->set.weight[lane] > 0 && !(filter->log_increment[lane] < INFINITY);
        filter->set.weight[lane] = drops ? 0 : filter->set.weight[lane];
        dropped += drops;
    }
    filter->invalid += nk_team_sum(dropped);
    return filter->args->strict ? -INFINITY : nk_max_increment(filter);
}

NESTOR_INLINE void nk_clear_counters(const NkFilter *filter, int time_index) {
    for (int i = 0; i < NK_STATE_SIZE; i++)
        if (nk_keeps_field(filter->args, time_index, i) == 0)
            nk_fill(NK_ROW(filter->set.state, i, filter->set.size), 0, filter->set.size);
}

/* Describes one sub-step's move, and fills the buffer of normals for it. */
NESTOR_INLINE NkBlockPass nk_begin_move(const NkFilter *filter, int time_index, int substep) {
    const NkTimeSeries *series = &filter->args->series;
    NkBlockPass pass = {nk_move_block(series, time_index), time_index,
                        !NK_HAS_OBSERVE && !series->point[time_index].unobserved &&
                            substep + 1 == nk_move_count(series, time_index),
                        nk_filter_seed(filter, NK_FOR_OBSERVATION, time_index, substep),
                        nk_move_inputs(filter->args, time_index, substep)};
    nk_fill_normals(nk_filter_seed(filter, NK_FOR_NORMALS, time_index, substep), filter->normals,
                    NK_BUFFERED_NORMALS * filter->set.size);
    return pass;
}

/* This and the next two functions set log_increment, and return its maximum as nk_screen_increments
 * does. */
NESTOR_INLINE double nk_propagate_set(NkFilter *filter, int time_index, bool per_particle) {
    double peak = 0;
    if (nk_is_tied(&filter->args->series, time_index) &&
        !filter->args->series.point[time_index].impulse) {
        nk_fill(filter->log_increment, 0, filter->set.size);
        return peak;
    }
    nk_clear_counters(filter, time_index);
    for (int substep = 0;
         substep < nk_move_count(&filter->args->series, time_index) && peak > -INFINITY;
         substep++) {
        NkBlockPass pass = nk_begin_move(filter, time_index, substep);
        bool all_zero =
            per_particle ? nk_move_per_particle(filter, &pass) : nk_move_shared(filter, &pass);
        peak = all_zero ? 0 : nk_screen_increments(filter, &pass, per_particle);
    }
    return peak;
}

NESTOR_INLINE double nk_observe_set(NkFilter *filter, int time_index, bool per_particle) {
    if (per_particle)
        nk_observe_per_particle(filter, time_index);
    else
        nk_observe_shared(filter, time_index);
    NkBlockPass pass = {NK_OBSERVE, time_index, true, 0,
                        nk_observe_inputs(filter->args, time_index)};
    return nk_screen_increments(filter, &pass, per_particle);
}

NESTOR_INLINE double nk_propagate_and_score(NkFilter *filter, int time_index, bool per_particle) {
    bool unobserved = filter->args->series.point[time_index].unobserved;
    double peak = nk_propagate_set(filter, time_index, per_particle);
    if (NK_STATE_SIZE == 0 && unobserved)
        nk_fill(filter->log_increment, 0, filter->set.size);
    return !NK_HAS_OBSERVE || unobserved || peak == -INFINITY
               ? peak
               : nk_observe_set(filter, time_index, per_particle);
}

#endif
