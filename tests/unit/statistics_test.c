/* Quantiles, MCMC diagnostics and sorting. */
#include "base/sorting.h"
#include "base/statistics.h"
#include "numerics/mcmc_diagnostics.h"
#include "support.h"

#include <nestor/detail/distributions.h>
#include <string.h>

Test(statistics, quantiles_are_those_of_sorting) {
    enum { MAX_COUNT = 700, LEVELS = 5 };
    static const double level[LEVELS] = {0.001, 0.26, 0.27, 0.51, 0.993};
    NestorStream stream = {.key0 = 21};
    for (int trial = 0; trial < 600; trial++) {
        WeightedValue sample[MAX_COUNT];
        WeightedValue sorted[MAX_COUNT];
        int count = 1 + trial * 7 % MAX_COUNT;
        double total = 0;
        /* Normal, heavy-tailed, tied and constant values, with some weights of 0. */
        for (int i = 0; i < count; i++) {
            double z = nestor_random_normal(&stream);
            double values[] = {z, exp(20 * z), floor(z), 3};
            sample[i] = (WeightedValue){
                values[trial % 4], i % 3 == 1 ? 0 : pow(nestor_random_uniform(&stream), trial % 9)};
            total += sample[i].weight;
        }
        memcpy(sorted, sample, (size_t)count * sizeof *sample);
        qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
        double quantile[LEVELS];
        weighted_quantiles(sample, count, level, LEVELS, quantile);
        double cdf = sorted[0].weight;
        for (int i = 0, at = 0; i < LEVELS; i++) {
            while (cdf < level[i] * total)
                cdf += sorted[++at].weight;
            cr_assert_eq(quantile[i], sorted[at].value, "trial %d, level %d", trial, i);
        }
    }
}

Test(statistics, normal_quantiles_are_those_of_the_tables) {
    EXPECT_NEAR(normal_quantile(0.5), 0, 1e-15);
    EXPECT_NEAR(normal_quantile(0.975), 1.959963984540054, 1e-12);
    EXPECT_NEAR(normal_quantile(1e-9), -5.997807015007686, 1e-10);
}

/* An AR(1) chain with coefficient 0.9 has 1 effective draw in 19. */
Test(statistics, chains_have_their_effective_size_and_show_disagreement) {
    enum { DRAWS = 20000, CHAINS = 4 };
    static double value[DRAWS * CHAINS];
    NestorStream stream = {.key0 = 22};
    for (int i = CHAINS; i < DRAWS * CHAINS; i++)
        value[i] = 0.9 * value[i - CHAINS] + nestor_random_normal(&stream);
    Arena arena = {0};
    const double *scores = mcmc_normal_scores(&arena, (size_t)DRAWS * CHAINS);
    McmcDiagnostics diagnostics = mcmc_diagnose(value, DRAWS, CHAINS, scores);
    EXPECT_NEAR(diagnostics.ess, DRAWS * CHAINS / 19.0, 600);
    EXPECT_NEAR(diagnostics.rhat, 1, 0.005);
    for (int i = 0; i < DRAWS * CHAINS; i += CHAINS)
        value[i] *= 4;
    cr_expect_gt(mcmc_diagnose(value, DRAWS, CHAINS, scores).rhat, MAX_RHAT);
    arena_release(&arena);
}

Test(statistics, the_radix_sort_orders_numbers_of_any_sign_and_size) {
    enum { COUNT = 3000 };
    static double value[COUNT];
    static IndexedValue entry[COUNT];
    NestorStream stream = {.key0 = 23};
    for (size_t i = 0; i < COUNT; i++) {
        double normal = nestor_random_normal(&stream);
        value[i] = i % 3 == 0   ? round(normal)
                   : i % 3 == 1 ? sinh(300 * normal)
                                : 1 + 1e-14 * normal;
        entry[i] = (IndexedValue){value[i], i};
    }
    sort_indexed(entry, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        cr_assert_eq(entry[i].value, value[entry[i].index]);
    sort_doubles(value, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        cr_assert_eq(entry[i].value, value[i]);
}

/* Of two values, each jackknife estimate is the other value, so the error is half their gap. */
Test(statistics, the_error_of_a_log_mean_is_the_jackknifes_even_if_one_value_dominates) {
    static const double gaps[] = {0, 0.5, 30, 50, 2000};
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++) {
        double logs[] = {-700 - gaps[i], -700};
        LogMean mean = sample_log_mean_exp((Sample){logs, 2, 1});
        EXPECT_NEAR(mean.value, -700 + log((1 + exp(-gaps[i])) / 2), 1e-12);
        EXPECT_NEAR(mean.standard_error, gaps[i] / 2, 1e-9);
    }
    cr_expect(isnan(sample_log_mean_exp((Sample){(double[]){3}, 1, 1}).standard_error));
}
