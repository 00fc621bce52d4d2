/* The Poisson and binomial samplers, and their logarithms. */
#include "support.h"

#include <nestor/detail/distributions.h>

static double log_mass(NestorCountDistribution distribution, double k) {
    if (isinf(distribution.n))
        return k * log(distribution.mean) - distribution.mean - lgamma(k + 1);
    return lgamma(distribution.n + 1) - lgamma(k + 1) - lgamma(distribution.n - k + 1) +
           k * log(distribution.prob) + (distribution.n - k) * log1p(-distribution.prob);
}

static NestorCountDistribution count_near(double mean, double prob) {
    double n = prob > 0 ? ceil(mean / prob) : INFINITY;
    return (NestorCountDistribution){prob > 0 ? n * prob : mean, n, prob};
}

static void expect_inversion(NestorCountDistribution distribution) {
    double k = 0;
    double cdf = exp(log_mass(distribution, 0));
    for (int step = -5500; step < 5500; step++) {
        double z = 1e-3 * step + 1e-5;
        while (cdf < 0.5 * erfc(-z * M_SQRT1_2))
            cdf += exp(log_mass(distribution, ++k));
        NestorQuantileEstimate guess = nestor_estimate_quantile(distribution, z);
        cr_assert_eq(nestor_exact_quantile(distribution, z, guess.value), k,
                     "mean %g, prob %g, z %g", distribution.mean, distribution.prob, z);
        cr_assert(!nestor_floor_is_certain(distribution, guess) || floor(guess.value) == k);
    }
}

static const double probs[] = {0, 0.01, 0.2, 0.4, 0.5};

Test(counts, large_means_invert_the_distribution_exactly) {
    static const double means[] = {8, 9.5, 14, 40, 300};
    for (int i = 0; i < 25; i++)
        expect_inversion(count_near(means[i / 5], probs[i % 5]));
}

Test(counts, a_single_try_matches_the_full_sampler_and_seldom_fails) {
    static const double means[] = {0, 1e-3, 0.5, 3, 7.4, 8, 50, 1e6};
    uint64_t sequence = 23;
    for (int i = 0; i < 40; i++) {
        NestorCountDistribution distribution = count_near(means[i / 5], probs[i % 5]);
        int rejected = 0;
        for (int draw = 0; draw < 20000; draw++) {
            uint64_t seed = nestor_splitmix(&sequence);
            double single_try = nestor_try_count(seed, distribution);
            rejected += isnan(single_try);
            cr_assert(isnan(single_try) || single_try == nestor_count_from_seed(seed, distribution),
                      "mean %g, prob %g", distribution.mean, distribution.prob);
        }
        cr_expect_lt(rejected, 1200);
    }
}

Test(counts, logarithms_keep_their_precision) {
    for (int i = -30000; i < 30000; i++) {
        double x = pow(10, i * 0.010001);
        EXPECT_NEAR(nestor_log_positive(x), log(x), 1e-15 * fabs(log(x)));
        EXPECT_NEAR(nestor_fast_log(x), log(x), 2e-7);
    }
}
