/* The table of the families of distributions. A new family needs a row here, and three functions in
 * continuous.h, circular.h or discrete.h. The rows may be in any order, and no stored file holds
 * their numbers. Wherever the family is a constant, as at every `sample`, the compiler folds the
 * table away. */
#ifndef NESTOR_DETAIL_FAMILIES_H
#define NESTOR_DETAIL_FAMILIES_H

#include "elementary.h"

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

NESTOR_INLINE double nestor_round_to_count(double x) {
    return x < 0.5 ? 0 : floor(x + 0.5);
}

typedef struct {
    bool discrete, has_low, has_high; /* without limits, these depend on the family alone */
    double low, high;
    bool periodic; /* draws lie between the ends, and the density repeats beyond them */
} NestorSupport;

typedef struct {
    NestorSupport support;
    bool loop_free; /* the sampler has no loops, so it is safe on invalid arguments */
    bool valid;
    bool degenerate; /* only one value is possible, which is `point` */
    double point;    /* if continuous, an argument or a constant, for model/symbolic.c to follow */
} NestorTraits;

// clang-format off
#define NESTOR_REALS {false, false, false, -INFINITY, INFINITY, false}
#define NESTOR_HALF_LINE {false, true, false, 0, INFINITY, false}
#define NESTOR_INTERVAL(low, high) {false, true, true, low, high, false}
#define NESTOR_CIRCLE(centre) {false, true, true, (centre) - M_PI, (centre) + M_PI, true}
#define NESTOR_COUNTS {true, true, false, 0, INFINITY, false}
#define NESTOR_COUNTS_UP_TO(high) {true, true, true, 0, high, false}

/* X(ID, name, number of arguments, their names, their requirement in words, support, loop_free,
 *   valid, degenerate, point)
 * The last five are the fields of NestorTraits, as expressions in the arguments a, b and c. */
#define NESTOR_FAMILIES(X) \
    X(NORMAL, normal, 2, "mean, sd", "sd >= 0", NESTOR_REALS, true, \
      nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), b == 0, a) \
    X(LOGNORMAL, lognormal, 2, "meanlog, sdlog", "sdlog >= 0", NESTOR_HALF_LINE, true, \
      nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), b == 0, exp(a)) \
    X(UNIFORM, uniform, 2, "low, high", "low <= high", NESTOR_INTERVAL(a, b), true, \
      nestor_is_nonnegative(b - a), a == b, a) \
    X(STUDENT_T, student_t, 3, "dof, location, scale", "dof > 0 and scale >= 0", \
      NESTOR_REALS, false, \
      nestor_and(nestor_and(nestor_is_positive(a), nestor_finite(b)), nestor_is_nonnegative(c)), \
      c == 0, b) \
    X(LAPLACE, laplace, 2, "location, scale", "scale >= 0", NESTOR_REALS, true, \
      nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), b == 0, a) \
    X(CAUCHY, cauchy, 2, "location, scale", "scale >= 0", NESTOR_REALS, true, \
      nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), b == 0, a) \
    X(VON_MISES, von_mises, 2, "mean, concentration", "concentration >= 0", NESTOR_CIRCLE(a), \
      false, nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), false, 0) \
    X(WEIBULL, weibull, 2, "shape, scale", "shape > 0 and scale >= 0", NESTOR_HALF_LINE, true, \
      nestor_and(nestor_is_positive(a), nestor_is_nonnegative(b)), b == 0, b) \
    X(EXPONENTIAL, exponential, 1, "rate", "rate > 0", NESTOR_HALF_LINE, true, \
      nestor_is_positive(a), false, 0) \
    X(GAMMA, gamma, 2, "shape, rate", "shape >= 0 and rate > 0", NESTOR_HALF_LINE, false, \
      nestor_and(nestor_is_nonnegative(a), nestor_is_positive(b)), a == 0, a) \
    X(BETA, beta, 2, "a, b", "a > 0 and b > 0", NESTOR_INTERVAL(0, 1), false, \
      nestor_and(nestor_is_positive(a), nestor_is_positive(b)), false, 0) \
    X(HALF_NORMAL, half_normal, 1, "sd", "sd >= 0", NESTOR_HALF_LINE, true, \
      nestor_is_nonnegative(a), a == 0, a) \
    X(BERNOULLI, bernoulli, 1, "prob", "0 <= prob <= 1", NESTOR_COUNTS_UP_TO(1), true, \
      nestor_is_probability(a), a == 0 || a == 1, a) \
    X(BINOMIAL, binomial, 2, "n, prob", "a whole n >= 0 and 0 <= prob <= 1", \
      NESTOR_COUNTS_UP_TO(a), false, \
      nestor_and(nestor_is_count(a), nestor_is_probability(b)), a == 0 || b == 0 || b == 1, a * b) \
    X(BETA_BINOMIAL, beta_binomial, 3, "n, a, b", "a whole n >= 0, a > 0 and b > 0", \
      NESTOR_COUNTS_UP_TO(a), false, \
      nestor_and(nestor_is_count(a), nestor_and(nestor_is_positive(b), nestor_is_positive(c))), \
      a == 0, 0) \
    X(POISSON, poisson, 1, "mean", "mean >= 0", NESTOR_COUNTS, false, \
      nestor_is_nonnegative(a), a == 0, 0) \
    X(NEGATIVE_BINOMIAL, negative_binomial, 2, "mean, size", "mean >= 0 and size > 0", \
      NESTOR_COUNTS, false, \
      nestor_and(nestor_is_nonnegative(a), nestor_is_positive(b)), a == 0, 0) \
    X(ROUNDED_NORMAL, rounded_normal, 2, "mean, sd", "sd >= 0", NESTOR_COUNTS, true, \
      nestor_and(nestor_finite(a), nestor_is_nonnegative(b)), b == 0, nestor_round_to_count(a))

