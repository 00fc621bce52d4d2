/* The distributions: their constructors, valid arguments and log densities. The densities select
 * rather than branch, so that loops over particles vectorise. */
#ifndef NESTOR_DETAIL_DISTRIBUTIONS_H
#define NESTOR_DETAIL_DISTRIBUTIONS_H

#include "saddle_point.h"

typedef enum {
    NESTOR_NORMAL,
    NESTOR_LOGNORMAL,
    NESTOR_UNIFORM,
    NESTOR_STUDENT_T,
    NESTOR_LAPLACE,
    NESTOR_EXPONENTIAL,
    NESTOR_GAMMA,
    NESTOR_BETA,
    NESTOR_HALF_NORMAL,
    NESTOR_BERNOULLI, /* this family and the later ones are discrete */
    NESTOR_BINOMIAL,
    NESTOR_POISSON,
    NESTOR_NEGATIVE_BINOMIAL,
    NESTOR_ROUNDED_NORMAL,
    NESTOR_EXITS, /* not a distribution: stands for draw_exits(n, rate, dt) in a report */
    NESTOR_FAMILY_COUNT
} NestorFamily;

typedef struct {
    NestorFamily family;
    double a, b, c; /* the arguments, in the order that the user writes them */
} NestorDistribution;

NESTOR_INLINE NestorDistribution nestor_distribution(NestorFamily family, double a, double b,
                                                     double c) {
    NestorDistribution distribution = {family, a, b, c};
    return distribution;
}

#define NESTOR_UNARY_DISTRIBUTION(name, family)                                                    \
    NESTOR_INLINE NestorDistribution nestor_distribution_##name(double a) {                        \
        return nestor_distribution(family, a, 0, 0);                                               \
    }
#define NESTOR_BINARY_DISTRIBUTION(name, family)                                                   \
    NESTOR_INLINE NestorDistribution nestor_distribution_##name(double a, double b) {              \
        return nestor_distribution(family, a, b, 0);                                               \
    }

NESTOR_BINARY_DISTRIBUTION(normal, NESTOR_NORMAL)
NESTOR_BINARY_DISTRIBUTION(lognormal, NESTOR_LOGNORMAL)
NESTOR_BINARY_DISTRIBUTION(uniform, NESTOR_UNIFORM)
NESTOR_BINARY_DISTRIBUTION(laplace, NESTOR_LAPLACE)
NESTOR_UNARY_DISTRIBUTION(exponential, NESTOR_EXPONENTIAL)
NESTOR_BINARY_DISTRIBUTION(gamma, NESTOR_GAMMA)
NESTOR_BINARY_DISTRIBUTION(beta, NESTOR_BETA)
NESTOR_UNARY_DISTRIBUTION(half_normal, NESTOR_HALF_NORMAL)
NESTOR_UNARY_DISTRIBUTION(bernoulli, NESTOR_BERNOULLI)
NESTOR_BINARY_DISTRIBUTION(binomial, NESTOR_BINOMIAL)
NESTOR_UNARY_DISTRIBUTION(poisson, NESTOR_POISSON)
NESTOR_BINARY_DISTRIBUTION(negative_binomial, NESTOR_NEGATIVE_BINOMIAL)
NESTOR_BINARY_DISTRIBUTION(rounded_normal, NESTOR_ROUNDED_NORMAL)

NESTOR_INLINE NestorDistribution nestor_distribution_student_t(double dof, double location,
                                                               double scale) {
    return nestor_distribution(NESTOR_STUDENT_T, dof, location, scale);
}

/* Logical and, done by arithmetic, since GCC cannot vectorise a mix of conditions that vary by lane
 * and conditions that do not. */
NESTOR_INLINE bool nestor_and(bool first, bool second) {
    return (first ? 0.0 : 1.0) + (second ? 0.0 : 1.0) == 0;
}

/* Adding 0 * x makes these two tests false for an infinite x. */
NESTOR_INLINE bool nestor_is_nonnegative(double x) {
    return x + 0 * x >= 0;
}

NESTOR_INLINE bool nestor_is_positive(double x) {
    return x + 0 * x > 0;
}

NESTOR_INLINE bool nestor_is_count(double x) {
    return x - fabs(floor(x)) == 0;
}

NESTOR_INLINE bool nestor_is_probability(double x) {
    return x * (1 - x) >= 0;
}

