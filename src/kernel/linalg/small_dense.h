/* Small dense linear algebra, done by one member of a team, and weighted moments, done by the whole
 * team. */
#ifndef NK_LINALG_SMALL_DENSE_H
#define NK_LINALG_SMALL_DENSE_H

#include "kernel/lanes.h"

/* Cholesky factorisation of the lower triangle of matrix[size][size], in place. A direction with no
 * variance gets a pivot just above the rounding error if `definite`, and otherwise a column of
 * zeros. */
NESTOR_INLINE void nk_cholesky_factor(double *matrix, int size, bool definite) {
    for (int i = 0; i < size; i++) {
        double *row = NK_ROW(matrix, i, size);
        for (int j = 0; j <= i; j++) {
            const double *earlier = NK_ROW(matrix, j, size);
            double sum = row[j];
            for (int k = 0; k < j; k++)
                sum -= row[k] * earlier[k];
            if (j < i)
                row[j] = definite || earlier[j] > 0 ? sum / earlier[j] : 0;
            else if (definite)
                row[j] = sqrt(nestor_max(sum, 1e-14 * fabs(row[i]) + 1e-200));
            else
                row[j] = sum > 1e-12 * fabs(row[i]) ? sqrt(sum) : 0;
        }
    }
}

NESTOR_INLINE void nk_cholesky_semidefinite(double *matrix, int size) {
    nk_cholesky_factor(matrix, size, false);
}

/* Leaves an invertible Cholesky factor, even of a degenerate covariance, and returns the factor's
 * log determinant. */
NESTOR_INLINE double nk_cholesky(double *matrix, int size) {
    nk_cholesky_factor(matrix, size, true);
    double log_det = 0;
    double product = 1;
    for (int i = 0; i < size; i++) {
        product *= NK_CELL(matrix, i, size, i);
        if (i == size - 1 || product < 1e-100 || product > 1e100) {
            log_det += log(product);
            product = 1;
        }
    }
    return log_det;
}

/* Replaces vector[size] by L^-1 vector for the lower Cholesky factor L, with 0 where L has a column
 * of zeros. */
NESTOR_INLINE void nk_whiten(const double *cholesky, double *vector, int size) {
    for (int i = 0; i < size; i++) {
        const double *row = NK_ROW(cholesky, i, size);
        for (int k = 0; k < i; k++)
            vector[i] -= row[k] * vector[k];
        vector[i] = row[i] > 0 ? vector[i] / row[i] : 0;
    }
}

/* Replaces vector[size] by L'^-1 vector, with 0 where L has a column of zeros. L is the leading
 * block of a lower Cholesky factor whose rows hold `stride` values. */
NESTOR_INLINE void nk_back_substitute(const double *cholesky, int stride, double *vector,
                                      int size) {
    for (int i = size - 1; i >= 0; i--) {
        const double *row = NK_ROW(cholesky, i, stride);
        vector[i] = row[i] > 0 ? vector[i] / row[i] : 0;
        for (int k = 0; k < i; k++)
            vector[k] -= row[k] * vector[i];
    }
}

/* Replaces vector[size] by (L L')^-1 vector for the lower Cholesky factor L. */
NESTOR_INLINE void nk_cholesky_solve(const double *cholesky, double *vector, int size) {
    nk_whiten(cholesky, vector, size);
    nk_back_substitute(cholesky, size, vector, size);
}

NESTOR_INLINE double nk_dot(const double *first, const double *second, int size) {
    double sum = 0;
    for (int i = 0; i < size; i++)
        sum += first[i] * second[i];
    return sum;
}

/* Normalised weights below this are set to zero, so that the terms that underflow in a
 * single-precision exp can never matter. */
#define NK_MIN_WEIGHT 1e-20

NESTOR_INLINE double nk_weighted_mean(const double *values, const double *weight, int count) {
    double mean = 0;
    NK_LANES_SUM (lane, count, mean) {
        mean += weight[lane] * values[lane];
    }
    return mean;
}

NESTOR_INLINE double nk_weighted_covariance(const double *first, double first_mean,
                                            const double *second, double second_mean,
                                            const double *weight, int count) {
    double covariance = 0;
    NK_LANES_SUM (lane, count, covariance) {
        covariance += weight[lane] * (first[lane] - first_mean) * (second[lane] - second_mean);
    }
    return covariance;
}

#endif
