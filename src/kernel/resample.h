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

/* One pick; count is a multiple of NK_VECTOR. The particles are ordered column by column of a table
 * NK_VECTOR wide, whose column sums are then plain vector additions. */
NESTOR_INLINE int nk_pick(const double *weight, int count, double unit) {
    double mass[NK_VECTOR] = {0};
    for (int start = 0; start < count; start += NK_VECTOR) {
        NK_LANES (column, NK_VECTOR) {
            mass[column] += weight[start + column];
        }
    }
    /* Keeping the last that has weight and starts below `unit` is safe from rounding. */
    int column = 0;
    double reach = 0;
    double reach_at_column = 0;
    for (int i = 0; i < NK_VECTOR; i++) {
        bool later = (reach <= unit) & (mass[i] > 0);
        column = later ? i : column;
        reach_at_column = later ? reach : reach_at_column;
        reach += mass[i];
    }
    int picked = column;
    reach = reach_at_column;
    for (int i = column; i < count; i += NK_VECTOR) {
        picked = ((reach <= unit) & (weight[i] > 0)) ? i : picked;
        reach += weight[i];
    }
    return picked;
}

#endif
