/* Chooses each window's length and step. The MAP trajectory is biased towards smooth, small
 * solutions, the more so the longer the window, so it is checked against the predictor. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* The bias leaves out a window's last END_STEPS. Up to MAX_DECAY_HALVINGS, a field that has decayed
 * is judged by its present magnitude. */
enum { END_STEPS = 3, MAX_DECAY_HALVINGS = 4 };

/* Limits on the discrepancy between the mean and the predictor, relative to each field's range.
 * MAX_BIAS is shared among all windows, and a window that exceeds its part is shortened. If a short
 * window exceeds MAX_DISCREPANCY, the step is halved. */
static const double MAX_BIAS = 5e-3;
static const double MAX_DISCREPANCY = 1e-2;

static const double BLOW_UP_VALUE = 1e100;

typedef struct {
    int steps; /* 0 if the predictor could not take one */
    bool can_shorten;
    GaussNewton newton;
    double discrepancy, bias; /* `bias` is relative to the window's part of MAX_BIAS */
    double range_discrepancy; /* relative to each field's whole range, even if it has decayed */
} Attempt;

static void rescale(const Solver *solver, double *states, int count, int halvings) {
    int parts = solver->window->process.parts;
    size_t size = (size_t)solver->window->mesh->size;
    for (int i = 0; i < count * parts; i++)
        scale_doubles(NK_ROW(states, i, size), ldexp(1, -halvings * (i % parts)), size);
}

static void halve_step(Solver *solver, int halvings) {
    solver->state.halvings += halvings;
    rescale(solver, solver->start_mean, 1, halvings);
    rescale(solver, solver->start_grid_error, 1, halvings);
    rescale(solver, solver->start_samples, solver->samples, halvings);
    rescale(solver, solver->start_factor, perturbation_inherited_columns(solver), halvings);
}

static bool can_double_step(const Solver *solver) {
    return solver->state.halvings > 0 &&
           fmod(ldexp(solver->state.elapsed, (int)solver->state.halvings), 2) == 0;
}

static int steps_to_try(const Solver *solver) {
    double remaining =
        ldexp(solver->plan.steps - solver->state.elapsed, (int)solver->state.halvings);
    double length = solver->state.next_steps;
    if (solver->plan.window > 0)
        return (int)fmin(remaining, solver->plan.window);
    if (solver->state.halvings > 0)
        return (int)fmin(remaining, plan_min_window(&solver->plan) - !can_double_step(solver));
    return (int)ceil(remaining / ceil(remaining / length));
}

static void measure_discrepancy(const Solver *solver, Attempt *attempt) {
    const Window *window = solver->window;
    attempt->discrepancy = attempt->range_discrepancy = attempt->bias = 0;
    bool local = solver->state.halvings <= MAX_DECAY_HALVINGS && solver->state.ignore_decay == 0;
    for (int step = 1; step <= window->steps; step++) {
        const double *mean = NK_ROW(solver->mean, step, window_state_length(window));
        const double *predicted = NK_ROW(solver->predicted, step, window->mesh->size);
        double discrepancy = predictor_distance(solver->predictor, mean, predicted);
        attempt->range_discrepancy = fmax(attempt->range_discrepancy, discrepancy);
        attempt->discrepancy =
            fmax(attempt->discrepancy,
                 local ? predictor_local_distance(solver->predictor, step, mean, predicted)
                       : discrepancy);
        attempt->bias = step + END_STEPS <= window->steps ? attempt->discrepancy : attempt->bias;
    }
    double run_fraction =
        (timeline_elapsed(solver, window->steps) - solver->state.elapsed) / solver->plan.steps;
    attempt->discrepancy = comm_allreduce_max(attempt->discrepancy);
    attempt->range_discrepancy = comm_allreduce_max(attempt->range_discrepancy);
    attempt->bias = comm_allreduce_max(attempt->bias) / (run_fraction * MAX_BIAS);
}

