/* The arithmetic of the continuous families; distributions.h says what each must define. */
#ifndef NESTOR_DETAIL_CONTINUOUS_H
#define NESTOR_DETAIL_CONTINUOUS_H

#include "counts.h"
#include "families.h"

NESTOR_INLINE double nestor_z_score(double mean, double sd, double x) {
    return (x - mean) * (sd > 0 ? 1 / sd : 0);
}

NESTOR_INLINE double nestor_normal_lpdf(double mean, double sd, double x) {
    double z = nestor_z_score(mean, sd, x);
    return -0.5 * z * z - (log(sd) + NESTOR_LOG_ROOT_TWO_PI);
}

NESTOR_INLINE double nestor_normal_rng(double mean, double sd, NestorStream *stream) {
    return mean + sd * nestor_random_normal(stream);
}

NESTOR_INLINE NestorPartials nestor_normal_partials(double mean, double sd, NESTOR_AT_X) {
    double z = nestor_z_score(mean, sd, x);
    return nestor_partials(z / sd, (z * z - 1) / sd, 0);
}

NESTOR_INLINE double nestor_lognormal_lpdf(double meanlog, double sdlog, double x) {
    double z = nestor_z_score(meanlog, sdlog, log(x));
    return nestor_if_possible(x > 0, -0.5 * z * z - (log(sdlog) + log(x) + NESTOR_LOG_ROOT_TWO_PI));
}

NESTOR_INLINE double nestor_lognormal_rng(double meanlog, double sdlog, NestorStream *stream) {
    return nestor_exp(nestor_normal_rng(meanlog, sdlog, stream));
}

NESTOR_INLINE NestorPartials nestor_lognormal_partials(double meanlog, double sdlog, NESTOR_AT_X) {
    return nestor_normal_partials(meanlog, sdlog, log(x), lpdf);
}

NESTOR_INLINE double nestor_half_normal_lpdf(double sd, double x) {
    return nestor_if_possible(x >= 0,
                              -0.5 * (x / sd) * (x / sd) - log(0.5 * sd) - NESTOR_LOG_ROOT_TWO_PI);
}

NESTOR_INLINE double nestor_half_normal_rng(double sd, NestorStream *stream) {
    return sd * fabs(nestor_random_normal(stream));
}

NESTOR_INLINE NestorPartials nestor_half_normal_partials(double sd, NESTOR_AT_X) {
    return nestor_partials((x * x / (sd * sd) - 1) / sd, 0, 0);
}

NESTOR_INLINE double nestor_uniform_lpdf(double low, double high, double x) {
    return nestor_if_possible(nestor_and(x >= low, x <= high), -log(high - low));
}

NESTOR_INLINE double nestor_uniform_rng(double low, double high, NestorStream *stream) {
    return nestor_min(low + (high - low) * nestor_random_uniform(stream), high);
}

NESTOR_INLINE NestorPartials nestor_uniform_partials(double low, double high, NESTOR_AT_X) {
    return nestor_partials(1 / (high - low), -1 / (high - low), 0);
}

NESTOR_INLINE double nestor_laplace_lpdf(double location, double scale, double x) {
    return -fabs(x - location) * (1 / scale) - log(2 * scale);
}

NESTOR_INLINE double nestor_laplace_rng(double location, double scale, NestorStream *stream) {
    double centred = nestor_random_uniform(stream) - 0.5;
    return location + scale * copysign(log(1 - 2 * fabs(centred)), centred);
}

NESTOR_INLINE NestorPartials nestor_laplace_partials(double location, double scale, NESTOR_AT_X) {
    return nestor_partials((x < location ? -1 : 1) / scale,
                           (fabs(x - location) / scale - 1) / scale, 0);
}

NESTOR_INLINE double nestor_exponential_lpdf(double rate, double x) {
    return nestor_if_possible(x >= 0, log(rate) - rate * x);
}

NESTOR_INLINE double nestor_exponential_rng(double rate, NestorStream *stream) {
    return -log(nestor_random_uniform(stream)) / rate;
}

NESTOR_INLINE NestorPartials nestor_exponential_partials(double rate, NESTOR_AT_X) {
    return nestor_partials(1 / rate - x, 0, 0);
}

/* One attempt at a gamma(shape, 1) draw, for shape >= 1 (Marsaglia and Tsang, 2000). Returns NaN if
 * it is rejected. */
NESTOR_INLINE double nestor_try_gamma(uint64_t *seed, double shape) {
    double d = shape - 1 / 3.0;
    double z = nestor_normal_from_bits(nestor_splitmix(seed));
    double cube_root = 1 + z / sqrt(9 * d);
    double cube = cube_root * cube_root * cube_root;
    double log_uniform = nestor_log_positive(nestor_uniform64(nestor_splitmix(seed)));
    double log_bound = 0.5 * z * z + d * (1 - cube + nestor_log_positive(cube));
    return nestor_and(cube_root > 0, log_uniform < log_bound) ? d * cube : NAN;
}

