/* The stages of the bootstrap filter, which filters on data and inside trajectories share.
 * move_lanes.h has the vector loop of the move, and resample.h chooses the ancestors. */
#ifndef NK_PARTICLES_STAGES_H
#define NK_PARTICLES_STAGES_H

#include "kernel/linalg/small_dense.h"
#include "kernel/model/trace.h"
#include "kernel/particles/particle_set.h"

/* What a block reads and writes as it runs over a set. In a vector loop, `per_particle` and
 * `buffered` must be constants. */
typedef struct {
    NkParticleSet set;
    const NkParameters *parameters;
    bool per_particle; /* each particle has its own unknowns, in set.value */
    int buffered;
    const float *normals;  /* [buffered][size] each particle's first normals in a move */
    double *log_increment; /* [size] */
} NkOperands;

/* One call of a block, made for every particle. */
typedef struct {
    NkBlock block;
    int time_index;
    bool conditioned; /* the block's fields are conditioned on the data */
    uint64_t seed;
    NkBlockInputs inputs;
} NkBlockPass;

NESTOR_INLINE NkBlockInputs nk_with_state(const NkBlockInputs *shared, const double *state,
                                          int stride, int lane) {
    NkBlockInputs inputs = *shared;
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++)
        inputs.state[i] = NK_ROW(state, i, stride)[lane];
    return inputs;
}

/* Without OBSERVE the state is not hidden, and `shared` already holds it. */
NESTOR_INLINE NkBlockInputs nk_particle_inputs(const NkBlockInputs *shared, NkParticleSet set,
                                               int lane) {
    return NK_HIDDEN_SIZE > 0 ? nk_with_state(shared, set.state, set.size, lane) : *shared;
}

NESTOR_INLINE NkParameters nk_lane_parameters(const NkParameters *shared, bool per_particle,
                                              const double *value, int size, int lane) {
    return per_particle ? nk_with_unknowns(shared, value, size, lane) : *shared;
}

/* The lanes take segments of one SplitMix64 sequence, 2^32 apart. */
NESTOR_INLINE NestorStream nk_splitmix_stream(uint64_t seed, int lane) {
    NestorRandomBlock none = {0, 0, 0, 0};
    NestorStream stream = nestor_stream(0, 0, none);
    stream.single_precision = stream.use_splitmix = true;
    stream.sequence = seed + ((uint64_t)((uint32_t)lane * (uint32_t)NESTOR_SPLITMIX_STEP) << 32);
    return stream;
}

NESTOR_INLINE NestorStream nk_move_stream(NkOperands operands, uint64_t seed, int lane) {
    NestorStream stream = nk_splitmix_stream(seed, lane);
    stream.normals_left = operands.buffered;
    stream.normals = operands.buffered > 0 ? operands.normals + lane : NULL;
    stream.normals_stride = operands.set.size;
    return stream;
}

/* The log density of a field without noise: -inf if it differs from `given`, and otherwise 0. A NaN
 * matches anything. */
NESTOR_INLINE double nk_mismatch(double value, double given) {
    return fabs(value - given) > 1e-9 * fabs(given) ? -INFINITY : 0;
}

/* The data, unless `given` is NULL, replace the fields that they give. Returns the log density, or
 * NaN if the state is not finite. */
NESTOR_INLINE double nk_finalise_state(double *next, const double *given, double log_density) {
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        next[i] = given && given[i] == given[i] ? given[i] : next[i];
        log_density += 0 * next[i];
    }
    return log_density;
}

/* What is needed to repeat one particle's call of a block. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs inputs;
    NestorStream stream;
} NkParticleCall;

NESTOR_INLINE NkParticleCall nk_particle_call(NkOperands operands, const NkBlockPass *pass,
                                              int lane) {
    NkParticleCall particle = {
        nk_lane_parameters(operands.parameters, operands.per_particle, operands.set.value,
                           operands.set.size, lane),
        nk_with_state(&pass->inputs, operands.set.state, operands.set.size, lane),
        nk_move_stream(operands, pass->seed, lane)};
    return particle;
}

/* Repeats the call for each particle whose increment is NaN, with the full samplers and densities
 * instead of the single-try ones. `given` holds the data if the pass is conditioned, or is NULL. */
