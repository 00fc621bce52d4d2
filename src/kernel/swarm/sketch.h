/* Boils a swarm down to its moments and a small weighted sample, which the host pools. */
#ifndef NK_SKETCH_H
#define NK_SKETCH_H

#include "kernel/algebra.h"
#include "kernel/resample.h"
#include "kernel/swarm/swarm.h"

/* Particles are dealt into `count` groups. Each group picks one of its own by weight, and gives it
 * the group's mass. That keeps the heavy ones, and is all done in vectors. */
NESTOR_INLINE void nk_pick_in_groups(const NkSwarm *swarm, const double *weight, uint64_t seed,
                                     double *mass, int count) {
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

/* Simulates OBSERVE from state[fields][count] into outcome[observation fields][count]. */
NK_HOT void nk_simulate_outcomes(const NkSwarm *swarm, int row, const double *state,
                                 double *outcome, int count) {
    const NkParameters parameters = swarm->parameters;
    const NkScene common = nk_observing_scene(swarm->args, row);
    const uint64_t seed = nk_swarm_seed(swarm, NK_FOR_TRUTH, row, 0);
    const double unless = swarm->args->outcomes ? 0 : NAN;
    NK_MODEL_LANES (lane, NK_HAS_OBSERVE ? count : 0) {
        NkScene scene = nk_with_state(&common, state, count, lane);
        NestorStream stream = nk_quick_stream(seed, lane);
        NkOutcome out;
        NestorContext context = {NESTOR_SIMULATE, NK_SEEN_SIZE, out.field, NULL, NULL,
                                 &stream,         NULL,         0,         0};
        nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
            NK_ROW(outcome, i, count)[lane] = out.field[i] + unless;
    }
}

NESTOR_INLINE void nk_sketch_head(const NkSwarm *swarm, int row) {
    double *sketch = nk_sketch_of(swarm->args, swarm->index, row);
    if (nk_leads()) {
        sketch[NK_SKETCH_LOG_LIKELIHOOD] = swarm->standing.log_likelihood;
        sketch[NK_SKETCH_ESS] = swarm->standing.ess;
    }
}

/* The sample and the moments of state[fields][size], under weights that `scale` normalises. */
NK_STAGE void nk_sketch(const NkSwarm *swarm, int row, const double *state, const double *weight,
                        double scale) {
    int size = swarm->size & -NK_VECTOR;
    int count = swarm->args->sample;
    double *moments = nk_sketch_of(swarm->args, swarm->index, row) + NK_SKETCH_HEAD;
    double *mass = NK_ROW(moments, NK_COLUMNS, NK_MOMENTS);
    double *sample = mass + count;
    nk_sync();
    if (count >= NK_VECTOR) {
        nk_pick_in_groups(swarm, weight, nk_swarm_seed(swarm, NK_FOR_CONTRASTS, row, 0), mass,
                          count);
    } else {
        NestorStream stream = nk_swarm_stream(swarm, NK_FOR_CONTRASTS, row, 0);
        for (int i = 0; i < count; i++) {
            int picked = nk_pick(weight, size, nestor_random_unit(&stream) / scale);
            if (nk_leads())
                swarm->ancestor[i] = picked;
        }
        nk_fill(mass, 1 / (scale * count), count);
        nk_sync();
    }
    NK_LANES (i, count) {
        mass[i] *= scale;
    }
    for (int field = 0; field < NK_STATE_SIZE; field++) {
        const double *own = NK_ROW(state, field, size);
        double mean = scale * nk_weighted_mean(own, weight, size);
        double variance = scale * nk_weighted_covariance(own, mean, own, mean, weight, size);
        if (nk_leads()) {
            NK_ROW(moments, field, NK_MOMENTS)[NK_MEAN] = mean;
            NK_ROW(moments, field, NK_MOMENTS)[NK_VARIANCE] = variance;
        }
        NK_SHARE (i, count) {
            NK_ROW(sample, field, count)[i] = own[swarm->ancestor[i]];
        }
    }
    nk_simulate_outcomes(swarm, row, sample, NK_ROW(sample, NK_STATE_SIZE, count), count);
    nk_sync();
}

#endif