NESTOR_INLINE bool nestor_distribution_valid(NestorDistribution distribution) {
    switch (distribution.family) {
    case NESTOR_NORMAL:
    case NESTOR_LOGNORMAL:
    case NESTOR_LAPLACE:
    case NESTOR_ROUNDED_NORMAL:
        return nestor_and(nestor_finite(distribution.a), nestor_is_nonnegative(distribution.b));
    case NESTOR_UNIFORM:
        return nestor_is_nonnegative(distribution.b - distribution.a);
    case NESTOR_STUDENT_T:
        return nestor_and(
            nestor_and(nestor_is_positive(distribution.a), nestor_finite(distribution.b)),
            nestor_is_nonnegative(distribution.c));
    case NESTOR_EXPONENTIAL:
        return nestor_is_positive(distribution.a);
    case NESTOR_GAMMA:
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_and(nestor_is_nonnegative(distribution.a),
                          nestor_is_positive(distribution.b));
    case NESTOR_BETA:
        return nestor_and(nestor_is_positive(distribution.a), nestor_is_positive(distribution.b));
    case NESTOR_HALF_NORMAL:
    case NESTOR_POISSON:
        return nestor_is_nonnegative(distribution.a);
    case NESTOR_BERNOULLI:
        return nestor_is_probability(distribution.a);
    case NESTOR_BINOMIAL:
        return nestor_and(nestor_is_count(distribution.a), nestor_is_probability(distribution.b));
    case NESTOR_EXITS:
        return nestor_is_count(distribution.a) && nestor_is_nonnegative(distribution.b) &&
               nestor_is_nonnegative(distribution.c);
    default:
        return false;
    }
}

/* Whether a continuous distribution has degenerated to a point mass. */
NESTOR_INLINE bool nestor_distribution_is_point(NestorDistribution distribution) {
    switch (distribution.family) {
    case NESTOR_NORMAL:
    case NESTOR_LOGNORMAL:
    case NESTOR_LAPLACE:
        return distribution.b == 0;
    case NESTOR_UNIFORM:
        return distribution.a == distribution.b;
    case NESTOR_STUDENT_T:
        return distribution.c == 0;
    case NESTOR_GAMMA:
    case NESTOR_HALF_NORMAL:
        return distribution.a == 0;
    default:
        return false;
    }
}

/* The location of a degenerate distribution's point mass. */
NESTOR_INLINE double nestor_distribution_point(NestorDistribution distribution) {
    if (distribution.family == NESTOR_LOGNORMAL)
        return exp(distribution.a);
    return distribution.family == NESTOR_STUDENT_T ? distribution.b : distribution.a;
}

/* Some value in the distribution's support. */
NESTOR_INLINE double nestor_distribution_typical(NestorDistribution distribution) {
    switch (distribution.family) {
    case NESTOR_NORMAL:
    case NESTOR_UNIFORM:
    case NESTOR_LAPLACE:
    case NESTOR_HALF_NORMAL:
        return distribution.a;
    case NESTOR_STUDENT_T:
        return distribution.b;
    case NESTOR_LOGNORMAL:
    case NESTOR_EXPONENTIAL:
    case NESTOR_GAMMA:
    case NESTOR_BETA:
        return 0.5;
    default:
        return 0;
    }
}

/* The standard normal that corresponds to a value x of a normal or lognormal distribution. */
NESTOR_INLINE double nestor_standardise(NestorDistribution distribution, double x) {
    double centred = (distribution.family == NESTOR_LOGNORMAL ? log(x) : x) - distribution.a;
    return centred * (distribution.b > 0 ? 1 / distribution.b : 0);
}

NESTOR_INLINE double nestor_if_possible(bool possible, double log_density) {
    return possible ? log_density : -INFINITY;
}

NESTOR_INLINE double nestor_log_student_t(NestorDistribution distribution, double x) {
    double w = fabs(x - distribution.b) * (1 / distribution.c) * sqrt(1 / distribution.a);
    uint64_t huge = nestor_mask_above(w, 1e100); /* where w^2 could overflow */
    double log_kernel =
        nestor_log1p_positive(nestor_select(huge, w, w * w)) * nestor_select(huge, 1, 0.5);
    return nestor_log_half_gamma_ratio(0.5 * distribution.a) - NESTOR_LOG_ROOT_TWO_PI -
           log(distribution.c) - (distribution.a + 1) * log_kernel;
}