NESTOR_NOINLINE void nk_redo_nan_lanes(NkOperands operands, const NkBlockPass *pass,
                                       const double *given) {
    double *log_increment = operands.log_increment;
    NK_SCALAR_LANES (lane, operands.set.size) {
        if (log_increment[lane] == log_increment[lane])
            continue;
        NkParticleCall particle = nk_particle_call(operands, pass, lane);
        NkCall call = {pass->block, pass->time_index, &particle.inputs, &particle.parameters};
        NkTrace trace;
        if (given)
            nk_trace_data(&call, pass->block == NK_OBSERVE ? NULL : &particle.stream, given,
                          &trace);
        else
            nk_trace(&call, &particle.stream, NULL, &trace);
        if (given && pass->block == NK_OBSERVE) {
            for (int i = 0; i < NK_OBSERVED_SIZE; i++)
                trace.log_density += nk_mismatch(trace.fields[i], given[i]);
            log_increment[lane] = trace.log_density;
            continue;
        }
        log_increment[lane] = nk_finalise_state(trace.fields, given, trace.log_density);
        for (int i = 0; log_increment[lane] < INFINITY && i < NK_STATE_SIZE; i++)
            NK_CELL(operands.set.state, i, operands.set.size, lane) = trace.fields[i];
    }
}

/* Records why one particle's move gave a state that is not finite. For one member of a team. */
NK_COLD void nk_diagnose_move(NkOperands operands, const NkBlockPass *pass, int lane,
                              NkFault *fault) {
    NkParticleCall particle = nk_particle_call(operands, pass, lane);
    NkCall call = {pass->block, pass->time_index, &particle.inputs, &particle.parameters};
    double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
    if (nk_simulate(&call, &particle.stream, false, next, fault))
        nk_record_fault(fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
}

/* The largest log-likelihood among the particles that have weight; +inf if any of theirs is NaN. */
NESTOR_INLINE double nk_max_log_likelihood(NkParticleSet set, const double *log_likelihood) {
    double max = -INFINITY;
    NK_LANES_MAX (lane, set.size & -NK_VECTOR, max) {
        double value = log_likelihood[lane] < INFINITY ? log_likelihood[lane] : INFINITY;
        double candidate = set.weight[lane] * set.weight_scale > NK_MIN_WEIGHT ? value : -INFINITY;
        max = candidate > max ? candidate : max;
    }
    return max;
}

/* A summary of a set's weights after multiplying them by likelihood^exponent. */
typedef struct {
    double total;               /* of the unnormalised weights */
    double ess;                 /* effective sample size */
    double log_evidence;        /* log of the weighted mean of likelihood^exponent */
    double mean_log_likelihood; /* under the new weights */
} NkReweighting;

/* Sets new_weight[size], which may be the old array, to the unnormalised new weights. `max` is the
 * largest log-likelihood, and must be finite. Single precision is enough for the factors: they are
 * relative to the largest, and their error is far below the Monte Carlo error. */
NESTOR_INLINE NkReweighting nk_multiply_weights(NkParticleSet set, const double *log_likelihood,
                                                double max, double exponent, double *new_weight) {
    double total = 0;
    double squares = 0;
    double moment = 0;
    NK_LANES_SUM (lane, set.size & -NK_VECTOR, total, squares, moment) {
        /* A particle without weight may have any log-likelihood, even NaN. */
        double relative = log_likelihood[lane] - max;
        relative = relative < 0 ? relative : 0;
        double before = set.weight[lane] * set.weight_scale;
        double weight = (before > NK_MIN_WEIGHT ? before : 0) *
                        nestor_exp_weight_float((float)(exponent * relative));
        new_weight[lane] = weight;
        total += weight;
        squares += weight * weight;
        moment += weight * (relative > -DBL_MAX ? relative : -DBL_MAX);
    }
    NkReweighting reweighting = {total, total * total / squares, log(total) + exponent * max,
                                 moment / total + max};
    return reweighting;
}

NESTOR_INLINE void nk_gather_row(double *out, const double *values, const int *index, int count) {
    NK_SCALAR_LANES (lane, count) {
        out[lane] = values[index[lane]];
    }
}

/* Gives each particle its ancestor's value in every row of `size` values from `first` up to `end`.
 * The rows must have been synced since they were last written. spare[size] is scratch. */
NESTOR_INLINE void nk_resample_rows(double *first, const double *end, const int *ancestor,
                                    double *spare, int size) {
    size &= -NK_VECTOR;
    for (double *row = first; row < end; row += size) {
        nk_gather_row(spare, row, ancestor, size);
        nk_sync();
        nk_copy(row, spare, size);
    }
}

#endif
