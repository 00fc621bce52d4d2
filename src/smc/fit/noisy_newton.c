#include "smc/fit/noisy_newton.h"

#include "kernel/linalg/algebra.h"
#include "smc/fit/optimum.h"

/* An sd is reported if (NOISE_WEIGHT x its standard error) + its bias, both relative to it, is at
 * most SD_TOLERANCE. The bias is the next term of the extrapolated series, and is taken as
 * BIAS_WEIGHT x the square of the extrapolation. In common models that factor is 1 to 3. */
static const double SD_TOLERANCE = 0.1;
static const double NOISE_WEIGHT = 2.5;
static const double BIAS_WEIGHT = 4;
static const double WANTED_SD_NOISE = 0.022;

/* The fraction by which an sd is assumed to change when the parameters move by one sd. */
static const double SKEW = 0.25;

/* The size of an extrapolation is the fraction by which it changes an sd. The step aims at the
 * target, and is shortened above the maximum. Above the last limit, the log likelihood is not
 * treated as quadratic at all. */
static const double WANTED_EXTRAPOLATION = 0.06;
static const double MAX_EXTRAPOLATION = 0.1;
static const double WILD_EXTRAPOLATION = 0.3;

/* A peak can be told from a plateau once the noise in the extreme eigenvalues is below this. */
static const double RESOLVED_CURVATURE = 0.6;

static const double FIRST_STEP = 1;
static const double MIN_STEP = 0.25;
static const double MAX_STEP = 2;

/* The iterations end when both targets are met. Above MAX_LOCATION_ERROR, no maximum has been
 * found. */
static const double WANTED_LOCATION_ERROR = 0.06;
static const double WANTED_DIRECTION_ERROR = 0.04;
static const double MAX_LOCATION_ERROR = 0.25;

/* The first iteration takes this fraction of the budget, within these limits on its replicates. */
static const double FIRST_SHARE = 0.005;
enum { MIN_REPLICATES = 16, MAX_FIRST_REPLICATES = 64 };

enum { MIN_PARTICLES = 256, MIN_ITERATIONS = 6, MAX_ITERATIONS = 40 };

/* The outer stencil has little weight in the extrapolation and the centre has much, so their
 * replicates are divided and multiplied by these factors. */
enum { INNER, OUTER, STENCILS };
enum { CENTRE_EFFORT = 2, OUTER_SAVING = 4 };

/* Differences along axis[size][unknowns], with `replicates` filters at each inner point. */
typedef struct {
    int size;
    const double *axis;
    double step, replicates;
} Design;

typedef struct {
    double centre;                 /* the log likelihood at the stencils' centre */
    double *derivatives[STENCILS]; /* [size + 1][size] the gradient, then minus the Hessian */
    double noise[STENCILS];        /* the rms standard error of a log likelihood */
    bool finite;
} Differences;

static double cost_of(NoisyNewton newton, Design design) {
    double points = (stencil_points(design.size) - 1) * (1 + 1.0 / OUTER_SAVING) + CENTRE_EFFORT;
    return points * design.replicates * newton.state->particles *
           time_series_moves(newton.inference->record);
}

static Design full_design(NoisyNewton newton) {
    return (Design){newton.climb->size, newton.climb->axis, newton.state->step,
                    newton.state->replicates};
}

void noisy_newton_start(NoisyNewton newton, int particles, double budget) {
    NoisyNewtonState *state = newton.state;
    *state = (NoisyNewtonState){
        .step = FIRST_STEP, .particles = fmax(particles, MIN_PARTICLES), .replicates = 1};
    double affordable = floor(FIRST_SHARE * budget / cost_of(newton, full_design(newton)));
    state->replicates = fmax(fmin(affordable, MAX_FIRST_REPLICATES), MIN_REPLICATES);
    state->budget = fmax(budget, MIN_ITERATIONS * cost_of(newton, full_design(newton)));
}

