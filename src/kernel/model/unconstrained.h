/* Priors in unconstrained coordinates. An `unconstrained` parameter lies anywhere on the real line,
 * and maps to a `value` in the prior's support. A count k corresponds to the interval [k, k + 1),
 * so it can be moved like any other unknown. The transform follows from the family's support and
 * any limits, so a new family needs nothing here. */
#ifndef NK_MODEL_UNCONSTRAINED_H
#define NK_MODEL_UNCONSTRAINED_H

#include <nestor/detail/distributions.h>

NESTOR_INLINE bool nk_is_count(NestorDistribution prior) {
    return nestor_traits(prior).support.discrete;
}

NESTOR_INLINE bool nk_has_real_support(NestorDistribution prior) {
    NestorSupport support = nestor_traits(prior).support;
    return !support.has_low && !support.has_high;
}

/* The support, with a count's upper end raised to cover the interval of its largest value. */
NESTOR_INLINE NestorSupport nk_support(NestorDistribution prior) {
    NestorSupport support = nestor_traits(prior).support;
    support.high = support.discrete ? support.high + 1 : support.high;
    return support;
}

NESTOR_INLINE double nk_constrain(NestorDistribution prior, double unconstrained) {
    NestorSupport support = nk_support(prior);
    if (!support.has_low)
        return support.has_high ? support.high - nestor_clamp_positive(nestor_exp(-unconstrained))
                                : unconstrained;
    if (!support.has_high) {
        double positive = nestor_clamp_positive(nestor_exp(unconstrained));
        return support.low + (support.discrete ? floor(positive) : positive);
    }
    double value = support.low + (support.high - support.low) / (1 + nestor_exp(-unconstrained));
    if (prior.family == NESTOR_BETA)
        return nestor_clamp_open_unit(value);
    return support.discrete ? nestor_min(floor(value), support.high - 1)
                            : nestor_min(value, support.high);
}

NESTOR_INLINE double nk_to_real_line(NestorSupport support, double value) {
    if (support.has_low)
        return log((value - support.low) / (support.has_high ? support.high - value : 1));
    return support.has_high ? -log(support.high - value) : value;
}

/* The inverse of nk_constrain. It is not finite outside the support, or on its boundary. */
NESTOR_INLINE double nk_unconstrain(NestorDistribution prior, double value) {
    return nk_to_real_line(nk_support(prior), value + (nk_is_count(prior) ? 0.5 : 0));
}

/* log(s (1 - s)) for s = logistic(unconstrained). */
NESTOR_INLINE double nk_log_logistic_jacobian(double unconstrained) {
    return -fabs(unconstrained) - 2 * log(1 + nestor_exp_weight(-fabs(unconstrained)));
}

/* The log prior density of the unconstrained parameter, including the Jacobian. If a family's
 * values can round to the boundary of its support, the density is computed directly from the
 * unconstrained parameter. */
NESTOR_INLINE double nk_log_prior(NestorDistribution prior, double unconstrained, double value) {
    double a = prior.a;
    double b = prior.b;
    switch (prior.family) {
    case NESTOR_LOGNORMAL:
        return nestor_normal_lpdf(a, b, unconstrained);
    case NESTOR_GAMMA: {
        double from_mode = unconstrained + (log(b) - log(a));
        return nestor_log_gamma_at_mode(a) - a * (expm1(from_mode) - from_mode);
    }
    case NESTOR_UNIFORM:
        return nk_log_logistic_jacobian(unconstrained);
    case NESTOR_BETA: {
        /* Beyond the clamp, where the odds would overflow, the log density is linear. */
        double clamped = nestor_clamp(unconstrained, -700, 700);
        double odds = nestor_exp_weight(clamped);
        double complement = 1 / (1 + odds);
        return nestor_log_logit_beta(a, b, odds * complement, complement) +
               (unconstrained < 0 ? a : -b) * (unconstrained - clamped);
    }
    default:
        break;
    }
    double log_density = nestor_log_density_unchecked(prior, value);
    /* A truncated value can round to an end at which its base's density is infinite. */
    if (nestor_has_limits(prior) && log_density == INFINITY)
        return -INFINITY;
    NestorSupport support = nk_support(prior);
    if (support.has_low && support.has_high)
        return log_density + log(support.high - support.low) +
               nk_log_logistic_jacobian(unconstrained);
    return support.has_low    ? log_density + unconstrained
           : support.has_high ? log_density - unconstrained
                              : log_density;
}

NESTOR_INLINE double nk_draw_unconstrained(NestorDistribution prior, NestorStream *stream) {
    switch (prior.family) {
    case NESTOR_LOGNORMAL:
        return nestor_normal_rng(prior.a, prior.b, stream);
    case NESTOR_GAMMA:
        return nestor_random_log_gamma(stream, prior.a) - log(prior.b);
    case NESTOR_UNIFORM: {
        double uniform = nestor_random_uniform(stream);
        return log(uniform / (1 - uniform));
    }
    case NESTOR_BETA:
        return nestor_random_logit_beta(stream, prior.a, prior.b);
    default:
        break;
    }
    double value = nestor_random(stream, prior);
    NestorSupport support = nk_support(prior);
    /* A draw that has underflowed to an end of the support must still have a finite coordinate. */
    double unconstrained =
        nk_to_real_line(support, value + (support.discrete ? nestor_random_uniform(stream) : 0));
    return nestor_has_limits(prior) ? nestor_clamp(unconstrained, -700, 700) : unconstrained;
}

#endif
