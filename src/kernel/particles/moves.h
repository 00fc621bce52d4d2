/* Resamples an inner particle set, and proposes moves for it in unconstrained coordinates. */
#ifndef NK_PARTICLES_MOVES_H
#define NK_PARTICLES_MOVES_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

/* Systematic resampling. Leaves the ancestors in scratch->ancestor. */
NESTOR_INLINE void nk_inner_resample(const NkInnerUpdate *update, double uniform) {
    const NkScratch *scratch = update->scratch;
    NkParticleSet set = update->set;
    nk_systematic_resample(set.weight, set.size, uniform, scratch->ancestor, set.size);
    /* The arrays of the set, other than the weights, are consecutive rows. */
    nk_resample_rows(set.state, NK_UNKNOWNS > 0 ? set.weight : set.log_posterior, scratch->ancestor,
                     scratch->new_weight, set.size);
    nk_fill(set.weight, 1.0 / set.size, set.size);
}

/* Fits an ellipsoid to the set. Every particle gets a little weight, so that the covariance is not
 * singular when only one survives. */
NESTOR_INLINE NkEllipsoid nk_inner_fit_ellipsoid(const NkInnerUpdate *update, double inflation) {
    NkParticleSet set = update->set;
    double *blended = update->scratch->new_weight;
    double floor_weight = 0.01 / set.size;
    NK_LANES (lane, set.size & -NK_VECTOR) {
        blended[lane] = 0.99 * set.weight[lane] + floor_weight;
    }
    NkEllipsoid ellipsoid = nk_ellipsoid(update->scratch, 0);
    nk_fit_ellipsoid(ellipsoid, set.unconstrained, blended, set.size & -NK_VECTOR, inflation);
    return ellipsoid;
}

/* Proposes mean + shrinkage (x - mean) + sqrt(1 - shrinkage^2) L z for each particle x, which
 * leaves the ellipsoid's normal distribution invariant. L is its Cholesky factor, and z are the
 * standard normals in scratch->random. */
NESTOR_NOINLINE void nk_propose_autoregressive(NkInnerUpdate *update, NkEllipsoid ellipsoid,
                                               double shrinkage) {
    const NkScratch *scratch = update->scratch;
    int size = update->set.size & -NK_VECTOR;
    double noise_scale = sqrt(1 - shrinkage * shrinkage);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *proposal = NK_ROW(scratch->proposed_unconstrained, i, size);
        const double *unconstrained = NK_ROW(update->set.unconstrained, i, size);
        double mean = ellipsoid.mean[i];
        NK_LANES (lane, size) {
            proposal[lane] = mean + shrinkage * (unconstrained[lane] - mean);
        }
        for (int j = 0; j <= i; j++) {
            double entry = noise_scale * NK_ROW(ellipsoid.cholesky, i, NK_UNKNOWNS)[j];
            NK_LANES (lane, size) {
                proposal[lane] += entry * NK_ROW(scratch->random, j, size)[lane];
            }
        }
    }
}

/* Jitter with shrinkage (Liu and West, 2001), with the bandwidth of a kernel density estimate. */
NESTOR_INLINE void nk_propose_jitter(NkInnerUpdate *update, NkEllipsoid ellipsoid) {
    double bandwidth =
        exp(log(4.0 / ((NK_UNKNOWNS + 2.0) * update->set.size)) / (NK_UNKNOWNS + 4.0));
    int count = NK_UNKNOWNS * update->set.size;
    nk_fill_uniform(&update->stream, update->scratch->random, count);
    nk_uniform_to_normal(update->scratch->random, count);
    nk_propose_autoregressive(update, ellipsoid, sqrt(1 - bandwidth * bandwidth));
}

/* An independence proposal from the fitted normal distribution. If the posterior is nearly normal,
 * one such sweep moves most particles. */
NESTOR_INLINE void nk_propose_independent(NkInnerUpdate *update, NkEllipsoid ellipsoid) {
    const NkScratch *scratch = update->scratch;
    int size = update->set.size;
    double *log_ratio = scratch->log_ratio;
    nk_mahalanobis(ellipsoid, update->set.unconstrained, scratch->random, log_ratio, size);
    nk_fill_fast_normal(&update->stream, scratch->random, NK_UNKNOWNS * size);
    nk_propose_autoregressive(update, ellipsoid, 0);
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
NESTOR_INLINE void nk_propose_differences(NkInnerUpdate *update) {
    const NkScratch *scratch = update->scratch;
    NkParticleSet set = update->set;
    int size = set.size;
    const double *from = scratch->random;
    const double *to = from + size;
    const double *scale = to + size;
    double max_step = 2.0 / sqrt((double)NK_UNKNOWNS);
    /* The syncs in this call and in nk_accept_proposals also protect the reads of other lanes'
     * particles. */
    nk_fill_uniform(&update->stream, scratch->random, 3 * size);
    NK_SCALAR_LANES (lane, size) {
        int tail = (int)(from[lane] * size);
        int head = (int)(to[lane] * size);
        double step = max_step * (0.05 + 0.95 * scale[lane] * scale[lane]);
        for (int i = 0; i < NK_UNKNOWNS; i++) {
            const double *row = NK_ROW(set.unconstrained, i, size);
            NK_CELL(scratch->proposed_unconstrained, i, size, lane) =
                row[lane] + step * (row[head] - row[tail]);
        }
    }
    nk_fill(scratch->log_ratio, 0, size);
}

#endif
