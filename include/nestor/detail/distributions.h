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

#define NESTOR_DISTRIBUTION_OF_ONE(name, family)                                                   \
    NESTOR_INLINE NestorDistribution nestor_distribution_##name(double a) {                        \
        return nestor_distribution(family, a, 0, 0);                                               \
    }
#define NESTOR_DISTRIBUTION_OF_TWO(name, family)                                                   \
    NESTOR_INLINE NestorDistribution nestor_distribution_##name(double a, double b) {              \
        return nestor_distribution(family, a, b, 0);                                               \
    }

NESTOR_DISTRIBUTION_OF_TWO(normal, NESTOR_NORMAL)
NESTOR_DISTRIBUTION_OF_TWO(lognormal, NESTOR_LOGNORMAL)
NESTOR_DISTRIBUTION_OF_TWO(uniform, NESTOR_UNIFORM)
NESTOR_DISTRIBUTION_OF_TWO(laplace, NESTOR_LAPLACE)
NESTOR_DISTRIBUTION_OF_ONE(exponential, NESTOR_EXPONENTIAL)
NESTOR_DISTRIBUTION_OF_TWO(gamma, NESTOR_GAMMA)
NESTOR_DISTRIBUTION_OF_TWO(beta, NESTOR_BETA)
NESTOR_DISTRIBUTION_OF_ONE(half_normal, NESTOR_HALF_NORMAL)
NESTOR_DISTRIBUTION_OF_ONE(bernoulli, NESTOR_BERNOULLI)
NESTOR_DISTRIBUTION_OF_TWO(binomial, NESTOR_BINOMIAL)
NESTOR_DISTRIBUTION_OF_ONE(poisson, NESTOR_POISSON)
NESTOR_DISTRIBUTION_OF_TWO(negative_binomial, NESTOR_NEGATIVE_BINOMIAL)
NESTOR_DISTRIBUTION_OF_TWO(rounded_normal, NESTOR_ROUNDED_NORMAL)

NESTOR_INLINE NestorDistribution nestor_distribution_student_t(double dof, double location,
                                                               double scale) {
    return nestor_distribution(NESTOR_STUDENT_T, dof, location, scale);
}

/* Logical and, done by arithmetic, since GCC cannot vectorise a mix of conditions that vary by lane
 * and conditions that do not. */
NESTOR_INLINE bool nestor_both(bool first, bool second) {
    return (first ? 0.0 : 1.0) + (second ? 0.0 : 1.0) == 0;
}

/* Adding 0 * x makes these two tests false for an infinite x. */
NESTOR_INLINE bool nestor_at_least_zero(double x) {
    return x + 0 * x >= 0;
}

