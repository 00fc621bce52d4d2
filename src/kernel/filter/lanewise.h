/* The vector loops that run the model's blocks over a filter's particle set. If `per_particle`,
 * which must be a constant, each particle has its own unknowns. A model counts as vectorised if the
 * loops over lanes in this file and in kernel/particles/move_lanes.h are. */
#ifndef NK_FILTER_LANEWISE_H
#define NK_FILTER_LANEWISE_H

#include "kernel/filter/filter.h"
#include "kernel/particles/move_lanes.h"

/* Sets log_increment to the log density of the data. With shared parameters, a normal density may
 * be deferred to a second loop, as {flag, residual, sd}. */
NESTOR_INLINE void nk_observe_lanes(const NkFilter *filter, int time_index, bool per_particle) {
    const int size = filter->set.size & -NK_VECTOR;
    const NkParameters shared = filter->parameters;
    const NkBlockInputs common = nk_observe_inputs(filter->args, time_index);
    const NkObservation given = nk_copy_data(&filter->args->series, time_index);
    const double *value = filter->set.value;
    const double *weight = filter->set.weight;
    const double *state = filter->set.state;
    double *residual = filter->spare;
    double *sd = filter->cdf;
    uint64_t any_deferred = 0;
    double *log_increment = filter->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, per_particle, value, size, lane);
        NkBlockInputs inputs = nk_with_state(&common, state, size, lane);
        nk_make_lane_dependent(&inputs, weight[lane]);
        NkObservation out;
        double deferred[3] = {0, 0, 1};
        NestorContext context = nestor_context(
            per_particle ? NESTOR_CONDITION : NESTOR_FAST_CONDITION, NK_OBSERVED_SIZE, out.field,
            given.field, per_particle ? NULL : deferred, NULL, NULL, 0);
        nk_call_block(NK_OBSERVE, &context, &inputs, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVED_SIZE; i++)
            context.log_density += nk_mismatch(out.field[i], given.field[i]);
        log_increment[lane] = context.log_density;
        if (!per_particle) {
            residual[lane] = deferred[1];
            sd[lane] = deferred[2];
            any_deferred |= nestor_bits(deferred[0]);
        }
    }
    if (!any_deferred)
        return;
    NK_MODEL_LANES (lane, size) {
        log_increment[lane] += nestor_fast_normal_log_density(residual[lane], sd[lane]);
    }
}

NESTOR_INLINE bool nk_move_by_block(const NkFilter *filter, const NkBlockPass *pass,
                                    bool per_particle) {
    const NkObservation given = nk_copy_data(&filter->args->series, pass->time_index);
    if (!NK_HAS_OBSERVE && pass->conditioned)
        return nk_move_particles(nk_operands(filter, per_particle), pass, given.field).all_zero;
    return nk_move_particles(nk_operands(filter, per_particle), pass, NULL).all_zero;
}

/* Specialisations, each of which is compiled only if it is used. */
NK_HOT bool nk_move_shared(const NkFilter *filter, const NkBlockPass *pass) {
    return nk_move_by_block(filter, pass, false);
}

NK_HOT bool nk_move_per_particle(const NkFilter *filter, const NkBlockPass *pass) {
    return nk_move_by_block(filter, pass, true);
}

NK_HOT void nk_observe_shared(const NkFilter *filter, int time_index) {
    nk_observe_lanes(filter, time_index, false);
}

NK_HOT void nk_observe_per_particle(const NkFilter *filter, int time_index) {
    nk_observe_lanes(filter, time_index, true);
}

#endif
