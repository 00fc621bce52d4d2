/* Values that are affine in some independent standard normals, for one particle. */
#ifndef NK_FILTER_CPU_ONLY_AFFINE_H
#define NK_FILTER_CPU_ONLY_AFFINE_H

#include "kernel/filter/listing.h"

/* mean + jacobian x normals. The sizes are constants, so that the loops over them unroll. */
typedef struct {
    int rows, columns;
    double *mean;  /* [rows] */
    double *slope; /* [rows][columns] */
} NkAffine;

NESTOR_INLINE double nk_affine_covariance(NkAffine values, int first, int second) {
    double sum = 0;
    NK_UNROLLED (k, values.columns) {
        sum += values.slope[first * values.columns + k] * values.slope[second * values.columns + k];
    }
    return sum;
}

/* Conditions the later rows on row `observed` being 0, up to normal noise of this sd, by Potter's
 * square-root update. Returns that row's variance, noise included. If it is infinite or at most
 * `min_variance`, nothing changes. */
NESTOR_INLINE double nk_affine_take(NkAffine values, int taken, double sd, double least) {
    double variance = nk_affine_covariance(values, taken, taken) + sd * sd;
    double divisor = variance > least ? variance : INFINITY;
    double pull = values.mean[taken] / divisor;
    double shrink = 1 / (divisor + (sd > 0 ? sd * sqrt(variance) : 0));
    NK_UNROLLED (row, values.rows) {
        if (row <= taken)
            continue;
        double shared = nk_affine_covariance(values, row, taken);
        values.mean[row] -= shared * pull;
        NK_UNROLLED (k, values.columns) {
            values.slope[row * values.columns + k] -=
                shared * shrink * values.slope[taken * values.columns + k];
        }
    }
    return variance;
}

#endif
