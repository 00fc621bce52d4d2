/* What several unit tests share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <math.h>

#define EXPECT_NEAR(actual, expected, tolerance)                                                   \
    expect_near(actual, expected, tolerance, #actual, __LINE__)

static inline void expect_near(double actual, double expected, double tolerance, const char *what,
                               int line) {
    cr_expect(fabs(actual - expected) <= tolerance, "line %d: %s is %.12g, not %.12g +- %.3g", line,
              what, actual, expected, tolerance);
}

typedef struct {
    double count, sum, sum_of_squares;
} Average;

static inline void average_add(Average *average, double value) {
    average->count += 1;
    average->sum += value;
    average->sum_of_squares += value * value;
}

static inline double average_mean(Average average) {
    return average.sum / average.count;
}

static inline double average_error(Average average) {
    double mean = average_mean(average);
    return sqrt(fmax(average.sum_of_squares / average.count - mean * mean, 0) /
                (average.count - 1));
}

/* Expects the mean within four standard errors, plus an allowance for a known `bias`. */
#define EXPECT_MEAN(average, expected, bias)                                                       \
    EXPECT_NEAR(average_mean(average), expected, 4 * average_error(average) + (bias))

/* Pearson's chi-squared test, which passes unless the statistic is four standard deviations high by
 * the Wilson-Hilferty approximation. A cell that expects fewer than 10 is pooled with the next. */
static inline bool passes_chi_squared(const double *observed, const double *expected, int cells) {
    double statistic = 0;
    double pooled_observed = 0;
    double pooled_expected = 0;
    int dof = 0;
    for (int i = 0; i < cells; i++) {
        pooled_observed += observed[i];
        pooled_expected += expected[i];
        if (pooled_expected >= 10 || i == cells - 1) {
            statistic += (pooled_observed - pooled_expected) * (pooled_observed - pooled_expected) /
                         fmax(pooled_expected, 10);
            dof++;
            pooled_observed = pooled_expected = 0;
        }
    }
    double variance = 2.0 / (9 * dof);
    return cbrt(statistic / dof) < 1 - variance + 4 * sqrt(variance);
}

#endif
