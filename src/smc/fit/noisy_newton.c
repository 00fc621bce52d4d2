#include "smc/fit/noisy_newton.h"

#include "kernel/linalg/small_dense.h"

/* An sd is reported if (NOISE_WEIGHT x its standard error) + its bias, both relative to it, is at
 * most SD_TOLERANCE. The bias is the next term of the extrapolated series, and is taken as
 * BIAS_WEIGHT x the square of the extrapolation. In common models that factor is 1 to 3. */
static const double SD_TOLERANCE = 0.1;
static const double NOISE_WEIGHT = 2.5;
static const double BIAS_WEIGHT = 4;
static const double TARGET_SD_NOISE = 0.022;

/* The fraction by which an sd is assumed to change when the parameters move by one sd. */
static const double SD_SENSITIVITY = 0.25;

/* The size of an extrapolation is the fraction by which it changes an sd. The step aims at the
 * target, and is shortened above the maximum. Above the last limit, the log likelihood is not
 * treated as quadratic at all. */
static const double TARGET_EXTRAPOLATION = 0.06;
static const double MAX_EXTRAPOLATION = 0.1;
static const double NON_QUADRATIC_EXTRAPOLATION = 0.3;

/* A peak can be told from a plateau once the noise in the extreme eigenvalues is below this. */
static const double MAX_EIGENVALUE_NOISE = 0.6;

static const double FIRST_STEP = 1;
static const double MIN_STEP = 0.25;
static const double MAX_STEP = 2;

/* The iterations end when both targets are met. Above MAX_LOCATION_ERROR, no maximum has been
 * found. */
static const double TARGET_LOCATION_ERROR = 0.06;
static const double TARGET_DIRECTION_ERROR = 0.04;
static const double MAX_LOCATION_ERROR = 0.25;

/* The first iteration takes this fraction of the budget, within these limits on its replicates. */
static const double FIRST_BUDGET_FRACTION = 0.005;
enum { MIN_REPLICATES = 16, MAX_FIRST_REPLICATES = 64 };

enum { MIN_PARTICLES = 256, MIN_ITERATIONS = 6, MAX_ITERATIONS = 40 };

/* The outer stencil has little weight in the extrapolation and the centre has much, so their
 * replicates are divided and multiplied by these factors. */
enum { INNER, OUTER, STENCILS };
enum { CENTRE_MULTIPLIER = 2, OUTER_DIVISOR = 4 };

/* Differences along axis[size][unknowns], with `replicates` filters at each inner point. */
typedef struct {
    int size;
    const double *axis;
    double step, replicates;
} DifferencePlan;

typedef struct {
    double centre;                 /* the log likelihood at the stencils' centre */
    double *derivatives[STENCILS]; /* [size + 1][size] the gradient, then minus the Hessian */
    double noise[STENCILS];        /* the rms standard error of a log likelihood */
    bool finite;
} Differences;

static Status mean_log_likelihoods(void *context, const double *unconstrained, int count,
                                   double *value) {
    const LikelihoodObjective *likelihood = context;
    SCOPED_ARENA(arena);
    LogMean *mean = ARENA_NEW(&arena, LogMean, count);
    TRY(likelihood_mean(
        likelihood->inference,
        (LikelihoodRequest){unconstrained, count, likelihood->particles, likelihood->replicates, 0},
        mean));
    const Problem *problem = likelihood->inference->problem;
    for (int i = 0; i < count; i++)
        value[i] = mean[i].value -
                   transform_share_penalty(problem, NK_ROW(unconstrained, i, problem->unknowns));
    return STATUS_OK;
}

NewtonObjective likelihood_objective(LikelihoodObjective *likelihood) {
    return (NewtonObjective){mean_log_likelihoods, likelihood};
}

static double cost_of(NoisyNewton noisy, DifferencePlan plan) {
    double points = (stencil_points(plan.size) - 1) * (1 + 1.0 / OUTER_DIVISOR) + CENTRE_MULTIPLIER;
    return points * plan.replicates * noisy.state->particles *
           time_series_substeps(noisy.inference->series);
}

static DifferencePlan full_plan(NoisyNewton noisy) {
    return (DifferencePlan){noisy.newton->size, noisy.newton->axis, noisy.state->difference_step,
                            noisy.state->replicates};
}