/* What vectors.h makes of a categorical, and of one element of a Dirichlet. A model cannot name
 * these. CATEGORY can score only the value b, whose probability is c. SHARE is c times a beta, or
 * all of c if b is 0. */
#define NESTOR_INTERNAL_FAMILIES(X) \
    X(CATEGORY, category, 3, "count, weights", "count >= 1", NESTOR_COUNTS_UP_TO(a - 1), true, \
      nestor_and(a >= 1, nestor_is_probability(c)), false, 0) \
    X(SHARE, share, 3, "alphas", "alphas > 0", NESTOR_INTERVAL(0, 1), false, \
      nestor_and(nestor_is_positive(a), nestor_is_nonnegative(b + 0 * c)), false, 0)
#define NESTOR_SCORED_FAMILIES(X) NESTOR_FAMILIES(X) NESTOR_INTERNAL_FAMILIES(X)

/* These are not families, but their arguments are checked and reported like a family's. WEIGHTS has
 * one weight and the total. COVARIANCE has a conditional variance, the marginal one, and the squared
 * relative asymmetry. */
#define NESTOR_REQUIREMENTS(X) \
    X(WEIGHTS, weights, 1, "weights", "weights that are finite, at least 0, and not all 0", \
      NESTOR_REALS, false, nestor_and(nestor_is_nonnegative(a), nestor_is_positive(b)), false, 0) \
    X(ALPHAS, alphas, 1, "alphas", "alphas that are finite and above 0", \
      NESTOR_REALS, false, nestor_is_positive(a), false, 0) \
    X(COVARIANCE, covariance, 1, "covariance", "a symmetric, positive definite covariance", \
      NESTOR_REALS, false, nestor_and(nestor_is_positive(a - 1e-14 * b), c <= 1e-18), false, 0) \
    X(EXITS, draw_exits, 3, "n, rate, dt", "a whole n >= 0, rates >= 0 and dt >= 0", \
      NESTOR_COUNTS, false, \
      nestor_is_count(a) && nestor_is_nonnegative(b) && nestor_is_nonnegative(c), false, 0)

#define NESTOR_ENUMERATOR(ID, ...) NESTOR_##ID,
typedef enum {
    NESTOR_FAMILIES(NESTOR_ENUMERATOR) NESTOR_FAMILY_COUNT,
    NESTOR_INTERNAL_FAMILIES(NESTOR_ENUMERATOR) NESTOR_REQUIREMENTS(NESTOR_ENUMERATOR)
    /* These put limits on a `base` family, and so fail every test for a particular one. */
    NESTOR_CENSORED, NESTOR_TRUNCATED
} NestorFamily;
// clang-format on

typedef struct {
    NestorFamily family;
    NestorFamily base; /* this and the last three are read only if nestor_has_limits */
    double a, b, c;    /* the arguments, in the order that the user writes them; 0 if unused */
    double low, high;  /* the limits, which may be infinite */
    double log_mass;   /* if truncated, the log probability that its base gives to the interval */
} NestorDistribution;

NESTOR_INLINE NestorDistribution nestor_distribution(NestorFamily family, double a, double b,
                                                     double c) {
    NestorDistribution distribution = {family, family, a, b, c, -INFINITY, INFINITY, 0};
    return distribution;
}

/* A model's kernels are compiled with bit masks of the families that it uses, and of those that it
 * limits. That drops the code of the others before it is inlined, and even where the family is not
 * a constant. */
