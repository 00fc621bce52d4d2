/* The fit methods, through smc/fit/fit.h, on a posterior that is normal in closed form. */
#include "autoregression.h"
#include "numerics/lbfgs.h"
#include "smc/fit/fit.h"
#include "support.h"

static Arena arena;

static Fit *run(const FitMethod *method, const FilterMethod *filter) {
    Inference *inference = autoregression_inference(&arena, filter);
    FitPlan plan = {method, .warmup = -1, .paths = 1, .until_converged = true,
                    .newton_budget = NAN};
    Fit *fit = fit_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference,
                          fit_complete_plan(plan, inference));
    run_to_end(&fit->resumable);
    cr_assert_eq(fit_conclude(fit), STATUS_OK, "%s", error_message());
    cr_expect_null(fit->warning, "%s", fit->warning);
    return fit;
}

static void expect_posterior(const Fit *fit) {
    ExactLikelihood exact = autoregression_likelihood();
    double sd = 1 / sqrt(1 + exact.information);
    cr_assert_gt(fit->ess[0], 100);
    EXPECT_NEAR(fit->estimate[0], exact.slope * sd * sd, 4 * sd / sqrt(fit->ess[0]));
    EXPECT_NEAR(fit->sd[0], sd, 4 * sd / sqrt(fit->ess[0]));
}

static void expect_posterior_and_evidence(const Fit *fit) {
    ExactLikelihood exact = autoregression_likelihood();
    double precision = 1 + exact.information;
    expect_posterior(fit);
    cr_expect_lt(fit->log_evidence.standard_error, 0.05);
    EXPECT_NEAR(fit->log_evidence.value,
                exact.height + 0.5 * (exact.slope * exact.slope / precision - log(precision)),
                4 * fit->log_evidence.standard_error);
}

/* `tolerance` is relative to the standard error. */
static void expect_maximum(const Fit *fit, double tolerance) {
    ExactLikelihood exact = autoregression_likelihood();
    double sd = 1 / sqrt(exact.information);
    EXPECT_NEAR(fit->estimate[0], exact.slope * sd * sd, 2 * tolerance * sd);
    EXPECT_NEAR(fit->sd[0], sd, tolerance * sd);
}

Test(samplers, smc2_on_a_particle_filter) {
    expect_posterior_and_evidence(run(&fit_smc2, &filter_bootstrap));
}

Test(samplers, ibis_and_tempering_on_the_kalman_filter) {
    expect_posterior_and_evidence(run(&fit_ibis, &filter_kalman));
    expect_posterior_and_evidence(run(&fit_tempered, &filter_kalman));
}

Test(samplers, nuts_on_the_kalman_filter) {
    expect_posterior_and_evidence(run(&fit_nuts, &filter_kalman));
}

Test(samplers, pmmh_on_a_particle_filter) {
    expect_posterior(run(&fit_pmmh, &filter_bootstrap));
}

Test(samplers, particle_gibbs) {
    expect_posterior(run(&fit_pgas, &filter_bootstrap));
}

Test(samplers, maximisers_give_the_estimate_and_its_standard_error) {
    expect_maximum(run(&fit_direct, &filter_kalman), 1e-4);
    expect_maximum(run(&fit_if2, &filter_bootstrap), 0.1);
    expect_maximum(run(&fit_em, &filter_bootstrap), 0.1);
}

Test(samplers, lbfgs_follows_rosenbrocks_valley) {
    const double unit[2] = {1, 1};
    Lbfgs search = lbfgs_create(&arena, 2, unit, unit);
    search.trial[0] = -1.2;
    search.trial[1] = 1;
    for (int i = 0; i < 100 && !search.finished; i++) {
        double x = search.trial[0];
        double gap = search.trial[1] - x * x;
        lbfgs_update(&search, -pow(1 - x, 2) - 100 * gap * gap,
                     (double[]){2 * (1 - x) + 400 * x * gap, -200 * gap}, 1e-12);
    }
    cr_expect(search.finished);
    EXPECT_NEAR(search.point[0], 1, 1e-5);
    EXPECT_NEAR(search.point[1], 1, 1e-5);
}
