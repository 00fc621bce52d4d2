/* Reduces a particle set to its moments and a small weighted sample, which the host pools. */
#ifndef NK_FILTER_STEP_SUMMARY_H
#define NK_FILTER_STEP_SUMMARY_H

#include "kernel/filter/particle_set.h"
#include "kernel/linalg/algebra.h"
#include "kernel/particles/resample.h"

/* Splits the particles into `count` interleaved groups, and draws one from each by weight. Sets
 * set->ancestor to those, and `mass` to the groups' total weights. This keeps the heavy particles,
 * and it vectorises. */
NESTOR_INLINE void nk_pick_in_groups(const NkParticleSet *swarm, const double *weight,
                                     uint64_t seed, double *mass, int count) {
    double *left = swarm->spare;
    double *depth = swarm->reach;
    nk_fill(mass, 0, count);
    for (int first = 0; first < swarm->size; first += count) {
        NK_LANES (group, nk_piece(first / count, count, swarm->size).count) {
            mass[group] += weight[first + group];
        }
    }
    NK_MODEL_LANES (group, count) {
        NestorStream stream = nk_quick_stream(seed, group);
        left[group] = mass[group] * (1 - 1e-12) * nestor_random_unit(&stream);
        depth[group] = 0;
    }
    for (int first = 0; first + count < swarm->size; first += count) {
        NK_LANES (group, count) {
            left[group] -= weight[first + group];
            depth[group] += left[group] > 0 ? 1.0 : 0.0;
        }
    }
    NK_LANES (group, count) {
        swarm->ancestor[group] = (int)depth[group] * count + group;
    }
}

/* Simulates OBSERVE from state[fields][count] into observation[observation fields][count]. */
NK_HOT void nk_simulate_outcomes(const NkParticleSet *swarm, int row, const double *state,
                                 double *outcome, int count) {
    const NkParameters parameters = swarm->parameters;
    const NkBlockInputs common = nk_observing_scene(swarm->args, row);
    const uint64_t seed = nk_swarm_seed(swarm, NK_FOR_TRUTH, row, 0);
    if (NK_OBSERVE_NEEDS_DATA) {
        nk_fill(outcome, NAN, NK_OBSERVATION_SIZE * count);
        return;
    }
    NK_MODEL_LANES (lane, NK_HAS_OBSERVE ? count : 0) {
        NkBlockInputs scene = nk_with_state(&common, state, count, lane);
        NestorStream stream = nk_quick_stream(seed, lane);
        NkOutcome out;
        NestorContext context =
            nestor_context(NESTOR_SIMULATE, NK_SEEN_SIZE, out.field, NULL, NULL, &stream, NULL, 0);
        nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
            NK_ROW(outcome, i, count)[lane] = out.field[i];
    }
}

NESTOR_INLINE void nk_sketch_head(const NkParticleSet *swarm, int row) {
    double *sketch = nk_sketch_of(swarm->args, swarm->index, row);
    if (nk_leads()) {
        sketch[NK_SKETCH_LOG_LIKELIHOOD] = swarm->standing.log_likelihood;
        sketch[NK_SKETCH_ESS] = swarm->standing.ess;
    }
}

/* Takes evenly spaced particles, which is enough if the ESS is high. */
NESTOR_INLINE void nk_pick_evenly(const NkParticleSet *swarm, const double *weight, uint64_t seed,
                                  double *mass, int count) {
    double spacing = (double)swarm->size / count;
    double offset = (1 - 1e-9) * nestor_long_unit(seed);
    NK_LANES (i, count) {
        swarm->ancestor[i] = (int)((i + offset) * spacing);
    }
    NK_SHARE (i, count) {
        mass[i] = spacing * weight[swarm->ancestor[i]];
    }
}

/* Sums about `centre`, which is one of the particles' values, to avoid cancellation. */
NESTOR_INLINE void nk_sketch_moments(const double *value, const double *weight, int size,
                                     double scale, double near, double *moments) {
    const double *later_value = value + size / 2;
    const double *later_weight = weight + size / 2;
    double sum = 0;
    double squares = 0;
    NK_LANES_SUM (lane, size / 2, sum, squares) {
        double first = value[lane] - near;
        double second = later_value[lane] - near;
        sum += weight[lane] * first + later_weight[lane] * second;
        squares += weight[lane] * first * first + later_weight[lane] * second * second;
    }
    if (nk_leads()) {
        moments[NK_MEAN] = near + scale * sum;
        moments[NK_VARIANCE] = nestor_max(scale * squares - scale * sum * scale * sum, 0);
    }
}

/* Writes the moments and the sample of state[fields][size], under weights that `scale` normalises.
 * `even` says that the weights are roughly equal. */
NK_STAGE void nk_sketch(const NkParticleSet *swarm, int row, const double *state,
                        const double *weight, double scale, bool even) {
    int size = swarm->size & -NK_VECTOR;
    int count = swarm->args->sample;
    double *moments = nk_sketch_of(swarm->args, swarm->index, row) + NK_SKETCH_HEAD;
    double *mass = NK_ROW(moments, NK_COLUMNS, NK_MOMENTS);
    double *sample = mass + count;
    uint64_t seed = nk_swarm_seed(swarm, NK_FOR_CONTRASTS, row, 0);
    nk_sync();
    int typical = 0;
    while (typical < size - 1 && weight[typical] * scale * size < 0.1)
        typical++;
    if (even)
        nk_pick_evenly(swarm, weight, seed, mass, count);
    else if (count > 0)
        nk_pick_in_groups(swarm, weight, seed, mass, count);
    NK_LANES (i, count) {
        mass[i] *= scale;
    }
    for (int field = 0; field < NK_STATE_SIZE; field++) {
        const double *own = NK_ROW(state, field, size);
        nk_sketch_moments(own, weight, size, scale, own[typical],
                          NK_ROW(moments, field, NK_MOMENTS));
        NK_SHARE (i, count) {
            NK_ROW(sample, field, count)[i] = own[swarm->ancestor[i]];
        }
    }
    nk_simulate_outcomes(swarm, row, sample, NK_ROW(sample, NK_STATE_SIZE, count), count);
    nk_sync();
}

#endif
