/* Draws ancestors from weights, by a whole team or on the host. Islands need numbers of offspring
 * instead, and use kernel/particles/resampling_schemes.h. */
#ifndef NK_PARTICLES_RESAMPLE_H
#define NK_PARTICLES_RESAMPLE_H

#include "kernel/lanes.h"

/* The consecutive lanes that this member handles in a scan. */
NESTOR_INLINE NkRange nk_member_range(int count) {
    return nk_subrange(nk_member(), (count + nk_team_size() - 1) / nk_team_size(), count);
}

/* Systematic resampling: `draws` sorted ancestors from weight[count], which sums to one. Each
 * particle marks the first draw that could be its own, and a running maximum fills the gaps. So no
 * branch depends on the weights, and rounding cannot select a particle of zero weight. `ancestor`
 * must have room for draws + 1. Syncs before and after. */
NESTOR_NOINLINE void nk_systematic_resample(const double *weight, int count, double uniform,
                                            int *ancestor, int draws) {
    nk_sync();
    NK_LANES (i, draws + 1) {
        ancestor[i] = 0;
    }
    nk_sync();
    NkRange range = nk_member_range(count);
    double mass = 0;
    for (int i = range.first; nk_team_size() > 1 && i < range.first + range.count; i++)
        mass += weight[i];
    double cdf = uniform + nk_exclusive_sum(mass) * draws;
    for (int i = range.first; i < range.first + range.count; i++) {
        int start = (int)cdf;
        nk_store_max(&ancestor[((start < draws) & (weight[i] > 0)) ? start : draws], i);
        cdf += weight[i] * draws;
    }
    nk_sync();
    range = nk_member_range(draws);
    int running_max = 0;
    for (int i = range.first; nk_team_size() > 1 && i < range.first + range.count; i++)
        running_max = ancestor[i] > running_max ? ancestor[i] : running_max;
    running_max = nk_exclusive_max(running_max);
    for (int i = range.first; i < range.first + range.count; i++) {
        running_max = ancestor[i] > running_max ? ancestor[i] : running_max;
        ancestor[i] = running_max;
    }
    nk_sync();
}

/* Replaces the weights in cdf[count] by their cumulative sums. Syncs before and after. */
NESTOR_NOINLINE void nk_cumulative_sum(double *cdf, int count) {
    nk_sync();
    NkRange range = nk_member_range(count);
    double mass = 0;
    for (int i = range.first; nk_team_size() > 1 && i < range.first + range.count; i++)
        mass += cdf[i];
    mass = nk_exclusive_sum(mass);
    for (int i = range.first; i < range.first + range.count; i++)
        cdf[i] = mass += cdf[i];
    nk_sync();
}

/* Draws one index by binary search in cdf[count], which need not be normalised. */
NESTOR_INLINE int nk_search_cdf(const double *cdf, int count, double uniform) {
    double target = uniform * cdf[count - 1];
    int first = 0;
    for (int span = count; span > 1; span -= span / 2)
        first += cdf[first + span / 2 - 1] < target ? span / 2 : 0;
    return first;
}

NESTOR_INLINE int nk_highest_bit(unsigned bits) {
    return (int)(nestor_bits((double)bits) >> 52) - 1023;
}

/* Draws one index from weight[count], which sums to one; count is a multiple of NK_VECTOR. The CDF
 * runs down the columns of a table NK_VECTOR wide, so that the column sums are vector additions.
 * Syncs before. */
NESTOR_INLINE int nk_draw_index(const double *weight, int count, double uniform) {
    double mass[NK_VECTOR] = {0};
    nk_sync();
    NK_SCALAR_LANES (row, count / NK_VECTOR) {
        NK_SIMD (column, NK_VECTOR) {
            mass[column] += NK_ROW(weight, row, NK_VECTOR)[column];
        }
    }
    for (int column = 0; column < NK_VECTOR; column++)
        mass[column] = nk_team_sum(mass[column]);
    /* Take the last entry that has weight and starts at or below `uniform`, which is safe against
     * rounding. Masks replace branches, which would be unpredictable. */
    double start[NK_VECTOR];
    double cdf = 0;
    unsigned reached = 1;
    for (int i = 0; i < NK_VECTOR; i++) {
        start[i] = cdf;
        reached |= (unsigned)((cdf <= uniform) & (mass[i] > 0)) << i;
        cdf += mass[i];
    }
    int column = nk_highest_bit(reached);
    int picked = column;
    cdf = start[column];
    for (int i = column; i < count; i += NK_VECTOR) {
        picked += (i - picked) & -((cdf <= uniform) & (weight[i] > 0));
        cdf += weight[i];
    }
    return picked;
}

#endif
