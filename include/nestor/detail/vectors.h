/* The distributions whose arguments are arrays. Those of a whole array field sample each element
 * given the earlier ones that are not missing, so every method sees only scalar distributions, and
 * a missing element is marginalised. model/symbolic_unit.c compiles this file with its own
 * `double`. */
#ifndef NESTOR_DETAIL_VECTORS_H
#define NESTOR_DETAIL_VECTORS_H

#include "context.h"

NESTOR_INLINE double nestor_draw_scalar(NestorContext *context, int line,
                                        NestorDistribution distribution) {
    return nestor_draw(context, distribution, line);
}

/* The total of the weights, or NaN if they are not valid. */
NESTOR_INLINE double nestor_total_weight(NestorContext *context, int count, const double *weights,
                                         int line) {
    double total = 0;
    double nan_flag = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        total += weights[i];
        nan_flag +=
            nestor_require(context, nestor_distribution(NESTOR_WEIGHTS, weights[i], 1, 0), line);
    }
    return total +
           (nan_flag +
            nestor_require(context, nestor_distribution(NESTOR_WEIGHTS, 0, total, 0), line));
}

/* The index whose share of the total weight holds `point`. */
NESTOR_INLINE double nestor_index_at(int count, const double *weights, double point) {
    double index = 0;
    double below = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count - 1; i++) {
        below += weights[i];
        index += point >= below ? 1.0 : 0.0;
    }
    return index;
}

NESTOR_INLINE double nestor_draw_categorical(NestorContext *context, int line, int count,
                                             const double *weights) {
    double total = nestor_total_weight(context, count, weights, line);
    return nestor_index_at(
        count, weights,
        nestor_draw(context, nestor_distribution(NESTOR_UNIFORM, 0, total, 0), line));
}

/* A distribution has room for three arguments. So the value is found first, whether it is given or
 * drawn, and the distribution holds that value and its probability. */
NESTOR_INLINE void nestor_sample_categorical(NestorContext *context, double *target, int line,
                                             int count, const double *weights) {
    double total = nestor_total_weight(context, count, weights, line);
    double uniform = nestor_uniform_if_drawn(context, target);
    double index = uniform >= 0 ? nestor_index_at(count, weights, uniform * total)
                                : nestor_given_value(context, target);
    double weight = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        weight += weights[i] * (index == i ? 1.0 : 0.0);
    /* The distribution of a missing value must still be seen to depend on the weights. */
    weight += total * (index == index ? 0.0 : 1.0);
    nestor_sample(context, target,
                  nestor_distribution(NESTOR_CATEGORY, count, index, weight / total), line);
}

/* The weight of the elements after `index`, and of those before it that are missing. */
NESTOR_INLINE double nestor_other_weight(int count, const double *weights, int index,
                                         double missing) {
#pragma GCC unroll 8
    for (int i = index + 1; i < count; i++)
        missing += weights[i];
    return missing;
}

NESTOR_INLINE void nestor_sample_multinomial(NestorContext *context, double *target, int count,
                                             int line, double n, const double *weights) {
    double nan_flag = 0 * nestor_total_weight(context, count, weights, line);
    double missing = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        double among = weights[i] + nestor_other_weight(count, weights, i, missing);
        nestor_sample(
            context, target + i,
            nestor_distribution(NESTOR_BINOMIAL, n, weights[i] / (among + DBL_MIN) + nan_flag, 0),
            line);
        double value = target[i];
        missing += weights[i] * (value == value ? 0.0 : 1.0);
        /* An impossible count has already given a density of 0. */
        n -= value == value ? value : 0;
        n = floor(n < 0 ? 0 : n);
    }
}

/* The sum of the given elements from `first` on. It is NaN unless all of them are given. */
NESTOR_INLINE double nestor_given_sum(const NestorContext *context, const double *target, int first,
                                      int count) {
    double sum = 0;
    (void)context, (void)target; /* kernel/model/inspection.h replaces the call that reads them */
#pragma GCC unroll 8
    for (int i = count - 1; i >= first; i--)
        sum += nestor_given_value(context, target + i);
    return sum;
}

/* Rounded shares are scored against their own sum, or the last would bear all of its error. */
NESTOR_INLINE void nestor_sample_dirichlet(NestorContext *context, double *target, int count,
                                           int line, const double *alphas) {
    double shortfall = fabs(nestor_given_sum(context, target, 0, count) - 1);
    double left = 1; /* NaN if an alpha is not valid, and `0 * left` passes that on */
    double missing = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        left += nestor_require(context, nestor_distribution(NESTOR_ALPHAS, alphas[i], 0, 0), line);
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        double others = nestor_other_weight(count, alphas, i, missing);
        double rest = nestor_given_sum(context, target, i, count) + 0 * left;
        double total = shortfall <= NESTOR_SHARES_TOLERANCE ? rest : left;
        nestor_sample(context, target + i,
                      nestor_distribution(NESTOR_SHARE, alphas[i], others, total), line);
        double value = target[i];
        missing += alphas[i] * (value == value ? 0.0 : 1.0);
        left -= value == value ? value : 0;
    }
}

/* Gaussian elimination, one element at a time. work[count + 1][count] holds the conditional mean,
 * and then the lower triangle of the conditional covariance. */
NESTOR_INLINE void nestor_sample_multi_normal(NestorContext *context, double *target, int count,
                                              double *work, int line, const double *mean,
                                              const void *covariance) {
    const double *given = (const double *)covariance;
    double *lower = work + count;
    double asymmetry = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        work[i] = mean[i];
#pragma GCC unroll 8
        for (int j = 0; j <= i; j++) {
            double gap = (lower[i * count + j] = given[i * count + j]) - given[j * count + i];
            asymmetry += gap * gap / (fabs(given[i * count + i] * given[j * count + j]) + DBL_MIN);
        }
    }
#pragma GCC unroll 8
    for (int k = 0; k < count; k++) {
        double variance = lower[k * count + k];
        variance += nestor_require(
            context,
            nestor_distribution(NESTOR_COVARIANCE, variance, given[k * count + k], asymmetry),
            line);
        nestor_sample(context, target + k,
                      nestor_distribution(NESTOR_NORMAL, work[k], sqrt(variance), 0), line);
        double value = target[k];
        double precision = (value == value ? 1.0 : 0.0) / variance;
        double residual = value == value ? value - work[k] : 0;
#pragma GCC unroll 8
        for (int i = k + 1; i < count; i++) {
            double gain = lower[i * count + k] * precision;
            work[i] += gain * residual;
#pragma GCC unroll 8
            for (int j = k + 1; j <= i; j++)
                lower[i * count + j] -= gain * lower[j * count + k];
        }
    }
}

#endif
