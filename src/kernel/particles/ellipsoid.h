/* Ellipsoids (a mean and a covariance) that are fitted to particles, and define proposals. */
#ifndef NK_PARTICLES_ELLIPSOID_H
#define NK_PARTICLES_ELLIPSOID_H

#include "kernel/linalg/algebra.h"
#include "kernel/model/blocks.h"

typedef struct {
    double *mean;    /* [unknowns] */
    double *root;    /* [unknowns][unknowns] the lower Cholesky factor of the covariance */
    double *log_det; /* [1] of the Cholesky factor */
} NkShape;

NESTOR_INLINE NkShape nk_shape(const NkScratch *scratch, int index) {
    double *start = NK_ROW(scratch->shapes, index, nk_shape_length(NK_UNKNOWNS));
    NkShape shape = {start + 1, start + 1 + NK_UNKNOWNS, start};
    return shape;
}

/* Fits the ellipsoid to unconstrained[unknowns][count] under weights that sum to one, and scales
 * its axes by `inflation`. Syncs before and after. */
NESTOR_OUTLINE void nk_fit_shape(NkShape shape, const double *position, const double *weight,
                                 int count, double inflation) {
    nk_sync();
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *row = NK_ROW(position, i, count);
        double *root = NK_ROW(shape.root, i, NK_UNKNOWNS);
        double mean = nk_weighted_mean(row, weight, count);
        if (nk_leads())
            shape.mean[i] = mean;
        nk_sync();
        for (int j = 0; j <= i; j++) {
            double covariance = nk_weighted_covariance(row, mean, NK_ROW(position, j, count),
                                                       shape.mean[j], weight, count);
            if (nk_leads())
                root[j] = inflation * inflation * covariance;
        }
    }
    if (nk_leads())
        *shape.log_det = nk_cholesky(shape.root, NK_UNKNOWNS);
    nk_sync();
}

/* Sets distance[count] to the squared Mahalanobis distances. whitened[unknowns][count] is
 * scratch. */
NESTOR_OUTLINE void nk_shape_distance(NkShape shape, const double *position, double *white,
                                      double *distance, int count) {
    nk_fill(distance, 0, count);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *root = NK_ROW(shape.root, i, NK_UNKNOWNS);
        double *row = NK_ROW(white, i, count);
        nk_copy(row, NK_ROW(position, i, count), count);
        for (int j = 0; j < i; j++) {
            double factor_entry = root[j];
            NK_LANES (lane, count) {
                row[lane] -= factor_entry * NK_ROW(white, j, count)[lane];
            }
        }
        double mean = shape.mean[i];
        double inverse = 1 / root[i];
        NK_LANES (lane, count) {
            row[lane] = (row[lane] - mean) * inverse;
            distance[lane] += row[lane] * row[lane];
        }
    }
}

#endif
