/* Censored and truncated distributions: the probabilities of intervals, and truncated draws. */
#ifndef NESTOR_DETAIL_LIMITED_H
#define NESTOR_DETAIL_LIMITED_H

#include "dispatch.h"

/* As in tails.h, for any x and any valid distribution that has no limits. */
NESTOR_INLINE double nestor_log_tail(NestorDistribution distribution, NESTOR_IN_TAIL) {
    NestorTraits traits = nestor_family_traits(distribution);
    NestorSupport support = traits.support;
    x = support.discrete ? floor(x) : x;
    double first =
        nestor_choose(traits.degenerate, traits.point, support.low - (support.discrete ? 1 : 0));
    double last = nestor_choose(traits.degenerate, traits.point, support.high);
    /* The test of x alone lets the compiler drop the tail at an infinite limit. */
    bool inside = nestor_and(nestor_finite(x), nestor_and(x > first, x < last));
    double tail = traits.loop_free || inside ? nestor_family_log_tail(distribution, x, side) : 0;
    return nestor_choose(inside, tail,
                         nestor_choose(nestor_choose(x < last, side, -side) > 0, 0, -INFINITY));
}

/* For where the family is not a constant, so that each call would hold the code of them all. */
NESTOR_NOINLINE double nestor_any_log_tail(NestorDistribution distribution, NESTOR_IN_TAIL) {
    return nestor_log_tail(distribution, x, side);
}

/* The x for which X > x means X >= limit. */
NESTOR_INLINE double nestor_just_below(NestorDistribution distribution, double limit) {
    return nestor_family_traits(distribution).support.discrete ? ceil(limit) - 1 : limit;
}

/* An interval's probability is the difference of two tails on one side, which is the side where
 * they are smaller. */
typedef struct {
    double side, log_outer, log_inner;
} NestorTailPair;

NESTOR_INLINE NestorTailPair nestor_tail_pair(NestorDistribution base, double low, double high,
                                              bool inlined) {
#define NESTOR_TAIL_AT(x, side)                                                                    \
    (inlined ? nestor_log_tail(base, x, side) : nestor_any_log_tail(base, x, side))
    double start = nestor_just_below(base, low);
    double above = NESTOR_TAIL_AT(start, 1);
    double below = NESTOR_TAIL_AT(high, -1);
    double side = nestor_choose(above < below, 1, -1);
    NestorTailPair pair = {side, NESTOR_TAIL_AT(nestor_choose(above < below, high, start), side),
                           nestor_choose(above < below, above, below)};
    return pair;
}

/* The log probability of an interval on which a density is all but constant, or else NaN. The tails
 * at the two ends of such an interval may not differ in any digit. */
NESTOR_INLINE double nestor_flat_log_mass(NestorDistribution base, double low, double high) {
    double middle = nestor_family_lpdf(base, 0.5 * (low + high));
    double left = nestor_family_lpdf(base, low) - middle;
    double right = nestor_family_lpdf(base, high) - middle;
    bool flat =
        nestor_and(!nestor_family_traits(base).support.discrete, fabs(left) + fabs(right) <= 1e-5);
    return nestor_choose(flat, log(high - low) + middle + (left + right) / 6, NAN);
}

/* NaN where rounding would leave a truncated log density with an error above about 1e-4. */
NESTOR_INLINE double nestor_log_mass(NestorDistribution base, double low, double high) {
    NestorTailPair pair = nestor_tail_pair(base, low, high, true);
    double gap = pair.log_inner - pair.log_outer;
    double difference = nestor_choose(gap > 1e-11 * (1 - pair.log_inner),
                                      pair.log_inner + nestor_log_complement(-gap), NAN);
    double flat = nestor_flat_log_mass(base, low, high);
    double between = nestor_choose(flat == flat, flat, difference);
    /* With one limit infinite, which is known when compiling, one tail is all that is left. */
    double log_mass =
        nestor_choose(high == INFINITY, nestor_log_tail(base, nestor_just_below(base, low), 1),
                      nestor_choose(low == -INFINITY, nestor_log_tail(base, high, -1), between));
    return nestor_choose(log_mass > -1e12, log_mass, NAN);
}

