/* Each distribution's sampler, density and unconstraining transform. */
#include "kernel/lanes.h"
#include "kernel/model/unconstrained.h"
#include "model/distribution.h"
#include "support.h"

#include <stdlib.h>

enum { DRAWS = 100000, CELLS = 40 };

/* Cases on both sides of each switch between algorithms, and shapes with an unbounded density. */
static const char *const examples[] = {"normal(1, 2)",
                                       "lognormal(0.2, 0.7)",
                                       "uniform(-3, 5)",
                                       "student_t(3.5, 1, 2)",
                                       "student_t(0.8, 0, 1)",
                                       "laplace(1, 0.5)",
                                       "cauchy(1, 0.5)",
                                       "weibull(0.6, 2)",
                                       "weibull(5, 2)",
                                       "von_mises(1, 0)",
                                       "von_mises(-2, 1.5)",
                                       "von_mises(3, 80)",
                                       "beta_binomial(12, 0.5, 0.8)",
                                       "beta_binomial(300, 40, 9)",
                                       "exponential(3)",
                                       "gamma(2.5, 4)",
                                       "gamma(0.3, 1)",
                                       "gamma(500, 2)",
                                       "beta(0.5, 3)",
                                       "beta(20, 7)",
                                       "half_normal(2)",
                                       "bernoulli(0.3)",
                                       "binomial(1, 0.5)",
                                       "binomial(6, 0.45)",
                                       "binomial(21, 0.5)",
                                       "binomial(3e6, 1e-6)",
                                       "binomial(400, 0.93)",
                                       "binomial(1e6, 0.3)",
                                       "poisson(0.2)",
                                       "poisson(9.9)",
                                       "poisson(10)",
                                       "poisson(4000)",
                                       "negative_binomial(7, 3)",
                                       "negative_binomial(30, 0.4)",
                                       "negative_binomial(5, 1e9)",
                                       "rounded_normal(5, 2)",
                                       "rounded_normal(0.3, 4)"};

enum { DISTRIBUTIONS = sizeof examples / sizeof *examples };

static NestorDistribution parsed(const char *text) {
    Arena arena = {0};
    NestorDistribution distribution;
    cr_assert_eq(distribution_parse(&arena, text, NOWHERE, &distribution), STATUS_OK, "%s",
                 error_message());
    arena_release(&arena);
    return distribution;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double draw_value(NestorDistribution distribution, NestorStream *stream) {
    return nestor_random(stream, distribution);
}

static double log_unconstrained_density(NestorDistribution distribution, double unconstrained) {
    return nk_log_prior(distribution, unconstrained, nk_constrain(distribution, unconstrained));
}

typedef double (*LogDensity)(NestorDistribution, double);

/* The probability of (low, high], by summation or by the midpoint rule. */
static double mass_between(NestorDistribution distribution, LogDensity density, bool is_count,
                           double low, double high) {
    int points = is_count ? (int)(high - low) : 4000;
    double width = is_count ? 1 : (high - low) / points;
    double mass = 0;
    for (int i = 0; i < points; i++)
        mass += width * exp(density(distribution, low + width * (i + (is_count ? 1 : 0.5))));
    return mass;
}

/* A chi-squared test of a sampler against a density. Cells lie between quantiles of a pilot sample,
 * and the last cell takes both tails. */
static bool draws_match_density(NestorDistribution distribution,
                                double (*sampler)(NestorDistribution, NestorStream *),
                                LogDensity density, bool is_count) {
    enum { PER_CELL = 50 };
    NestorStream stream = {.key0 = 13};
    double pilot[CELLS * PER_CELL];
    for (int i = 0; i < CELLS * PER_CELL; i++)
        pilot[i] = sampler(distribution, &stream);
    qsort(pilot, (size_t)CELLS * PER_CELL, sizeof *pilot, ascending);
    double edge[CELLS];
    for (int i = 0; i < CELLS; i++)
        edge[i] = pilot[i * PER_CELL + PER_CELL / 2] - (is_count && i == 0);

    double observed[CELLS] = {0};
    double expected[CELLS] = {[CELLS - 1] = DRAWS};
    for (int i = 0; i < CELLS - 1; i++) {
        expected[i] = DRAWS * mass_between(distribution, density, is_count, edge[i], edge[i + 1]);
        expected[CELLS - 1] -= expected[i];
    }
    for (int i = 0; i < DRAWS; i++) {
        double value = sampler(distribution, &stream);
        int cell = 0;
        while (cell < CELLS - 1 && !(value > edge[cell] && value <= edge[cell + 1]))
            cell++;
        observed[cell]++;
    }
    return passes_chi_squared(observed, expected, CELLS);
}

Test(distributions, each_sampler_matches_its_density) {
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        NestorDistribution distribution = parsed(examples[i]);
        cr_expect(draws_match_density(distribution, draw_value, nestor_log_density,
                                      nk_is_count(distribution)),
                  "%s", examples[i]);
    }
}

static double slightly_wide(NestorDistribution distribution, NestorStream *stream) {
    return 1.02 * nestor_random(stream, distribution);
}

Test(distributions, the_test_detects_a_scale_error_of_two_per_cent) {
    cr_expect_not(
        draws_match_density(parsed("normal(1, 2)"), slightly_wide, nestor_log_density, false));
}