NESTOR_NOINLINE double nestor_gamma_from_seed(uint64_t seed, double shape) {
    double value = NAN;
    while (value != value)
        value = nestor_try_gamma(&seed, shape);
    return value;
}

/* A gamma(shape, 1) draw, as value x exp(log_factor). The product can underflow, but its log is
 * finite. */
typedef struct {
    double value, log_factor;
} NestorGamma;

NESTOR_INLINE NestorGamma nestor_random_gamma(NestorStream *stream, double shape) {
    double log_uniform = nestor_log_positive(nestor_random_uniform(stream));
    uint64_t seed = nestor_random_seed(stream);
    double boosted_shape = shape < 1 ? shape + 1 : shape;
    NestorGamma parts = {stream->single_try
                             ? nestor_check_try(stream, nestor_try_gamma(&seed, boosted_shape), 1)
                             : nestor_gamma_from_seed(seed, boosted_shape),
                         shape < 1 ? log_uniform / (shape + 1e-305) : 0};
    return parts;
}

NESTOR_INLINE double nestor_random_log_gamma(NestorStream *stream, double shape) {
    NestorGamma parts = nestor_random_gamma(stream, shape);
    return log(parts.value) + parts.log_factor;
}

NESTOR_INLINE double nestor_random_standard_gamma(NestorStream *stream, double shape) {
    NestorGamma parts = nestor_random_gamma(stream, shape);
    return parts.value * nestor_exp_weight(parts.log_factor);
}

/* The clamps keep a value strictly inside its support. At the ends a density can be infinite, and
 * the value would not be a valid scale or shape. */
NESTOR_INLINE double nestor_clamp_positive(double x) {
    return nestor_clamp(x, DBL_MIN, DBL_MAX);
}

