/* Elementary functions against libm, and the random number generators. */
#include "kernel/network/network.h"
#include "support.h"

#include <Random123/philox.h>

Test(math, weight_exponential_matches_libm) {
    for (int i = -6990; i < 7090; i++) {
        double x = 0.1000001 * i;
        EXPECT_NEAR(nestor_exp_weight(x) / exp(x), 1, 1e-15);
    }
    for (int i = -840; i < 880; i++) {
        float x = 0.1000001F * (float)i;
        EXPECT_NEAR(nestor_exp_weight_float(x) / exp((double)x), 1, 3e-7);
    }
    cr_expect_eq(nestor_exp_weight_float(-INFINITY), 0);
    cr_expect_eq(nestor_exp_weight(-INFINITY), 0);
    cr_expect_eq(nestor_exp_weight(-1e300), 0);
    cr_expect(isnan(nestor_exp_weight(NAN)));
}

Test(math, exponential_matches_libm_over_its_whole_range) {
    for (int i = -760000; i < 709780; i++) {
        double x = 0.001000001 * i;
        double exact = (double)expl(x);
        if (!(fabs(nestor_exp(x) - exact) <= nextafter(exact, INFINITY) - exact))
            cr_assert_fail("at %g", x);
    }
    cr_expect(nestor_exp(0) == 1 && nestor_exp(-INFINITY) == 0 && nestor_exp(-1e300) == 0);
    cr_expect(nestor_exp(709.79) == INFINITY && nestor_exp(INFINITY) == INFINITY);
    cr_expect(isnan(nestor_exp(NAN)));
}

Test(math, logarithm_matches_libm_over_its_whole_range) {
    for (int i = -744000; i < 709780; i++) {
        double x = i % 2 ? exp(0.001000001 * i) : 1 + 1e-6 * i;
        double exact = (double)logl(x);
        if (!(fabs(nestor_log(x) - exact) <= 2 * (nextafter(fabs(exact), 1e3) - fabs(exact))))
            cr_assert_fail("at %.17g", x);
    }
    cr_expect(nestor_log(1) == 0 && nestor_log(INFINITY) == INFINITY);
    cr_expect(nestor_log(0) == -INFINITY && nestor_log(-0.0) == -INFINITY);
    cr_expect(isnan(nestor_log(NAN)) && isnan(nestor_log(-1e-320)) && isnan(nestor_log(-INFINITY)));
}

static void expect_sine_and_cosine(double x) {
    for (uint64_t quarters = 0; quarters < 2; quarters++) {
        double exact = (double)(quarters ? cosl(x) : sinl(x));
        double actual = nestor_shifted_sin(x, quarters);
        cr_assert(fabs(actual - exact) <= 2 * (nextafter(fabs(exact), 2) - fabs(exact)) &&
                      fabs(actual) <= 1,
                  "at %.17g", x);
    }
}

Test(math, sine_and_cosine_match_libm) {
    for (int i = -20000; i <= 20000; i++) {
        expect_sine_and_cosine(0.001 * i);
        expect_sine_and_cosine(M_PI_2 * i);
        expect_sine_and_cosine(exp(0.00159 * i));
    }
    cr_expect(nestor_shifted_sin(0, 0) == 0 && nestor_shifted_sin(0, 1) == 1);
    cr_expect(isnan(nestor_shifted_sin(INFINITY, 0)) && isnan(nestor_shifted_sin(NAN, 1)));
    cr_expect_leq(fabs(nestor_shifted_sin(-1e300, 1)), 1);
}

Test(math, log_gamma_matches_libm) {
    for (int i = -300; i < 600; i++) {
        double x = exp(0.05 * i);
        EXPECT_NEAR(nestor_log_gamma(x), lgamma(x), 5e-14 * (1 + fabs(lgamma(x))));
    }
}

Test(math, normal_tail_matches_long_double) {
    for (int i = -100; i < 1000; i++) {
        double z = 0.1 * i;
        EXPECT_NEAR(nestor_log_normal_tail(z), (double)logl(0.5L * erfcl(z / sqrtl(2))), 1e-11);
    }
}