static Status measure_stencil(Arena *arena, NoisyNewton newton, Design design, int which,
                              Differences *differences) {
    size_t unknowns = (size_t)newton.climb->size;
    int points = stencil_points(design.size);
    double step[PROBLEM_MAX_UNKNOWNS];
    double origin[PROBLEM_MAX_UNKNOWNS] = {0};
    double along[PROBLEM_MAX_UNKNOWNS];
    nk_fill(step, design.step * (1 + which), design.size);
    double *point = ARENA_NEW(arena, double, (size_t)points *unknowns);
    for (int i = 1; i < points; i++) {
        stencil_point(design.size, origin, step, i, along);
        copy_doubles(NK_ROW(point, i, unknowns), newton.position, unknowns);
        for (int k = 0; k < design.size; k++)
            add_doubles(NK_ROW(point, i, unknowns), along[k], NK_ROW(design.axis, k, unknowns),
                        unknowns);
    }
    LogMean *mean = ARENA_NEW(arena, LogMean, points);
    int replicates = (int)(design.replicates / (which == OUTER ? OUTER_SAVING : 1));
    TRY(likelihood_mean(
        newton.inference,
        (Trials){point + unknowns, points - 1, (int)newton.state->particles, replicates, 0},
        mean + 1));
    double *height = ARENA_NEW(arena, double, points);
    double variance = 0;
    height[0] = differences->centre;
    for (int i = 1; i < points; i++) {
        height[i] = mean[i].value;
        variance += pow(fmin(mean[i].standard_error, 10), 2) / (points - 1);
        differences->finite &= isfinite(height[i] + height[0]) != 0;
    }
    double *derivatives = ARENA_NEW(arena, double, (design.size + 1) * design.size);
    stencil_slope(design.size, step, height, 1, derivatives);
    stencil_information(design.size, step, height, derivatives + design.size);
    differences->derivatives[which] = derivatives;
    differences->noise[which] = sqrt(variance);
    return STATUS_OK;
}

static Status measure(Arena *arena, NoisyNewton newton, Design design, Differences *differences) {
    LogMean centre;
    TRY(likelihood_mean(newton.inference,
                        (Trials){newton.position, 1, (int)newton.state->particles,
                                 CENTRE_EFFORT * (int)design.replicates, 0},
                        &centre));
    *differences = (Differences){centre.value, .finite = true};
    newton.state->spent += cost_of(newton, design);
    TRY(measure_stencil(arena, newton, design, INNER, differences));
    return measure_stencil(arena, newton, design, OUTER, differences);
}

/* What the extrapolation adds to one of the inner stencil's derivatives. */
static double extrapolation_of(const Differences *differences, int index) {
    return (differences->derivatives[INNER][index] - differences->derivatives[OUTER][index]) / 3;
}

/* The standard error of a second derivative along an axis, which combines the inner stencil's with
 * `inner_weight` and the outer stencil's with a weight of -1/3. */
static double curvature_noise(const Differences *differences, double step, double inner_weight) {
    double inner = pow(differences->noise[INNER], 2);
    double outer = pow(differences->noise[OUTER], 2);
    double outer_weight = 1 / 3.0 / 4;
    return sqrt(2 * inner_weight * inner_weight * inner + 2 * outer_weight * outer_weight * outer +
                4 * pow(inner_weight - outer_weight, 2) * inner / CENTRE_EFFORT) /
           (step * step);
}

/* How far the log likelihood is from quadratic: bounds, given the noise, on the rms extrapolation
 * of the sds. */
typedef struct {
    double least, most;
} Extrapolation;

static Extrapolation bound_extrapolation(const Differences *differences, Design design) {
    double squares = 0;
    for (int i = 0; i < (design.size + 1) * design.size; i++)
        squares += pow(extrapolation_of(differences, i) * (i < design.size ? SKEW : 0.5), 2);
    double size = sqrt(squares / design.size);
    double noise = sqrt(design.size) * curvature_noise(differences, design.step, 1 / 3.0) / 2;
    double margin = 1 + 1.0 / design.size;
    return (Extrapolation){sqrt(fmax(size * size - pow(margin * noise, 2), 0)), size + noise};
}

