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

/* As nk_propose_differences, with steps spread on a log scale, and often in only some of the
 * coordinates. Short steps follow a curved ridge, and whole ones jump between modes. Differences
 * `of_prior` draws reach what the set has lost. Each pair is at the same random offsets from its
 * particle, so that the loops vectorise. */
NESTOR_NOINLINE void nk_propose_varied_differences(NkInnerUpdate *update, bool of_prior) {
    const NkScratch *scratch = update->scratch;
    const int size = update->set.size & -NK_VECTOR;
    const uint64_t seed = nestor_random_seed(&update->stream);
    const int head = 1 + (int)(nestor_uniform64(nk_splitmix_at(seed, -1)) * (size - 1));
    const int tail = 1 + (int)(nestor_uniform64(nk_splitmix_at(seed, -2)) * (size - 1));
    const double depth = of_prior ? 2.5 : 4.0;
    const double least_share = of_prior ? 0 : 0.3;
    double *step = scratch->random;
    double *share = step + size;
    double *twice = share + size;
    /* A few draws give differences enough, and some priors are slow to draw from. */
    const int sources = of_prior && size > 2 * NK_VECTOR ? 2 * NK_VECTOR : size;
    const double *source = of_prior ? scratch->proposed_value : update->set.unconstrained;
    if (of_prior)
        nk_draw_prior(&update->model->problem, &update->stream, scratch->proposed_value, sources);
    nk_sync();
    NK_MODEL_LANES (lane, size) {
        uint64_t word = nk_splitmix_at(seed, lane);
        double length =
            nestor_exp_weight_float((float)(0.5 - depth * nestor_uniform32((uint32_t)word)));
        step[lane] = length < 1 ? length : 1;
        share[lane] =
            least_share + (of_prior ? 0.7 : 1.4) * nestor_uniform32((uint32_t)(word >> 32));
    }
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *row = NK_ROW(update->set.unconstrained, i, size);
        double *proposal = NK_ROW(scratch->proposed_unconstrained, i, size);
        for (int first = 0; first < 2 * size; first += sources)
            nk_copy(twice + first, NK_ROW(source, i, sources),
                    sources < 2 * size - first ? sources : 2 * size - first);
        nk_sync();
        NK_MODEL_LANES (lane, size) {
            double uniform = nestor_uniform64(nk_splitmix_at(seed, (i + 1) * size + lane));
            double moves =
                (lane + head) % NK_AT_LEAST_ONE(NK_UNKNOWNS) == i || uniform < share[lane] ? 1 : 0;
            proposal[lane] =
                row[lane] + moves * step[lane] * (twice[lane + head] - twice[lane + tail]);
        }
        nk_sync();
    }
    nk_fill(scratch->log_ratio, 0, size);
}

#endif
