/* The arithmetic of the discrete families; distributions.h says what each must define. */
#ifndef NESTOR_DETAIL_DISCRETE_H
#define NESTOR_DETAIL_DISCRETE_H

#include "continuous.h"

/* x / y, where 0 / 0 is 0. */
NESTOR_INLINE double nestor_x_over_y(double x, double y) {
    return x / (x == 0 ? 1 : y);
}

NESTOR_INLINE double nestor_bernoulli_lpdf(double prob, double k) {
    return nestor_if_possible(k * (1 - k) == 0, log(k == 1 ? prob : 1 - prob));
}

NESTOR_INLINE double nestor_bernoulli_rng(double prob, NestorStream *stream) {
    return nestor_random_uniform(stream) < prob ? 1 : 0;
}

NESTOR_INLINE NestorPartials nestor_bernoulli_partials(double prob, NESTOR_AT_X) {
    return nestor_partials(1 / (prob + (x - 1)), 0, 0);
}

NESTOR_INLINE double nestor_category_lpdf(double count, double index, double prob, double k) {
    return nestor_if_possible(nestor_and(k == index, k < count), log(prob));
}

NESTOR_INLINE double nestor_category_rng(double count, double index, double prob,
                                         NestorStream *stream) {
    (void)count, (void)prob, (void)stream;
    return index;
}

NESTOR_INLINE NestorPartials nestor_category_partials(double count, double index, double prob,
                                                      NESTOR_AT_X) {
    (void)count, (void)index;
    return nestor_partials(0, 0, 1 / prob);
}

NESTOR_INLINE double nestor_binomial_lpdf(double n, double prob, double k) {
    return nestor_if_possible(nestor_and(nestor_is_count(k), k <= n),
                              nestor_log_binomial(n, prob, k));
}

NESTOR_INLINE double nestor_binomial_rng(double n, double prob, NestorStream *stream) {
    double min_prob = prob > 0.5 ? 1 - prob : prob;
    NestorCountDistribution distribution = {n * min_prob, n, min_prob};
    double minority = nestor_random_count(stream, distribution);
    return prob > 0.5 ? n - minority : minority;
}

NESTOR_INLINE NestorPartials nestor_binomial_partials(double n, double prob, NESTOR_AT_X) {
    return nestor_partials(0, nestor_x_over_y(x, prob) - nestor_x_over_y(n - x, 1 - prob), 0);
}

/* By Bayes' rule the mass is likelihood x prior / posterior, at any probability. At the posterior
 * mean none of the three is much larger than the result. Success and failure are swapped if need
 * be, so that this probability is the smaller one. */
NESTOR_INLINE double nestor_beta_binomial_lpdf(double n, double a, double b, double k) {
    uint64_t swap = nestor_mask_above((a + k) / (b + (n - k)), 1);
    double rare = nestor_select(swap, n - k, k);
    double rare_prior = nestor_select(swap, b, a);
    double common_prior = nestor_select(swap, a, b);
    double prob = nestor_max((rare_prior + rare) / (a + b + n), DBL_MIN);
    double log_mass =
        nestor_log_binomial(n, prob, rare) +
        nestor_log_logit_beta(rare_prior, common_prior, prob, 1 - prob) -
        nestor_log_logit_beta(rare_prior + rare, common_prior + (n - rare), prob, 1 - prob);
    return nestor_if_possible(nestor_and(nestor_is_count(k), k <= n), log_mass);
}

NESTOR_INLINE double nestor_beta_binomial_rng(double n, double a, double b, NestorStream *stream) {
    double logit = nestor_random_logit_beta(stream, a, b);
    double minority = nestor_binomial_rng(n, 1 / (1 + exp(fabs(logit))), stream);
    return logit > 0 ? n - minority : minority;
}

NESTOR_INLINE NestorPartials nestor_beta_binomial_partials(double n, double a, double b,
                                                           NESTOR_AT_X) {
    double shared = nestor_digamma(a + b) - nestor_digamma(a + b + n);
    return nestor_partials(0, nestor_digamma(a + x) - nestor_digamma(a) + shared,
                           nestor_digamma(b + (n - x)) - nestor_digamma(b) + shared);
}

NESTOR_INLINE double nestor_poisson_lpdf(double mean, double k) {
    return nestor_if_possible(nestor_is_count(k), nestor_log_poisson(mean, k));
}

