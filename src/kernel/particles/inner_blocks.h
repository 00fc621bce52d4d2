/* Runs the model's blocks over an inner particle set in which each particle has its own state.
 * `nestor check` reports a model as vectorised if the loops over lanes in this file and in
 * move_lanes.h are. */
#ifndef NK_PARTICLES_INNER_BLOCKS_H
#define NK_PARTICLES_INNER_BLOCKS_H

#include "kernel/particles/inner_set.h"
#include "kernel/particles/move_lanes.h"

NESTOR_INLINE NkBlockInputs nk_particle_inputs(const NkBlockInputs *shared, NkParticleSet set,
                                               int lane) {
    return NK_HIDDEN_SIZE > 0 ? nk_with_state(shared, set.state, set.size, lane) : *shared;
}

/* No normals are buffered, since the replays of a deterministic state would never use them. */
NESTOR_INLINE NkOperands nk_inner_operands(const NkInnerUpdate *update, const NkParameters *known) {
    NkOperands operands = {update->set, known, true, 0, NULL, update->scratch->log_increment};
    return operands;
}

NK_HOT NkMoveOutcome nk_move_inner(const NkInnerUpdate *update, const NkParameters *known,
                                   const NkBlockPass *pass) {
    return nk_move_particles(nk_inner_operands(update, known), pass, NULL);
}

NESTOR_INLINE double nk_is_unset(double value) {
    return nestor_bits(value) == NK_UNSET_BITS ? 1.0 : 0.0;
}

/* 0, or -inf if a block that gave `value` cannot have generated `observed`: a noiseless field
 * differs, or only one of the two is unset. Doubles stand for booleans, since GCC cannot vectorise
 * a mix of conditions that vary by lane and conditions that do not. */
NESTOR_INLINE double nk_log_match(double value, double observed, double observed_is_unset) {
    return (fabs(value - observed) > 1e-9 * fabs(observed) ? -INFINITY : 0) +
           (fabs(nk_is_unset(value) - observed_is_unset) > 0.5 ? -INFINITY : 0);
}

NESTOR_INLINE void nk_score_states_by(NkBlock block, const NkInnerUpdate *update,
                                      double density_penalty) {
    const NkParticleSet set = update->set;
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NkBlockInputs shared = nk_observation_inputs(update->model, update->row, update->last);
    double *log_density = update->scratch->log_increment;
    double *residual = update->scratch->residual;
    NkObservation given;
    NkObservation unset; /* 1 if unset, 0 if observed, and NaN if missing for another reason */
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        double observed = nk_observation(&update->model->paths, update->row, update->last)[i];
        given.field[i] = observed == observed ? observed : NAN;
        unset.field[i] =
            observed == observed || nk_is_unset(observed) > 0 ? nk_is_unset(observed) : NAN;
    }
    NK_MODEL_LANES (lane, set.size & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, set.value, set.size, lane);
        NkBlockInputs inputs = nk_particle_inputs(&shared, set, lane);
        NkObservation out;
        NkObservation noise = {{0}};
        NestorContext context =
            nestor_context(NESTOR_SCORE, NK_OBSERVED_SIZE, out.field, given.field, noise.field,
                           NULL, NULL, log_density[lane]);
        nk_call_block(block, &context, &inputs, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            context.log_density += nk_log_match(out.field[i], given.field[i], unset.field[i]);
            NK_ROW(residual, i, set.size)[lane] = noise.field[i];
        }
        log_density[lane] = context.log_density - density_penalty * context.dimension;
    }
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
}

#endif