NESTOR_INLINE bool nestor_above_zero(double x) {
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
        return nestor_both(nestor_finite(distribution.a), nestor_at_least_zero(distribution.b));
    case NESTOR_UNIFORM:
        return nestor_at_least_zero(distribution.b - distribution.a);
    case NESTOR_STUDENT_T:
        return nestor_both(
            nestor_both(nestor_above_zero(distribution.a), nestor_finite(distribution.b)),
            nestor_at_least_zero(distribution.c));
    case NESTOR_EXPONENTIAL:
        return nestor_above_zero(distribution.a);
    case NESTOR_GAMMA:
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_both(nestor_at_least_zero(distribution.a), nestor_above_zero(distribution.b));
    case NESTOR_BETA:
        return nestor_both(nestor_above_zero(distribution.a), nestor_above_zero(distribution.b));
    case NESTOR_HALF_NORMAL:
    case NESTOR_POISSON:
        return nestor_at_least_zero(distribution.a);
    case NESTOR_BERNOULLI:
        return nestor_is_probability(distribution.a);
    case NESTOR_BINOMIAL:
        return nestor_both(nestor_is_count(distribution.a), nestor_is_probability(distribution.b));
    case NESTOR_EXITS:
        return nestor_is_count(distribution.a) && nestor_at_least_zero(distribution.b) &&
               nestor_at_least_zero(distribution.c);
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

NESTOR_INLINE double nestor_only_if(bool possible, double log_density) {
    return possible ? log_density : -INFINITY;
}

NESTOR_INLINE double nestor_log_student_t(NestorDistribution distribution, double x) {
    double w = fabs(x - distribution.b) * (1 / distribution.c) * sqrt(1 / distribution.a);
    uint64_t far = nestor_mask_above(w, 1e100); /* where w^2 could overflow */
    double log_kernel =
        nestor_log1p_positive(nestor_choose(far, w, w * w)) * nestor_choose(far, 1, 0.5);
    return nestor_log_half_gamma_ratio(0.5 * distribution.a) - NESTOR_LOG_ROOT_TWO_PI -
           log(distribution.c) - (distribution.a + 1) * log_kernel;
}

/* A density proportional to x^(shape - 1) is evaluated just above 0 when x is 0. Adding
 * nestor_log_limit_at_zero then gives the limit of its log, which is infinite unless the shape is
 * 1. */
NESTOR_INLINE double nestor_off_zero(double x) {
    return nestor_choose(nestor_mask_above(x, 0), x, 0x1p-1074);
}

NESTOR_INLINE double nestor_log_edge(double shape, double x) {
    return (1 - shape) * nestor_choose(nestor_mask_above(x, 0), 0, DBL_MAX) * DBL_MAX;
}

/* The log density of log x at its mode, for a gamma variable x. */
NESTOR_INLINE double nestor_log_gamma_peak(double shape) {
    return log(shape) - nestor_stirling_remainder(shape);
}

NESTOR_INLINE double nestor_log_gamma_density(double shape, double rate, double x) {
    double inside = nestor_off_zero(x);
    return nestor_log_gamma_peak(shape) - log(inside) + nestor_log_edge(shape, x) -
           nestor_deviance(shape, rate, inside, rate * x - shape);
}

/* The log density of log(x / y), for a beta variable x and y = 1 - x. */
NESTOR_INLINE double nestor_log_logit_beta(double a, double b, double x, double y) {
    double harmonic = (a < b ? a : b) * ((a < b ? b : a) / (a + b));
    double peak = log(harmonic) + nestor_stirling_remainder(a + b) - nestor_stirling_remainder(a) -
                  nestor_stirling_remainder(b);
    double gap = b * x - a * y;
    return peak - nestor_deviance(a, a + b, x, gap) - nestor_deviance(b, a + b, y, -gap);
}

NESTOR_INLINE double nestor_log_beta_density(double a, double b, double x) {
    double inside = nestor_off_zero(x);
    double rest = nestor_off_zero(1 - x);
    return nestor_log_logit_beta(a, b, inside, rest) - log(inside * rest) + nestor_log_edge(a, x) +
           nestor_log_edge(b, 1 - x);
}

/* The log masses are in saddle-point form: the value in the saturated model, minus the
 * deviances. */
NESTOR_INLINE double nestor_log_binomial(double n, double prob, double k) {
    double peak =
        nestor_count_remainder(n) - nestor_count_remainder(k) - nestor_count_remainder(n - k);
    double gap = (n - k) * prob - k * (1 - prob);
    return peak - nestor_deviance(k, n, prob, gap) - nestor_deviance(n - k, n, 1 - prob, -gap);
}

NESTOR_INLINE double nestor_log_poisson(double mean, double k) {
    return -nestor_count_remainder(k) - nestor_deviance(k, mean, 1, mean - k);
}

NESTOR_INLINE double nestor_log_negative_binomial(double mean, double size, double k) {
    double peak = log(size) - log(k + size) + nestor_stirling_remainder(k + size) -
                  nestor_count_remainder(k) - nestor_stirling_remainder(size);
    double inverse = 1 / (mean + (size + DBL_MIN));
    double scale = nestor_min((k + size) * inverse + DBL_MIN, DBL_MAX);
    double gap = (mean - k) * (size * inverse);
    return peak - nestor_deviance(k, scale, mean, gap) - nestor_deviance(size, scale, size, -gap);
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
    double near = nestor_log_normal_tail(low + high > 0 ? low : -high);
    double far = nestor_log_normal_tail(low + high > 0 ? high : -low);
    double share = 1 - nestor_exp_weight(nestor_min(-0.01, far - near));

    double v = width * width;
    double u = (z * width) * (z * width);
    double series = 1 + (u - v) * (1 / 24.0) + (u * (u - 6 * v) + 3 * v * v) * (1 / 1920.0);
    /* The log tails of a wide interval differ by more than 0.01, unless rounding has merged
     * them. */
    uint64_t wide = nestor_mask_above(u + v, 1e-3) | ~nestor_mask_above(k, 0);
    double mass = nestor_choose(wide, near, -0.5 * z * z - NESTOR_LOG_ROOT_TWO_PI) +
                  log(nestor_choose(wide, share, width * series));
    return sd > 0 ? mass : nestor_only_if(k == nestor_round_to_count(mean), 0);
}

/* The log density of a distribution that is valid and not a point mass. */
NESTOR_INLINE double nestor_log_spread_density(NestorDistribution distribution, double x) {
    double a = distribution.a;
    double b = distribution.b;
    switch (distribution.family) {
    case NESTOR_NORMAL: {
        double z = nestor_standardise(distribution, x);
        return -0.5 * z * z - (log(b) + NESTOR_LOG_ROOT_TWO_PI);
    }
    case NESTOR_LOGNORMAL: {
        double z = nestor_standardise(distribution, x);
        return nestor_only_if(x > 0, -0.5 * z * z - (log(b) + log(x) + NESTOR_LOG_ROOT_TWO_PI));
    }
    case NESTOR_UNIFORM:
        return nestor_only_if(nestor_both(x >= a, x <= b), -log(b - a));
    case NESTOR_STUDENT_T:
        return nestor_log_student_t(distribution, x);
    case NESTOR_LAPLACE:
        return -fabs(x - a) * (1 / b) - log(2 * b);
    case NESTOR_EXPONENTIAL:
        return nestor_only_if(x >= 0, log(a) - a * x);
    case NESTOR_GAMMA:
        return nestor_only_if(x >= 0, nestor_log_gamma_density(a, b, x));
    case NESTOR_BETA:
        return nestor_only_if(nestor_is_probability(x), nestor_log_beta_density(a, b, x));
    case NESTOR_HALF_NORMAL:
        return nestor_only_if(x >= 0,
                              -0.5 * (x / a) * (x / a) - log(0.5 * a) - NESTOR_LOG_ROOT_TWO_PI);
    case NESTOR_BERNOULLI:
        return nestor_only_if(x * (1 - x) == 0, log(x == 1 ? a : 1 - a));
    case NESTOR_BINOMIAL:
        return nestor_only_if(nestor_both(nestor_is_count(x), x <= a),
                              nestor_log_binomial(a, b, x));
    case NESTOR_POISSON:
        return nestor_only_if(nestor_is_count(x), nestor_log_poisson(a, x));
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_only_if(nestor_is_count(x), nestor_log_negative_binomial(a, b, x));
    case NESTOR_ROUNDED_NORMAL:
        return nestor_only_if(nestor_is_count(x), nestor_log_rounded_normal(a, b, x));
    default:
        return NAN;
    }
}

/* The log density, or NaN for an invalid distribution. A point mass gives 0 for an x that matches
 * it to within rounding. */
NESTOR_INLINE double nestor_log_density(NestorDistribution distribution, double x) {
    double spread = nestor_log_spread_density(distribution, x);
    double point =
        nestor_only_if(fabs(x - nestor_distribution_point(distribution)) <= 1e-9 * fabs(x), 0);
    double density = nestor_distribution_is_point(distribution) ? point : spread;
    return nestor_distribution_valid(distribution) ? density : NAN;
}

/* A normal log density without its constant, to 2e-7, which is enough for a particle's weight. It
 * is NaN if an argument is not finite or the sd is below DBL_MIN. */
NESTOR_INLINE double nestor_hasty_normal(double gap, double sd) {
    double z = gap / (sd >= DBL_MIN ? sd : NAN);
    return 0 * (gap + sd) - 0.5 * z * z - nestor_rough_log(sd);
}

#endif
