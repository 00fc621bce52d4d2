#include "smc/infer/ellipsoid.h"

#include "base/statistics.h"
#include "kernel/algebra.h"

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
    double gap[PROBLEM_MOST_UNKNOWNS];
    for (int i = 0; i < size; i++)
        gap[i] = to[i] - from[i];
    nk_whiten(root, gap, size);
    return nk_dot(gap, gap, size);
}

static const double FREEDOM = 8;

void student_draw(int size, const double *shape, NestorStream *stream, double *position) {
    double noise[PROBLEM_MOST_UNKNOWNS];
    double widening = sqrt(0.5 * FREEDOM / nestor_random_unit_gamma(stream, 0.5 * FREEDOM));
    for (int i = 0; i < size; i++)
        noise[i] = widening * nestor_random_normal(stream);
    copy_doubles(position, shape, (size_t)size);
    ellipsoid_shift(size, shape + size, noise, position);
}

double student_log_density(int size, const double *shape, const double *position) {
    double constant = nestor_log_gamma(0.5 * (FREEDOM + size)) - nestor_log_gamma(0.5 * FREEDOM) -
                      0.5 * size * log(FREEDOM * M_PI);
    for (int i = 0; i < size; i++)
        constant -= log(NK_ROW(shape, 1 + i, size)[i]);
    return constant - 0.5 * (FREEDOM + size) *
                          log1p(ellipsoid_distance(size, shape + size, shape, position) / FREEDOM);
}
