/* Runs the model's blocks over the particle set of a filter on data. If `per_particle`, which must
 * be a constant, each particle has its own unknowns. */
#ifndef NK_FILTER_LANEWISE_H
#define NK_FILTER_LANEWISE_H

#include "kernel/filter/filter.h"
#include "kernel/particles/score_lanes.h"

/* Sets log_increment to the log density of the data. */
NESTOR_INLINE void nk_observe_lanes(const NkFilter *filter, int time_index, bool per_particle) {
    const NkBlockInputs common = nk_observe_inputs(filter->args, time_index);
    const NkObservation given = nk_copy_data(&filter->args->series, time_index);
    NkScoring scoring = {per_particle ? NESTOR_CONDITION : NESTOR_FAST_CONDITION, given.field, NULL,
                         0, filter->spare};
    nk_score_lanes(nk_operands(filter, per_particle), NK_OBSERVE, &common, scoring);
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
