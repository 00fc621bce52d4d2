/* The one resampler, for trajectories and for the particles inside them. */
#ifndef NK_RESAMPLE_H
#define NK_RESAMPLE_H

#include "kernel/lanes.h"

/* Systematic resampling: `draws` sorted picks from weight[count], which sums to one.
 * picked has room for draws + 1. No branch depends on the weights. */
NESTOR_OUTLINE void nk_resample(const double *weight, int count, double unit, int *picked,
                                int draws) {
    for (int i = 0; i <= draws; i++)
        picked[i] = 0;
    /* Rounding must not hand the last draw to a trailing particle of zero weight. */
    while (count > 1 && weight[count - 1] == 0)
        count--;
    double reach = unit;
    for (int i = 0; i < count; i++) {
        int start = (int)reach;
        picked[start < draws ? start : draws] = i;
        reach += weight[i] * draws;
    }
    for (int i = 1; i < draws; i++)
        picked[i] = picked[i] > picked[i - 1] ? picked[i] : picked[i - 1];
}

/* One pick. */
NESTOR_INLINE int nk_pick(const double *weight, int count, double unit) {
    int start = 0;
    for (; start + NK_VECTOR < count; start += NK_VECTOR) {
        double mass = 0;
        NK_LANES_SUM(i, NK_VECTOR, mass) {
            mass += weight[start + i];
        }
        if (unit < mass)
            break;
        unit -= mass;
    }
    int picked = start;
    for (int i = start; i < count - 1 && i < start + NK_VECTOR - 1; i++) {
        unit -= weight[i];
        picked += unit >= 0;
    }
    while (picked > 0 && weight[picked] == 0)
        picked--;
    return picked;
}

#endif