void noisy_newton_start(NoisyNewton noisy, int particles, double budget) {
    NoisyNewtonState *state = noisy.state;
    *state = (NoisyNewtonState){.difference_step = FIRST_STEP,
                                .particles = fmax(particles, MIN_PARTICLES),
                                .replicates = 1};
    double affordable = floor(FIRST_BUDGET_FRACTION * budget / cost_of(noisy, full_plan(noisy)));
    state->replicates = fmax(fmin(affordable, MAX_FIRST_REPLICATES), MIN_REPLICATES);
    state->budget = fmax(budget, MIN_ITERATIONS * cost_of(noisy, full_plan(noisy)));
}

static Status measure_stencil(Arena *arena, NoisyNewton noisy, DifferencePlan plan, int stencil,
                              Differences *differences) {
    size_t unknowns = (size_t)noisy.newton->size;
    int points = stencil_points(plan.size);
    double step[PROBLEM_MAX_UNKNOWNS];
    double origin[PROBLEM_MAX_UNKNOWNS] = {0};
    double coefficient[PROBLEM_MAX_UNKNOWNS];
    nk_fill(step, plan.step * (1 + stencil), plan.size);
    double *point = ARENA_NEW(arena, double, (size_t)points *unknowns);
    for (int i = 1; i < points; i++) {
        stencil_point(plan.size, origin, step, i, coefficient);
        copy_doubles(NK_ROW(point, i, unknowns), noisy.unconstrained, unknowns);
        for (int k = 0; k < plan.size; k++)
            add_doubles(NK_ROW(point, i, unknowns), coefficient[k], NK_ROW(plan.axis, k, unknowns),
                        unknowns);
    }
    LogMean *mean = ARENA_NEW(arena, LogMean, points);
    int replicates = (int)(plan.replicates / (stencil == OUTER ? OUTER_DIVISOR : 1));
    TRY(likelihood_mean(noisy.inference,
                        (LikelihoodRequest){point + unknowns, points - 1,
                                            (int)noisy.state->particles, replicates, 0},
                        mean + 1));
    double *value = ARENA_NEW(arena, double, points);
    double variance = 0;
    value[0] = differences->centre;
    for (int i = 1; i < points; i++) {
        value[i] = mean[i].value -
                   transform_share_penalty(noisy.inference->problem, NK_ROW(point, i, unknowns));
        variance += pow(fmin(mean[i].standard_error, 10), 2) / (points - 1);
        differences->finite &= isfinite(value[i] + value[0]) != 0;
    }
    double *derivatives = ARENA_NEW(arena, double, (plan.size + 1) * plan.size);
    stencil_gradient(plan.size, step, value, 1, derivatives);
    stencil_information(plan.size, step, value, derivatives + plan.size);
    differences->derivatives[stencil] = derivatives;
    differences->noise[stencil] = sqrt(variance);
    return STATUS_OK;
}

static Status measure(Arena *arena, NoisyNewton noisy, DifferencePlan plan,
                      Differences *differences) {
    LogMean centre;
    TRY(likelihood_mean(noisy.inference,
                        (LikelihoodRequest){noisy.unconstrained, 1, (int)noisy.state->particles,
                                            CENTRE_MULTIPLIER * (int)plan.replicates, 0},
                        &centre));
    centre.value -= transform_share_penalty(noisy.inference->problem, noisy.unconstrained);
    *differences = (Differences){centre.value, .finite = true};
    noisy.state->spent += cost_of(noisy, plan);
    TRY(measure_stencil(arena, noisy, plan, INNER, differences));
    return measure_stencil(arena, noisy, plan, OUTER, differences);
}

/* What the extrapolation adds to one of the inner stencil's derivatives. */
static double extrapolation_of(const Differences *differences, int index) {
    return (differences->derivatives[INNER][index] - differences->derivatives[OUTER][index]) / 3;
}

/* The standard error of a second derivative along an axis, which combines the inner stencil's with
 * `inner_weight` and the outer stencil's with a weight of -1/3. */
static double hessian_noise_of(const Differences *differences, double step, double inner_weight) {
    double inner = pow(differences->noise[INNER], 2);
    double outer = pow(differences->noise[OUTER], 2);
    double outer_weight = 1 / 3.0 / 4;
    return sqrt(2 * inner_weight * inner_weight * inner + 2 * outer_weight * outer_weight * outer +
                4 * pow(inner_weight - outer_weight, 2) * inner / CENTRE_MULTIPLIER) /
           (step * step);
}

