/* The vector loops that run the model's blocks over a particle set. If `per_particle`, which must
 * be a constant, each particle has its own unknowns. A model counts as vectorised if the loops over
 * lanes in this file are. */
#ifndef NK_FILTER_LANEWISE_H
#define NK_FILTER_LANEWISE_H

#include "kernel/filter/particle_set.h"

/* GCC cannot vectorise some conditions that are the same in every lane, such as `t > 3 && t < 7`.
 * If it fails, the model is compiled again with NK_DISGUISED, so that its inputs seem to differ by
 * lane. `finite` is any finite value that does. */
NESTOR_INLINE void nk_make_lane_dependent(NkBlockInputs *inputs, double finite) {
#ifdef NK_DISGUISED
    inputs->time += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_INPUT_SIZE; i++)
        inputs->input[i] += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        inputs->action[i] += 0 * finite;
#else
    (void)inputs, (void)finite;
#endif
}

/* One call of a block, made for every particle. */
typedef struct {
    NkBlock block;
    int time_index;
    bool conditioned; /* the block's fields are conditioned on the data */
    uint64_t seed;
    NkBlockInputs inputs;
} NkBlockPass;

NESTOR_INLINE NkParameters nk_lane_parameters(const NkParameters *shared, bool per_particle,
                                              const double *value, int size, int lane) {
    return per_particle ? nk_with_unknowns(shared, value, size, lane) : *shared;
}

NESTOR_INLINE NestorStream nk_move_stream(uint64_t seed, const float *normals, int size, int lane) {
    NestorStream stream = nk_splitmix_stream(seed, lane);
    stream.normals_left = NK_BUFFERED_NORMALS;
    stream.normals = normals + lane;
    stream.normals_stride = size;
    return stream;
}

/* If `conditioned`, the data replace the fields that they give. Returns the log density, or NaN if
 * the state is not finite. */
NESTOR_INLINE double nk_finalise_state(double *next, bool conditioned, const double *given,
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
NESTOR_INLINE bool nk_move_lanes(const NkParticleSet *set, const NkBlockPass *pass, NkBlock block,
                                 bool conditioned, bool per_particle) {
    const int size = set->size & -NK_VECTOR;
    const NkParameters shared = set->parameters;
    NkBlockInputs common = pass->inputs;
    common.tied = 0; /* nk_propagate_set handles tied times, and a constant simplifies the loop */
    const NkObservation given = nk_copy_data(&set->args->series, pass->time_index);
    const uint64_t seed = pass->seed;
    const float *normals = set->normals;
    uint64_t nonzero = 0;
    const double *value = set->value;
    const double *weight = set->weight;
    double *state = set->state;
    double *log_increment = set->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters = nk_lane_parameters(&shared, per_particle, value, size, lane);
        NkBlockInputs inputs = nk_with_state(&common, state, size, lane);
        nk_make_lane_dependent(&inputs, weight[lane]);
        NestorStream stream = nk_move_stream(seed, normals, size, lane);
        stream.single_try = NK_SIMD_WIDTH > 1;
        double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
        NestorContext context =
            nestor_context(conditioned ? NESTOR_CONDITION : NESTOR_SIMULATE, NK_STATE_SIZE, next,
                           given.field, NULL, &stream, NULL, 0);
        nk_call_block(block, &context, &inputs, &parameters);
        double log_density = nk_finalise_state(next, conditioned, given.field,
                                               context.log_density + stream.try_failed);
        log_increment[lane] = log_density;
        nonzero |= nestor_bits(log_density);
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            NK_ROW(state, i, size)[lane] = log_density < INFINITY ? next[i] : inputs.state[i];
    }
    return nk_team_sum(nonzero << 1 != 0) == 0;
}

/* Sets log_increment to the log density of the data. With shared parameters, a normal density may
 * be deferred to a second loop, as {flag, residual, sd}. */
NESTOR_INLINE void nk_observe_lanes(const NkParticleSet *set, int time_index, bool per_particle) {
    const int size = set->size & -NK_VECTOR;
    const NkParameters shared = set->parameters;
    const NkBlockInputs common = nk_observe_inputs(set->args, time_index);
    const NkObservation given = nk_copy_data(&set->args->series, time_index);
    const double *value = set->value;
    const double *weight = set->weight;
    const double *state = set->state;
    double *residual = set->spare;
    double *sd = set->cdf;
    uint64_t any_deferred = 0;
    double *log_increment = set->log_increment;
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

NESTOR_INLINE bool nk_move_by_block(const NkParticleSet *set, const NkBlockPass *pass,
                                    bool per_particle) {
    bool initial = pass->block == NK_INITIAL;
    if (!NK_HAS_OBSERVE && pass->conditioned)
        return initial ? nk_move_lanes(set, pass, NK_INITIAL, true, per_particle)
                       : nk_move_lanes(set, pass, NK_TRANSITION, true, per_particle);
    return initial ? nk_move_lanes(set, pass, NK_INITIAL, false, per_particle)
                   : nk_move_lanes(set, pass, NK_TRANSITION, false, per_particle);
}

/* Specialisations, each of which is compiled only if it is used. */
NK_HOT bool nk_move_shared(const NkParticleSet *set, const NkBlockPass *pass) {
    return nk_move_by_block(set, pass, false);
}

NK_HOT bool nk_move_per_particle(const NkParticleSet *set, const NkBlockPass *pass) {
    return nk_move_by_block(set, pass, true);
}

NK_HOT void nk_observe_shared(const NkParticleSet *set, int time_index) {
    nk_observe_lanes(set, time_index, false);
}

NK_HOT void nk_observe_per_particle(const NkParticleSet *set, int time_index) {
    nk_observe_lanes(set, time_index, true);
}

#endif