/* The extrapolation grows as the square of the step. */
static double next_step(double step, Extrapolation extrapolation) {
    double factor = extrapolation.least > MAX_EXTRAPOLATION
                        ? fmax(sqrt(WANTED_EXTRAPOLATION / extrapolation.least), 0.6)
                        : fmax(fmin(sqrt(WANTED_EXTRAPOLATION / extrapolation.most), 1.4), 1);
    return fmax(fmin(factor * step, MAX_STEP), MIN_STEP);
}

/* Multiplies particles x replicates by `factor`. The particles grow first, while the log
 * likelihood's variance is large enough to skew the mean of the replicates. */
static void raise_effort(NoisyNewtonState *state, double factor, double noise) {
    double effort = factor * state->particles * state->replicates;
    double variance = noise * noise * state->replicates;
    if (variance > 0.6)
        state->particles = whole_vectors(
            fmax(fmin(state->particles * fmin(variance / 0.3, factor), MAX_TUNED_PARTICLES),
                 state->particles));
    state->replicates = fmax(ceil(effort / state->particles), MIN_REPLICATES);
}

/* Far from the maximum, a step is taken only if its gain clearly exceeds the noise. */
static Status search_line(NoisyNewton newton, double noise) {
    Newton *climb = newton.climb;
    NoisyNewtonState *state = newton.state;
    double trial[PROBLEM_MAX_UNKNOWNS];
    Landscape landscape = {newton.inference, (int)state->particles, (int)state->replicates};
    copy_doubles(trial, newton.position, (size_t)climb->size);
    TRY(climb_step(climb, summit_surface(&landscape), trial));
    state->spent += CLIMB_RUNGS * state->particles * state->replicates *
                    time_series_moves(newton.inference->record);
    state->moved_far = climb->gain > 2.5 * noise;
    if (state->moved_far > 0)
        copy_doubles(newton.position, trial, (size_t)climb->size);
    return STATUS_OK;
}

/* Rescales the axes towards one sd, but only as far as the noise in the eigenvalues justifies.
 * Returns whether any changed much. */
static bool rescale_axes(const Newton *climb, double noise) {
    for (int k = 0; k < climb->size; k++) {
        double own = fabs(climb->curvature[k]);
        climb->curvature[k] = fmax(fmin(own + noise / 4, 1), own - noise / 2);
    }
    return climb_stretch(climb, 3);
}

/* The length of Newton's step in sds, as an rms over the axes. */
static double newton_distance(const Newton *climb) {
    double squares = 0;
    for (int k = 0; k < climb->size; k++)
        squares += pow(climb->slope[k], 2) / climb->curvature[k];
    return sqrt(squares / climb->size);
}

/* Near the maximum: takes Newton's step, and makes the axes exactly one sd long. Returns the factor
 * by which the next iteration's effort should grow, or 0 if no more iterations are needed. */