/* How far the log likelihood is from quadratic: bounds, given the noise, on the rms extrapolation
 * of the sds. */
typedef struct {
    double lower, upper;
} Extrapolation;

static Extrapolation bound_extrapolation(const Differences *differences, DifferencePlan plan) {
    double squares = 0;
    for (int i = 0; i < (plan.size + 1) * plan.size; i++)
        squares +=
            pow(extrapolation_of(differences, i) * (i < plan.size ? SD_SENSITIVITY : 0.5), 2);
    double rms = sqrt(squares / plan.size);
    double noise = sqrt(plan.size) * hessian_noise_of(differences, plan.step, 1 / 3.0) / 2;
    double margin = 1 + 1.0 / plan.size;
    return (Extrapolation){sqrt(fmax(rms * rms - pow(margin * noise, 2), 0)), rms + noise};
}

/* The extrapolation grows as the square of the step. */
static double next_step(double step, Extrapolation extrapolation) {
    double factor = extrapolation.lower > MAX_EXTRAPOLATION
                        ? fmax(sqrt(TARGET_EXTRAPOLATION / extrapolation.lower), 0.6)
                        : fmax(fmin(sqrt(TARGET_EXTRAPOLATION / extrapolation.upper), 1.4), 1);
    return fmax(fmin(factor * step, MAX_STEP), MIN_STEP);
}

/* Multiplies particles x replicates by `factor`. The particles grow first, while the log
 * likelihood's variance is large enough to skew the mean of the replicates. */
static void raise_effort(NoisyNewtonState *state, double factor, double noise) {
    double effort = factor * state->particles * state->replicates;
    double variance = noise * noise * state->replicates;
    if (variance > 0.6)
        state->particles = round_up_to_vector(
            fmax(fmin(state->particles * fmin(variance / 0.3, factor), MAX_TUNED_PARTICLES),
                 state->particles));
    state->replicates = fmax(ceil(effort / state->particles), MIN_REPLICATES);
}

/* Far from the maximum, a step is taken only if its gain clearly exceeds the noise. */
static Status line_search(NoisyNewton noisy, double noise) {
    Newton *newton = noisy.newton;
    NoisyNewtonState *state = noisy.state;
    double proposal[PROBLEM_MAX_UNKNOWNS];
    LikelihoodObjective likelihood = {noisy.inference, (int)state->particles,
                                      (int)state->replicates};
    copy_doubles(proposal, noisy.unconstrained, (size_t)newton->size);
    TRY(newton_line_search(newton, likelihood_objective(&likelihood), proposal));
    state->spent += NEWTON_TRIAL_STEPS * state->particles * state->replicates *
                    time_series_substeps(noisy.inference->series);
    state->line_search_gained = newton->gain > 2.5 * noise;
    if (state->line_search_gained > 0)
        copy_doubles(noisy.unconstrained, proposal, (size_t)newton->size);
    return STATUS_OK;
}

/* Rescales the axes towards one sd, but only as far as the noise in the eigenvalues justifies.
 * Returns whether any changed much. */
static bool rescale_axes(const Newton *newton, double noise) {
    for (int k = 0; k < newton->size; k++) {
        double eigenvalue = fabs(newton->eigenvalue[k]);
        newton->eigenvalue[k] = fmax(fmin(eigenvalue + noise / 4, 1), eigenvalue - noise / 2);
    }
    return newton_rescale_axes(newton, 3);
}

/* The length of Newton's step in sds, as an rms over the axes. */
static double newton_distance(const Newton *newton) {
    double squares = 0;
    for (int k = 0; k < newton->size; k++)
        squares += pow(newton->gradient[k], 2) / newton->eigenvalue[k];
    return sqrt(squares / newton->size);
}

/* Near the maximum: takes Newton's step, and makes the axes exactly one sd long. Returns the factor
 * by which the next iteration's effort should grow, or 0 if no more iterations are needed. */
