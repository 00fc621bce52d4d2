#include "smc/fit/ekf_check.h"

#include "smc/fit/parameter_distribution.h"

typedef enum { ERROR_IN_ESTIMATE, ERROR_IN_SD, ERROR_IN_EVIDENCE, ERROR_KINDS } ErrorKind;

/* For an estimate in sds, for an sd as a fraction of it, and for the log evidence in nats. */
static const double tolerance[ERROR_KINDS] = {0.25, 0.1, 0.5};

static const double MAX_PARTICLE_STEPS = 1e10;
static const double TARGET_VARIANCE = 0.3;
static const double MAX_FILTER_SD = 1.5;

enum { FIRST_DRAWS = 128, MAX_DRAWS = 8192, GROWTH = 4 };
enum { FIRST_PARTICLES = 256, NOISE_REPLICATES = 32 };

/* The check's random numbers start at a round that no method reaches. */
static const uint32_t FIRST_ROUND = 0xD0000000U;

typedef struct {
    ErrorKind kind;
    int unknown;
    double size, standard_error;
} Discrepancy;

typedef struct {
    const Fit *fit;
    Inference approximate, exact;
    int particles;
    LogMean log_ratio;               /* of the exact evidence to the approximate */
    Discrepancy worst;               /* the discrepancy to report */
    double upper_bound, lower_bound; /* confidence bounds on the largest discrepancy / tolerance */
} Comparison;

static void add_discrepancy(Comparison *comparison, Discrepancy discrepancy) {
    double lower_bound =
        (fabs(discrepancy.size) - 3 * discrepancy.standard_error) / tolerance[discrepancy.kind];
    comparison->upper_bound =
        fmax(comparison->upper_bound, (fabs(discrepancy.size) + 2 * discrepancy.standard_error) /
                                          tolerance[discrepancy.kind]);
    /* Of the discrepancies that are surely too large, the earliest ErrorKind is reported, since a
     * shifted estimate tells the user more than its consequences do. */
    bool outranked = comparison->lower_bound > 1 && comparison->worst.kind < discrepancy.kind;
    if (!outranked && (lower_bound > comparison->lower_bound ||
                       (lower_bound > 1 && discrepancy.kind < comparison->worst.kind))) {
        comparison->lower_bound = lower_bound;
        comparison->worst = discrepancy;
    }
}

/* `weight` has a mean of 1. The standard errors are by the delta method, and are small because the
 * weighted and the unweighted moments share their draws. */
static void compare_unknown(Comparison *comparison, int unknown, Sample draws,
                            const double *weight) {
    double count = (double)draws.count;
    MeanSd mean_sd = sample_mean_sd(draws);
    double sd = mean_sd.sd * sqrt(1 - 1 / count);
    double shift = 0;
    double variance = 0;
    if (!(sd > 0))
        return;
    for (size_t i = 0; i < draws.count; i++) {
        double z = (draws.value[i * draws.stride] - mean_sd.mean) / sd;
        shift += weight[i] * z / count;
        variance += weight[i] * z * z / count;
    }
    variance = fmax(variance - shift * shift, 0);
    double squares[2] = {0};
    for (size_t i = 0; i < draws.count; i++) {
        double z = (draws.value[i * draws.stride] - mean_sd.mean) / sd;
        squares[0] += pow(weight[i] * (z - shift) - z, 2);
        squares[1] += pow(weight[i] * (pow(z - shift, 2) - variance) - variance * (z * z - 1), 2);
    }
    add_discrepancy(comparison,
                    (Discrepancy){ERROR_IN_ESTIMATE, unknown, shift, sqrt(squares[0]) / count});
    add_discrepancy(comparison,
                    (Discrepancy){ERROR_IN_SD, unknown, sqrt(variance) - 1,
                                  sqrt(squares[1] / fmax(variance, 0.25)) / (2 * count)});
}

static Status compare(Comparison *comparison, int draws) {
    SCOPED_ARENA(arena);
    const Fit *fit = comparison->fit;
    size_t unknowns = (size_t)fit->inference->problem->unknowns;
    double *unconstrained = ARENA_NEW(&arena, double, (size_t)draws *unknowns);
    double *approximate = ARENA_NEW(&arena, double, draws);
    double *weight = ARENA_NEW(&arena, double, draws);
    parameter_distribution_draw(&comparison->exact, parameter_distribution_of_fit(fit), draws,
                                unconstrained);
    TRY(likelihood_replicates(&comparison->approximate,
                              (LikelihoodRequest){unconstrained, draws, 0, 1, 0}, approximate));
    TRY(likelihood_replicates(
        &comparison->exact, (LikelihoodRequest){unconstrained, draws, comparison->particles, 1, 0},
        weight));
    /* A maximiser's draws are from a normal approximation, so drop those where a skewed likelihood
     * has no mass. */
    double cutoff =
        fit_is_bayesian(fit->plan.method)
            ? -INFINITY
            : fit->log_likelihood.value - (double)unknowns / 2 - 3 * sqrt((double)unknowns);
    size_t kept = 0;
    for (int i = 0; i < draws; i++) {
        weight[kept] = weight[i] - approximate[i];
        copy_doubles(NK_ROW(unconstrained, kept, unknowns), NK_ROW(unconstrained, i, unknowns),
                     unknowns);
        kept += approximate[i] > cutoff;
    }
    comparison->log_ratio = sample_log_mean_exp((Sample){weight, kept, 1});
    bool usable = kept > 2 && isfinite(comparison->log_ratio.value);
    comparison->lower_bound = -INFINITY;
    comparison->upper_bound = usable ? 0 : INFINITY;
    for (size_t i = 0; usable && i < kept; i++)
        weight[i] = exp(weight[i] - comparison->log_ratio.value);
    for (size_t j = 0; usable && j < unknowns; j++)
        compare_unknown(comparison, (int)j, (Sample){unconstrained + j, kept, unknowns}, weight);
    /* A constant error in the log likelihood does not matter to a maximiser. */
    if (usable && !isnan(fit->log_evidence.value))
        add_discrepancy(comparison, (Discrepancy){ERROR_IN_EVIDENCE, 0, comparison->log_ratio.value,
                                                  fmin(comparison->log_ratio.standard_error, 10)});
    return STATUS_OK;
}

