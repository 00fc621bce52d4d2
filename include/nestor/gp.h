/* GP, which declares an unknown function with a Gaussian process prior. See docs/functions.md.
 *
 *   GP(name, length, low, high, ...)
 *
 * defines name(p, ...) of one to three arguments, each with its own range. The function is a sum of
 * cosines, whose weights are the PARAMS array of the same name. The cosines are scaled by a Matern
 * 3/2 spectral density (the Hilbert space approximation of Solin and Sarkka, 2020). So giving the
 * weights a normal(0, sd) prior gives a Gaussian process with that sd. */
#ifndef NESTOR_GP_H
#define NESTOR_GP_H

#include "model.h"

#ifndef NESTOR_DESCRIBE_FUNCTION
#define NESTOR_DESCRIBE_FUNCTION(name, call, ...)
#endif

/* The cosines have zero derivative at the ends of their domain, so the domain extends beyond each
 * end of the range by this fraction of it. */
#define NESTOR_GP_MARGIN 0.1

/* Evaluates the scaled cosines at x into basis[count], by the Chebyshev recurrence. `length` is the
 * length scale as a fraction of the range. */
NESTOR_INLINE void nestor_gp_basis(double *basis, int count, double length, double x, double low,
                                   double high) {
    double padded_width = 1 + 2 * NESTOR_GP_MARGIN;
    double scaled_x = ((x - low) * (1 / (high - low)) + NESTOR_GP_MARGIN) * (1 / padded_width);
    double scale = length / (padded_width * 1.7320508075688772);
    double cos_angle = cos(M_PI * (scaled_x < 0 ? 0 : scaled_x > 1 ? 1 : scaled_x));
    double amplitude = sqrt(8 * scale);
    double previous = cos_angle;
    double cosine = 1;
#pragma GCC unroll 256
    for (int j = 0; j < count; j++) {
        double next = 2 * cos_angle * cosine - previous;
        basis[j] = cosine * ((j == 0 ? M_SQRT1_2 : 1) * amplitude /
                             (1 + scale * scale * (M_PI * M_PI * j * j)));
        previous = cosine;
        cosine = next;
    }
}

NESTOR_INLINE double nestor_gp_sum(const double *weight, const double *basis, int count) {
    double sum = 0;
#pragma GCC unroll 256
    for (int j = 0; j < count; j++)
        sum += weight[j] * basis[j];
    return sum;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
#define NESTOR_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define NESTOR_GP_AXIS(basis, array, ...)                                                          \
    double basis[NESTOR_COUNT(array)];                                                             \
    nestor_gp_basis(basis, NESTOR_COUNT(array), __VA_ARGS__)

/* Sets sums[i] to `term` for each row i of an array. */
#define NESTOR_GP_ROWS(sums, array, i, term)                                                       \
    _Pragma("GCC unroll 32") for (int i = 0; i < NESTOR_COUNT(array); i++) sums[i] = term

#define NESTOR_GP_1(name, length, low, high)                                                       \
    NESTOR_INLINE double name(const struct nestor_PARAMS *p, double nestor_x) {                    \
        NESTOR_GP_AXIS(nestor_a, p->name, length, nestor_x, low, high);                            \
        return nestor_gp_sum(p->name, nestor_a, NESTOR_COUNT(nestor_a));                           \
    }                                                                                              \
    NESTOR_DESCRIBE_FUNCTION(name, name(p, at[0]), low, high)

#define NESTOR_GP_2(name, length, low, high, low_y, high_y)                                        \
    NESTOR_INLINE double name(const struct nestor_PARAMS *p, double nestor_x, double nestor_y) {   \
        NESTOR_GP_AXIS(nestor_a, p->name, length, nestor_x, low, high);                            \
        NESTOR_GP_AXIS(nestor_b, p->name[0], length, nestor_y, low_y, high_y);                     \
        double nestor_rows[NESTOR_COUNT(nestor_a)];                                                \
        NESTOR_GP_ROWS(nestor_rows, nestor_a, i,                                                   \
                       nestor_gp_sum(p->name[i], nestor_b, NESTOR_COUNT(nestor_b)));               \
        return nestor_gp_sum(nestor_rows, nestor_a, NESTOR_COUNT(nestor_a));                       \
    }                                                                                              \
    NESTOR_DESCRIBE_FUNCTION(name, name(p, at[0], at[1]), low, high, low_y, high_y)

#define NESTOR_GP_3(name, length, low, high, low_y, high_y, low_z, high_z)                         \
    NESTOR_INLINE double name(const struct nestor_PARAMS *p, double nestor_x, double nestor_y,     \
                              double nestor_z) {                                                   \
        NESTOR_GP_AXIS(nestor_a, p->name, length, nestor_x, low, high);                            \
        NESTOR_GP_AXIS(nestor_b, p->name[0], length, nestor_y, low_y, high_y);                     \
        NESTOR_GP_AXIS(nestor_c, p->name[0][0], length, nestor_z, low_z, high_z);                  \
        double nestor_rows[NESTOR_COUNT(nestor_a)], nestor_row[NESTOR_COUNT(nestor_b)];            \
        _Pragma("GCC unroll 32") for (int i = 0; i < NESTOR_COUNT(nestor_a); i++) {                \
            NESTOR_GP_ROWS(nestor_row, nestor_b, j,                                                \
                           nestor_gp_sum(p->name[i][j], nestor_c, NESTOR_COUNT(nestor_c)));        \
            nestor_rows[i] = nestor_gp_sum(nestor_row, nestor_b, NESTOR_COUNT(nestor_b));          \
        }                                                                                          \
        return nestor_gp_sum(nestor_rows, nestor_a, NESTOR_COUNT(nestor_a));                       \
    }                                                                                              \
    NESTOR_DESCRIBE_FUNCTION(name, name(p, at[0], at[1], at[2]), low, high, low_y, high_y, low_z,  \
                             high_z)
// NOLINTEND(bugprone-macro-parentheses)

#define NESTOR_GP_UNPAIRED_RANGE(...) double GP_needs_a_low_and_a_high_for_each_argument[-1];
#define NESTOR_GP_CHOOSE(a, b, c, d, e, f, form, ...) form
#define GP(name, length, ...)                                                                      \
    NESTOR_GP_CHOOSE(__VA_ARGS__, NESTOR_GP_3, NESTOR_GP_UNPAIRED_RANGE, NESTOR_GP_2,              \
                     NESTOR_GP_UNPAIRED_RANGE, NESTOR_GP_1, NESTOR_GP_UNPAIRED_RANGE, 0)           \
    (name, length, __VA_ARGS__) struct nestor_PARAMS

#endif
