/* An exact sampler for each distribution. The arguments must be valid. */
#ifndef NESTOR_DETAIL_SAMPLERS_H
#define NESTOR_DETAIL_SAMPLERS_H

#include "counts.h"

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

/* The logit of a beta(a, b) draw. */
NESTOR_INLINE double nestor_random_logit_beta(NestorStream *stream, double a, double b) {
    double first = nestor_random_log_gamma(stream, a);
    return first - nestor_random_log_gamma(stream, b);
}

NESTOR_INLINE double nestor_random_student_t(NestorStream *stream, double dof) {
    double z = nestor_random_normal(stream);
    return z * sqrt(0.5 * dof) * exp(-0.5 * nestor_random_log_gamma(stream, 0.5 * dof));
}

NESTOR_INLINE double nestor_random_laplace(NestorStream *stream) {
    double centred = nestor_random_uniform(stream) - 0.5;
    return copysign(log(1 - 2 * fabs(centred)), centred);
}

/* The value of a normal or lognormal distribution that corresponds to the standard normal
 * `noise`. */
NESTOR_INLINE double nestor_from_noise(NestorDistribution distribution, double noise) {
    double value = distribution.a + distribution.b * noise;
    return distribution.family == NESTOR_LOGNORMAL ? nestor_exp(value) : value;
}

/* The clamps keep a value strictly inside its support. At the ends a density can be infinite, and
 * the value would not be a valid scale or shape. */
NESTOR_INLINE double nestor_clamp_positive(double x) {
    return nestor_clamp(x, DBL_MIN, DBL_MAX);
}

NESTOR_INLINE double nestor_clamp_open_unit(double x) {
    return nestor_clamp(x, DBL_MIN, 1 - 0x1p-53);
}

NESTOR_INLINE double nestor_random(NestorStream *stream, NestorDistribution distribution) {
    double a = distribution.a;
    double b = distribution.b;
    switch (distribution.family) {
    case NESTOR_NORMAL:
    case NESTOR_LOGNORMAL:
        return nestor_from_noise(distribution, nestor_random_normal(stream));
    case NESTOR_UNIFORM:
        return nestor_min(a + (b - a) * nestor_random_uniform(stream), b);
    case NESTOR_STUDENT_T:
        return nestor_clamp(b + distribution.c * nestor_random_student_t(stream, a), -DBL_MAX,
                            DBL_MAX);
    case NESTOR_LAPLACE:
        return a + b * nestor_random_laplace(stream);
    case NESTOR_EXPONENTIAL:
        return -log(nestor_random_uniform(stream)) / a;
    case NESTOR_GAMMA: {
        NestorGamma parts = nestor_random_gamma(stream, a);
        double value = nestor_clamp_positive(parts.value / b * nestor_exp(parts.log_factor));
        return a == 0 ? 0 : value;
    }
    case NESTOR_BETA:
        return nestor_clamp_open_unit(1 / (1 + exp(-nestor_random_logit_beta(stream, a, b))));
    case NESTOR_HALF_NORMAL:
        return a * fabs(nestor_random_normal(stream));
    case NESTOR_BERNOULLI:
        return nestor_random_uniform(stream) < a ? 1 : 0;
    case NESTOR_BINOMIAL:
        return nestor_random_binomial(stream, a, b);
    case NESTOR_POISSON:
        return nestor_random_poisson(stream, a);
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_random_poisson(stream, a * (nestor_random_standard_gamma(stream, b) / b));
    case NESTOR_ROUNDED_NORMAL:
        return nestor_round_to_count(a + b * nestor_random_normal(stream));
    default:
        return NAN;
    }
}

#endif
