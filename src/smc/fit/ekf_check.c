#include "smc/fit/ekf_check.h"

#include "smc/fit/parameter_spread.h"

typedef enum { OF_ESTIMATE, OF_SD, OF_EVIDENCE, KINDS } ErrorKind;

/* For an estimate in sds, for an sd as a fraction of it, and for the log evidence in nats. */
static const double tolerance[KINDS] = {0.25, 0.1, 0.5};

static const double BUDGET = 1e10;
static const double WANTED_VARIANCE = 0.3;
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
    LogMean log_ratio;  /* of the exact evidence to the approximate */
    Discrepancy worst;  /* the discrepancy to report */
    double most, least; /* confidence bounds on the largest discrepancy / tolerance */
} Comparison;

static void consider(Comparison *comparison, Discrepancy own) {
    double least = (fabs(own.size) - 3 * own.standard_error) / tolerance[own.kind];
    comparison->most =
        fmax(comparison->most, (fabs(own.size) + 2 * own.standard_error) / tolerance[own.kind]);
    /* Of the discrepancies that are surely too large, the earliest ErrorKind is reported, since a
     * shifted estimate tells the user more than its consequences do. */
    bool settled = comparison->least > 1 && comparison->worst.kind < own.kind;
    if (!settled &&
        (least > comparison->least || (least > 1 && own.kind < comparison->worst.kind))) {
        comparison->least = least;
        comparison->worst = own;
    }
}

/* `weight` has a mean of 1. The standard errors are by the delta method, and are small because the
 * weighted and the unweighted moments share their draws. */
static void compare_unknown(Comparison *comparison, int unknown, Sample position,
                            const double *weight) {
    double count = (double)position.count;
    Spread own = sample_spread(position);
    double sd = own.sd * sqrt(1 - 1 / count);
    double shift = 0;
    double variance = 0;
    if (!(sd > 0))
        return;
    for (size_t i = 0; i < position.count; i++) {
        double z = (position.value[i * position.stride] - own.mean) / sd;
        shift += weight[i] * z / count;
        variance += weight[i] * z * z / count;
    }
    variance = fmax(variance - shift * shift, 0);
    double squares[2] = {0};
    for (size_t i = 0; i < position.count; i++) {
        double z = (position.value[i * position.stride] - own.mean) / sd;
        squares[0] += pow(weight[i] * (z - shift) - z, 2);
        squares[1] += pow(weight[i] * (pow(z - shift, 2) - variance) - variance * (z * z - 1), 2);
    }
    consider(comparison, (Discrepancy){OF_ESTIMATE, unknown, shift, sqrt(squares[0]) / count});
    consider(comparison, (Discrepancy){OF_SD, unknown, sqrt(variance) - 1,
                                       sqrt(squares[1] / fmax(variance, 0.25)) / (2 * count)});
}

static Status compare(Arena *arena, Comparison *comparison, int draws) {
    const Fit *fit = comparison->fit;
    size_t unknowns = (size_t)fit->inference->problem->unknowns;
    double *position = ARENA_NEW(arena, double, (size_t)draws *unknowns);
    double *approximate = ARENA_NEW(arena, double, draws);
    double *weight = ARENA_NEW(arena, double, draws);
    parameter_spread_draw(&comparison->exact, parameter_spread_of_fit(fit), draws, position);
    TRY(likelihood_each(&comparison->approximate, (Trials){position, draws, 0, 1, 0}, approximate));
    TRY(likelihood_each(&comparison->exact, (Trials){position, draws, comparison->particles, 1, 0},
                        weight));
    /* A maximiser's draws are from a normal approximation, so drop those where a skewed likelihood
     * has no mass. */
    double floor =
        fit_is_bayesian(fit->plan.method)
            ? -INFINITY
            : fit->log_likelihood.value - (double)unknowns / 2 - 3 * sqrt((double)unknowns);
    size_t kept = 0;
    for (int i = 0; i < draws; i++) {
        weight[kept] = weight[i] - approximate[i];
        copy_doubles(NK_ROW(position, kept, unknowns), NK_ROW(position, i, unknowns), unknowns);
        kept += approximate[i] > floor;
    }
    comparison->log_ratio = sample_log_mean((Sample){weight, kept, 1});
    bool weighed = kept > 2 && isfinite(comparison->log_ratio.value);
    comparison->least = -INFINITY;
    comparison->most = weighed ? 0 : INFINITY;
    for (size_t i = 0; weighed && i < kept; i++)
        weight[i] = exp(weight[i] - comparison->log_ratio.value);
    for (size_t j = 0; weighed && j < unknowns; j++)
        compare_unknown(comparison, (int)j, (Sample){position + j, kept, unknowns}, weight);
    /* A constant error in the log likelihood does not matter to a maximiser. */
    if (weighed && !isnan(fit->log_evidence.value))
        consider(comparison, (Discrepancy){OF_EVIDENCE, 0, comparison->log_ratio.value,
                                           fmin(comparison->log_ratio.standard_error, 10)});
    return STATUS_OK;
}

