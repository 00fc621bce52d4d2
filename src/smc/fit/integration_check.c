#include "smc/fit/integration_check.h"

#include "smc/filter/likelihood.h"
#include "smc/fit/parameter_distribution.h"

enum { DRAWS = 64 };

/* The fit's draws are moved this many times as far from their mean, and so across any edge. */
static const double STRETCH = 1.5;

Status integration_check(Fit *fit) {
    if (!fit->inference->failures.gave_up)
        return STATUS_OK;
    ParameterDistribution fitted = parameter_distribution_of_fit(fit);
    Inference trial = *fit->inference;
    double round = *trial.round;
    trial.round = &round;
    trial.failures = (FilterFailures){0};
    int unknowns = trial.problem->unknowns;
    double *draws = ARENA_NEW(fit->arena, double, DRAWS *unknowns);
    if (fitted.count > 0)
        parameter_distribution_draw(&trial, fitted, DRAWS, draws);
    for (int i = 0; i < unknowns; i++) {
        double mean = fitted.count > 0
                          ? sample_mean_sd((Sample){draws + i, DRAWS, (size_t)unknowns}).mean
                          : fitted.centre[i];
        for (double *value = draws + i; value < NK_ROW(draws, DRAWS, unknowns); value += unknowns)
            *value = fitted.count > 0 ? mean + STRETCH * (*value - mean) : mean;
    }
    double log_likelihood[DRAWS];
    TRY(likelihood_replicates(&trial, (LikelihoodRequest){draws, DRAWS, NK_VECTOR, 1, 0},
                              log_likelihood));
    if (trial.failures.gave_up)
        fit->warning = arena_printf(fit->arena,
                                    "the integrator gives up close to the estimates, so the fit "
                                    "may leave out parameters that explain the data: %s",
                                    trial.failures.first_invalid);
    return STATUS_OK;
}