Test(distributions, unconstrained_draws_match_the_density_with_its_jacobian) {
    for (int i = 0; i < DISTRIBUTIONS; i++)
        cr_expect(draws_match_density(parsed(examples[i]), nk_draw_unconstrained,
                                      log_unconstrained_density, false),
                  "%s", examples[i]);
}

static double draw_and_constrain(NestorDistribution distribution, NestorStream *stream) {
    return nk_constrain(distribution, nk_draw_unconstrained(distribution, stream));
}

Test(distributions, constrained_draws_follow_the_prior) {
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        NestorDistribution distribution = parsed(examples[i]);
        cr_expect(draws_match_density(distribution, draw_and_constrain, nestor_log_density,
                                      nk_is_count(distribution)),
                  "%s", examples[i]);
    }
}

Test(distributions, entropy_of_the_unconstrained_parameter) {
    EXPECT_NEAR(distribution_unconstrained_entropy(parsed("lognormal(3, 0.1)")),
                0.5 * log(2 * M_PI * M_E * 0.01), 1e-9);
    EXPECT_NEAR(distribution_unconstrained_entropy(parsed("uniform(2, 9)")), 2, 1e-9);
    EXPECT_NEAR(distribution_unconstrained_entropy(parsed("student_t(1, 0, 3)")), log(12 * M_PI),
                1e-5);
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        NestorDistribution distribution = parsed(examples[i]);
        NestorStream stream = {.key0 = 14};
        Average entropy = {0};
        for (int j = 0; j < DRAWS; j++)
            average_add(&entropy, -log_unconstrained_density(
                                      distribution, nk_draw_unconstrained(distribution, &stream)));
        EXPECT_MEAN(entropy, distribution_unconstrained_entropy(distribution), 0);
    }
}

/* The values are SciPy's. */
Test(distributions, densities_match_reference_values) {
    static const struct {
        const char *distribution;
        double at, log_density;
    } cases[] = {{"normal(1, 2)", 0.3, -1.6733357137646179},
                 {"lognormal(0.2, 0.7)", 2.5, -2.002097599271537},
                 {"student_t(3.5, 1, 2)", -4, -3.9877554839768203},
                 {"laplace(1, 0.5)", -0.2, -2.4},
                 {"exponential(3)", 0.4, -0.1013877113318904},
                 {"gamma(2.5, 4)", 1.1, -1.0759816979667056},
                 {"beta(0.5, 3)", 0.2, 0.2938933324510594},
                 {"half_normal(2)", 1.5, -1.2001885332046727},
                 {"binomial(30, 0.2)", 9, -2.694685819233527},
                 {"poisson(4.2)", 11, -5.916378067691336},
                 {"negative_binomial(7, 3)", 12, -3.3811582337257446},
                 {"rounded_normal(5, 2)", 3, -2.112150050472796},
                 {"rounded_normal(5, 2)", 0, -4.404315381153272},
                 {"rounded_normal(5, 2)", 200, -4734.277579223257}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        EXPECT_NEAR(nestor_log_density(parsed(cases[i].distribution), cases[i].at),
                    cases[i].log_density, 1e-11);
}

Test(distributions, degenerate_limits_are_point_masses) {
    static const struct {
        const char *distribution;
        double point;
    } cases[] = {{"normal(3, 0)", 3},
                 {"lognormal(0, 0)", 1},
                 {"uniform(2, 2)", 2},
                 {"student_t(4, 2, 0)", 2},
                 {"laplace(-1, 0)", -1},
                 {"gamma(0, 2)", 0},
                 {"half_normal(0)", 0},
                 {"bernoulli(0)", 0},
                 {"bernoulli(1)", 1},
                 {"binomial(0, 0.4)", 0},
                 {"binomial(70, 0)", 0},
                 {"binomial(70, 1)", 70},
                 {"poisson(0)", 0},
                 {"negative_binomial(0, 2)", 0},
                 {"rounded_normal(2.6, 0)", 3}};
    NestorStream stream = {.key0 = 15};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        NestorDistribution distribution = parsed(cases[i].distribution);
        double point = NAN;
        cr_expect(distribution_is_degenerate(distribution, &point) && point == cases[i].point, "%s",
                  cases[i].distribution);
        cr_expect_eq(nestor_random(&stream, distribution), point, "%s", cases[i].distribution);
        EXPECT_NEAR(nestor_log_density(distribution, point), 0, 1e-12);
        cr_expect_eq(nestor_log_density(distribution, point + 1), -INFINITY, "%s",
                     cases[i].distribution);
    }
}

Test(distributions, values_outside_the_support_are_impossible_and_nan_arguments_invalid) {
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        NestorDistribution distribution = parsed(examples[i]);
        if (!nk_has_real_support(distribution) && !nk_support(distribution).periodic)
            cr_expect_eq(nestor_log_density(distribution, -4), -INFINITY, "%s", examples[i]);
        if (nk_is_count(distribution))
            cr_expect_eq(nestor_log_density(distribution, 0.5), -INFINITY, "%s", examples[i]);
        distribution.a = NAN;
        cr_expect(isnan(nestor_log_density(distribution, 1)), "%s", examples[i]);
    }
}

Test(distributions, inversion_stays_in_range_at_the_largest_uniform) {
    double odds = 0.45 / 0.55;
    cr_expect_eq(nestor_invert_count(1 - 0x1p-53, pow(0.55, 6), 7 * odds, odds, 6), 6);
    cr_expect_lt(nestor_invert_count(1 - 0x1p-53, exp(-5), 5, 0, INFINITY), 45);
}