static double step_to_maximum(NoisyNewton noisy, const Differences *differences, double step) {
    const Newton *newton = noisy.newton;
    NoisyNewtonState *state = noisy.state;
    size_t size = (size_t)newton->size;
    double distance = newton_distance(newton);
    double variance = 0; /* the mean over the axes, in units of their old lengths squared */
    for (int k = 0; k < newton->size; k++) {
        double *axis = NK_ROW(newton->axis, k, size);
        add_doubles(noisy.unconstrained, newton->gradient[k] / newton->eigenvalue[k], axis, size);
        scale_doubles(axis, 1 / sqrt(newton->eigenvalue[k]), size);
        variance += 1 / newton->eigenvalue[k] / newton->size;
    }
    /* Each error has a part from noise, and a part that grows with the length of Newton's step. */
    double location_noise = differences->noise[INNER] * sqrt(variance) / step;
    double hessian_noise = 0.7 * variance * hessian_noise_of(differences, step, 4 / 3.0);
    double direction_noise = (newton->size - 1) * hessian_noise * hessian_noise / 2;
    state->location_error = hypot(location_noise, SD_SENSITIVITY * distance * distance);
    state->direction_error =
        direction_noise + (newton->size - 1) * pow(SD_SENSITIVITY * distance, 2);
    if (state->location_error <= TARGET_LOCATION_ERROR &&
        state->direction_error <= TARGET_DIRECTION_ERROR)
        return 0;
    double ratio = step / state->difference_step;
    return fmax(fmax(pow(ratio * location_noise / (0.8 * TARGET_LOCATION_ERROR), 2),
                     pow(ratio, 4) * direction_noise / (0.6 * TARGET_DIRECTION_ERROR)),
                1);
}

/* Takes Newton's step near the maximum, and otherwise a line search. Sets *factor to the growth in
 * effort for the next iteration, or to 0 if none is needed. */
static Status advance(NoisyNewton noisy, const Differences *differences, double *factor) {
    Newton *newton = noisy.newton;
    NoisyNewtonState *state = noisy.state;
    int size = newton->size;
    double step = state->difference_step;
    Extrapolation extrapolation = bound_extrapolation(differences, full_plan(noisy));
    bool quadratic = extrapolation.lower < NON_QUADRATIC_EXTRAPOLATION;
    double *derivatives = differences->derivatives[INNER];
    for (int i = 0; quadratic && i < (size + 1) * size; i++)
        derivatives[i] += extrapolation_of(differences, i);
    newton_set_derivatives(newton, differences->centre, derivatives);

    double min_eigenvalue = newton->eigenvalue[0];
    double max_eigenvalue = newton->eigenvalue[size - 1];
    /* The noise in the smallest and in the largest eigenvalue. */
    double noise = sqrt(size) * hessian_noise_of(differences, step, 4 / 3.0);
    bool well_scaled = max_eigenvalue < 3 + noise;
    state->difference_step = well_scaled ? next_step(step, extrapolation) : step;
    if (quadratic && well_scaled && min_eigenvalue > fmax(noise, 0.25) &&
        newton_distance(newton) < 1 / sqrt(size) + 2 * differences->noise[INNER] / step) {
        *factor = fmax(step_to_maximum(noisy, differences, step), state->difference_step < step);
        return STATUS_OK;
    }
    bool rescaled = rescale_axes(newton, noise);
    TRY(line_search(noisy, differences->noise[INNER]));
    bool stuck = state->line_search_gained == 0 && !rescaled;
    *factor = stuck ? fmax(pow(noise / MAX_EIGENVALUE_NOISE, 2), 3) : 1;
    if (stuck && (min_eigenvalue + noise < 0.25 || (step == MIN_STEP && noise < 0.25))) {
        state->status = NEWTON_FLAT;
        state->flat_unknown = newton_dominant_coordinate(newton, 0);
    }
    return STATUS_OK;
}

