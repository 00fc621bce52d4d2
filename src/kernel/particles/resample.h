/* Resampling within a particle set, by the whole team. Islands use kernel/particles/offspring.h. */
#ifndef NK_PARTICLES_RESAMPLE_H
#define NK_PARTICLES_RESAMPLE_H

#include "kernel/lanes.h"

/* The consecutive lanes that this member handles in a scan. */
NESTOR_INLINE NkRange nk_own_stretch(int count) {
    return nk_piece(nk_member(), (count + nk_team_size() - 1) / nk_team_size(), count);
}

/* Systematic resampling: `draws` sorted ancestors from weight[count], which sums to one. Each
 * particle marks the first draw that could be its own, and a running maximum fills the gaps. So no
 * branch depends on the weights, and rounding cannot select a particle of zero weight. `ancestor`
 * must have room for draws + 1. Syncs before and after. */
NESTOR_OUTLINE void nk_resample(const double *weight, int count, double unit, int *picked,
                                int draws) {
    nk_sync();
    NK_LANES (i, draws + 1) {
        picked[i] = 0;
    }
    nk_sync();
    NkRange own = nk_own_stretch(count);
    double mass = 0;
    for (int i = own.first; nk_team_size() > 1 && i < own.first + own.count; i++)
        mass += weight[i];
    double reach = unit + nk_sum_before(mass) * draws;
    for (int i = own.first; i < own.first + own.count; i++) {
        int start = (int)reach;
        nk_store_rising(&picked[((start < draws) & (weight[i] > 0)) ? start : draws], i);
        reach += weight[i] * draws;
    }
    nk_sync();
    own = nk_own_stretch(draws);
    int latest = 0;
    for (int i = own.first; nk_team_size() > 1 && i < own.first + own.count; i++)
        latest = picked[i] > latest ? picked[i] : latest;
    latest = nk_max_before(latest);
    for (int i = own.first; i < own.first + own.count; i++) {
        latest = picked[i] > latest ? picked[i] : latest;
        picked[i] = latest;
    }
    nk_sync();
}

/* Replaces the weights in cdf[count] by their cumulative sums. Syncs before and after. */
NESTOR_OUTLINE void nk_accumulate(double *reach, int count) {
    nk_sync();
    NkRange own = nk_own_stretch(count);
    double mass = 0;
    for (int i = own.first; nk_team_size() > 1 && i < own.first + own.count; i++)
        mass += reach[i];
    mass = nk_sum_before(mass);
    for (int i = own.first; i < own.first + own.count; i++)
        reach[i] = mass += reach[i];
    nk_sync();
}

/* Draws one index by binary search in cdf[count], which need not be normalised. */
NESTOR_INLINE int nk_search(const double *reach, int count, double unit) {
    double target = unit * reach[count - 1];
    int first = 0;
    for (int span = count; span > 1; span -= span / 2)
        first += reach[first + span / 2 - 1] < target ? span / 2 : 0;
    return first;
}

NESTOR_INLINE int nk_highest_bit(unsigned bits) {
    return (int)(nestor_bits((double)bits) >> 52) - 1023;
}

/* Draws one index from weight[count], which sums to one; count is a multiple of NK_VECTOR. The CDF
 * runs down the columns of a table NK_VECTOR wide, so that the column sums are vector additions.
 * Syncs before. */
NESTOR_INLINE int nk_pick(const double *weight, int count, double unit) {
    double mass[NK_VECTOR] = {0};
    nk_sync();
    NK_SHARE (row, count / NK_VECTOR) {
        NK_SIMD (column, NK_VECTOR) {
            mass[column] += NK_ROW(weight, row, NK_VECTOR)[column];
        }
    }
    for (int column = 0; column < NK_VECTOR; column++)
        mass[column] = nk_team_sum(mass[column]);
    /* Take the last entry that has weight and starts at or below `uniform`, which is safe against
     * rounding. Masks replace branches, which would be unpredictable. */
    double start[NK_VECTOR];
    double reach = 0;
    unsigned begun = 1;
    for (int i = 0; i < NK_VECTOR; i++) {
        start[i] = reach;
        begun |= (unsigned)((reach <= unit) & (mass[i] > 0)) << i;
        reach += mass[i];
    }
    int column = nk_highest_bit(begun);
    int picked = column;
    reach = start[column];
    for (int i = column; i < count; i += NK_VECTOR) {
        picked += (i - picked) & -((reach <= unit) & (weight[i] > 0));
        reach += weight[i];
    }
    return picked;
}

#endif
