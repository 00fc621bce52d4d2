#include "numerics/gaussian.h"

#include "base/statistics.h"
#include "kernel/linalg/small_dense.h"
#include "model/problem.h"

void gaussian_add_scatter(int size, const double *points, size_t stride, int count, double weight,
                          double *mean, double *scatter) {
    for (int i = 0; i < size; i++)
        mean[i] = sample_mean_sd((Sample){points + i, (size_t)count, stride}).mean;
    for (int k = 0; k < count; k++) {
        const double *point = NK_ROW(points, k, stride);
        for (int i = 0; i < size; i++)
            for (int j = 0; j < size; j++)
                NK_ROW(scatter, i, size)[j] += weight * (point[i] - mean[i]) * (point[j] - mean[j]);
    }
}

void gaussian_add_noise(int size, const double *cholesky, const double *noise, double *point) {
    for (int i = 0; i < size; i++)
        point[i] += nk_dot(NK_ROW(cholesky, i, size), noise, i + 1);
}

double gaussian_squared_distance(int size, const double *cholesky, const double *from,
                                 const double *to) {
    double residual[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        residual[i] = to[i] - from[i];
    nk_whiten(cholesky, residual, size);
    return nk_dot(residual, residual, size);
}
