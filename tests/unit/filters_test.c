/* The filters and smoothers, through smc/filter/filter_run.h, against the Kalman smoother. */
#include "autoregression.h"
#include "smc/filter/filter_run.h"
#include "support.h"

static Arena arena;

static FilterRun *run(Inference *inference, FilterRunPlan plan) {
    FilterRun *filter_run = filter_run_create(
        &(Memory){.arena = &arena, .backend = inference->backend}, inference, plan);
    run_to_end(&filter_run->resumable);
    cr_assert_eq(filter_run_finish(filter_run), STATUS_OK, "%s", error_message());
    return filter_run;
}

static void expect_means(const FilterRun *filter_run, const double *mean, double tolerance) {
    for (int time = 0; time < TIMES; time++)
        EXPECT_NEAR(bands_at(&filter_run->bands, time, 0)[BAND_MEAN], mean[time], tolerance);
}

/* The means may be as noisy as those of a tenth as many independent draws. */
static void expect_filtered(const FilterRun *filter_run, double max_error) {
    ExactStates exact = autoregression_states(OFFSET);
    FilterRunPlan plan = filter_run->plan;
    LogMean estimate = filter_run->log_likelihood;
    cr_expect_lt(estimate.standard_error, max_error);
    EXPECT_NEAR(estimate.value, exact.log_likelihood, 4 * estimate.standard_error);
    expect_means(filter_run, exact.filtered,
                 4 * exact.filtered_sd[0] / sqrt(0.1 * plan.replicates * plan.islands * plan.size));
}

Test(filters, the_kalman_filter_is_exact) {
    ExactStates exact = autoregression_states(OFFSET);
    FilterRun *filter_run = run(autoregression_inference(&arena, &filter_kalman),
                                (FilterRunPlan){SMOOTHING_NONE, .replicates = 1, .islands = 1});
    EXPECT_NEAR(filter_run->log_likelihood.value, exact.log_likelihood, 1e-8);
    expect_means(filter_run, exact.filtered, 1e-8);
    for (int time = 0; time < TIMES; time++)
        EXPECT_NEAR(bands_at(&filter_run->bands, time, 0)[BAND_SD], exact.filtered_sd[time], 1e-8);
}

Test(filters, the_kalman_smoother_is_exact) {
    FilterRun *filter_run =
        run(autoregression_inference(&arena, &filter_kalman),
            (FilterRunPlan){SMOOTHING_FIXED_INTERVAL, .replicates = 1, .islands = 1});
    expect_means(filter_run, autoregression_states(OFFSET).smoothed, 1e-8);
}

Test(filters, the_bootstrap_filter_matches_kalman) {
    expect_filtered(run(autoregression_inference(&arena, &filter_bootstrap),
                        (FilterRunPlan){SMOOTHING_NONE, 32, .islands = 1, .size = 2048}),
                    0.03);
}

Test(filters, small_islands_that_exchange_particles_match_kalman) {
    Inference *inference = autoregression_inference(&arena, &filter_bootstrap);
    for (Interaction kind = INTERACTION_FOREST; kind <= INTERACTION_DOUBLE_BOOTSTRAP; kind++)
        expect_filtered(run(inference, (FilterRunPlan){SMOOTHING_NONE, 32, .islands = 128,
                                                       .size = 16, .interaction = kind}),
                        0.06);
}

Test(filters, the_adapted_filter_matches_kalman_with_less_noise) {
    FilterRunPlan plan = {SMOOTHING_NONE, 64, .islands = 1, .size = 1024};
    Inference *inference = autoregression_inference(&arena, &filter_bootstrap);
    double bootstrap_error = run(inference, plan)->log_likelihood.standard_error;
    inference->method = &filter_adapted;
    inference->base_args.options.guidance.looks_ahead = true;
    expect_filtered(run(inference, plan), 0.8 * bootstrap_error);
}

Test(filters, the_ensemble_filter_matches_kalman) {
    expect_filtered(
        run(autoregression_inference(&arena, &filter_enkf),
            (FilterRunPlan){SMOOTHING_NONE, 16, .islands = 8, .size = 512, .inflation = 1}),
        0.04);
}

Test(filters, particle_smoothers_match_kalman) {
    ExactStates exact = autoregression_states(OFFSET);
    Inference *inference = autoregression_inference(&arena, &filter_bootstrap);
    for (SmoothingKind kind = SMOOTHING_FIXED_LAG; kind <= SMOOTHING_FIXED_INTERVAL; kind++)
        expect_means(run(inference, (FilterRunPlan){kind, 32, .islands = 1, .size = 2048, .lag = 8,
                                                    .metropolis_steps = 2}),
                     exact.smoothed, 4 * exact.filtered_sd[0] / sqrt(0.05 * 32 * 2048));
}