#ifndef NESTOR_USED_FAMILIES
#define NESTOR_USED_FAMILIES (-1)
#define NESTOR_LIMITED_FAMILIES (-1)
#endif
#define NESTOR_IS_AMONG(families, family) (((uint64_t)(families) >> (family)&1) != 0)
#define NESTOR_USES(ID) NESTOR_IS_AMONG(NESTOR_USED_FAMILIES, NESTOR_##ID)

NESTOR_INLINE bool nestor_has_limits(NestorDistribution distribution) {
    return (NESTOR_USES(CENSORED) && distribution.family == NESTOR_CENSORED) ||
           (NESTOR_USES(TRUNCATED) && distribution.family == NESTOR_TRUNCATED);
}

NESTOR_INLINE NestorDistribution nestor_base(NestorDistribution distribution) {
    return nestor_distribution(nestor_has_limits(distribution) ? distribution.base
                                                               : distribution.family,
                               distribution.a, distribution.b, distribution.c);
}

/* NESTOR_FIRST_n keeps the first n of three arguments, and NESTOR_PADDED_n zeroes the others. */
#define NESTOR_FIRST_1(a, b, c) a
#define NESTOR_FIRST_2(a, b, c) a, b
#define NESTOR_FIRST_3(a, b, c) a, b, c
#define NESTOR_PADDED_1 a, 0, 0
#define NESTOR_PADDED_2 a, b, 0
#define NESTOR_PADDED_3 a, b, c

#define NESTOR_CONSTRUCTOR(ID, name, arity, ...)                                                   \
    NESTOR_INLINE NestorDistribution nestor_distribution_##name(                                   \
        NESTOR_FIRST_##arity(double a, double b, double c)) {                                      \
        return nestor_distribution(NESTOR_##ID, NESTOR_PADDED_##arity);                            \
    }
NESTOR_FAMILIES(NESTOR_CONSTRUCTOR)

NESTOR_INLINE NestorTraits nestor_family_traits(NestorDistribution distribution) {
    double a = distribution.a;
    double b = distribution.b;
    double c = distribution.c;
    switch (distribution.family) {
#define NESTOR_TRAITS_CASE(ID, name, arity, arguments, requirement, ...)                           \
    case NESTOR_##ID:                                                                              \
        if (NESTOR_USES(ID)) {                                                                     \
            NestorTraits traits = {__VA_ARGS__};                                                   \
            return traits;                                                                         \
        }                                                                                          \
        break;
        NESTOR_SCORED_FAMILIES(NESTOR_TRAITS_CASE)
        NESTOR_REQUIREMENTS(NESTOR_TRAITS_CASE)
    default:
        break;
    }
    NestorTraits invalid = {NESTOR_REALS, false, false, false, 0};
    return invalid;
}

/* A truncated distribution must leave its base some mass. */
NESTOR_INLINE NestorTraits nestor_traits(NestorDistribution distribution) {
    NestorTraits traits = nestor_family_traits(nestor_base(distribution));
    if (!nestor_has_limits(distribution))
        return traits;
    NestorSupport *support = &traits.support;
    bool truncated = distribution.family == NESTOR_TRUNCATED;
    double low = truncated && support->discrete ? ceil(distribution.low) : distribution.low;
    double high = truncated && support->discrete ? floor(distribution.high) : distribution.high;
    double overlap = nestor_min(high, support->high) - nestor_max(low, support->low);
    double point = nestor_clamp(traits.point, low, high);
    double room = nestor_choose(traits.degenerate, point == traits.point ? 1 : 0,
                                overlap + (support->discrete ? 1 : 0));
    traits.valid = nestor_and(nestor_and(traits.valid, distribution.low < distribution.high),
                              (truncated ? room : 1) > 0);
    traits.loop_free = traits.loop_free && !truncated;
    traits.point = point;
    support->low = nestor_clamp(support->low, low, high);
    support->high = nestor_clamp(support->high, low, high);
    support->has_low = support->low > -INFINITY;
    support->has_high = support->high < INFINITY;
    return traits;
}

NESTOR_INLINE bool nestor_distribution_valid(NestorDistribution distribution) {
    return nestor_traits(distribution).valid;
}

/* Whether a continuous distribution has degenerated to a point mass. */
NESTOR_INLINE bool nestor_distribution_is_point(NestorDistribution distribution) {
    NestorTraits traits = nestor_traits(distribution);
    return !traits.support.discrete && traits.degenerate;
}

/* The derivatives of a log density with respect to the distribution's arguments. */
typedef struct {
    double a, b, c;
} NestorPartials;

NESTOR_INLINE NestorPartials nestor_partials(double a, double b, double c) {
    NestorPartials partials = {a, b, c};
    return partials;
}

/* The last parameters of a family's partials: the value, and its log density, which is finite. */
#define NESTOR_AT_X double x __attribute__((unused)), double lpdf __attribute__((unused))

#endif
