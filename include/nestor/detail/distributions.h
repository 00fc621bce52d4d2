/* The log density and the sampler of any distribution, with or without limits. */
#ifndef NESTOR_DETAIL_DISTRIBUTIONS_H
#define NESTOR_DETAIL_DISTRIBUTIONS_H

#include "limited.h"

/* The log density of a distribution that is valid and not a point mass. */
NESTOR_INLINE double nestor_log_density_unchecked(NestorDistribution distribution, double x) {
    NestorDistribution base = nestor_base(distribution);
    double low = distribution.low;
    double high = distribution.high;
    double log_density = nestor_family_lpdf(base, x);
    if (!nestor_has_limits(distribution))
        return log_density;
    if (distribution.family == NESTOR_TRUNCATED)
        return nestor_choose(nestor_and(x >= low, x <= high), log_density - distribution.log_mass,
                             -INFINITY);
    bool censored = nestor_is_censored_value(distribution, x);
    double limit = nestor_choose(x > low, nestor_just_below(base, high), low);
    double tail = nestor_family_traits(base).loop_free || censored
                      ? nestor_log_tail(base, limit, nestor_choose(x > low, 1, -1))
                      : 0;
    return nestor_choose(censored, tail, log_density);
}

NESTOR_INLINE double nestor_random(NestorStream *stream, NestorDistribution distribution) {
    double value = nestor_family_rng(nestor_base(distribution), stream);
    if (!nestor_has_limits(distribution))
        return value;
    double clipped = nestor_clamp(value, distribution.low, distribution.high);
    if (distribution.family == NESTOR_CENSORED)
        return clipped;
    uint64_t seed = nestor_random_seed(stream);
    if (stream->single_try)
        return nestor_check_try(stream, clipped == value ? value : NAN,
                                nestor_clamp(0, distribution.low, distribution.high));
    return clipped == value ? value : nestor_truncated_from_seed(seed, distribution);
}

/* The log density, or NaN for an invalid distribution. A point mass gives 0 for an x that matches
 * it to within rounding. */
NESTOR_INLINE double nestor_log_density(NestorDistribution distribution, double x) {
    double regular = nestor_log_density_unchecked(distribution, x);
    if (nestor_has_limits(distribution) && distribution.family == NESTOR_CENSORED)
        x = nestor_clamp(x, distribution.low, distribution.high);
    double point =
        nestor_if_possible(fabs(x - nestor_traits(distribution).point) <= 1e-9 * fabs(x), 0);
    double log_density = nestor_distribution_is_point(distribution) ? point : regular;
    return nestor_distribution_valid(distribution) ? log_density : NAN;
}

NESTOR_INLINE bool nestor_is_normal(NestorDistribution distribution) {
    return distribution.family == NESTOR_NORMAL || distribution.family == NESTOR_LOGNORMAL;
}

/* The value of a normal or lognormal distribution at the standard normal `noise`. */
NESTOR_INLINE double nestor_from_noise(NestorDistribution distribution, double noise) {
    double value = distribution.a + distribution.b * noise;
    return distribution.family == NESTOR_LOGNORMAL ? nestor_exp(value) : value;
}

/* A normal log density without its constant, to 2e-7, which is enough for a particle's weight. It
 * is NaN if an argument is not finite or the sd is below DBL_MIN. */
NESTOR_INLINE double nestor_fast_normal_log_density(double residual, double sd) {
    double z = residual / (sd >= DBL_MIN ? sd : NAN);
    return 0 * (residual + sd) - 0.5 * z * z - nestor_fast_log(sd);
}

#endif