/* Tunes the number of particles, and sets both filters' log likelihoods at one typical point. */
static Status tune_filters(Comparison *comparison, LogMean *approximate, MeanSd *exact) {
    ParameterDistribution fitted = parameter_distribution_of_fit(comparison->fit);
    double unconstrained[PROBLEM_MAX_UNKNOWNS];
    if (fitted.count > 0)
        parameter_distribution_draw(&comparison->exact, fitted, 1, unconstrained);
    const double *typical = fitted.count > 0 ? unconstrained : fitted.centre;
    double affordable = MAX_PARTICLE_STEPS / (GROWTH * GROWTH * FIRST_DRAWS *
                                              time_series_substeps(comparison->exact.series));
    comparison->particles = FIRST_PARTICLES;
    TRY(likelihood_tune(&comparison->exact, typical, TARGET_VARIANCE,
                        fmax(affordable / FIRST_PARTICLES, 1), &comparison->particles));
    double value[NOISE_REPLICATES];
    TRY(likelihood_replicates(
        &comparison->exact,
        (LikelihoodRequest){typical, 1, comparison->particles, NOISE_REPLICATES, 0}, value));
    *exact = sample_mean_sd((Sample){value, NOISE_REPLICATES, 1});
    return likelihood_mean(&comparison->approximate, (LikelihoodRequest){typical, 1, 0, 1, 0},
                           approximate);
}

static const char *describe(const Fit *fit, Discrepancy worst) {
    Arena *arena = fit->arena;
    if (worst.kind == ERROR_IN_EVIDENCE)
        return arena_printf(arena, "changes the log evidence by %+.2g", worst.size);
    const char *name = problem_unknown_names(arena, fit->inference->problem).name[worst.unknown];
    return worst.kind == ERROR_IN_ESTIMATE
               ? arena_printf(arena, "moves %s by %.2g of its sds, or more", name, fabs(worst.size))
               : arena_printf(arena, "changes the sd of %s by %+.0f%%", name, 100 * worst.size);
}

/* Sets *message to what is wrong, and leaves it alone if nothing is. The number of draws grows
 * until the answer is clear or the budget is spent. */
static Status find_problem(Comparison *comparison, const char **message) {
    const Fit *fit = comparison->fit;
    LogMean approximate;
    MeanSd exact;
    TRY(tune_filters(comparison, &approximate, &exact));
    if (!(exact.sd < MAX_FILTER_SD)) {
        comparison->log_ratio = (LogMean){exact.mean - approximate.value, exact.sd};
        *message = arena_printf(
            fit->arena,
            "ekf is an approximation, and the filters of %d particles that should check it are too "
            "noisy: where it gives a log likelihood of %.1f, they give %.1f with an sd of %.2g",
            comparison->particles, approximate.value, exact.mean, exact.sd);
        return STATUS_OK;
    }
    double cost = comparison->particles * time_series_substeps(comparison->exact.series);
    int draws = FIRST_DRAWS;
    for (bool last = false; !last; draws *= GROWTH) {
        TRY(compare(comparison, draws));
        last = comparison->upper_bound < 1 || comparison->lower_bound > 1 || draws == MAX_DRAWS ||
               GROWTH * draws * cost > MAX_PARTICLE_STEPS;
    }
    if (isinf(comparison->upper_bound))
        *message =
            "ekf is an approximation, and no particle filter explains the data at its estimates";
    else if (comparison->upper_bound >= 1)
        *message = arena_printf(
            fit->arena, "ekf %s too rough an approximation: a particle filter %s",
            comparison->lower_bound > 1 ? "is" : "may be", describe(fit, comparison->worst));
    return STATUS_OK;
}

Status ekf_check(Fit *fit) {
    double round = FIRST_ROUND;
    Comparison comparison = {fit, *fit->inference, *fit->inference, .log_ratio = {NAN, NAN}};
    comparison.exact.method = &filter_bootstrap;
    comparison.exact.round = comparison.approximate.round = &round;
    const char *message = NULL;
    TRY(find_problem(&comparison, &message));
    bool bayesian = fit_is_bayesian(fit->plan.method);
    LogMean *reported = bayesian ? &fit->log_evidence : &fit->log_likelihood;
    reported->standard_error =
        hypot(reported->standard_error,
              hypot(comparison.log_ratio.value, comparison.log_ratio.standard_error));
    if (!message)
        return STATUS_OK;
    fit->warning =
        arena_printf(fit->arena, "%s. Use fit.method %s, with fit.filter guided or left out%s%s",
                     message, bayesian ? "smc2" : "if2", fit->warning ? ". Also, " : "",
                     fit->warning ? fit->warning : "");
    fit->sd_warning = NULL;
    if (!bayesian)
        nk_fill(fit->sd, NAN, fit->inference->problem->unknowns);
    return STATUS_OK;
}
