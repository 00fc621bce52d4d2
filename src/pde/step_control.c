/* Chooses each window's length and step. The MAP trajectory is biased towards smooth, small
 * solutions, the more so the longer the window, so it is checked against the predictor. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* The bias leaves out a window's last END_STEPS. Up to MAX_DECAY_HALVINGS, a field that has decayed
 * is judged by its present magnitude. */
enum { END_EFFECT = 3, SHALLOW_LEVEL = 4 };

/* Limits on the discrepancy between the mean and the predictor, relative to each field's range.
 * MAX_BIAS is shared among all windows, and a window that exceeds its part is shortened. If a short
 * window exceeds MAX_DISCREPANCY, the step is halved. */
static const double BIAS_ALLOWED = 5e-3;
static const double GAP_ALLOWED = 1e-2;

static const double LARGEST_VALUE = 1e100;

typedef struct {
    int steps; /* 0 if the predictor could not take one */
    bool can_shorten;
    Descent descent;
    double gap, bias; /* `bias` is relative to the window's part of MAX_BIAS */
    double plain_gap; /* relative to each field's whole range, even if it has decayed */
} Attempt;

static void rescale(const Solver *solver, double *states, int count, int halvings) {
    int parts = solver->window->process.parts;
    size_t size = (size_t)solver->window->mesh->size;
    for (int i = 0; i < count * parts; i++)
        scale_doubles(NK_ROW(states, i, size), ldexp(1, -halvings * (i % parts)), size);
}

static void halve_step(Solver *solver, int halvings) {
    solver->tally.level += halvings;
    rescale(solver, solver->edge_mean, 1, halvings);
    rescale(solver, solver->edge_bias, 1, halvings);
    rescale(solver, solver->edge_samples, solver->samples, halvings);
    rescale(solver, solver->edge_root, spread_inherited(solver), halvings);
}

static bool can_double_step(const Solver *solver) {
    return solver->tally.level > 0 &&
           fmod(ldexp(solver->tally.at, (int)solver->tally.level), 2) == 0;
}

static int steps_to_try(const Solver *solver) {
    double left = ldexp(solver->plan.steps - solver->tally.at, (int)solver->tally.level);
    double length = solver->tally.length;
    if (solver->plan.window > 0)
        return (int)fmin(left, solver->plan.window);
    if (solver->tally.level > 0)
        return (int)fmin(left, plan_short_window(&solver->plan) - !can_double_step(solver));
    return (int)ceil(left / ceil(left / length));
}

static void measure_gaps(const Solver *solver, Attempt *attempt) {
    const Window *window = solver->window;
    attempt->gap = attempt->plain_gap = attempt->bias = 0;
    bool local = solver->tally.level <= SHALLOW_LEVEL && solver->tally.lenient == 0;
    for (int step = 1; step <= window->steps; step++) {
        const double *mean = NK_ROW(solver->mean, step, window_state_length(window));
        const double *swept = NK_ROW(solver->swept, step, window->mesh->size);
        double gap = sweep_distance(solver->sweep, mean, swept);
        attempt->plain_gap = fmax(attempt->plain_gap, gap);
        attempt->gap = fmax(attempt->gap,
                            local ? sweep_local_distance(solver->sweep, step, mean, swept) : gap);
        attempt->bias = step + END_EFFECT <= window->steps ? attempt->gap : attempt->bias;
    }
    double share =
        (timeline_position(solver, window->steps) - solver->tally.at) / solver->plan.steps;
    attempt->gap = comm_allreduce_max(attempt->gap);
    attempt->plain_gap = comm_allreduce_max(attempt->plain_gap);
    attempt->bias = comm_allreduce_max(attempt->bias) / (share * BIAS_ALLOWED);
}

static bool agrees(const Attempt *attempt, double slack) {
    return attempt->gap <= slack * GAP_ALLOWED && (attempt->bias <= slack || !attempt->can_shorten);
}

static Attempt attempt_window(Solver *solver) {
    Window *window = solver->window;
    Sweep *sweep = solver->sweep;
    timeline_open(solver, steps_to_try(solver));
    copy_doubles(solver->mean, solver->edge_mean, window_state_length(window));
    copy_doubles(sweep->extent, solver->edge_extent, 2 * (size_t)window->mesh->fields);
    if (solver->tally.at == 0)
        start_derivatives(solver);
    /* A field that a switch starts from rest is never smooth relative to its own range. */
    sweep->least_size = solver->tally.level >= DEEP_LEVEL ? solver->foreseen : NULL;
    Attempt attempt = {comm_allreduce_min(sweep_run(sweep, solver->mean)),
                       .descent.state = UNSETTLED};
    /* A solution that runs away inflates the ranges, so shorten the window until they are
     * consistent. */
    for (int before = 0; attempt.steps != before;) {
        before = attempt.steps;
        sweep_measure(sweep, attempt.steps);
        if (solver->plan.window == 0)
            attempt.steps = comm_allreduce_min(sweep_steps_before_growth(sweep, attempt.steps));
    }
    for (int i = 0; solver->tally.level == 0 && i < window->mesh->fields; i++)
        solver->foreseen[i] = 1e-2 * sweep->size[i];
    if (attempt.steps == 0)
        return attempt;
    window->steps = attempt.steps;
    attempt.can_shorten =
        solver->plan.window == 0 && attempt.steps > plan_short_window(&solver->plan);
    attempt.descent = settle_begin(solver);
    /* Most of the discrepancy shows after one step, and more steps would cost factorisations. */
    if (attempt.descent.state <= SETTLING)
        measure_gaps(solver, &attempt);
    if (!agrees(&attempt, 1.5))
        return attempt;
    settle_finish(solver, &attempt.descent);
    if (attempt.descent.state == SETTLED)
        measure_gaps(solver, &attempt);
    return attempt;
}