static bool agrees(const Attempt *attempt, double slack) {
    return attempt->discrepancy <= slack * MAX_DISCREPANCY &&
           (attempt->bias <= slack || !attempt->can_shorten);
}

static Attempt attempt_window(Solver *solver) {
    Window *window = solver->window;
    Predictor *predictor = solver->predictor;
    timeline_open(solver, steps_to_try(solver));
    copy_doubles(solver->mean, solver->start_mean, window_state_length(window));
    copy_doubles(predictor->extent, solver->start_extent, 2 * (size_t)window->mesh->fields);
    if (solver->state.elapsed == 0)
        start_derivatives(solver);
    /* A field that a switch starts from rest is never smooth relative to its own range. */
    predictor->min_range =
        solver->state.halvings >= DISCONTINUITY_HALVINGS ? solver->min_range : NULL;
    Attempt attempt = {comm_allreduce_min(predictor_run(predictor, solver->mean)),
                       .newton.status = GN_DIVERGED};
    /* A solution that runs away inflates the ranges, so shorten the window until they are
     * consistent. */
    for (int previous = 0; attempt.steps != previous;) {
        previous = attempt.steps;
        predictor_set_ranges(predictor, attempt.steps);
        if (solver->plan.window == 0)
            attempt.steps =
                comm_allreduce_min(predictor_steps_before_growth(predictor, attempt.steps));
    }
    for (int i = 0; solver->state.halvings == 0 && i < window->mesh->fields; i++)
        solver->min_range[i] = 1e-2 * predictor->range[i];
    if (attempt.steps == 0)
        return attempt;
    window->steps = attempt.steps;
    attempt.can_shorten =
        solver->plan.window == 0 && attempt.steps > plan_min_window(&solver->plan);
    attempt.newton = gauss_newton_begin(solver);
    /* Most of the discrepancy shows after one step, and more steps would cost factorisations. */
    if (attempt.newton.status <= GN_ITERATING)
        measure_discrepancy(solver, &attempt);
    if (!agrees(&attempt, 1.5))
        return attempt;
    gauss_newton_finish(solver, &attempt.newton);
    if (attempt.newton.status == GN_CONVERGED)
        measure_discrepancy(solver, &attempt);
    return attempt;
}

/* The max norm of one part of the window's first state. Sets *name to the field that attains it. */
static double max_norm_at_start(const Solver *solver, int part, const char **name) {
    const Mesh *mesh = solver->window->mesh;
    double *norm = solver->predictor->scratch;
    int field = 0;
    mesh_max_norms(mesh, NK_ROW(solver->mean, part, mesh->size), NULL, norm);
    for (int i = 0; i < mesh->fields; i++)
        field = norm[i] > norm[field] ? i : field;
    *name = solver->equation->model->state.elements.name[field];
    return comm_allreduce_max(norm[field]);
}

static Status report_blow_up(const Solver *solver) {
    const char *name = NULL;
    double value = max_norm_at_start(solver, 0, &name);
    return FAILED(NOWHERE,
                  "the solution blows up near t = %.4g, where '%s' has reached a size of %.3g; set "
                  "time.end before that, or check the model's signs",
                  solver->window->start, name, value);
}

