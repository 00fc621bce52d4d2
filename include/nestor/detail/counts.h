/* Poisson and binomial samplers, by inversion of the CDF. For a small mean, the search starts from
 * zero. For a large mean, an asymptotic expansion maps a normal draw to the count, and the tail is
 * summed exactly only if the result is too close to an integer (Giles, 2016; Giles and Beentjes,
 * 2024). */
#ifndef NESTOR_DETAIL_COUNTS_H
#define NESTOR_DETAIL_COUNTS_H

#include "distributions.h"
#include "random.h"

/* A Poisson or binomial distribution. Its masses obey p(k) = p(k-1) (numerator / k - odds). */
typedef struct {
    double mean;
    double n, prob; /* binomial: prob <= 1/2. Poisson: n is infinite and prob is 0 */
} NestorCount;

#define NESTOR_SMALL_MEAN 8

NESTOR_INLINE double nestor_count_slope(NestorCount distribution) {
    return distribution.prob / (1 - distribution.prob);
}

NESTOR_INLINE double nestor_count_lead(NestorCount distribution) {
    return (distribution.mean + distribution.prob) * (1 + nestor_count_slope(distribution));
}

/* p(0), for a mean below NESTOR_SMALL_MEAN. */
NESTOR_INLINE double nestor_mass_of_zero(NestorCount distribution) {
    double log_mass =
        distribution.n > DBL_MAX
            ? -distribution.mean
            : -distribution.n * nestor_log_ratio(distribution.prob / (2 - distribution.prob));
    return nestor_exp_weight(log_mass);
}

/* Inverts the CDF by a search from zero, where `mass` is p(0). The search stops at `max`, or where
 * the masses vanish, so rounding cannot make it run away. */
NESTOR_INLINE double nestor_invert_count(double unit, double mass, double lead, double slope,
                                         double most) {
    double k = 0;
    while (unit > mass && k < most && mass > 1e-18) {
        unit -= mass;
        k += 1;
        mass *= lead / k - slope;
    }
    return k;
}

/* The quantile at a standard normal z is the floor of some number within `error` of `value`. */
typedef struct {
    double value, error;
} NestorGuess;

NESTOR_INLINE NestorGuess nestor_guess_count(NestorCount distribution, double z) {
    double both = distribution.prob * (1 - distribution.prob);
    double sd = sqrt(distribution.mean * (1 - distribution.prob));
    double inverse = 1 / sd;
    double z2 = z * z;
    NestorGuess guess = {
        distribution.mean + sd * z +
            (2 + 2 * distribution.prob + (1 - 2 * distribution.prob) * z2) * (1 / 6.0) +
            (14 * both - 2 - (1 + 2 * both) * z2) * z * inverse * (1 / 72.0),
        (1 / 30.0 +
         z2 * (1 / 60.0 + z2 * (1 / 120.0 + z2 * z2 * inverse * inverse * (1 / 400.0)))) *
            inverse * inverse};
    return guess;
}

NESTOR_INLINE bool nestor_is_sure(NestorCount distribution, NestorGuess guess) {
    return (floor(guess.value - guess.error) == floor(guess.value + guess.error)) &
           (guess.value > 1) & (guess.value < distribution.n);
}

/* The exact quantile at the standard normal z, by summing the nearer tail, starting from an
 * estimate. */
NESTOR_OUTLINE double nestor_settle_count(NestorCount distribution, double z, double guess) {
    double lead = nestor_count_lead(distribution);
    double slope = nestor_count_slope(distribution);
    double out = z > 0 ? 1 : -1;
    double k = nestor_min(nestor_max(floor(guess), 0), distribution.n);
    double mass =
        exp(distribution.n > DBL_MAX ? nestor_log_poisson(distribution.mean, k)
                                     : nestor_log_binomial(distribution.n, distribution.prob, k));
    double wanted = 0.5 * erfc(fabs(z) * M_SQRT1_2);
    /* Walk outwards until the masses are negligible, then back until they sum to the tail
     * probability. */
    while (mass > 1e-12 * wanted && k + out >= 0 && k + out <= distribution.n) {
        mass = z > 0 ? mass * (lead / (k + 1) - slope) : mass / (lead / k - slope);
        k += out;
    }
    double tail = mass;
    while (tail < wanted && mass > 0 && k - out >= 0 && k - out <= distribution.n) {
        mass = z > 0 ? mass / (lead / k - slope) : mass * (lead / (k + 1) - slope);
        k -= out;
        tail += mass;
    }
    return k;
}

/* Above this mean a tail is slow to sum, and the estimate is wrong less than once in 1e9 draws. */
#define NESTOR_HUGE_MEAN 1e8

NESTOR_OUTLINE double nestor_count_from(uint64_t seed, NestorCount distribution) {
    if (distribution.mean < NESTOR_SMALL_MEAN) {
        double unit = nestor_long_unit(seed);
        return unit < 1 - distribution.mean
                   ? 0
                   : nestor_invert_count(unit, nestor_mass_of_zero(distribution),
                                         nestor_count_lead(distribution),
                                         nestor_count_slope(distribution), distribution.n);
    }
    double z = nestor_normal_from(seed);
    NestorGuess guess = nestor_guess_count(distribution, z);
    return nestor_is_sure(distribution, guess) || !(distribution.mean < NESTOR_HUGE_MEAN)
               ? floor(guess.value)
               : nestor_settle_count(distribution, z, guess.value);
}

/* A loop-free form of nestor_count_from_seed, which returns NaN where it cannot decide. In a vector
 * loop, both branches are evaluated. */
NESTOR_INLINE double nestor_hasty_count(uint64_t seed, NestorCount distribution) {
    if (distribution.mean >= NESTOR_SMALL_MEAN) {
        NestorGuess guess = nestor_guess_count(distribution, nestor_normal_from(seed));
        return nestor_is_sure(distribution, guess) ? floor(guess.value) : NAN;
    }
    double lead = nestor_count_lead(distribution);
    double slope = nestor_count_slope(distribution);
    double mass = nestor_mass_of_zero(distribution);
    double left = nestor_long_unit(seed) - mass;
    double below = 0; /* counts by summing signs, which needs no branch even in scalar code */
#pragma GCC unroll 16
    for (int k = 1; k <= 16; k++) {
        below += copysign(0.5, left);
        mass *= lead * (1.0 / k) - slope;
        left -= mass;
    }
    return left > 0 ? NAN : 8 + below;
}

/* Returns the result of a single try. If the try failed (NaN), it marks the stream and returns a
 * placeholder, since the model may use the value as an index. */
NESTOR_INLINE double nestor_unless_given_up(NestorStream *stream, double value, double stand_in) {
    stream->doubt += 0 * value;
    return value == value ? value : stand_in;
}

NESTOR_INLINE double nestor_random_count(NestorStream *stream, NestorCount distribution) {
    uint64_t seed = nestor_random_seed(stream);
    return stream->hasty ? nestor_unless_given_up(stream, nestor_hasty_count(seed, distribution), 0)
                         : nestor_count_from(seed, distribution);
}

NESTOR_INLINE double nestor_random_poisson(NestorStream *stream, double mean) {
    NestorCount distribution = {mean, INFINITY, 0};
    return nestor_random_count(stream, distribution);
}

NESTOR_INLINE double nestor_random_binomial(NestorStream *stream, double n, double prob) {
    double lesser = prob > 0.5 ? 1 - prob : prob;
    NestorCount distribution = {n * lesser, n, lesser};
    double minority = nestor_random_count(stream, distribution);
    return prob > 0.5 ? n - minority : minority;
}

#endif