NESTOR_INLINE NestorDistribution nestor_with_limits(NestorFamily kind, NestorDistribution base,
                                                    double low, double high) {
    NestorDistribution limited = {kind, base.family, base.a, base.b, base.c, low, high, 0};
    if (kind == NESTOR_TRUNCATED)
        limited.log_mass = nestor_log_mass(base, low, high);
    /* A concentration of 0, before the first dose, is simply under the limit of detection. */
    else if (base.family == NESTOR_LOGNORMAL)
        limited.a = nestor_choose(base.a < -1e100, -1e100, base.a);
    return limited;
}

/* The words of a model. The prefix makes it a compile error to limit a family that has no tails. */
#define NESTOR_LIMITABLE(ID, name, arity)                                                          \
    NESTOR_INLINE NestorDistribution nestor_limitable_##name(                                      \
        NESTOR_FIRST_##arity(double a, double b, double c)) {                                      \
        return nestor_distribution(NESTOR_##ID, NESTOR_PADDED_##arity);                            \
    }
NESTOR_FAMILIES_WITH_TAILS(NESTOR_LIMITABLE)
#define nestor_distribution_censored(base, low, high)                                              \
    nestor_with_limits(NESTOR_CENSORED, nestor_limitable_##base, low, high)
#define nestor_distribution_truncated(base, low, high)                                             \
    nestor_with_limits(NESTOR_TRUNCATED, nestor_limitable_##base, low, high)

/* Whether x stands for a whole tail of a censored distribution. */
NESTOR_INLINE bool nestor_is_censored_value(NestorDistribution distribution, double x) {
    return nestor_has_limits(distribution) && distribution.family == NESTOR_CENSORED &&
           !nestor_and(x > distribution.low, x < distribution.high);
}

/* Doubles as unsigned integers in the same order, and back. */
NESTOR_INLINE uint64_t nestor_rank_of(double x) {
    return nestor_bits(x) >> 63 ? ~nestor_bits(x) : nestor_bits(x) | (uint64_t)1 << 63;
}

NESTOR_INLINE double nestor_of_rank(uint64_t rank) {
    return nestor_from_bits(rank >> 63 ? rank << 1 >> 1 : ~rank);
}

/* Bisects among all doubles, which takes 64 steps at any scale, and ends on a whole number for a
 * count. */
NESTOR_NOINLINE double nestor_truncated_quantile(NestorDistribution distribution, double level) {
    NestorDistribution base = nestor_base(distribution);
    if (nestor_finite(nestor_flat_log_mass(base, distribution.low, distribution.high)))
        return distribution.low + level * (distribution.high - distribution.low);
    NestorSupport support = nestor_traits(distribution).support;
    NestorTailPair pair = nestor_tail_pair(base, distribution.low, distribution.high, false);
    double from_outer = pair.side > 0 ? 1 - level : level;
    double target =
        pair.log_inner + log(from_outer + (1 - from_outer) * exp(pair.log_outer - pair.log_inner));
    uint64_t first = nestor_rank_of(nestor_max(support.low, -DBL_MAX));
    uint64_t last = nestor_rank_of(nestor_min(support.high, DBL_MAX));
    while (first < last) {
        uint64_t middle = first + (last - first) / 2;
        bool reached = pair.side * nestor_any_log_tail(base, nestor_of_rank(middle), pair.side) <=
                       pair.side * target;
        first = reached ? first : middle + 1;
        last = reached ? middle : last;
    }
    return nestor_of_rank(first) + 0 * target;
}

/* For when the first draw from the base has missed the interval: a few more, and then inversion. */
NESTOR_NOINLINE double nestor_truncated_from_seed(uint64_t seed, NestorDistribution distribution) {
    enum { TRIES = 32 };
    NestorRandomBlock none = {0, 0, 0, 0};
    NestorStream stream = nestor_stream(0, 0, none);
    stream.use_splitmix = true;
    stream.sequence = seed;
    for (int i = 0; i < TRIES; i++) {
        double value = nestor_family_rng(nestor_base(distribution), &stream);
        if (value >= distribution.low && value <= distribution.high)
            return value;
    }
    return nestor_truncated_quantile(distribution, nestor_random_uniform(&stream));
}

#endif