Status noisy_newton_iterate(NoisyNewton noisy) {
    NoisyNewtonState *state = noisy.state;
    size_t size = (size_t)noisy.newton->size;
    SCOPED_ARENA(arena);
    Differences differences = {0};
    double factor = 1;
    state->line_search_gained = 0;
    state->location_error = state->direction_error = INFINITY;
    TRY(measure(&arena, noisy, full_plan(noisy), &differences));
    if (differences.finite)
        TRY(advance(noisy, &differences, &factor));
    else if (state->difference_step > MIN_STEP)
        state->difference_step = fmax(state->difference_step / 2, MIN_STEP);
    else
        scale_doubles(noisy.newton->axis, 0.3, size * size);
    if (state->status != NEWTON_RUNNING)
        return STATUS_OK;
    /* Once the maximum is found, an iteration may spend only half of what remains, to leave enough
     * for the sds. An iteration with far less effort than is needed is not worth its cost. */
    bool found = state->location_error < MAX_LOCATION_ERROR;
    double affordable =
        (state->budget - state->spent) / cost_of(noisy, full_plan(noisy)) / (found ? 2 : 1);
    if (factor > 0 && affordable >= fmax(factor / 3, 1) && ++state->iterations < MAX_ITERATIONS)
        raise_effort(state, fmin(fmin(factor, affordable), 10), differences.noise[INNER]);
    else
        state->status = found                           ? NEWTON_CONVERGED
                        : state->line_search_gained > 0 ? NEWTON_UNFINISHED
                                                        : NEWTON_TOO_NOISY;
    return STATUS_OK;
}

/* Sets direction[unknowns] to the unknown's column of the covariance, scaled to one sd. */
static void profile_direction(const Newton *newton, int unknown, double *direction) {
    size_t size = (size_t)newton->size;
    clear_doubles(direction, size);
    for (int k = 0; k < newton->size; k++)
        add_doubles(direction, NK_CELL(newton->axis, k, size, unknown),
                    NK_ROW(newton->axis, k, size), size);
    scale_doubles(direction, 1 / sqrt(direction[unknown]), size);
}

/* Measures the information along a profile direction. Sets *information if that is accurate enough,
 * and otherwise revises *plan for another try. */
static Status try_profile(NoisyNewton noisy, DifferencePlan *plan, double other_error,
                          double *information) {
    SCOPED_ARENA(arena);
    Differences differences;
    TRY(measure(&arena, noisy, *plan, &differences));
    double step = plan->step;
    double extrapolated = differences.derivatives[INNER][1] + extrapolation_of(&differences, 1);
    double divisor = 2 * fmax(extrapolated, 0.5); /* turns an error into a fraction of the sd */
    double noise = hessian_noise_of(&differences, step, 4 / 3.0) / divisor;
    double extrapolation = fabs(extrapolation_of(&differences, 1)) / divisor;
    double bias_allowance = SD_TOLERANCE - NOISE_WEIGHT * hypot(noise, other_error);
    if (differences.finite && extrapolated > 0.5 && noise < 1.25 * TARGET_SD_NOISE &&
        BIAS_WEIGHT * extrapolation * extrapolation <= bias_allowance) {
        *information = extrapolated;
        return STATUS_OK;
    }
    if (!differences.finite || extrapolation - noise / 2 > TARGET_EXTRAPOLATION) {
        plan->step *=
            differences.finite ? fmax(sqrt(0.8 * TARGET_EXTRAPOLATION / extrapolation), 0.5) : 0.5;
        noisy.state->far_from_quadratic = plan->step < FIRST_STEP;
    }
    if (differences.finite)
        plan->replicates =
            ceil(plan->replicates *
                 fmax(pow(step / plan->step, 4) * pow(noise / TARGET_SD_NOISE, 2), 1.5));
    return STATUS_OK;
}

Status noisy_newton_sd(NoisyNewton noisy, int unknown, double *sd) {
    enum { TRIES = 5 };
    const NoisyNewtonState *state = noisy.state;
    double direction[PROBLEM_MAX_UNKNOWNS];
    profile_direction(noisy.newton, unknown, direction);
    DifferencePlan plan = {1, direction, fmin(1.4 * state->difference_step, MAX_STEP),
                           state->replicates};
    double other_error = hypot(SD_SENSITIVITY * state->location_error, state->direction_error / 2);
    /* One unknown may take twice its equal part of the remaining budget. */
    double limit = state->spent +
                   (state->budget - state->spent) * fmin(2.0 / (noisy.newton->size - unknown), 1);
    bool possible = NOISE_WEIGHT * hypot(other_error, TARGET_SD_NOISE / 2) < SD_TOLERANCE;
    double information = NAN;
    for (int i = 0; i < TRIES && possible && isnan(information) &&
                    state->spent + cost_of(noisy, plan) <= limit;
         i++) {
        TRY(try_profile(noisy, &plan, other_error, &information));
    }
    *sd = (1 + state->direction_error) * direction[unknown] / sqrt(information);
    return STATUS_OK;
}
