/* The vector loops that run the model's blocks over a particle set. If `per_particle`, which must
 * be a constant, each particle has its own unknowns. A model counts as vectorised if the loops over
 * lanes in this file are. */
#ifndef NK_FILTER_LANEWISE_H
#define NK_FILTER_LANEWISE_H

#include "kernel/filter/particle_set.h"

/* GCC cannot vectorise some conditions that are the same in every lane, such as `t > 3 && t < 7`.
 * If it fails, the model is compiled again with NK_DISGUISED, so that its inputs seem to differ by
 * lane. `finite` is any finite value that does. */
NESTOR_INLINE void nk_disguise(NkBlockInputs *scene, double finite) {
#ifdef NK_DISGUISED
    scene->time += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_INPUT_SIZE; i++)
        scene->input[i] += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        scene->action[i] += 0 * finite;
#else
    (void)scene, (void)finite;
#endif
}

/* One call of a block, made for every particle. */
typedef struct {
    NkBlock block;
    int row;
    bool conditioned; /* the block's fields are conditioned on the data */
    uint64_t seed;
    NkBlockInputs scene;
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

/* If `conditioned`, the data replace the fields that they give. Returns the log density, or NaN if
 * the state is not finite. */
NESTOR_INLINE double nk_settle_state(double *next, bool conditioned, const double *given,
                                     double log_density) {
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        next[i] = conditioned && given[i] == given[i] ? given[i] : next[i];
        log_density += 0 * next[i];
    }
    return log_density;
}

/* Moves every particle, and sets log_increment. A particle that meets a NaN, or whose single-try
 * sampler fails, gets a NaN there and keeps its old state. Returns whether all the increments are
 * 0. */
NESTOR_INLINE bool nk_move_lanes(const NkParticleSet *swarm, const NkMove *move, NkBlock block,
                                 bool conditioned, bool varied) {
    const int size = swarm->size & -NK_VECTOR;
    const NkParameters shared = swarm->parameters;
    NkBlockInputs common = move->scene;
    common.tied = 0; /* nk_propagate_set handles tied times, and a constant simplifies the loop */
    const NkOutcome given = nk_given(&swarm->args->record, move->row);
    const uint64_t seed = move->seed;
    const float *stock = swarm->stock;
    uint64_t any = 0;
    const double *value = swarm->value;
    const double *weight = swarm->weight;
    double *state = swarm->state;
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, varied, value, size, lane);
        NkBlockInputs scene = nk_with_state(&common, state, size, lane);
        nk_disguise(&scene, weight[lane]);
        NestorStream stream = nk_move_stream(seed, stock, size, lane);
        stream.hasty = NK_SIMD_WIDTH > 1;
        double next[NK_AT_MIN_ONE(NK_STATE_SIZE)];
        NestorContext context =
            nestor_context(conditioned ? NESTOR_CONDITION : NESTOR_SIMULATE, NK_STATE_SIZE, next,
                           given.field, NULL, &stream, NULL, 0);
        nk_call_block(block, &context, &scene, &parameters);
        double log_density =
            nk_settle_state(next, conditioned, given.field, context.log_density + stream.doubt);
        fresh[lane] = log_density;
        any |= nestor_bits(log_density);
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            NK_ROW(state, i, size)[lane] = log_density < INFINITY ? next[i] : scene.state[i];
    }
    return nk_team_sum(any << 1 != 0) == 0;
}

/* Sets log_increment to the log density of the data. With shared parameters, a normal density may
 * be deferred to a second loop, as {flag, residual, sd}. */
NESTOR_INLINE void nk_observe_lanes(const NkParticleSet *swarm, int row, bool varied) {
    const int size = swarm->size & -NK_VECTOR;
    const NkParameters shared = swarm->parameters;
    const NkBlockInputs common = nk_observing_scene(swarm->args, row);
    const NkOutcome given = nk_given(&swarm->args->record, row);
    const double *value = swarm->value;
    const double *weight = swarm->weight;
    const double *state = swarm->state;
    double *gap = swarm->spare;
    double *sd = swarm->reach;
    uint64_t unfinished = 0;
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, varied, value, size, lane);
        NkBlockInputs scene = nk_with_state(&common, state, size, lane);
        nk_disguise(&scene, weight[lane]);
        NkOutcome out;
        double put_off[3] = {0, 0, 1};
        NestorContext context =
            nestor_context(varied ? NESTOR_CONDITION : NESTOR_WEIGH, NK_SEEN_SIZE, out.field,
                           given.field, varied ? NULL : put_off, NULL, NULL, 0);
        nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_SEEN_SIZE; i++)
            context.log_density += nk_mismatch(out.field[i], given.field[i]);
        fresh[lane] = context.log_density;
        if (!varied) {
            gap[lane] = put_off[1];
            sd[lane] = put_off[2];
            unfinished |= nestor_bits(put_off[0]);
        }
    }
    if (!unfinished)
        return;
    NK_MODEL_LANES (lane, size) {
        fresh[lane] += nestor_hasty_normal(gap[lane], sd[lane]);
    }
}

NESTOR_INLINE bool nk_move_by_block(const NkParticleSet *swarm, const NkMove *move, bool varied) {
    bool initial = move->block == NK_INITIAL;
    if (!NK_HAS_OBSERVE && move->conditioned)
        return initial ? nk_move_lanes(swarm, move, NK_INITIAL, true, varied)
                       : nk_move_lanes(swarm, move, NK_TRANSITION, true, varied);
    return initial ? nk_move_lanes(swarm, move, NK_INITIAL, false, varied)
                   : nk_move_lanes(swarm, move, NK_TRANSITION, false, varied);
}

/* Specialisations, each of which is compiled only if it is used. */
NK_HOT bool nk_move_alike(const NkParticleSet *swarm, const NkMove *move) {
    return nk_move_by_block(swarm, move, false);
}

NK_HOT bool nk_move_varied(const NkParticleSet *swarm, const NkMove *move) {
    return nk_move_by_block(swarm, move, true);
}

NK_HOT void nk_observe_alike(const NkParticleSet *swarm, int row) {
    nk_observe_lanes(swarm, row, false);
}

NK_HOT void nk_observe_varied(const NkParticleSet *swarm, int row) {
    nk_observe_lanes(swarm, row, true);
}

#endif
