/* Resampling schemes that give each particle's number of offspring. They resample the particles of
 * an island and, on the host, the islands of a block. Only one member of a team calls these
 * functions. */
#ifndef NK_PARTICLES_RESAMPLING_SCHEMES_H
#define NK_PARTICLES_RESAMPLING_SCHEMES_H

#include "kernel/lanes.h"

#include <nestor/detail/discrete.h>

typedef enum {
    NK_SYSTEMATIC,
    NK_STRATIFIED,
    NK_RESIDUAL,
    NK_MULTINOMIAL,
    NK_METROPOLIS
} NkResamplingScheme;

typedef struct {
    NkResamplingScheme scheme;
    int metropolis_steps;
} NkResampling;

typedef struct {
    const double *weight; /* [count] sums to one */
    int count, draws;
    int *offspring; /* [count] out: sums to `draws` */
} NkOffspring;

/* Stratified or systematic resampling. Point k is uniform on [k, k + 1), and a particle gets the
 * points that fall in its interval of the CDF, scaled by the number of draws. */
NESTOR_INLINE void nk_count_stratified(NkOffspring counts, NestorStream stream, bool systematic) {
    double offset = nestor_random_uniform(&stream);
    double cdf = 0;
    int before = 0;
    int last = 0;
    for (int i = 0; i < counts.count; i++) {
        cdf += counts.weight[i] * counts.draws;
        int stratum = (int)cdf;
        if (!systematic) {
            stream.counter.w0 = (uint32_t)stratum;
            offset = nestor_random_uniform(&stream);
        }
        int covered = stratum < counts.draws ? stratum + (offset < cdf - stratum) : counts.draws;
        counts.offspring[i] = covered - before;
        before = covered;
        last = counts.weight[i] > 0 ? i : last;
    }
    counts.offspring[last] += counts.draws - before; /* any draws left over by rounding */
}

/* Multinomial resampling, by conditional binomials. With `residual`, each particle first gets the
 * integer part of its expected number, and only the remaining draws are random. */
NESTOR_INLINE void nk_count_multinomial(NkOffspring counts, NestorStream stream, bool residual) {
    double mass = 0;
    int remaining = counts.draws;
    int last = 0;
    for (int i = 0; i < counts.count; i++) {
        double expected = counts.weight[i] * counts.draws;
        counts.offspring[i] = residual ? (int)expected : 0;
        remaining -= counts.offspring[i];
        mass += expected - counts.offspring[i];
        last = expected > counts.offspring[i] ? i : last;
    }
    for (int i = 0; i < last && remaining > 0; i++) {
        double remainder = counts.weight[i] * counts.draws - counts.offspring[i];
        int drawn = remainder > 0 ? (int)nestor_binomial_rng(
                                        remaining, remainder < mass ? remainder / mass : 1, &stream)
                                  : 0;
        counts.offspring[i] += drawn;
        remaining -= drawn;
        mass -= remainder;
    }
    counts.offspring[last] += remaining;
}

/* Metropolis resampling (Murray, Lee and Jacob, 2016): each draw is a short chain over the
 * particles. It is biased towards equal weights unless the chains are long. A chain never ends at a
 * particle of zero weight. */
NESTOR_INLINE void nk_count_metropolis(NkOffspring counts, NestorStream stream, int steps) {
    for (int i = 0; i < counts.count; i++)
        counts.offspring[i] = 0;
    int start = (int)(nestor_random_uniform(&stream) * counts.count);
    for (int chain = 0; chain < counts.draws; chain++) {
        int current = (start + chain) % counts.count;
        for (int step = 0; step < steps || counts.weight[current] == 0; step++) {
            NestorRandomBlock block = nestor_next_block(&stream);
            int proposal = (int)(nestor_uniform2x32(block.w0, block.w1) * counts.count);
            current = nestor_uniform2x32(block.w2, block.w3) * counts.weight[current] <
                              counts.weight[proposal]
                          ? proposal
                          : current;
        }
        counts.offspring[current]++;
    }
}

NESTOR_NOINLINE void nk_count_offspring(NkResampling resampling, NkOffspring counts,
                                        NestorStream stream) {
    if (resampling.scheme <= NK_STRATIFIED)
        nk_count_stratified(counts, stream, resampling.scheme == NK_SYSTEMATIC);
    else if (resampling.scheme == NK_METROPOLIS)
        nk_count_metropolis(counts, stream, resampling.metropolis_steps);
    else
        nk_count_multinomial(counts, stream, resampling.scheme == NK_RESIDUAL);
}

#endif
