/* Values that are affine in some independent standard normals, for one particle. */
#ifndef NK_FILTER_CPU_ONLY_AFFINE_H
#define NK_FILTER_CPU_ONLY_AFFINE_H

#include "kernel/filter/listing.h"

/* mean + jacobian x normals. The sizes are constants, so that the loops over them unroll. */
typedef struct {
    int rows, columns;
    double *mean;     /* [rows] */
    double *jacobian; /* [rows][columns] */
} NkAffine;

NESTOR_INLINE double nk_affine_covariance(NkAffine values, int first, int second) {
    double sum = 0;
    NK_UNROLLED (k, values.columns) {
        sum += values.jacobian[first * values.columns + k] *
               values.jacobian[second * values.columns + k];
    }
    return sum;
}

/* Conditions the later rows on row `observed` being 0, up to normal noise of this sd, by Potter's
 * square-root update. Returns that row's variance, noise included. If it is infinite or at most
 * `min_variance`, nothing changes. */
NESTOR_INLINE double nk_affine_condition(NkAffine values, int observed, double sd,
                                         double min_variance) {
    double variance = nk_affine_covariance(values, observed, observed) + sd * sd;
    double divisor = variance > min_variance ? variance : INFINITY;
    double scaled_mean = values.mean[observed] / divisor;
    double shrink = 1 / (divisor + (sd > 0 ? sd * sqrt(variance) : 0));
    NK_UNROLLED (row, values.rows) {
        if (row <= observed)
            continue;
        double covariance = nk_affine_covariance(values, row, observed);
        values.mean[row] -= covariance * scaled_mean;
        NK_UNROLLED (k, values.columns) {
            values.jacobian[row * values.columns + k] -=
                covariance * shrink * values.jacobian[observed * values.columns + k];
        }
    }
    return variance;
}

#endif
