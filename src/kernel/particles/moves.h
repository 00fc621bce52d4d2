/* Resamples an inner particle set, and proposes moves for it in unconstrained coordinates. */
#ifndef NK_PARTICLES_MOVES_H
#define NK_PARTICLES_MOVES_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

NESTOR_INLINE void nk_gather(double *values, const int *ancestor, double *spare, int count) {
    nk_copy(spare, values, count);
    nk_sync();
    NK_SHARE (lane, count) {
        values[lane] = spare[ancestor[lane]];
    }
    nk_sync();
}

/* Systematic resampling. Leaves the ancestors in scratch->ancestor. */
NESTOR_INLINE void nk_resample_cloud(const NkUpdate *update, double unit) {
    const NkScratch *scratch = update->scratch;
    NkInnerSet cloud = update->cloud;
    nk_resample(cloud.weight, cloud.size, unit, scratch->ancestor, cloud.size);
    /* The arrays of the set, other than the weights, are consecutive rows. */
    for (int i = 0; i < NK_HIDDEN_SIZE + 2 * NK_UNKNOWNS + (NK_UNKNOWNS > 0); i++)
        nk_gather(NK_ROW(cloud.state, i, cloud.size), scratch->ancestor, scratch->trial_weight,
                  cloud.size);
    nk_fill(cloud.weight, 1.0 / cloud.size, cloud.size);
}

/* Fits an ellipsoid to the set. Every particle gets a little weight, so that the covariance is not
 * singular when only one survives. */
NESTOR_INLINE NkShape nk_fit_cloud(const NkUpdate *update, double inflation) {
    NkInnerSet cloud = update->cloud;
    double *blended = update->scratch->trial_weight;
    double floor_weight = 0.01 / cloud.size;
    NK_LANES (lane, cloud.size & -NK_VECTOR) {
        blended[lane] = 0.99 * cloud.weight[lane] + floor_weight;
    }
    NkShape shape = nk_shape(update->scratch, 0);
    nk_fit_shape(shape, cloud.position, blended, cloud.size & -NK_VECTOR, inflation);
    return shape;
}

/* Proposes mean + shrinkage (x - mean) + sqrt(1 - shrinkage^2) L z for each particle x, which
 * leaves the ellipsoid's normal distribution invariant. L is its Cholesky factor, and z are the
 * standard normals in scratch->random. */
NESTOR_OUTLINE void nk_propose_around(NkUpdate *update, NkShape shape, double kept) {
    const NkScratch *scratch = update->scratch;
    int size = update->cloud.size & -NK_VECTOR;
    double spread = sqrt(1 - kept * kept);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *trial = NK_ROW(scratch->trial_position, i, size);
        const double *position = NK_ROW(update->cloud.position, i, size);
        double mean = shape.mean[i];
        NK_LANES (lane, size) {
            trial[lane] = mean + kept * (position[lane] - mean);
        }
        for (int j = 0; j <= i; j++) {
            double entry = spread * NK_ROW(shape.root, i, NK_UNKNOWNS)[j];
            NK_LANES (lane, size) {
                trial[lane] += entry * NK_ROW(scratch->random, j, size)[lane];
            }
        }
    }
}

/* Jitter with shrinkage (Liu and West, 2001), with the bandwidth of a kernel density estimate. */
NESTOR_INLINE void nk_propose_jitter(NkUpdate *update, NkShape shape) {
    double width = exp(log(4.0 / ((NK_UNKNOWNS + 2.0) * update->cloud.size)) / (NK_UNKNOWNS + 4.0));
    int count = NK_UNKNOWNS * update->cloud.size;
    nk_fill_uniform(&update->stream, update->scratch->random, count);
    nk_uniform_to_normal(update->scratch->random, count);
    nk_propose_around(update, shape, sqrt(1 - width * width));
}

/* An independence proposal from the fitted normal distribution. If the posterior is nearly normal,
 * one such sweep moves most particles. */
NESTOR_INLINE void nk_propose_from_shape(NkUpdate *update, NkShape shape) {
    const NkScratch *scratch = update->scratch;
    int size = update->cloud.size;
    double *log_ratio = scratch->log_ratio;
    nk_shape_distance(shape, update->cloud.position, scratch->random, log_ratio, size);
    nk_fill_rough_normal(&update->stream, scratch->random, NK_UNKNOWNS * size);
    nk_propose_around(update, shape, 0);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *noise = NK_ROW(scratch->random, i, size);
        NK_LANES (lane, size) {
            log_ratio[lane] -= noise[lane] * noise[lane];
        }
    }
    NK_LANES (lane, size) {
        log_ratio[lane] *= -0.5;
    }
}

/* A differential evolution proposal (ter Braak, 2006): a random multiple of the difference between
 * two random particles. Pairs from the same mode, or the same part of a ridge, give steps of the
 * right size and direction. */
NESTOR_INLINE void nk_propose_differences(NkUpdate *update) {
    const NkScratch *scratch = update->scratch;
    NkInnerSet cloud = update->cloud;
    int size = cloud.size;
    const double *from = scratch->random;
    const double *to = from + size;
    const double *scale = to + size;
    double longest = 2.0 / sqrt((double)NK_UNKNOWNS);
    /* The syncs in this call and in nk_accept_proposals also protect the reads of other lanes'
     * particles. */
    nk_fill_uniform(&update->stream, scratch->random, 3 * size);
    NK_SHARE (lane, size) {
        int tail = (int)(from[lane] * size);
        int head = (int)(to[lane] * size);
        double stretch = longest * (0.05 + 0.95 * scale[lane] * scale[lane]);
        for (int i = 0; i < NK_UNKNOWNS; i++) {
            const double *row = NK_ROW(cloud.position, i, size);
            NK_CELL(scratch->trial_position, i, size, lane) =
                row[lane] + stretch * (row[head] - row[tail]);
        }
    }
    nk_fill(scratch->log_ratio, 0, size);
}

#endif