/* A density proportional to x^(shape - 1) is evaluated just above 0 when x is 0. Adding
 * nestor_log_limit_at_zero then gives the limit of its log, which is infinite unless the shape is
 * 1. */
NESTOR_INLINE double nestor_nudge_from_zero(double x) {
    return nestor_select(nestor_mask_above(x, 0), x, 0x1p-1074);
}

NESTOR_INLINE double nestor_log_limit_at_zero(double shape, double x) {
    return (1 - shape) * nestor_select(nestor_mask_above(x, 0), 0, DBL_MAX) * DBL_MAX;
}

/* The log density of log x at its mode, for a gamma variable x. */
NESTOR_INLINE double nestor_log_gamma_at_mode(double shape) {
    return log(shape) - nestor_stirling_remainder(shape);
}

NESTOR_INLINE double nestor_log_gamma_density(double shape, double rate, double x) {
    double nudged = nestor_nudge_from_zero(x);
    return nestor_log_gamma_at_mode(shape) - log(nudged) + nestor_log_limit_at_zero(shape, x) -
           nestor_deviance(shape, rate, nudged, rate * x - shape);
}

/* The log density of log(x / y), for a beta variable x and y = 1 - x. */
NESTOR_INLINE double nestor_log_logit_beta(double a, double b, double x, double y) {
    double harmonic = (a < b ? a : b) * ((a < b ? b : a) / (a + b));
    double saturated = log(harmonic) + nestor_stirling_remainder(a + b) -
                       nestor_stirling_remainder(a) - nestor_stirling_remainder(b);
    double residual = b * x - a * y;
    return saturated - nestor_deviance(a, a + b, x, residual) -
           nestor_deviance(b, a + b, y, -residual);
}

NESTOR_INLINE double nestor_log_beta_density(double a, double b, double x) {
    double nudged = nestor_nudge_from_zero(x);
    double complement = nestor_nudge_from_zero(1 - x);
    return nestor_log_logit_beta(a, b, nudged, complement) - log(nudged * complement) +
           nestor_log_limit_at_zero(a, x) + nestor_log_limit_at_zero(b, 1 - x);
}

/* The log masses are in saddle-point form: the value in the saturated model, minus the
 * deviances. */
NESTOR_INLINE double nestor_log_binomial(double n, double prob, double k) {
    double saturated = nestor_stirling_remainder_int(n) - nestor_stirling_remainder_int(k) -
                       nestor_stirling_remainder_int(n - k);
    double residual = (n - k) * prob - k * (1 - prob);
    return saturated - nestor_deviance(k, n, prob, residual) -
           nestor_deviance(n - k, n, 1 - prob, -residual);
}

NESTOR_INLINE double nestor_log_poisson(double mean, double k) {
    return -nestor_stirling_remainder_int(k) - nestor_deviance(k, mean, 1, mean - k);
}

NESTOR_INLINE double nestor_log_negative_binomial(double mean, double size, double k) {
    double saturated = log(size) - log(k + size) + nestor_stirling_remainder(k + size) -
                       nestor_stirling_remainder_int(k) - nestor_stirling_remainder(size);
    double inverse = 1 / (mean + (size + DBL_MIN));
    double scale = nestor_min((k + size) * inverse + DBL_MIN, DBL_MAX);
    double residual = (mean - k) * (size * inverse);
    return saturated - nestor_deviance(k, scale, mean, residual) -
           nestor_deviance(size, scale, size, -residual);
}

NESTOR_INLINE double nestor_round_to_count(double x) {
    return x < 0.5 ? 0 : floor(x + 0.5);
}

/* The log mass of a normal that is rounded to the count k, where k = 0 takes the whole lower tail.
 * For accuracy, the interval is mirrored into the upper tail. If it is so narrow that its two tail
 * probabilities would cancel, the Hermite series of the midpoint rule is used. */
