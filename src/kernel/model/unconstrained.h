/* Priors in unconstrained coordinates. An `unconstrained` parameter lies anywhere on the real line,
 * and maps to a `value` in the prior's support. A count k corresponds to the interval [k, k + 1),
 * so it can be moved like any other unknown. */
#ifndef NK_MODEL_UNCONSTRAINED_H
#define NK_MODEL_UNCONSTRAINED_H

#include <nestor/detail/samplers.h>

typedef struct {
    double low, high;
} NkSupport;

NESTOR_INLINE bool nk_is_count(NestorDistribution prior) {
    return prior.family >= NESTOR_BERNOULLI;
}

NESTOR_INLINE bool nk_has_real_support(NestorDistribution prior) {
    return prior.family == NESTOR_NORMAL || prior.family == NESTOR_STUDENT_T ||
           prior.family == NESTOR_LAPLACE;
}

NESTOR_INLINE bool nk_is_bounded(NestorDistribution prior) {
    return prior.family == NESTOR_UNIFORM || prior.family == NESTOR_BETA ||
           prior.family == NESTOR_BERNOULLI || prior.family == NESTOR_BINOMIAL;
}

/* The support of a bounded prior. For a count, the upper end is the largest value plus 1. */
NESTOR_INLINE NkSupport nk_support(NestorDistribution prior) {
    NkSupport support = {0, prior.family == NESTOR_BERNOULLI ? 2.0 : 1.0};
    if (prior.family == NESTOR_BINOMIAL)
        support.high = prior.a + 1;
    if (prior.family == NESTOR_UNIFORM) {
        support.low = prior.a;
        support.high = prior.b;
    }
    return support;
}

NESTOR_INLINE double nk_constrain(NestorDistribution prior, double unconstrained) {
    if (nk_has_real_support(prior))
        return unconstrained;
    if (!nk_is_bounded(prior)) {
        double positive = nestor_clamp_positive(nestor_exp(unconstrained));
        return nk_is_count(prior) ? floor(positive) : positive;
    }
    NkSupport support = nk_support(prior);
    double value = support.low + (support.high - support.low) / (1 + nestor_exp(-unconstrained));
    if (prior.family == NESTOR_BETA)
        return nestor_clamp_open_unit(value);
    return nk_is_count(prior) ? nestor_min(floor(value), support.high - 1)
                              : nestor_min(value, support.high);
}

/* The inverse of nk_constrain. It is not finite outside the support, or on its boundary. */
NESTOR_INLINE double nk_unconstrain(NestorDistribution prior, double value) {
    value += nk_is_count(prior) ? 0.5 : 0;
    if (nk_is_bounded(prior))
        return log((value - nk_support(prior).low) / (nk_support(prior).high - value));
    return nk_has_real_support(prior) ? value : log(value);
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
        return nestor_log_density_unchecked(nestor_distribution_normal(a, b), unconstrained);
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
    if (nk_is_bounded(prior))
        return log_density + log(nk_support(prior).high) + nk_log_logistic_jacobian(unconstrained);
    return nk_has_real_support(prior) ? log_density : log_density + unconstrained;
}

NESTOR_INLINE double nk_draw_unconstrained(NestorDistribution prior, NestorStream *stream) {
    switch (prior.family) {
    case NESTOR_LOGNORMAL:
        return prior.a + prior.b * nestor_random_normal(stream);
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
    double fraction = nk_is_count(prior) ? nestor_random_uniform(stream) : 0;
    if (nk_is_bounded(prior))
        return log((value + fraction) / (nk_support(prior).high - value - fraction));
    return nk_has_real_support(prior) ? value : log(value + fraction);
}

#endif
