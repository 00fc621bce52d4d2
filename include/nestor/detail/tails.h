/* The tail probabilities of the families that may be censored or truncated. Each defines
 *
 *   nestor_NAME_log_tail(arguments, x, side)  log P(X > x) if `side` is 1, or log P(X <= x) if -1
 *
 * for a distribution that is valid and not degenerate, and an x inside its support. A tail is
 * not found as a complement beyond the bulk, so it keeps its digits however far out x lies. */
#ifndef NESTOR_DETAIL_TAILS_H
#define NESTOR_DETAIL_TAILS_H

#include "discrete.h"

/* X(ID, name, number of arguments), as in NESTOR_FAMILIES. */
// clang-format off
#define NESTOR_FAMILIES_WITH_TAILS(X) \
    X(NORMAL, normal, 2) X(LOGNORMAL, lognormal, 2) X(HALF_NORMAL, half_normal, 1) \
    X(STUDENT_T, student_t, 3) X(LAPLACE, laplace, 2) X(CAUCHY, cauchy, 2) \
    X(UNIFORM, uniform, 2) X(BETA, beta, 2) X(EXPONENTIAL, exponential, 1) X(GAMMA, gamma, 2) \
    X(WEIBULL, weibull, 2) X(BINOMIAL, binomial, 2) X(POISSON, poisson, 1) \
    X(NEGATIVE_BINOMIAL, negative_binomial, 2) X(ROUNDED_NORMAL, rounded_normal, 2)
// clang-format on

#define NESTOR_IN_TAIL double x, double side

/* log(1 - p), from log(p). */
NESTOR_INLINE double nestor_log_complement(double log_probability) {
    return log(-expm1(nestor_choose(log_probability > 0, 0, log_probability)));
}

/* A series or a continued fraction needs some multiple of the square root of its shape in terms.
 * Beyond this many, its result is NaN. */
enum { NESTOR_MAX_TERMS = 1000000 };

/* With a tiny shape, nearly all the mass lies next to 0, and the log of the lower tail is
 * proportional to the shape. So it is scaled down from this shape, where it still has digits. */
#define NESTOR_TINY_SHAPE 1e-7

/* A continued fraction, evaluated from its front by Lentz's method (1976). */
typedef struct {
    double value, numerator_ratio, denominator_ratio;
} NestorFraction;

/* Appends the term a / b, and returns whether that still changed the value. */
NESTOR_INLINE bool nestor_extend_fraction(NestorFraction *fraction, double a, double b) {
    fraction->numerator_ratio = b + a / fraction->numerator_ratio;
    fraction->denominator_ratio = 1 / (b + a * fraction->denominator_ratio);
    double change = fraction->numerator_ratio * fraction->denominator_ratio;
    fraction->value *= change;
    return fabs(change - 1) > 1e-15;
}

/* The regularised incomplete gamma function: its power series below the mean, and Legendre's
 * continued fraction above. */
NESTOR_NOINLINE __attribute__((const)) double nestor_log_incomplete_gamma(double true_shape,
                                                                          NESTOR_IN_TAIL) {
    bool lower = x < true_shape + 1;
    double shape = lower ? nestor_max(true_shape, NESTOR_TINY_SHAPE) : true_shape;
    double log_front = nestor_log_gamma_at_mode(shape) - nestor_deviance(shape, 1, x, x - shape);
    NestorFraction fraction = {x - shape + 1, x - shape + 1, 0};
    double sum = 1;
    int n = 1;
    for (double term = 1; lower && term > 1e-17 * sum && n < NESTOR_MAX_TERMS; n++)
        sum += term *= x / (shape + n);
    while (!lower && n < NESTOR_MAX_TERMS &&
           nestor_extend_fraction(&fraction, n * (shape - n), x - shape + (2 * n + 1)))
        n++;
    double log_tail =
        true_shape / shape * (log_front + (lower ? log(sum) - log(shape) : -log(fraction.value)));
    return n == NESTOR_MAX_TERMS ? NAN
           : lower == (side < 0) ? log_tail
                                 : nestor_log_complement(log_tail);
}

/* The lower tail of beta(a, b) at x = 1 - y, by the continued fraction of DiDonato and Morris
 * (1992). It does not cancel when one shape is far larger than the other. */
NESTOR_INLINE double nestor_log_beta_fraction(double a, double b, double x, double y) {
    double gap = a * y - b * x + 1;
    NestorFraction fraction = {a / (a + 1) * gap, a / (a + 1) * gap, 0};
    for (int m = 1; m < NESTOR_MAX_TERMS; m++) {
        double inverse = 1 / (a + (2 * m - 1));
        double shared = m * ((b - m) * x) * inverse;
        if (!nestor_extend_fraction(&fraction,
                                    shared * ((a + (m - 1)) * inverse) * ((a + b + (m - 1)) * x),
                                    m + shared + (a + m) / (a + (2 * m + 1)) * (gap + m * (1 + y))))
            return nestor_log_logit_beta(a, b, x, y) - log(fraction.value);
    }
    return NAN;
}

