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
    double count, sum, squares;
} Average;

static inline void average_add(Average *average, double value) {
    average->count += 1;
    average->sum += value;
    average->squares += value * value;
}

static inline double average_mean(Average average) {
    return average.sum / average.count;
}

static inline double average_error(Average average) {
    double mean = average_mean(average);
    return sqrt(fmax(average.squares / average.count - mean * mean, 0) / (average.count - 1));
}

/* Expects the mean within four standard errors, plus an allowance for a known `bias`. */
#define EXPECT_MEAN(average, expected, slack)                                                      \
    EXPECT_NEAR(average_mean(average), expected, 4 * average_error(average) + (slack))

/* Pearson's chi-squared test, which passes unless the statistic is four standard deviations high by
 * the Wilson-Hilferty approximation. A cell that expects fewer than 10 is pooled with the next. */
static inline bool counts_fit(const double *observed, const double *expected, int cells) {
    double statistic = 0;
    double seen = 0;
    double due = 0;
    int freedom = 0;
    for (int i = 0; i < cells; i++) {
        seen += observed[i];
        due += expected[i];
        if (due >= 10 || i == cells - 1) {
            statistic += (seen - due) * (seen - due) / fmax(due, 10);
            freedom++;
            seen = due = 0;
        }
    }
    double spread = 2.0 / (9 * freedom);
    return cbrt(statistic / freedom) < 1 - spread + 4 * sqrt(spread);
}

#endif