static double step_to_maximum(NoisyNewton newton, const Differences *differences, double step) {
    const Newton *climb = newton.climb;
    NoisyNewtonState *state = newton.state;
    size_t size = (size_t)climb->size;
    double distance = newton_distance(climb);
    double variance = 0; /* the mean over the axes, in units of their old lengths squared */
    for (int k = 0; k < climb->size; k++) {
        double *axis = NK_ROW(climb->axis, k, size);
        add_doubles(newton.position, climb->slope[k] / climb->curvature[k], axis, size);
        scale_doubles(axis, 1 / sqrt(climb->curvature[k]), size);
        variance += 1 / climb->curvature[k] / climb->size;
    }
    /* Each error has a part from noise, and a part that grows with the length of Newton's step. */
    double location_noise = differences->noise[INNER] * sqrt(variance) / step;
    double hessian_noise = 0.7 * variance * curvature_noise(differences, step, 4 / 3.0);
    double direction_noise = (climb->size - 1) * hessian_noise * hessian_noise / 2;
    state->location_error = hypot(location_noise, SKEW * distance * distance);
    state->direction_error = direction_noise + (climb->size - 1) * pow(SKEW * distance, 2);
    if (state->location_error <= WANTED_LOCATION_ERROR &&
        state->direction_error <= WANTED_DIRECTION_ERROR)
        return 0;
    double ratio = step / state->step;
    return fmax(fmax(pow(ratio * location_noise / (0.8 * WANTED_LOCATION_ERROR), 2),
                     pow(ratio, 4) * direction_noise / (0.6 * WANTED_DIRECTION_ERROR)),
                1);
}

/* Takes Newton's step near the maximum, and otherwise a line search. Sets *factor to the growth in
 * effort for the next iteration, or to 0 if none is needed. */
static Status advance(NoisyNewton newton, const Differences *differences, double *factor) {
    Newton *climb = newton.climb;
    NoisyNewtonState *state = newton.state;
    int size = climb->size;
    double step = state->step;
    Extrapolation extrapolation = bound_extrapolation(differences, full_design(newton));
    bool quadratic = extrapolation.least < WILD_EXTRAPOLATION;
    double *derivatives = differences->derivatives[INNER];
    for (int i = 0; quadratic && i < (size + 1) * size; i++)
        derivatives[i] += extrapolation_of(differences, i);
    climb_adopt(climb, differences->centre, derivatives);

    double least = climb->curvature[0];
    double most = climb->curvature[size - 1];
    /* The noise in the smallest and in the largest eigenvalue. */
    double noise = sqrt(size) * curvature_noise(differences, step, 4 / 3.0);
    bool suited = most < 3 + noise;
    state->step = suited ? next_step(step, extrapolation) : step;
    if (quadratic && suited && least > fmax(noise, 0.25) &&
        newton_distance(climb) < 1 / sqrt(size) + 2 * differences->noise[INNER] / step) {
        *factor = fmax(step_to_maximum(newton, differences, step), state->step < step);
        return STATUS_OK;
    }
    bool unsuited = rescale_axes(climb, noise);
    TRY(search_line(newton, differences->noise[INNER]));
    bool stuck = state->moved_far == 0 && !unsuited;
    *factor = stuck ? fmax(pow(noise / RESOLVED_CURVATURE, 2), 3) : 1;
    if (stuck && (least + noise < 0.25 || (step == MIN_STEP && noise < 0.25))) {
        state->status = NEWTON_FLAT;
        state->flat_unknown = climb_leader(climb, 0);
    }
    return STATUS_OK;
}

Status noisy_newton_iterate(NoisyNewton newton) {
    NoisyNewtonState *state = newton.state;
    size_t size = (size_t)newton.climb->size;
    Arena arena = {0};
    Differences differences = {0};
    double factor = 1;
    state->moved_far = 0;
    state->location_error = state->direction_error = INFINITY;
    Status status = measure(&arena, newton, full_design(newton), &differences);
    if (status == STATUS_OK && differences.finite)
        status = advance(newton, &differences, &factor);
    else if (state->step > MIN_STEP)
        state->step = fmax(state->step / 2, MIN_STEP);
    else
        scale_doubles(newton.climb->axis, 0.3, size * size);
    arena_release(&arena);
    TRY(status);
    if (state->status != NEWTON_RUNNING)
        return STATUS_OK;
    /* Once the maximum is found, an iteration may spend only half of what remains, to leave enough
     * for the sds. An iteration with far less effort than is needed is not worth its cost. */
    bool found = state->location_error < MAX_LOCATION_ERROR;
    double affordable =
        (state->budget - state->spent) / cost_of(newton, full_design(newton)) / (found ? 2 : 1);
    if (factor > 0 && affordable >= fmax(factor / 3, 1) && ++state->iterations < MAX_ITERATIONS)
        raise_effort(state, fmin(fmin(factor, affordable), 10), differences.noise[INNER]);
    else
        state->status = found                  ? NEWTON_CONVERGED
                        : state->moved_far > 0 ? NEWTON_UNFINISHED
                                               : NEWTON_TOO_NOISY;
    return STATUS_OK;
}

