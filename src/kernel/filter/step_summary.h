/* Reduces a particle set to its moments and a small weighted sample, which the host pools. */
#ifndef NK_FILTER_STEP_SUMMARY_H
#define NK_FILTER_STEP_SUMMARY_H

#include "kernel/filter/particle_set.h"
#include "kernel/linalg/small_dense.h"
#include "kernel/particles/resample.h"

/* Splits the particles into `count` interleaved groups, and draws one from each by weight. Sets
 * set->ancestor to those, and `mass` to the groups' total weights. This keeps the heavy particles,
 * and it vectorises. */
NESTOR_INLINE void nk_subsample_by_weight(const NkParticleSet *set, const double *weight,
                                          uint64_t seed, double *mass, int count) {
    double *remaining = set->spare;
    double *index_in_group = set->cdf;
    nk_fill(mass, 0, count);
    for (int first = 0; first < set->size; first += count) {
        NK_LANES (group, nk_subrange(first / count, count, set->size).count) {
            mass[group] += weight[first + group];
        }
    }
    NK_MODEL_LANES (group, count) {
        NestorStream stream = nk_splitmix_stream(seed, group);
        remaining[group] = mass[group] * (1 - 1e-12) * nestor_random_uniform(&stream);
        index_in_group[group] = 0;
    }
    for (int first = 0; first + count < set->size; first += count) {
        NK_LANES (group, count) {
            remaining[group] -= weight[first + group];
            index_in_group[group] += remaining[group] > 0 ? 1.0 : 0.0;
        }
    }
    NK_LANES (group, count) {
        set->ancestor[group] = (int)index_in_group[group] * count + group;
    }
}

/* Simulates OBSERVE from state[fields][count] into observation[observation fields][count]. */
NK_HOT void nk_simulate_observations(const NkParticleSet *set, int time_index, const double *state,
                                     double *observation, int count) {
    const NkParameters parameters = set->parameters;
    const NkBlockInputs common = nk_observe_inputs(set->args, time_index);
    const uint64_t seed = nk_filter_seed(set, NK_FOR_TRUTH, time_index, 0);
    if (NK_OBSERVE_NEEDS_DATA) {
        nk_fill(observation, NAN, NK_OBSERVATION_SIZE * count);
        return;
    }
    NK_MODEL_LANES (lane, NK_HAS_OBSERVE ? count : 0) {
        NkBlockInputs inputs = nk_with_state(&common, state, count, lane);
        NestorStream stream = nk_splitmix_stream(seed, lane);
        NkObservation out;
        NestorContext context = nestor_context(NESTOR_SIMULATE, NK_OBSERVED_SIZE, out.field, NULL,
                                               NULL, &stream, NULL, 0);
        nk_call_block(NK_OBSERVE, &context, &inputs, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
            NK_ROW(observation, i, count)[lane] = out.field[i];
    }
}

NESTOR_INLINE void nk_summarise_header(const NkParticleSet *set, int time_index) {
    double *summary = nk_summary_at(set->args, set->index, time_index);
    if (nk_is_leader()) {
        summary[NK_SUMMARY_LOG_LIKELIHOOD] = set->status.log_likelihood;
        summary[NK_SUMMARY_ESS] = set->status.ess;
    }
}

/* Takes evenly spaced particles, which is enough if the ESS is high. */
NESTOR_INLINE void nk_subsample_evenly(const NkParticleSet *set, const double *weight,
                                       uint64_t seed, double *mass, int count) {
    double spacing = (double)set->size / count;
    double offset = (1 - 1e-9) * nestor_uniform64(seed);
    NK_LANES (i, count) {
        set->ancestor[i] = (int)((i + offset) * spacing);
    }
    NK_SCALAR_LANES (i, count) {
        mass[i] = spacing * weight[set->ancestor[i]];
    }
}

/* Sums about `centre`, which is one of the particles' values, to avoid cancellation. */
NESTOR_INLINE void nk_summarise_moments(const double *value, const double *weight, int size,
                                        double scale, double centre, double *moments) {
    const double *upper_value = value + size / 2;
    const double *upper_weight = weight + size / 2;
    double sum = 0;
    double squares = 0;
    NK_LANES_SUM (lane, size / 2, sum, squares) {
        double first = value[lane] - centre;
        double second = upper_value[lane] - centre;
        sum += weight[lane] * first + upper_weight[lane] * second;
        squares += weight[lane] * first * first + upper_weight[lane] * second * second;
    }
    if (nk_is_leader()) {
        moments[NK_MEAN] = centre + scale * sum;
        moments[NK_VARIANCE] = nestor_max(scale * squares - scale * sum * scale * sum, 0);
    }
}

/* Writes the moments and the sample of state[fields][size], under weights that `scale` normalises.
 * `even` says that the weights are roughly equal. */
NK_STAGE void nk_summarise(const NkParticleSet *set, int time_index, const double *state,
                           const double *weight, double scale, bool even) {
    int size = set->size & -NK_VECTOR;
    int count = set->args->sample_size;
    double *moments = nk_summary_at(set->args, set->index, time_index) + NK_SUMMARY_HEADER;
    double *mass = NK_ROW(moments, NK_COLUMNS, NK_MOMENTS);
    double *sample = mass + count;
    uint64_t seed = nk_filter_seed(set, NK_FOR_CONTRASTS, time_index, 0);
    nk_sync();
    int typical = 0;
    while (typical < size - 1 && weight[typical] * scale * size < 0.1)
        typical++;
    if (even)
        nk_subsample_evenly(set, weight, seed, mass, count);
    else if (count > 0)
        nk_subsample_by_weight(set, weight, seed, mass, count);
    NK_LANES (i, count) {
        mass[i] *= scale;
    }
    for (int field = 0; field < NK_STATE_SIZE; field++) {
        const double *values = NK_ROW(state, field, size);
        nk_summarise_moments(values, weight, size, scale, values[typical],
                             NK_ROW(moments, field, NK_MOMENTS));
        NK_SCALAR_LANES (i, count) {
            NK_ROW(sample, field, count)[i] = values[set->ancestor[i]];
        }
    }
    nk_simulate_observations(set, time_index, sample, NK_ROW(sample, NK_STATE_SIZE, count), count);
    nk_sync();
}

#endif