/* Tunes the number of particles, and sets both filters' log likelihoods at one typical point. */
static Status try_filters(Comparison *comparison, LogMean *approximate, Spread *exact) {
    ParameterSpread spread = parameter_spread_of_fit(comparison->fit);
    double position[PROBLEM_MAX_UNKNOWNS];
    if (spread.count > 0)
        parameter_spread_draw(&comparison->exact, spread, 1, position);
    const double *typical = spread.count > 0 ? position : spread.centre;
    double affordable =
        BUDGET / (GROWTH * GROWTH * FIRST_DRAWS * time_series_moves(comparison->exact.record));
    comparison->particles = FIRST_PARTICLES;
    TRY(likelihood_tune(&comparison->exact, typical, WANTED_VARIANCE,
                        fmax(affordable / FIRST_PARTICLES, 1), &comparison->particles));
    double value[NOISE_REPLICATES];
    TRY(likelihood_each(&comparison->exact,
                        (Trials){typical, 1, comparison->particles, NOISE_REPLICATES, 0}, value));
    *exact = sample_spread((Sample){value, NOISE_REPLICATES, 1});
    return likelihood_mean(&comparison->approximate, (Trials){typical, 1, 0, 1, 0}, approximate);
}

static const char *describe(const Fit *fit, Discrepancy worst) {
    Arena *arena = fit->arena;
    if (worst.kind == OF_EVIDENCE)
        return arena_print(arena, "changes the log evidence by %+.2g", worst.size);
    const char *name = problem_unknown_names(arena, fit->inference->problem).name[worst.unknown];
    return worst.kind == OF_ESTIMATE
               ? arena_print(arena, "moves %s by %.2g of its sds, or more", name, fabs(worst.size))
               : arena_print(arena, "changes the sd of %s by %+.0f%%", name, 100 * worst.size);
}

/* Sets *message to what is wrong, and leaves it alone if nothing is. The number of draws grows
 * until the answer is clear or the budget is spent. */
static Status judge(Comparison *comparison, const char **finding) {
    const Fit *fit = comparison->fit;
    LogMean approximate;
    Spread exact;
    TRY(try_filters(comparison, &approximate, &exact));
    if (!(exact.sd < MAX_FILTER_SD)) {
        comparison->log_ratio = (LogMean){exact.mean - approximate.value, exact.sd};
        *finding = arena_print(
            fit->arena,
            "ekf is an approximation, and the filters of %d particles that should check it are too "
            "noisy: where it gives a log likelihood of %.1f, they give %.1f with an sd of %.2g",
            comparison->particles, approximate.value, exact.mean, exact.sd);
        return STATUS_OK;
    }
    double cost = comparison->particles * time_series_moves(comparison->exact.record);
    int draws = FIRST_DRAWS;
    for (bool last = false; !last; draws *= GROWTH) {
        Arena arena = {0};
        Status status = compare(&arena, comparison, draws);
        arena_release(&arena);
        TRY(status);
        last = comparison->most < 1 || comparison->least > 1 || draws == MAX_DRAWS ||
               GROWTH * draws * cost > BUDGET;
    }
    if (isinf(comparison->most))
        *finding =
            "ekf is an approximation, and no particle filter explains the data at its estimates";
    else if (comparison->most >= 1)
        *finding =
            arena_print(fit->arena, "ekf %s too rough an approximation: a particle filter %s",
                        comparison->least > 1 ? "is" : "may be", describe(fit, comparison->worst));
    return STATUS_OK;
}

Status ekf_check(Fit *fit) {
    double round = FIRST_ROUND;
    Comparison comparison = {fit, *fit->inference, *fit->inference, .log_ratio = {NAN, NAN}};
    comparison.exact.method = FILTER_BOOTSTRAP;
    comparison.exact.round = comparison.approximate.round = &round;
    const char *finding = NULL;
    TRY(judge(&comparison, &finding));
    bool bayesian = fit_is_bayesian(fit->plan.method);
    LogMean *figure = bayesian ? &fit->log_evidence : &fit->log_likelihood;
    figure->standard_error =
        hypot(figure->standard_error,
              hypot(comparison.log_ratio.value, comparison.log_ratio.standard_error));
    if (!finding)
        return STATUS_OK;
    fit->doubt = arena_print(
        fit->arena, "%s. Use fit.method %s, with fit.filter guided or left out%s%s", finding,
        bayesian ? "smc2" : "if2", fit->doubt ? ". Also, " : "", fit->doubt ? fit->doubt : "");
    fit->sd_doubt = NULL;
    if (!bayesian)
        nk_fill(fit->sd, NAN, fit->inference->problem->unknowns);
    return STATUS_OK;
}
