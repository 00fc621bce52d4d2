#include "numerics/ellipsoid.h"

#include "base/statistics.h"
#include "kernel/linalg/algebra.h"
#include "model/problem.h"

void ellipsoid_add(int size, const double *position, size_t stride, int count, double factor,
                   double *mean, double *squares) {
    for (int i = 0; i < size; i++)
        mean[i] = sample_spread((Sample){position + i, (size_t)count, stride}).mean;
    for (int k = 0; k < count; k++) {
        const double *own = NK_ROW(position, k, stride);
        for (int i = 0; i < size; i++)
            for (int j = 0; j < size; j++)
                NK_ROW(squares, i, size)[j] += factor * (own[i] - mean[i]) * (own[j] - mean[j]);
    }
}

void ellipsoid_shift(int size, const double *root, const double *noise, double *position) {
    for (int i = 0; i < size; i++)
        position[i] += nk_dot(NK_ROW(root, i, size), noise, i + 1);
}

double ellipsoid_distance(int size, const double *root, const double *from, const double *to) {
    double gap[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        gap[i] = to[i] - from[i];
    nk_whiten(root, gap, size);
    return nk_dot(gap, gap, size);
}