NESTOR_INLINE double nestor_log_rounded_normal(double mean, double sd, double k) {
    double width = 1 / sd;
    double z = (k - mean) * width;
    double low = k == 0 ? -INFINITY : (k - mean - 0.5) * width;
    double high = (k - mean + 0.5) * width;
    double log_near_tail = nestor_log_normal_tail(low + high > 0 ? low : -high);
    double log_far_tail = nestor_log_normal_tail(low + high > 0 ? high : -low);
    double fraction = 1 - nestor_exp_weight(nestor_min(-0.01, log_far_tail - log_near_tail));

    double v = width * width;
    double u = (z * width) * (z * width);
    double series = 1 + (u - v) * (1 / 24.0) + (u * (u - 6 * v) + 3 * v * v) * (1 / 1920.0);
    /* The log tails of a wide interval differ by more than 0.01, unless rounding has merged
     * them. */
    uint64_t wide = nestor_mask_above(u + v, 1e-3) | ~nestor_mask_above(k, 0);
    double log_mass = nestor_select(wide, log_near_tail, -0.5 * z * z - NESTOR_LOG_ROOT_TWO_PI) +
                      log(nestor_select(wide, fraction, width * series));
    return sd > 0 ? log_mass : nestor_if_possible(k == nestor_round_to_count(mean), 0);
}

/* The log density of a distribution that is valid and not a point mass. */
NESTOR_INLINE double nestor_log_density_unchecked(NestorDistribution distribution, double x) {
    double a = distribution.a;
    double b = distribution.b;
    switch (distribution.family) {
    case NESTOR_NORMAL: {
        double z = nestor_standardise(distribution, x);
        return -0.5 * z * z - (log(b) + NESTOR_LOG_ROOT_TWO_PI);
    }
    case NESTOR_LOGNORMAL: {
        double z = nestor_standardise(distribution, x);
        return nestor_if_possible(x > 0, -0.5 * z * z - (log(b) + log(x) + NESTOR_LOG_ROOT_TWO_PI));
    }
    case NESTOR_UNIFORM:
        return nestor_if_possible(nestor_and(x >= a, x <= b), -log(b - a));
    case NESTOR_STUDENT_T:
        return nestor_log_student_t(distribution, x);
    case NESTOR_LAPLACE:
        return -fabs(x - a) * (1 / b) - log(2 * b);
    case NESTOR_EXPONENTIAL:
        return nestor_if_possible(x >= 0, log(a) - a * x);
    case NESTOR_GAMMA:
        return nestor_if_possible(x >= 0, nestor_log_gamma_density(a, b, x));
    case NESTOR_BETA:
        return nestor_if_possible(nestor_is_probability(x), nestor_log_beta_density(a, b, x));
    case NESTOR_HALF_NORMAL:
        return nestor_if_possible(x >= 0,
                                  -0.5 * (x / a) * (x / a) - log(0.5 * a) - NESTOR_LOG_ROOT_TWO_PI);
    case NESTOR_BERNOULLI:
        return nestor_if_possible(x * (1 - x) == 0, log(x == 1 ? a : 1 - a));
    case NESTOR_BINOMIAL:
        return nestor_if_possible(nestor_and(nestor_is_count(x), x <= a),
                                  nestor_log_binomial(a, b, x));
    case NESTOR_POISSON:
        return nestor_if_possible(nestor_is_count(x), nestor_log_poisson(a, x));
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_if_possible(nestor_is_count(x), nestor_log_negative_binomial(a, b, x));
    case NESTOR_ROUNDED_NORMAL:
        return nestor_if_possible(nestor_is_count(x), nestor_log_rounded_normal(a, b, x));
    default:
        return NAN;
    }
}

/* The log density, or NaN for an invalid distribution. A point mass gives 0 for an x that matches
 * it to within rounding. */
NESTOR_INLINE double nestor_log_density(NestorDistribution distribution, double x) {
    double regular = nestor_log_density_unchecked(distribution, x);
    double point =
        nestor_if_possible(fabs(x - nestor_distribution_point(distribution)) <= 1e-9 * fabs(x), 0);
    double log_density = nestor_distribution_is_point(distribution) ? point : regular;
    return nestor_distribution_valid(distribution) ? log_density : NAN;
}

/* A normal log density without its constant, to 2e-7, which is enough for a particle's weight. It
 * is NaN if an argument is not finite or the sd is below DBL_MIN. */
NESTOR_INLINE double nestor_fast_normal_log_density(double residual, double sd) {
    double z = residual / (sd >= DBL_MIN ? sd : NAN);
    return 0 * (residual + sd) - 0.5 * z * z - nestor_fast_log(sd);
}

#endif
