/* Reduces a particle set to its moments and a small weighted sample, which the host pools. */
#ifndef NK_FILTER_STEP_SUMMARY_H
#define NK_FILTER_STEP_SUMMARY_H

#include "kernel/filter/filter.h"
#include "kernel/linalg/small_dense.h"
#include "kernel/particles/resample.h"

/* Splits the particles into `count` interleaved groups, and draws one from each by weight. Sets
 * filter->ancestor to those, and `mass` to the groups' total weights. This keeps the heavy
 * particles, and it vectorises. */
NESTOR_INLINE void nk_subsample_by_weight(const NkFilter *filter, const double *weight,
                                          uint64_t seed, double *mass, int count) {
    double *remaining = filter->spare;
    double *index_in_group = filter->cdf;
    nk_fill(mass, 0, count);
    for (int first = 0; first < filter->set.size; first += count) {
        NK_LANES (group, nk_subrange(first / count, count, filter->set.size).count) {
            mass[group] += weight[first + group];
        }
    }
    NK_MODEL_LANES (group, count) {
        NestorStream stream = nk_splitmix_stream(seed, group);
        remaining[group] = mass[group] * (1 - 1e-12) * nestor_random_uniform(&stream);
        index_in_group[group] = 0;
    }
    for (int first = 0; first + count < filter->set.size; first += count) {
        NK_LANES (group, count) {
            remaining[group] -= weight[first + group];
            index_in_group[group] += remaining[group] > 0 ? 1.0 : 0.0;
        }
    }
    NK_LANES (group, count) {
        filter->ancestor[group] = (int)index_in_group[group] * count + group;
    }
}

/* Simulates OBSERVE from state[fields][count] into observation[observation fields][count]. */
NK_HOT void nk_simulate_observations(const NkFilter *filter, int time_index, const double *state,
                                     double *observation, int count) {
    const NkParameters parameters = filter->parameters;
    const NkBlockInputs common = nk_observe_inputs(filter->args, time_index);
    const uint64_t seed = nk_filter_seed(filter, NK_FOR_TRUTH, time_index, 0);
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

NESTOR_INLINE void nk_summarise_header(const NkFilter *filter, int time_index) {
    double *summary = nk_summary_at(filter->args, filter->index, time_index);
    if (nk_is_leader()) {
        summary[NK_SUMMARY_LOG_LIKELIHOOD] = filter->log_likelihood;
        summary[NK_SUMMARY_ESS] = filter->ess;
    }
}

/* Takes evenly spaced particles, which is enough if the ESS is high. */
NESTOR_INLINE void nk_subsample_evenly(const NkFilter *filter, const double *weight, uint64_t seed,
                                       double *mass, int count) {
    double spacing = (double)filter->set.size / count;
    double offset = (1 - 1e-9) * nestor_uniform64(seed);
    NK_LANES (i, count) {
        filter->ancestor[i] = (int)((i + offset) * spacing);
    }
    NK_SCALAR_LANES (i, count) {
        mass[i] = spacing * weight[filter->ancestor[i]];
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
NK_STAGE void nk_summarise(const NkFilter *filter, int time_index, const double *state,
                           const double *weight, double scale, bool even) {
    int size = filter->set.size & -NK_VECTOR;
    int count = filter->args->sample_size;
    double *moments = nk_summary_at(filter->args, filter->index, time_index) + NK_SUMMARY_HEADER;
    double *mass = NK_ROW(moments, NK_COLUMNS, NK_MOMENTS);
    double *sample = mass + count;
    uint64_t seed = nk_filter_seed(filter, NK_FOR_CONTRASTS, time_index, 0);
    nk_sync();
    int typical = 0;
    while (typical < size - 1 && weight[typical] * scale * size < 0.1)
        typical++;
    if (even)
        nk_subsample_evenly(filter, weight, seed, mass, count);
    else if (count > 0)
        nk_subsample_by_weight(filter, weight, seed, mass, count);
    NK_LANES (i, count) {
        mass[i] *= scale;
    }
    for (int field = 0; field < NK_STATE_SIZE; field++) {
        const double *values = NK_ROW(state, field, size);
        nk_summarise_moments(values, weight, size, scale, values[typical],
                             NK_ROW(moments, field, NK_MOMENTS));
        NK_SCALAR_LANES (i, count) {
            NK_ROW(sample, field, count)[i] = values[filter->ancestor[i]];
        }
    }
    nk_simulate_observations(filter, time_index, sample, NK_ROW(sample, NK_STATE_SIZE, count),
                             count);
    nk_sync();
}

#endif
