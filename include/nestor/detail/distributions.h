/* The log density, sampler and derivatives of a distribution of any family. Each family defines
 * them for valid arguments, under names like Stan's:
 *
 *   nestor_NAME_lpdf(arguments, x)                the log density or mass; -inf outside the support
 *   nestor_NAME_rng(arguments, stream)            an exact draw
 *   nestor_NAME_partials(arguments, NESTOR_AT_X)  the derivatives of the log density
 *
 * They select rather than branch, so that loops over particles vectorise. The derivatives only
 * guide proposals, which a Metropolis step corrects, so they need not keep every digit. */
#ifndef NESTOR_DETAIL_DISTRIBUTIONS_H
#define NESTOR_DETAIL_DISTRIBUTIONS_H

#include "circular.h"
#include "discrete.h"

/* The case of a switch that calls a family's function with its n arguments, and then one more. */
#define NESTOR_CASE(family, function, n, last)                                                     \
    case family:                                                                                   \
        return function(NESTOR_FIRST_##n(distribution.a, distribution.b, distribution.c), last);

/* The log density of a distribution that is valid and not a point mass. */
NESTOR_INLINE double nestor_log_density_unchecked(NestorDistribution distribution, double x) {
    switch (distribution.family) {
#define NESTOR_LPDF(ID, name, n, ...) NESTOR_CASE(NESTOR_##ID, nestor_##name##_lpdf, n, x)
        NESTOR_FAMILIES(NESTOR_LPDF)
    default:
        return NAN;
    }
}

NESTOR_INLINE double nestor_random(NestorStream *stream, NestorDistribution distribution) {
    switch (distribution.family) {
#define NESTOR_RNG(ID, name, n, ...) NESTOR_CASE(NESTOR_##ID, nestor_##name##_rng, n, stream)
        NESTOR_FAMILIES(NESTOR_RNG)
    default:
        return NAN;
    }
}

/* The log density, or NaN for an invalid distribution. A point mass gives 0 for an x that matches
 * it to within rounding. */
NESTOR_INLINE double nestor_log_density(NestorDistribution distribution, double x) {
    double regular = nestor_log_density_unchecked(distribution, x);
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