/* The regularised incomplete beta function at x = 1 - y. */
NESTOR_NOINLINE __attribute__((const)) double nestor_log_incomplete_beta(double a, double b,
                                                                         double y, NESTOR_IN_TAIL) {
    bool lower = (a + 1) * y > (b + 1) * x;
    double true_shape = lower ? a : b;
    double other = lower ? b : a;
    double shape = nestor_max(true_shape, NESTOR_TINY_SHAPE * nestor_min(other, 1));
    double log_tail =
        true_shape / shape * nestor_log_beta_fraction(shape, other, lower ? x : y, lower ? y : x);
    return lower == (side < 0) ? log_tail : nestor_log_complement(log_tail);
}

NESTOR_INLINE double nestor_normal_log_tail(double mean, double sd, NESTOR_IN_TAIL) {
    return nestor_log_normal_tail(side * nestor_z_score(mean, sd, x));
}

NESTOR_INLINE double nestor_lognormal_log_tail(double meanlog, double sdlog, NESTOR_IN_TAIL) {
    return nestor_normal_log_tail(meanlog, sdlog, log(x), side);
}

NESTOR_INLINE double nestor_half_normal_log_tail(double sd, NESTOR_IN_TAIL) {
    return nestor_choose(side > 0, M_LN2 + nestor_log_normal_tail(x / sd),
                         log(erf(x / sd * M_SQRT1_2)));
}

/* For a symmetric distribution, from the tail that lies beyond z. */
NESTOR_INLINE double nestor_symmetric_log_tail(double log_beyond, double z, double side) {
    return nestor_choose(side * z > 0, log_beyond, nestor_log_complement(log_beyond));
}

NESTOR_INLINE double nestor_student_t_log_tail(double dof, double location, double scale,
                                               NESTOR_IN_TAIL) {
    double z = (x - location) / scale;
    double w = nestor_clamp(z * z / dof, DBL_MIN, 1e300);
    return nestor_symmetric_log_tail(
        nestor_log_incomplete_beta(0.5 * dof, 0.5, w / (1 + w), 1 / (1 + w), -1) - M_LN2, z, side);
}

NESTOR_INLINE double nestor_laplace_log_tail(double location, double scale, NESTOR_IN_TAIL) {
    return nestor_symmetric_log_tail(-fabs(x - location) / scale - M_LN2, x - location, side);
}

NESTOR_INLINE double nestor_cauchy_log_tail(double location, double scale, NESTOR_IN_TAIL) {
    return log(atan2(scale, side * (x - location)) * (1 / M_PI));
}

NESTOR_INLINE double nestor_uniform_log_tail(double low, double high, NESTOR_IN_TAIL) {
    return log(nestor_choose(side > 0, high - x, x - low) / (high - low));
}

NESTOR_INLINE double nestor_beta_log_tail(double a, double b, NESTOR_IN_TAIL) {
    return nestor_log_incomplete_beta(a, b, 1 - x, x, side);
}

NESTOR_INLINE double nestor_exponential_log_tail(double rate, NESTOR_IN_TAIL) {
    return nestor_choose(side > 0, -rate * x, nestor_log_complement(-rate * x));
}

NESTOR_INLINE double nestor_gamma_log_tail(double shape, double rate, NESTOR_IN_TAIL) {
    return nestor_log_incomplete_gamma(shape, nestor_min(rate * x, 1e300), side);
}

NESTOR_INLINE double nestor_weibull_log_tail(double shape, double scale, NESTOR_IN_TAIL) {
    double log_hazard = shape * nestor_log_quotient(x, scale);
    double log_upper = -nestor_exp(log_hazard);
    double log_lower =
        nestor_choose(log_hazard < -40, log_hazard, nestor_log_complement(log_upper));
    return nestor_choose(side > 0, log_upper, log_lower);
}

NESTOR_INLINE double nestor_binomial_log_tail(double n, double prob, NESTOR_IN_TAIL) {
    return nestor_log_incomplete_beta(x + 1, n - x, 1 - prob, prob, -side);
}

NESTOR_INLINE double nestor_poisson_log_tail(double mean, NESTOR_IN_TAIL) {
    return nestor_log_incomplete_gamma(x + 1, mean, -side);
}

NESTOR_INLINE double nestor_negative_binomial_log_tail(double mean, double size, NESTOR_IN_TAIL) {
    return nestor_log_incomplete_beta(size, x + 1, mean / (mean + size), size / (mean + size),
                                      side);
}

NESTOR_INLINE double nestor_rounded_normal_log_tail(double mean, double sd, NESTOR_IN_TAIL) {
    return nestor_normal_log_tail(mean, sd, x + 0.5, side);
}

#endif
