/* Small dense linear algebra, done by one member of a team, and weighted moments, done by the whole
 * team. */
#ifndef NK_LINALG_SMALL_DENSE_H
#define NK_LINALG_SMALL_DENSE_H

#include "kernel/lanes.h"

/* Cholesky factorisation of the lower triangle of matrix[size][size], in place. Returns the log
 * determinant of the factor. Pivots are kept above the rounding error, so a degenerate covariance
 * still gives a usable factor. */
NESTOR_INLINE double nk_cholesky(double *matrix, int size) {
    double log_det = 0;
    double product = 1;
    for (int i = 0; i < size; i++) {
        double *row = NK_ROW(matrix, i, size);
        for (int j = 0; j <= i; j++) {
            const double *earlier = NK_ROW(matrix, j, size);
            double sum = row[j];
            for (int k = 0; k < j; k++)
                sum -= row[k] * earlier[k];
            row[j] =
                j < i ? sum / earlier[j] : sqrt(nestor_max(sum, 1e-14 * fabs(row[i]) + 1e-200));
        }
        product *= row[i];
        if (i == size - 1 || product < 1e-100 || product > 1e100) {
            log_det += log(product);
            product = 1;
        }
    }
    return log_det;
}

/* Cholesky factorisation, in place, of a covariance that may be singular. A direction with no
 * variance gets a column of zeros. Returns the rank. */
NESTOR_INLINE int nk_cholesky_semidefinite(double *matrix, int size) {
    int rank = 0;
    for (int i = 0; i < size; i++) {
        double *row = NK_ROW(matrix, i, size);
        for (int j = 0; j <= i; j++) {
            const double *earlier = NK_ROW(matrix, j, size);
            double sum = row[j];
            for (int k = 0; k < j; k++)
                sum -= row[k] * earlier[k];
            if (j < i)
                row[j] = earlier[j] > 0 ? sum / earlier[j] : 0;
            else
                row[j] = sum > 1e-12 * fabs(row[i]) ? sqrt(sum) : 0;
        }
        rank += row[i] > 0;
    }
    return rank;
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

/* Replaces vector[size] by (L L')^-1 vector for the lower Cholesky factor L, which may have columns
 * of zeros. */
NESTOR_INLINE void nk_cholesky_solve(const double *cholesky, double *vector, int size) {
    nk_whiten(cholesky, vector, size);
    for (int i = size - 1; i >= 0; i--) {
        for (int k = i + 1; k < size; k++)
            vector[i] -= NK_ROW(cholesky, k, size)[i] * vector[k];
        double pivot = NK_ROW(cholesky, i, size)[i];
        vector[i] = pivot > 0 ? vector[i] / pivot : 0;
    }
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
