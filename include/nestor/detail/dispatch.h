/* Calls the functions of a distribution's family. Each family defines these
 * for valid arguments, under names like Stan's:
 *
 *   nestor_NAME_lpdf(arguments, x)                the log density or mass; -inf outside the support
 *   nestor_NAME_rng(arguments, stream)            an exact draw
 *   nestor_NAME_partials(arguments, NESTOR_AT_X)  the derivatives of the log density
 *
 * They select rather than branch, so that loops over particles vectorise. The derivatives only
 * guide proposals, which a Metropolis step corrects, so they need not keep every digit. */
#ifndef NESTOR_DETAIL_DISPATCH_H
#define NESTOR_DETAIL_DISPATCH_H

#include "circular.h"
#include "tails.h"

/* The case of a switch that calls a family's function with its n arguments, and then some more. */
#define NESTOR_CASE(families, family, function, n, ...)                                            \
    case family:                                                                                   \
        return NESTOR_IS_AMONG(families, family)                                                   \
                   ? function(NESTOR_FIRST_##n(distribution.a, distribution.b, distribution.c),    \
                              __VA_ARGS__)                                                         \
                   : NAN;

NESTOR_INLINE double nestor_family_lpdf(NestorDistribution distribution, double x) {
    switch (distribution.family) {
#define NESTOR_LPDF(ID, name, n, ...)                                                              \
    NESTOR_CASE(NESTOR_USED_FAMILIES, NESTOR_##ID, nestor_##name##_lpdf, n, x)
        NESTOR_SCORED_FAMILIES(NESTOR_LPDF)
    default:
        return NAN;
    }
}

NESTOR_INLINE double nestor_family_rng(NestorDistribution distribution, NestorStream *stream) {
    switch (distribution.family) {
#define NESTOR_RNG(ID, name, n, ...)                                                               \
    NESTOR_CASE(NESTOR_USED_FAMILIES, NESTOR_##ID, nestor_##name##_rng, n, stream)
        NESTOR_SCORED_FAMILIES(NESTOR_RNG)
    default:
        return NAN;
    }
}

NESTOR_INLINE double nestor_family_log_tail(NestorDistribution distribution, NESTOR_IN_TAIL) {
    switch (distribution.family) {
#define NESTOR_TAIL(ID, name, n)                                                                   \
    NESTOR_CASE(NESTOR_LIMITED_FAMILIES, NESTOR_##ID, nestor_##name##_log_tail, n, x, side)
        NESTOR_FAMILIES_WITH_TAILS(NESTOR_TAIL)
    default:
        return NAN;
    }
}

#endif
