/* One TRANSITION block in each mode of detail/context.h. The tests rely on its line numbers. */
#include "support.h"

#include <nestor/model.h>

PARAMS(gamma, beta);
STATE(position, velocity, heat);

TRANSITION {
    next->velocity += p->gamma;
    sample(next->velocity, normal(next->velocity, p->beta));
    next->position += dt * next->velocity;
    sample(next->heat, lognormal(next->position, 0.5));
}

typedef struct {
    struct nestor_STATE next;
    NestorSite site[3];
    NestorReport report;
    double log_density;
} BlockResult;

static void run(BlockResult *result, NestorMode mode, const double *given, double sd) {
    const struct nestor_STATE now = {1, 2, 3};
    NestorStream stream = {.key0 = 11};
    *result = (BlockResult){.next = now, .report = {.site = result->site}};
    NestorContext context =
        nestor_context(mode, 3, (double *)&result->next, given, NULL, &stream, &result->report, 0);
    nestor_transition(&context, &result->next, &now, NULL, &(struct nestor_PARAMS){0.5, sd}, NULL,
                      0, 0.1);
    result->log_density = context.log_density;
}

static double normal_log_density(double x, double mean, double sd) {
    return -0.5 * pow((x - mean) / sd, 2) - log(sd * sqrt(2 * M_PI));
}

Test(modes, scoring_is_right_for_a_field_that_is_read_before_and_after) {
    BlockResult drawn;
    BlockResult scored;
    run(&drawn, NESTOR_SIMULATE, NULL, 2);
    run(&scored, NESTOR_SCORE, (const double *)&drawn.next, 2);
    struct nestor_STATE next = drawn.next;
    EXPECT_NEAR(next.position, 1 + 0.1 * next.velocity, 1e-15);
    EXPECT_NEAR(scored.log_density,
                normal_log_density(next.velocity, 2.5, 2) +
                    normal_log_density(log(next.heat), next.position, 0.5) - log(next.heat),
                1e-13);
}

Test(modes, scoring_skips_a_missing_value) {
    BlockResult scored;
    run(&scored, NESTOR_SCORE, (const double[]){0, 4, NAN}, 2);
    EXPECT_NEAR(scored.log_density, normal_log_density(4, 2.5, 2), 1e-14);
}

Test(modes, from_noise_takes_the_callers_noise_and_reports_the_arguments) {
    BlockResult from_noise;
    run(&from_noise, NESTOR_FROM_NOISE, (const double[]){0, -1, 2}, 2);
    EXPECT_NEAR(from_noise.next.velocity, 0.5, 0);
    EXPECT_NEAR(from_noise.next.heat, exp(1.05 + 1), 1e-14);
    cr_expect(from_noise.site[0].line == 0 && from_noise.site[1].line == 11);
    cr_expect(from_noise.site[1].distribution.a == 2.5 && from_noise.site[1].distribution.b == 2);
}

Test(modes, an_invalid_argument_is_reported_in_every_mode) {
    static const NestorMode modes[] = {NESTOR_SIMULATE, NESTOR_SCORE, NESTOR_CONDITION,
                                       NESTOR_FROM_NOISE};
    for (int i = 0; i < 4; i++) {
        NestorMode mode = modes[i];
        BlockResult result;
        run(&result, mode, (const double[]){0, 1, 1}, -3);
        cr_expect_eq(result.report.flaw_line[NESTOR_INVALID_DISTRIBUTION], 11);
        cr_expect_eq(result.report.invalid.b, -3);
        cr_expect(isnan(mode == NESTOR_SCORE || mode == NESTOR_CONDITION ? result.log_density
                                                                         : result.next.velocity));
    }
}

Test(modes, factor_adds_to_the_density_and_draw_has_none) {
    NestorReport report = {0};
    NestorContext context = {.mode = NESTOR_SCORE, .report = &report};
    NestorContext *NESTOR_CONTEXT = &context;
    factor(-1.5);
    cr_expect(context.log_density == -1.5 && report.flaw_line[NESTOR_USES_FACTOR]);
    /* A watched block may use a draw as an index, so it stays finite. A vector loop needs NaN. */
    cr_expect(isfinite(nestor_log_density(nestor_distribution_gamma(1, 1), draw(gamma(1, 1)))));
    cr_expect(isnan(context.log_density) && report.flaw_line[NESTOR_USES_DRAW]);
    context.report = NULL;
    cr_expect(isnan(draw(gamma(1, 1))));
}

Test(modes, exits_are_euler_multinomial) {
    const double rates[] = {0.5, 0, 1.5, 0};
    NestorStream stream = {.key0 = 12};
    NestorReport report = {0};
    NestorContext *NESTOR_CONTEXT = &(NestorContext){.stream = &stream, .report = &report};
    double leaving = 1 - exp(-2 * 0.3);
    double out[4];
    Average first = {0};
    Average product = {0};
    for (int i = 0; i < 20000; i++) {
        draw_exits(50, 4, rates, 0.3, out);
        cr_assert(out[1] == 0 && out[3] == 0 && out[0] + out[2] <= 50);
        average_add(&first, out[0]);
        average_add(&product, out[0] * out[2]);
    }
    EXPECT_MEAN(first, 50 * 0.25 * leaving, 0);
    EXPECT_MEAN(product, 50 * 49 * 0.25 * 0.75 * leaving * leaving, 0);
    cr_expect_eq(report.flaw_line[NESTOR_INVALID_DISTRIBUTION], 0);
    draw_exits(50, 2, ((const double[]){2, -1}), 0.3, out);
    cr_expect(report.invalid.family == NESTOR_EXITS && report.invalid.b == -1);
}