NESTOR_INLINE double nestor_clamp_open_unit(double x) {
    return nestor_clamp(x, DBL_MIN, 1 - 0x1p-53);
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

NESTOR_INLINE double nestor_gamma_lpdf(double shape, double rate, double x) {
    double nudged = nestor_nudge_from_zero(x);
    return nestor_if_possible(x >= 0, nestor_log_gamma_at_mode(shape) - log(nudged) +
                                          nestor_log_limit_at_zero(shape, x) -
                                          nestor_deviance(shape, rate, nudged, rate * x - shape));
}

NESTOR_INLINE double nestor_gamma_rng(double shape, double rate, NestorStream *stream) {
    NestorGamma parts = nestor_random_gamma(stream, shape);
    double value = nestor_clamp_positive(parts.value / rate * nestor_exp(parts.log_factor));
    return shape == 0 ? 0 : value;
}

NESTOR_INLINE NestorPartials nestor_gamma_partials(double shape, double rate, NESTOR_AT_X) {
    return nestor_partials(nestor_log(rate * x) - nestor_digamma(shape), shape / rate - x, 0);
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

NESTOR_INLINE double nestor_beta_lpdf(double a, double b, double x) {
    double nudged = nestor_nudge_from_zero(x);
    double complement = nestor_nudge_from_zero(1 - x);
    double lpdf = nestor_log_logit_beta(a, b, nudged, complement) - log(nudged * complement) +
                  nestor_log_limit_at_zero(a, x) + nestor_log_limit_at_zero(b, 1 - x);
    return nestor_if_possible(nestor_is_probability(x), lpdf);
}

/* The logit of a beta(a, b) draw. */
NESTOR_INLINE double nestor_random_logit_beta(NestorStream *stream, double a, double b) {
    double first = nestor_random_log_gamma(stream, a);
    return first - nestor_random_log_gamma(stream, b);
}

NESTOR_INLINE double nestor_beta_rng(double a, double b, NestorStream *stream) {
    return nestor_clamp_open_unit(1 / (1 + exp(-nestor_random_logit_beta(stream, a, b))));
}

NESTOR_INLINE NestorPartials nestor_beta_partials(double a, double b, NESTOR_AT_X) {
    return nestor_partials(nestor_log(x) - nestor_digamma(a) + nestor_digamma(a + b),
                           log1p(-x) - nestor_digamma(b) + nestor_digamma(a + b), 0);
}

/* Shares that were rounded may miss a sum of 1 by this much. */
#define NESTOR_SHARES_TOLERANCE 0.020001

NESTOR_INLINE double nestor_share_lpdf(double a, double b, double total, double x) {
    double as_rest =
        nestor_if_possible(nestor_and(x >= 0, fabs(x - total) <= NESTOR_SHARES_TOLERANCE), 0);
    double as_part = nestor_beta_lpdf(a, b, x / total) - log(total);
    return nestor_choose(b > 0, nestor_choose(total > 0, as_part, -INFINITY), as_rest);
}

/* It leaves something for the later shares. */
NESTOR_INLINE double nestor_share_rng(double a, double b, double total, NestorStream *stream) {
    double fraction = nestor_min(nestor_beta_rng(a, b > 0 ? b : 1, stream), 1 - 4 * DBL_EPSILON);
    return nestor_max(total * (b > 0 ? fraction : 1), DBL_MIN);
}

NESTOR_INLINE NestorPartials nestor_share_partials(double a, double b, double total, NESTOR_AT_X) {
    NestorPartials partials = nestor_beta_partials(a, b, x / total, lpdf);
    return nestor_partials(b > 0 ? partials.a : 0, b > 0 ? partials.b : 0, 0);
}

NESTOR_INLINE double nestor_student_t_lpdf(double dof, double location, double scale, double x) {
    double w = fabs(x - location) * (1 / scale) * sqrt(1 / dof);
    uint64_t huge = nestor_mask_above(w, 1e100); /* where w^2 could overflow */
    double log_kernel =
        nestor_log1p_positive(nestor_select(huge, w, w * w)) * nestor_select(huge, 1, 0.5);
    return nestor_log_half_gamma_ratio(0.5 * dof) - NESTOR_LOG_ROOT_TWO_PI - log(scale) -
           (dof + 1) * log_kernel;
}

NESTOR_INLINE double nestor_student_t_rng(double dof, double location, double scale,
                                          NestorStream *stream) {
    double z = nestor_random_normal(stream);
    double t = z * sqrt(0.5 * dof) * exp(-0.5 * nestor_random_log_gamma(stream, 0.5 * dof));
    return nestor_clamp(location + scale * t, -DBL_MAX, DBL_MAX);
}

NESTOR_INLINE NestorPartials nestor_student_t_partials(double dof, double location, double scale,
                                                       NESTOR_AT_X) {
    double z = (x - location) / scale;
    double weight = (dof + 1) / (dof + z * z);
    double d_dof = nestor_digamma(0.5 * (dof + 1)) - nestor_digamma(0.5 * dof) -
                   log1p(z * z / dof) + (weight * z * z - 1) / dof;
    return nestor_partials(0.5 * d_dof, weight * z / scale, (weight * z * z - 1) / scale);
}

NESTOR_INLINE double nestor_cauchy_lpdf(double location, double scale, double x) {
    double w = fabs(x - location) * (1 / scale);
    uint64_t huge = nestor_mask_above(w, 1e100); /* where w^2 could overflow */
    return -log(M_PI * scale) -
           nestor_log1p_positive(nestor_select(huge, w, w * w)) * nestor_select(huge, 2, 1);
}

/* The quantile function. */
NESTOR_INLINE double nestor_standard_cauchy(double uniform) {
    return sin(M_PI * (uniform - 0.5)) / sin(M_PI * nestor_min(uniform, 1 - uniform));
}

NESTOR_INLINE double nestor_cauchy_rng(double location, double scale, NestorStream *stream) {
    return nestor_clamp(location + scale * nestor_standard_cauchy(nestor_random_uniform(stream)),
                        -DBL_MAX, DBL_MAX);
}

NESTOR_INLINE NestorPartials nestor_cauchy_partials(double location, double scale, NESTOR_AT_X) {
    double z = (x - location) / scale;
    return nestor_partials(2 * z / (1 + z * z) / scale, (1 - 2 / (1 + z * z)) / scale, 0);
}

/* log(x / scale). Near 1 the ratio keeps more digits, and far from it the ratio could overflow. */
NESTOR_INLINE double nestor_log_quotient(double x, double scale) {
    double difference = log(x) - log(scale);
    return nestor_select(nestor_mask_above(difference, 300), difference, log(x / scale));
}

NESTOR_INLINE double nestor_weibull_lpdf(double shape, double scale, double x) {
    double nudged = nestor_nudge_from_zero(x);
    double log_hazard = nestor_min(shape * nestor_log_quotient(nudged, scale), 1e3);
    return nestor_if_possible(x >= 0, log(shape) - log(nudged) + log_hazard -
                                          nestor_exp(log_hazard) +
                                          nestor_log_limit_at_zero(shape, x));
}

NESTOR_INLINE double nestor_weibull_rng(double shape, double scale, NestorStream *stream) {
    double log_ratio = log(-log(nestor_random_uniform(stream))) / shape;
    return scale == 0 ? 0 : nestor_clamp_positive(scale * nestor_exp(log_ratio));
}

NESTOR_INLINE NestorPartials nestor_weibull_partials(double shape, double scale, NESTOR_AT_X) {
    double log_ratio = nestor_log_quotient(nestor_nudge_from_zero(x), scale);
    double excess = 1 - nestor_exp(shape * log_ratio);
    return nestor_partials(1 / shape + log_ratio * excess, -shape / scale * excess, 0);
}

#endif