/* Sets direction[unknowns] to the unknown's column of the covariance, scaled to one sd. */
static void find_profile(const Newton *climb, int unknown, double *direction) {
    size_t size = (size_t)climb->size;
    clear_doubles(direction, size);
    for (int k = 0; k < climb->size; k++)
        add_doubles(direction, NK_CELL(climb->axis, k, size, unknown), NK_ROW(climb->axis, k, size),
                    size);
    scale_doubles(direction, 1 / sqrt(direction[unknown]), size);
}

/* Measures the information along a profile direction. Sets *information if that is accurate enough,
 * and otherwise revises *plan for another try. */
static Status try_profile(Arena *arena, NoisyNewton newton, Design *design, double other_error,
                          double *curvature) {
    Differences differences;
    TRY(measure(arena, newton, *design, &differences));
    double step = design->step;
    double extrapolated = differences.derivatives[INNER][1] + extrapolation_of(&differences, 1);
    double twice = 2 * fmax(extrapolated, 0.5); /* turns an error into a fraction of the sd */
    double noise = curvature_noise(&differences, step, 4 / 3.0) / twice;
    double extrapolation = fabs(extrapolation_of(&differences, 1)) / twice;
    double spare = SD_TOLERANCE - NOISE_WEIGHT * hypot(noise, other_error);
    if (differences.finite && extrapolated > 0.5 && noise < 1.25 * WANTED_SD_NOISE &&
        BIAS_WEIGHT * extrapolation * extrapolation <= spare) {
        *curvature = extrapolated;
        return STATUS_OK;
    }
    if (!differences.finite || extrapolation - noise / 2 > WANTED_EXTRAPOLATION) {
        design->step *=
            differences.finite ? fmax(sqrt(0.8 * WANTED_EXTRAPOLATION / extrapolation), 0.5) : 0.5;
        newton.state->far_from_quadratic = design->step < FIRST_STEP;
    }
    if (differences.finite)
        design->replicates =
            ceil(design->replicates *
                 fmax(pow(step / design->step, 4) * pow(noise / WANTED_SD_NOISE, 2), 1.5));
    return STATUS_OK;
}

Status noisy_newton_sd(NoisyNewton newton, int unknown, double *sd) {
    enum { TRIES = 5 };
    const NoisyNewtonState *state = newton.state;
    double direction[PROBLEM_MAX_UNKNOWNS];
    find_profile(newton.climb, unknown, direction);
    Design design = {1, direction, fmin(1.4 * state->step, MAX_STEP), state->replicates};
    double other_error = hypot(SKEW * state->location_error, state->direction_error / 2);
    /* One unknown may take twice its equal part of the remaining budget. */
    double limit = state->spent +
                   (state->budget - state->spent) * fmin(2.0 / (newton.climb->size - unknown), 1);
    bool possible = NOISE_WEIGHT * hypot(other_error, WANTED_SD_NOISE / 2) < SD_TOLERANCE;
    double curvature = NAN;
    for (int i = 0; i < TRIES && possible && isnan(curvature) &&
                    state->spent + cost_of(newton, design) <= limit;
         i++) {
        Arena arena = {0};
        Status status = try_profile(&arena, newton, &design, other_error, &curvature);
        arena_release(&arena);
        TRY(status);
    }
    *sd = (1 + state->direction_error) * direction[unknown] / sqrt(curvature);
    return STATUS_OK;
}