/* The max norm of one part of the window's first state. Sets *name to the field that attains it. */
static double largest_at_start(const Solver *solver, int part, const char **name) {
    const Mesh *mesh = solver->window->mesh;
    double *largest = solver->sweep->by_field;
    int field = 0;
    mesh_largest(mesh, NK_ROW(solver->mean, part, mesh->size), NULL, largest);
    for (int i = 0; i < mesh->fields; i++)
        field = largest[i] > largest[field] ? i : field;
    *name = solver->equation->model->state.elements.name[field];
    return comm_allreduce_max(largest[field]);
}

static Status blow_up(const Solver *solver) {
    const char *name = NULL;
    double value = largest_at_start(solver, 0, &name);
    return FAILED(NOWHERE,
                  "the solution blows up near t = %.4g, where '%s' has reached a size of %.3g; set "
                  "time.end before that, or check the model's signs",
                  solver->window->start, name, value);
}

static Status give_up(const Solver *solver, Attempt attempt) {
    const char *name = NULL;
    double time = solver->window->start;
    double speeding = largest_at_start(solver, 1, &name) / solver->window->step /
                      (solver->tally.calm_rate > 0 ? solver->tally.calm_rate : INFINITY);
    bool faulty = attempt.steps == 0 && solver->sweep->fault[0];
    if (speeding > (faulty ? 1e4 : 1e2))
        return blow_up(solver);
    if (faulty) {
        error_replace(solver->sweep->fault);
        return STATUS_FAILED;
    }
    const char *remedy = solver->plan.window > 0
                             ? "lower or remove solve.window, or lower time.step"
                             : "lower time.step";
    if (attempt.gap > GAP_ALLOWED)
        return FAILED(
            NOWHERE,
            "not converged after t = %.6g: the estimate is %.3g%% from an implicit sweep, "
            "so growth is being suppressed or the step is too long; %s",
            time, 100 * attempt.gap, remedy);
    if (attempt.descent.state == SETTLING)
        return FAILED(NOWHERE,
                      "not converged after t = %.6g in %d iterations; raise solve.iterations "
                      "or solve.tolerance, or %s",
                      time, solver->plan.iterations, remedy);
    return FAILED(NOWHERE, "not converged after t = %.6g: %s; %s%s", time,
                  attempt.steps == 0                      ? "no implicit step can be taken"
                  : attempt.descent.state == ROUTE_FAILED ? "the linear solve fails"
                                                          : "Gauss-Newton diverges",
                  remedy,
                  attempt.descent.state == ROUTE_FAILED
                      ? ", or try solve.order 2 or another solve.method"
                      : "");
}

static Status accept(Solver *solver, Attempt attempt) {
    const char *name = NULL;
    size_t fields = (size_t)solver->window->mesh->fields;
    if (largest_at_start(solver, 0, &name) > LARGEST_VALUE)
        return blow_up(solver);
    if (solver->tally.steps_taken > 256.0 * solver->plan.steps + 1e4)
        return FAILED(
            NOWHERE,
            "not converged: by t = %.6g the model has needed steps of %.3g and hundreds of "
            "times as many; lower time.step",
            solver->window->start, solver->window->step);
    copy_doubles(solver->edge_extent, NK_ROW(solver->sweep->extent, attempt.steps, 2 * fields),
                 2 * fields);
    solver->tally.steps = attempt.steps;
    solver->tally.gap = attempt.gap;
    solver->tally.length =
        fmin(fmax(attempt.steps * (attempt.bias < 0.3 ? 2 : 1), plan_short_window(&solver->plan)),
             solver->most_steps);
    solver->tally.iterations += attempt.descent.iterations;
    solver->tally.steps_taken += attempt.steps;
    solver->tally.deepest = fmax(solver->tally.deepest, solver->tally.level);
    solver->tally.worst_gap = fmax(solver->tally.worst_gap, attempt.gap);
    return STATUS_OK;
}

Status pace_window(Solver *solver) {
    for (;;) {
        const char *name = NULL;
        Attempt attempt = attempt_window(solver);
        if (solver->tally.level == 0)
            solver->tally.calm_rate = largest_at_start(solver, 1, &name) / solver->window->step;
        if (attempt.descent.state == SETTLED && agrees(&attempt, 1))
            return accept(solver, attempt);
        /* Shorter steps are no remedy for too few iterations. */
        bool slow = attempt.descent.state == SETTLING && agrees(&attempt, 1) &&
                    attempt.descent.moved < 1e-3;
        if (attempt.can_shorten)
            solver->tally.length = fmax(ceil(attempt.steps / fmin(fmax(sqrt(attempt.bias), 2), 8)),
                                        plan_short_window(&solver->plan));
        else if (attempt.gap > GAP_ALLOWED && attempt.plain_gap <= GAP_ALLOWED &&
                 (solver->plan.window > 0 ||
                  solver->tally.level >= fmin(SHALLOW_LEVEL, solver->plan.refinements)))
            solver->tally.lenient = 1;
        else if (solver->plan.window > 0 || slow || solver->tally.level >= solver->plan.refinements)
            return give_up(solver, attempt);
        else
            halve_step(solver, 1);
    }
}

void pace_onward(Solver *solver) {
    if (can_double_step(solver) && solver->tally.gap < GAP_ALLOWED / 16)
        halve_step(solver, -1);
}
