/* Runs the model's blocks over an inner particle set in which each particle has its own state.
 * `nestor check` reports a model as vectorised if the loops over lanes in this file are. */
#ifndef NK_PARTICLES_INNER_BLOCKS_H
#define NK_PARTICLES_INNER_BLOCKS_H

#include "kernel/particles/inner_set.h"

NESTOR_INLINE NkBlockInputs nk_member_scene(const NkBlockInputs *shared, NkInnerSet cloud,
                                            int lane) {
    NkBlockInputs scene = *shared;
#pragma GCC unroll 64
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        scene.state[i] = NK_ROW(cloud.state, i, cloud.size)[lane];
    return scene;
}

NESTOR_INLINE NestorStream nk_member_stream(const NestorStream *stream, int lane) {
    NestorStream own = nk_lane_stream(stream, lane);
    own.single = true;
    return own;
}

/* Runs INITIAL or TRANSITION for each particle. invalid[size] gets 0, or NaN for a particle whose
 * new state is not finite, which then keeps its old state. */
NESTOR_INLINE void nk_simulate_members(NkBlock block, const NkUpdate *update, NkBlockInputs shared,
                                       double *spoilt) {
    const NkInnerSet cloud = update->cloud;
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NestorStream stream = update->stream;
    NK_MODEL_LANES (lane, cloud.size & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, cloud.value, cloud.size, lane);
        NkBlockInputs scene = nk_member_scene(&shared, cloud, lane);
        NestorStream own = nk_member_stream(&stream, lane);
        double next[NK_AT_MIN_ONE(NK_STATE_SIZE)];
        NestorContext context =
            nestor_context(NESTOR_SIMULATE, NK_STATE_SIZE, next, NULL, NULL, &own, NULL, 0);
        nk_call_block(block, &context, &scene, &parameters);
        double zero = 0;
#pragma GCC unroll 64
        for (int i = 0; i < NK_HIDDEN_SIZE; i++)
            zero += 0 * next[i];
        spoilt[lane] = zero;
#pragma GCC unroll 64
        for (int i = 0; i < NK_HIDDEN_SIZE; i++)
            NK_ROW(cloud.state, i, cloud.size)[lane] = zero == 0 ? next[i] : scene.state[i];
    }
}

NK_HOT void nk_move_members(const NkUpdate *update, const NkBlockInputs *scene, double *spoilt) {
    if (update->last == 0)
        nk_simulate_members(NK_INITIAL, update, *scene, spoilt);
    else
        nk_simulate_members(NK_TRANSITION, update, *scene, spoilt);
}

NESTOR_INLINE double nk_is_unset(double value) {
    return nestor_bits(value) == NK_UNSET_BITS ? 1.0 : 0.0;
}

/* 0, or -inf if a block that gave `value` cannot have generated `observed`: a noiseless field
 * differs, or only one of the two is unset. Doubles stand for booleans, since GCC cannot vectorise
 * a mix of conditions that vary by lane and conditions that do not. */
NESTOR_INLINE double nk_match(double own, double seen, double seen_is_unset) {
    return (fabs(own - seen) > 1e-9 * fabs(seen) ? -INFINITY : 0) +
           (fabs(nk_is_unset(own) - seen_is_unset) > 0.5 ? -INFINITY : 0);
}

NESTOR_INLINE void nk_score_members_by(NkBlock block, const NkUpdate *update, double density_cost) {
    const NkInnerSet cloud = update->cloud;
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NkBlockInputs shared = nk_outcome_scene(update->model, update->row, update->last);
    double *log_density = update->scratch->fresh;
    double *residual = update->scratch->residual;
    NkOutcome given;
    NkOutcome unset; /* 1 if unset, 0 if observed, and NaN if missing for another reason */
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        double seen = nk_seen(&update->model->paths, update->row, update->last)[i];
        given.field[i] = seen == seen ? seen : NAN;
        unset.field[i] = seen == seen || nk_is_unset(seen) > 0 ? nk_is_unset(seen) : NAN;
    }
    NK_MODEL_LANES (lane, cloud.size & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, cloud.value, cloud.size, lane);
        NkBlockInputs scene = nk_member_scene(&shared, cloud, lane);
        NkOutcome out;
        NkOutcome noise = {{0}};
        NestorContext context = nestor_context(NESTOR_SCORE, NK_SEEN_SIZE, out.field, given.field,
                                               noise.field, NULL, NULL, log_density[lane]);
        nk_call_block(block, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_SEEN_SIZE; i++) {
            context.log_density += nk_match(out.field[i], given.field[i], unset.field[i]);
            NK_ROW(residual, i, cloud.size)[lane] = noise.field[i];
        }
        log_density[lane] = context.log_density - density_cost * context.dimension;
    }
}

/* Scores the observation at the update's last step, into scratch->log_increment and
 * scratch->residual. `density_penalty` is subtracted for each term that is a density rather than a
 * probability. */
NK_HOT void nk_score_members(const NkUpdate *update, double density_cost) {
    nk_fill(update->scratch->fresh, 0, update->cloud.size & -NK_VECTOR);
    if (nk_outcome_block(update->last) == NK_INITIAL)
        nk_score_members_by(NK_INITIAL, update, density_cost);
    else
        nk_score_members_by(nk_outcome_block(1), update, density_cost);
}

#endif