NESTOR_INLINE double nestor_poisson_rng(double mean, NestorStream *stream) {
    NestorCountDistribution distribution = {mean, INFINITY, 0};
    return nestor_random_count(stream, distribution);
}

NESTOR_INLINE NestorPartials nestor_poisson_partials(double mean, NESTOR_AT_X) {
    return nestor_partials(nestor_x_over_y(x, mean) - 1, 0, 0);
}

NESTOR_INLINE double nestor_negative_binomial_lpdf(double mean, double size, double k) {
    double saturated = log(size) - log(k + size) + nestor_stirling_remainder(k + size) -
                       nestor_stirling_remainder_int(k) - nestor_stirling_remainder(size);
    double inverse = 1 / (mean + (size + DBL_MIN));
    double scale = nestor_min((k + size) * inverse + DBL_MIN, DBL_MAX);
    double residual = (mean - k) * (size * inverse);
    double log_mass = saturated - nestor_deviance(k, scale, mean, residual) -
                      nestor_deviance(size, scale, size, -residual);
    return nestor_if_possible(nestor_is_count(k), log_mass);
}

NESTOR_INLINE double nestor_negative_binomial_rng(double mean, double size, NestorStream *stream) {
    return nestor_poisson_rng(mean * (nestor_random_standard_gamma(stream, size) / size), stream);
}

NESTOR_INLINE NestorPartials nestor_negative_binomial_partials(double mean, double size,
                                                               NESTOR_AT_X) {
    double d_size = nestor_digamma(x + size) - nestor_digamma(size) - log1p(mean / size) +
                    (mean - x) / (mean + size);
    return nestor_partials(nestor_x_over_y(x, mean) - (x + size) / (mean + size), d_size, 0);
}

/* The log mass of a normal that is rounded to the count k, where k = 0 takes the whole lower tail.
 * For accuracy, the interval is mirrored into the upper tail. If it is so narrow that its two tail
 * probabilities would cancel, the Hermite series of the midpoint rule is used. */
NESTOR_INLINE double nestor_rounded_normal_lpdf(double mean, double sd, double k) {
    double width = 1 / sd;
    double z = (k - mean) * width;
    double low = k == 0 ? -INFINITY : (k - mean - 0.5) * width;
    double high = (k - mean + 0.5) * width;
    double log_near_tail = nestor_log_normal_tail(low + high > 0 ? low : -high);
    double log_far_tail = nestor_log_normal_tail(low + high > 0 ? high : -low);
    double fraction = 1 - nestor_exp_weight(nestor_min(-0.01, log_far_tail - log_near_tail));

    double v = width * width;
    double u = (z * width) * (z * width);
    double series = 1 + (u - v) * (1 / 24.0) + (u * (u - 6 * v) + 3 * v * v) * (1 / 1920.0);
    /* The log tails of a wide interval differ by more than 0.01, unless rounding has merged
     * them. */
    uint64_t wide = nestor_mask_above(u + v, 1e-3) | ~nestor_mask_above(k, 0);
    double log_mass = nestor_select(wide, log_near_tail, -0.5 * z * z - NESTOR_LOG_ROOT_TWO_PI) +
                      log(nestor_select(wide, fraction, width * series));
    log_mass = sd > 0 ? log_mass : nestor_if_possible(k == nestor_round_to_count(mean), 0);
    return nestor_if_possible(nestor_is_count(k), log_mass);
}

NESTOR_INLINE double nestor_rounded_normal_rng(double mean, double sd, NestorStream *stream) {
    return nestor_round_to_count(mean + sd * nestor_random_normal(stream));
}

NESTOR_INLINE NestorPartials nestor_rounded_normal_partials(double mean, double sd, NESTOR_AT_X) {
    double low = (x - 0.5 - mean) / sd;
    double high = (x + 0.5 - mean) / sd;
    double log_scale = lpdf + NESTOR_LOG_ROOT_TWO_PI;
    double pdf_low = nestor_exp(-0.5 * low * low - log_scale - (x == 0 ? INFINITY : 0));
    double pdf_high = nestor_exp(-0.5 * high * high - log_scale);
    return nestor_partials((pdf_low - pdf_high) / sd, (low * pdf_low - high * pdf_high) / sd, 0);
}

#endif
