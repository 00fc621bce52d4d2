/* Poisson and binomial samplers, by inversion of the CDF. For a small mean, the search starts from
 * zero. For a large mean, an asymptotic expansion maps a normal draw to the count, and the tail is
 * summed exactly only if the result is too close to an integer (Giles, 2016; Giles and Beentjes,
 * 2024). */
#ifndef NESTOR_DETAIL_COUNTS_H
#define NESTOR_DETAIL_COUNTS_H

#include "random.h"
#include "saddle_point.h"

/* A Poisson or binomial distribution. Its masses obey p(k) = p(k-1) (numerator / k - odds). */
typedef struct {
    double mean;
    double n, prob; /* binomial: prob <= 1/2. Poisson: n is infinite and prob is 0 */
} NestorCountDistribution;

#define NESTOR_SMALL_MEAN 8

NESTOR_INLINE double nestor_count_odds(NestorCountDistribution distribution) {
    return distribution.prob / (1 - distribution.prob);
}

NESTOR_INLINE double nestor_count_numerator(NestorCountDistribution distribution) {
    return (distribution.mean + distribution.prob) * (1 + nestor_count_odds(distribution));
}

/* p(0), for a mean below NESTOR_SMALL_MEAN. */
NESTOR_INLINE double nestor_mass_of_zero(NestorCountDistribution distribution) {
    double log_mass =
        distribution.n > DBL_MAX
            ? -distribution.mean
            : -distribution.n * nestor_log_ratio(distribution.prob / (2 - distribution.prob));
    return nestor_exp_weight(log_mass);
}

/* Inverts the CDF by a search from zero, where `mass` is p(0). The search stops at `max`, or where
 * the masses vanish, so rounding cannot make it run away. */
NESTOR_INLINE double nestor_invert_count(double uniform, double mass, double numerator, double odds,
                                         double max) {
    double k = 0;
    while (uniform > mass && k < max && mass > 1e-18) {
        uniform -= mass;
        k += 1;
        mass *= numerator / k - odds;
    }
    return k;
}

/* The quantile at a standard normal z is the floor of some number within `error` of `value`. */
typedef struct {
    double value, error;
} NestorQuantileEstimate;

NESTOR_INLINE NestorQuantileEstimate nestor_estimate_quantile(NestorCountDistribution distribution,
                                                              double z) {
    double pq = distribution.prob * (1 - distribution.prob);
    double sd = sqrt(distribution.mean * (1 - distribution.prob));
    double inverse_sd = 1 / sd;
    double z2 = z * z;
    NestorQuantileEstimate estimate = {
        distribution.mean + sd * z +
            (2 + 2 * distribution.prob + (1 - 2 * distribution.prob) * z2) * (1 / 6.0) +
            (14 * pq - 2 - (1 + 2 * pq) * z2) * z * inverse_sd * (1 / 72.0),
        (1 / 30.0 +
         z2 * (1 / 60.0 + z2 * (1 / 120.0 + z2 * z2 * inverse_sd * inverse_sd * (1 / 400.0)))) *
            inverse_sd * inverse_sd};
    return estimate;
}

NESTOR_INLINE bool nestor_floor_is_certain(NestorCountDistribution distribution,
                                           NestorQuantileEstimate estimate) {
    return (floor(estimate.value - estimate.error) == floor(estimate.value + estimate.error)) &
           (estimate.value > 1) & (estimate.value < distribution.n);
}

/* The exact quantile at the standard normal z, by summing the nearer tail, starting from an
 * estimate. */
NESTOR_NOINLINE double nestor_exact_quantile(NestorCountDistribution distribution, double z,
                                             double estimate) {
    double numerator = nestor_count_numerator(distribution);
    double odds = nestor_count_odds(distribution);
    double outwards = z > 0 ? 1 : -1;
    double k = nestor_min(nestor_max(floor(estimate), 0), distribution.n);
    double mass =
        exp(distribution.n > DBL_MAX ? nestor_log_poisson(distribution.mean, k)
                                     : nestor_log_binomial(distribution.n, distribution.prob, k));
    double tail_probability = 0.5 * erfc(fabs(z) * M_SQRT1_2);
    /* Walk outwards until the masses are negligible, then back until they sum to the tail
     * probability. */
    while (mass > 1e-12 * tail_probability && k + outwards >= 0 && k + outwards <= distribution.n) {
        mass = z > 0 ? mass * (numerator / (k + 1) - odds) : mass / (numerator / k - odds);
        k += outwards;
    }
    double tail = mass;
    while (tail < tail_probability && mass > 0 && k - outwards >= 0 &&
           k - outwards <= distribution.n) {
        mass = z > 0 ? mass / (numerator / k - odds) : mass * (numerator / (k + 1) - odds);
        k -= outwards;
        tail += mass;
    }
    return k;
}

/* Above this mean a tail is slow to sum, and the estimate is wrong less than once in 1e9 draws. */
#define NESTOR_HUGE_MEAN 1e8

NESTOR_NOINLINE double nestor_count_from_seed(uint64_t seed, NestorCountDistribution distribution) {
    if (distribution.mean < NESTOR_SMALL_MEAN) {
        double uniform = nestor_uniform64(seed);
        return uniform < 1 - distribution.mean
                   ? 0
                   : nestor_invert_count(uniform, nestor_mass_of_zero(distribution),
                                         nestor_count_numerator(distribution),
                                         nestor_count_odds(distribution), distribution.n);
    }
    double z = nestor_normal_from_bits(seed);
    NestorQuantileEstimate estimate = nestor_estimate_quantile(distribution, z);
    return nestor_floor_is_certain(distribution, estimate) ||
                   !(distribution.mean < NESTOR_HUGE_MEAN)
               ? floor(estimate.value)
               : nestor_exact_quantile(distribution, z, estimate.value);
}

/* A loop-free form of nestor_count_from_seed, which returns NaN where it cannot decide. In a vector
 * loop, both branches are evaluated. */
NESTOR_INLINE double nestor_try_count(uint64_t seed, NestorCountDistribution distribution) {
    if (distribution.mean >= NESTOR_SMALL_MEAN) {
        NestorQuantileEstimate estimate =
            nestor_estimate_quantile(distribution, nestor_normal_from_bits(seed));
        return nestor_floor_is_certain(distribution, estimate) ? floor(estimate.value) : NAN;
    }
    double numerator = nestor_count_numerator(distribution);
    double odds = nestor_count_odds(distribution);
    double mass = nestor_mass_of_zero(distribution);
    double remaining = nestor_uniform64(seed) - mass;
    double signs = 0; /* counts by summing signs, which needs no branch even in scalar code */
#pragma GCC unroll 16
    for (int k = 1; k <= 16; k++) {
        signs += copysign(0.5, remaining);
        mass *= numerator * (1.0 / k) - odds;
        remaining -= mass;
    }
    return remaining > 0 ? NAN : 8 + signs;
}

/* Returns the result of a single try. If the try failed (NaN), it marks the stream and returns a
 * placeholder, since the model may use the value as an index. */
NESTOR_INLINE double nestor_check_try(NestorStream *stream, double value, double placeholder) {
    stream->try_failed += 0 * value;
    return value == value ? value : placeholder;
}

NESTOR_INLINE double nestor_random_count(NestorStream *stream,
                                         NestorCountDistribution distribution) {
    uint64_t seed = nestor_random_seed(stream);
    return stream->single_try ? nestor_check_try(stream, nestor_try_count(seed, distribution), 0)
                              : nestor_count_from_seed(seed, distribution);
}

#endif
