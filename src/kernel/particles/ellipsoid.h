/* Ellipsoids (a mean and a covariance) that are fitted to particles, and define proposals. */
#ifndef NK_PARTICLES_ELLIPSOID_H
#define NK_PARTICLES_ELLIPSOID_H

#include "kernel/linalg/small_dense.h"
#include "kernel/model/blocks.h"

typedef struct {
    double *mean;     /* [unknowns] */
    double *cholesky; /* [unknowns][unknowns] the lower Cholesky factor of the covariance */
    double *log_det;  /* [1] of the Cholesky factor */
} NkEllipsoid;

NESTOR_INLINE NkEllipsoid nk_ellipsoid(const NkScratch *scratch, int index) {
    double *start = NK_ROW(scratch->ellipsoids, index, nk_ellipsoid_length(NK_UNKNOWNS));
    NkEllipsoid ellipsoid = {start + 1, start + 1 + NK_UNKNOWNS, start};
    return ellipsoid;
}

/* Fits the ellipsoid to unconstrained[unknowns][count] under weights that sum to one, and scales
 * its axes by `inflation`. Syncs before and after. */
NESTOR_NOINLINE void nk_fit_ellipsoid(NkEllipsoid ellipsoid, const double *unconstrained,
                                      const double *weight, int count, double inflation) {
    nk_sync();
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *row = NK_ROW(unconstrained, i, count);
        double *cholesky = NK_ROW(ellipsoid.cholesky, i, NK_UNKNOWNS);
        double mean = nk_weighted_mean(row, weight, count);
        if (nk_is_leader())
            ellipsoid.mean[i] = mean;
        nk_sync();
        for (int j = 0; j <= i; j++) {
            double covariance = nk_weighted_covariance(row, mean, NK_ROW(unconstrained, j, count),
                                                       ellipsoid.mean[j], weight, count);
            if (nk_is_leader())
                cholesky[j] = inflation * inflation * covariance;
        }
    }
    if (nk_is_leader())
        *ellipsoid.log_det = nk_cholesky(ellipsoid.cholesky, NK_UNKNOWNS);
    nk_sync();
}

/* Sets distance[count] to the squared Mahalanobis distances. whitened[unknowns][count] is
 * scratch. */
NESTOR_NOINLINE void nk_mahalanobis(NkEllipsoid ellipsoid, const double *unconstrained,
                                    double *whitened, double *distance, int count) {
    nk_fill(distance, 0, count);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        const double *cholesky = NK_ROW(ellipsoid.cholesky, i, NK_UNKNOWNS);
        double *row = NK_ROW(whitened, i, count);
        nk_copy(row, NK_ROW(unconstrained, i, count), count);
        for (int j = 0; j < i; j++) {
            double factor_entry = cholesky[j];
            NK_LANES (lane, count) {
                row[lane] -= factor_entry * NK_ROW(whitened, j, count)[lane];
            }
        }
        double mean = ellipsoid.mean[i];
        double inverse = 1 / cholesky[i];
        NK_LANES (lane, count) {
            row[lane] = (row[lane] - mean) * inverse;
            distance[lane] += row[lane] * row[lane];
        }
    }
}

#endif