Test(math, network_tanh_is_close_and_bounded) {
    for (int i = -2000; i <= 2000; i++) {
        float x = 0.01F * (float)i;
        EXPECT_NEAR(nk_tanh(x), tanhf(x), 1e-5);
        cr_expect_leq(fabsf(nk_tanh(x)), 1);
    }
    cr_expect_eq(nk_tanh(-1e30F), -1);
}

Test(random, philox_matches_random123) {
    philox4x32_ctr_t counter = {{0, 0, 0, 0}};
    philox4x32_key_t key = {{0, 0}};
    for (int i = 0; i < 1000; i++) {
        NestorRandomBlock ours = nestor_philox(
            (NestorRandomBlock){counter.v[0], counter.v[1], counter.v[2], counter.v[3]}, key.v[0],
            key.v[1]);
        counter = philox4x32(counter, key);
        cr_assert(ours.w0 == counter.v[0] && ours.w1 == counter.v[1] && ours.w2 == counter.v[2] &&
                  ours.w3 == counter.v[3]);
        key = (philox4x32_key_t){{counter.v[1] + 1, counter.v[2]}};
    }
}

Test(random, uniforms_avoid_both_ends) {
    cr_expect(nestor_uniform2x32(0, 0) > 0 && nestor_uniform2x32(UINT32_MAX, UINT32_MAX) < 1);
    cr_expect(nestor_uniform32(0x80000000U) > 0 && nestor_uniform32(0x7FFFFFFFU) < 1);
}

Test(random, bulk_normals_are_normal_and_independent) {
    enum { COUNT = 1 << 17, CELLS = 50 };
    static double values[COUNT];
    NestorStream stream = {.key0 = 1};
    nk_fill_uniform(&stream, values, COUNT);
    nk_uniform_to_normal(values, COUNT);
    double observed[CELLS] = {0};
    double expected[CELLS];
    Average product = {0};
    for (int i = 0; i < COUNT; i++)
        observed[(int)(CELLS * 0.5 * erfc(values[i] * M_SQRT1_2))]++;
    for (int i = 0; i < COUNT / 2; i++)
        average_add(&product, fabs(values[i]) * fabs(values[i + COUNT / 2]));
    nk_fill(expected, (double)COUNT / CELLS, CELLS);
    cr_expect(passes_chi_squared(observed, expected, CELLS));
    EXPECT_MEAN(product, 2 / M_PI, 0);
}

/* Tests each of a Philox block's four normals, and each pair's squared length, which is exponential
 * if the two are independent. */
Test(random, single_precision_normals_are_normal_and_independent) {
    enum { BLOCKS = 200000, CELLS = 50, TESTS = 8 };
    static double observed[TESTS][CELLS];
    double expected[CELLS];
    NestorStream stream = {.key0 = 2, .single_precision = true};
    for (int block = 0; block < BLOCKS; block++) {
        double z[4];
        for (int i = 0; i < 4; i++)
            z[i] = nestor_random_normal(&stream);
        for (int i = 0; i < 4; i++) {
            double next = z[(i + 1) % 4];
            observed[i][(int)(0.5 * erfc(z[i] * M_SQRT1_2) * (CELLS - 1e-9))]++;
            observed[4 + i][(int)(exp(-0.5 * (z[i] * z[i] + next * next)) * (CELLS - 1e-9))]++;
        }
    }
    for (int cell = 0; cell < CELLS; cell++)
        expected[cell] = (double)BLOCKS / CELLS;
    for (int i = 0; i < TESTS; i++)
        cr_expect(passes_chi_squared(observed[i], expected, CELLS), "test %d", i);
    EXPECT_NEAR(nestor_normal_pair(0, 0).first, sqrt(64 * M_LN2), 1e-5);
    EXPECT_NEAR(nestor_normal_pair(UINT32_MAX, 0).first, 0, 1e-3);
}