static Status report_failure(const Solver *solver, Attempt attempt) {
    const char *name = NULL;
    double time = solver->window->start;
    double rate_growth =
        max_norm_at_start(solver, 1, &name) / solver->window->step /
        (solver->state.reference_rate > 0 ? solver->state.reference_rate : INFINITY);
    bool faulty = attempt.steps == 0 && solver->predictor->fault[0];
    if (rate_growth > (faulty ? 1e4 : 1e2))
        return report_blow_up(solver);
    if (faulty) {
        error_replace(solver->predictor->fault);
        return STATUS_FAILED;
    }
    const char *remedy = solver->plan.window > 0
                             ? "lower or remove solve.window, or lower time.step"
                             : "lower time.step";
    if (attempt.discrepancy > MAX_DISCREPANCY)
        return FAILED(
            NOWHERE,
            "not converged after t = %.6g: the estimate is %.3g%% from an implicit sweep, "
            "so growth is being suppressed or the step is too long; %s",
            time, 100 * attempt.discrepancy, remedy);
    if (attempt.newton.status == GN_ITERATING)
        return FAILED(NOWHERE,
                      "not converged after t = %.6g in %d iterations; raise solve.iterations "
                      "or solve.tolerance, or %s",
                      time, solver->plan.iterations, remedy);
    return FAILED(NOWHERE, "not converged after t = %.6g: %s; %s%s", time,
                  attempt.steps == 0                         ? "no implicit step can be taken"
                  : attempt.newton.status == GN_SOLVE_FAILED ? "the linear solve fails"
                                                             : "Gauss-Newton diverges",
                  remedy,
                  attempt.newton.status == GN_SOLVE_FAILED
                      ? ", or try solve.order 2 or another solve.method"
                      : "");
}

static Status accept(Solver *solver, Attempt attempt) {
    const char *name = NULL;
    size_t fields = (size_t)solver->window->mesh->fields;
    if (max_norm_at_start(solver, 0, &name) > BLOW_UP_VALUE)
        return report_blow_up(solver);
    if (solver->state.steps_taken > 256.0 * solver->plan.steps + 1e4)
        return FAILED(
            NOWHERE,
            "not converged: by t = %.6g the model has needed steps of %.3g and hundreds of "
            "times as many; lower time.step",
            solver->window->start, solver->window->step);
    copy_doubles(solver->start_extent, NK_ROW(solver->predictor->extent, attempt.steps, 2 * fields),
                 2 * fields);
    solver->state.pending_steps = attempt.steps;
    solver->state.discrepancy = attempt.discrepancy;
    solver->state.next_steps =
        fmin(fmax(attempt.steps * (attempt.bias < 0.3 ? 2 : 1), plan_min_window(&solver->plan)),
             solver->max_steps);
    solver->state.iterations += attempt.newton.iterations;
    solver->state.steps_taken += attempt.steps;
    solver->state.max_halvings = fmax(solver->state.max_halvings, solver->state.halvings);
    solver->state.max_discrepancy = fmax(solver->state.max_discrepancy, attempt.discrepancy);
    return STATUS_OK;
}

Status step_control_find_window(Solver *solver) {
    for (;;) {
        const char *name = NULL;
        Attempt attempt = attempt_window(solver);
        if (solver->state.halvings == 0)
            solver->state.reference_rate =
                max_norm_at_start(solver, 1, &name) / solver->window->step;
        if (attempt.newton.status == GN_CONVERGED && agrees(&attempt, 1))
            return accept(solver, attempt);
        /* Shorter steps are no remedy for too few iterations. */
        bool slow = attempt.newton.status == GN_ITERATING && agrees(&attempt, 1) &&
                    attempt.newton.step_norm < 1e-3;
        if (attempt.can_shorten)
            solver->state.next_steps =
                fmax(ceil(attempt.steps / fmin(fmax(sqrt(attempt.bias), 2), 8)),
                     plan_min_window(&solver->plan));
        else if (attempt.discrepancy > MAX_DISCREPANCY &&
                 attempt.range_discrepancy <= MAX_DISCREPANCY &&
                 (solver->plan.window > 0 ||
                  solver->state.halvings >= fmin(MAX_DECAY_HALVINGS, solver->plan.refinements)))
            solver->state.ignore_decay = 1;
        else if (solver->plan.window > 0 || slow ||
                 solver->state.halvings >= solver->plan.refinements)
            return report_failure(solver, attempt);
        else
            halve_step(solver, 1);
    }
}

void step_control_next(Solver *solver) {
    if (can_double_step(solver) && solver->state.discrepancy < MAX_DISCREPANCY / 16)
        halve_step(solver, -1);
}
