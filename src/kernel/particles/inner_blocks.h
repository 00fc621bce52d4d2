/* Runs the model's blocks over an inner particle set in which each particle has its own state. */
#ifndef NK_PARTICLES_INNER_BLOCKS_H
#define NK_PARTICLES_INNER_BLOCKS_H

#include "kernel/particles/inner_set.h"
#include "kernel/particles/score_lanes.h"

/* No normals are buffered, since the replays of a deterministic state would never use them. */
NESTOR_INLINE NkOperands nk_inner_operands(const NkInnerUpdate *update, const NkParameters *known) {
    NkOperands operands = {update->set, known, true, 0, NULL, update->scratch->log_increment};
    return operands;
}

NK_HOT NkMoveOutcome nk_move_inner(const NkInnerUpdate *update, const NkParameters *known,
                                   const NkBlockPass *pass) {
    return nk_move_particles(nk_inner_operands(update, known), pass, NULL);
}

NESTOR_INLINE void nk_score_states_by(NkBlock block, const NkInnerUpdate *update,
                                      double density_penalty) {
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NkBlockInputs shared = nk_observation_inputs(update->model, update->row, update->last);
    NkObservation given;
    NkObservation unset;
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        double observed = nk_observation(&update->model->paths, update->row, update->last)[i];
        given.field[i] = observed == observed ? observed : NAN;
        unset.field[i] =
            observed == observed || nk_is_unset(observed) > 0 ? nk_is_unset(observed) : NAN;
    }
    NkScoring scoring = {NESTOR_SCORE, given.field, unset.field, density_penalty,
                         update->scratch->residual};
    nk_score_lanes(nk_inner_operands(update, &known), block, &shared, scoring);
}

/* Scores the observation at the update's last step, into scratch->log_increment and
 * scratch->residual. `density_penalty` is subtracted for each term that is a density rather than a
 * probability. */
NK_HOT void nk_score_states(const NkInnerUpdate *update, double density_penalty) {
    nk_fill(update->scratch->log_increment, 0, update->set.size & -NK_VECTOR);
    if (nk_observation_block(update->last) == NK_INITIAL)
        nk_score_states_by(NK_INITIAL, update, density_penalty);
    else
        nk_score_states_by(nk_observation_block(1), update, density_penalty);
    if (NK_HAS_DONE && update->last > 0)
        nk_score_ending(update->model, update->row, update->last, update->set.state,
                        nk_parameter_particles(update->set.value, update->set.size),
                        update->scratch->log_increment);
}

#endif
