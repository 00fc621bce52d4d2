#include "pde/solver.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/boundary.h"
#include "pde/stages.h"

#include <string.h>

/* The most paths that a dense solver takes at once. */
enum { WIDEST = 48 };

/* The limits keep the dense or sparse factors between about half a gigabyte and a few. */
int solver_most_steps(const SolvePlan *plan, int fields) {
    double unknowns = grid_nodes(&plan->grid) * fields;
    double block = unknowns * plan->order;
    double most = fmin(fmax(0x1p26 / (block * block), fmin(0x1p22 / unknowns, 64)), 16384);
    return (int)(plan->window > 0 ? fmin(plan->window, plan->steps)
                                  : fmax(fmin(most, plan->steps), plan_short_window(plan)));
}

static void place_probes(Solver *solver) {
    solver->probes_placed = 0;
    for (int i = 0; i < solver->plan.probes; i++) {
        Placed placed = {.index = i};
        if (timeline_place(solver, solver->plan.probe[i].time, &placed))
            solver->probe[solver->probes_placed++] = placed;
    }
}

static void record_mean(const Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    size_t length = window_state_length(window);
    for (int step = solver->tally.at > 0; step <= window->steps; step++) {
        int slot = timeline_slot(solver, step);
        if (slot < 0)
            continue;
        copy_doubles(solver_known(solver, KNOWN_MEAN, slot), NK_ROW(solver->mean, step, length),
                     size);
        double *bias = solver_known(solver, KNOWN_BIAS, slot);
        double *peak = solver_known(solver, KNOWN_PEAK, slot);
        if (spatial_is_compared(solver)) {
            for (size_t i = 0; i < size; i++)
                spatial_correct(bias + i, peak + i, NK_ROW(solver->bias, step, length)[i]);
        } else {
            copy_doubles(bias, NK_ROW(solver->bias, step, length), size);
            copy_doubles(peak, NK_ROW(solver->by_step, step, size), size);
        }
    }
    for (const Placed *probe = solver->probe; probe < solver->probe + solver->probes_placed;
         probe++)
        timeline_know(solver, probe, &solver->probe_gauge[probe->index],
                      solver_probe_known(solver, probe));
    copy_doubles(solver->edge_mean, NK_ROW(solver->mean, window->steps, length), length);
    copy_doubles(solver->edge_bias, NK_ROW(solver->bias, window->steps, length), length);
}

static Status begin(Solver *solver) {
    solver->tally.length = solver->most_steps;
    nk_fill(solver->edge_extent, -INFINITY, 2 * solver->window->mesh->fields);
    TRY(comm_agree(boundary_require_sound_initial(solver->equation, solver->plan.start)));
    equation_initial(solver->equation, solver->plan.start, solver->edge_mean);
    return comm_agree(equation_examine(solver->equation, solver->plan.start, solver->edge_mean));
}

/* Once the time-stepping error is measured, a pulse matters only to the grid error. */
static bool wants_test_in_time(const Solver *solver) {
    return solver->saved > 0 && solver->refined.pulsed == 0 &&
           (solver->refined.factor == 0 || solver->plan.spatial_error);
}

static Status find_mean(Solver *solver) {
    TRY(solver->tally.at == 0 ? begin(solver) : STATUS_OK);
    Status paced = pace_window(solver);
    TRY(comm_agree(jacobian_require_conditions(solver->window->jacobian, solver->window->slope,
                                               solver->window->steps + 1)));
    TRY(paced);
    TimeRoughness roughness = wants_test_in_time(solver) ? smoothness_in_time(solver) : TIME_SMOOTH;
    if (roughness == TIME_PULSED)
        solver->refined.pulsed = 1;
    TRY(spatial_estimate(solver));
    if (solver->refined.factor == 0 && roughness != TIME_SMOOTH)
        TRY(refinement_compare(solver, false));
    spatial_peaks(solver);
    TRY(measurements_take(solver));
    if (solver->window->rows > 0)
        spatial_peaks(solver);
    place_probes(solver);
    record_mean(solver);
    solver->factored = true;
    return STATUS_OK;
}

/* Rebuilds the factors, after a checkpoint that was made within a window. */
static Status take_up_window(Solver *solver) {
    timeline_open(solver, (int)solver->tally.steps);
    measurements_attach(solver);
    place_probes(solver);
    solver->factored = settle_factor(solver, false);
    return solver->factored
               ? STATUS_OK
               : FAILED(NOWHERE, "the checkpoint's window is singular; start again with --force");
}

/* Whether sd_time is too large for the linearisation, and so may be far too wide or too narrow. */
static bool is_wide_in_time(const Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    bool wide = false;
    for (int step = 1; step <= solver->window->steps; step++) {
        int slot = timeline_slot(solver, step);
        for (int i = 0; slot >= 0 && i < mesh->size; i++)
            wide |= sqrt(solver_known(solver, KNOWN_VARIANCE, slot)[i]) >
                    NONLINEAR_SHARE * solver_range(solver, i % mesh->fields);
    }
    return wide;
}

static Status close_window(Solver *solver) {
    TRY(spread_close(solver));
    if (solver->refined.factor == 0 && comm_any(is_wide_in_time(solver)))
        TRY(refinement_compare(solver, false));
    refinement_calibrate(solver);
    solver->tally.at = timeline_position(solver, solver->window->steps);
    solver->tally.measured += solver->window->rows;
    solver->tally.windows++;
    solver->tally.steps = solver->tally.columns = 0;
    pace_onward(solver);
    return STATUS_OK;
}

static Status advance(Solver *solver) {
    if (solver->tally.steps == 0)
        return find_mean(solver);
    TRY(solver->factored ? STATUS_OK : take_up_window(solver));
    return solver->tally.columns < spread_columns(solver) ? spread_advance(solver)
                                                          : close_window(solver);
}

static Status step(void *self) {
    Solver *solver = self;
    solver->route->iterations = 0;
    Status status = advance(solver);
    solver->tally.krylov_iterations += solver->route->iterations;
    return status;
}

static double progress(const void *self) {
    const Solver *solver = self;
    double columns = spread_inherited(solver) + solver->samples + solver->probes_placed;
    double share = 0.3 + 0.6 * fmin(solver->tally.columns / (columns + 1), 1);
    return (solver->tally.at + share * ldexp(solver->tally.steps, -(int)solver->tally.level)) /
           solver->plan.steps;
}

void solver_restart(Solver *solver) {
    size_t free = solver->route->variances
                      ? (size_t)solver->plan.order * (size_t)solver->window->mesh->size
                      : 0;
    memset(&solver->tally, 0, sizeof solver->tally);
    memset(&solver->refined, 0, sizeof solver->refined);
    clear_doubles(solver->edge_bias, window_state_length(solver->window));
    clear_doubles(solver->next_covariance, free * free);
}

Status solver_open(Solver *solver) {
    TRY(implicit_open(solver->sweep->implicit));
    return solver->route->open ? solver->route->open(solver->route) : STATUS_OK;
}

/* Allocates `count` arrays of unknowns, which a checkpoint stores independently of the ranks. */
static double *kept_unknowns(Solver *solver, Memory *memory, const char *name, size_t count) {
    const Mesh *mesh = solver->window->mesh;
    double *values = HOST_ARRAY(memory, double, count, mesh->size);
    if (count > 0)
        resumable_add_field(
            &solver->resumable,
            (CheckpointField){name, values, .box = box_stack(mesh_box(mesh, false), count)});
    return values;
}

static void create_kept(Solver *solver, Memory *memory) {
    const SolvePlan *plan = &solver->plan;
    Resumable *resumable = &solver->resumable;
    size_t parts = (size_t)plan->order + 1;
    size_t fields = (size_t)solver->window->mesh->fields;
    size_t free =
        solver->route->variances ? (size_t)plan->order * (size_t)solver->window->mesh->size : 0;
    size_t known = KNOWN_SAMPLES + (size_t)plan->samples;
    *resumable = (Resumable){.self = solver, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &solver->tally);
    solver->edge_mean = kept_unknowns(solver, memory, "edge_mean", parts);
    solver->edge_bias = kept_unknowns(solver, memory, "edge_bias", parts);
    solver->edge_samples =
        kept_unknowns(solver, memory, "edge_samples", parts * (size_t)solver->samples);
    solver->edge_root = kept_unknowns(solver, memory, "edge_root", parts * free);
    solver->anchor = kept_unknowns(solver, memory, "anchor", (size_t)solver->most_steps + 1);
    solver->known = kept_unknowns(solver, memory, "known", known * (size_t)solver->saved);
    solver->next_covariance = resumable_array(resumable, memory, "next_covariance", free * free);
    solver->edge_extent = resumable_array(resumable, memory, "edge_extent", 2 * fields);
    solver->foreseen = resumable_array(resumable, memory, "foreseen", fields);
    solver->scale = resumable_array(resumable, memory, "scale", fields);
    solver->typical = resumable_array(resumable, memory, "typical", fields);
    solver->precision =
        resumable_array(resumable, memory, "precision", (size_t)plan->measurements.count);
    solver->inherited_rows =
        resumable_array(resumable, memory, "inherited_rows",
                        plan->samples > 0 ? free * (size_t)plan->measurements.count : 0);
    solver->probe_known =
        resumable_array(resumable, memory, "probes", known * (size_t)plan->probes);
    /* The remaining fields are optional, since checkpoints of older versions lack them. */
    int required = resumable->count;
    resumable_add_field(resumable,
                        (CheckpointField){"refined", (double *)&solver->refined,
                                          .count = sizeof solver->refined / sizeof(double)});
    solver->measurement_error = resumable_array(resumable, memory, "measurement_error",
                                                2 * (size_t)plan->measurements.count);
    solver->integrated = kept_unknowns(solver, memory, "integrated", (size_t)solver->saved);
    solver->integrated_probe =
        resumable_array(resumable, memory, "integrated_probes", (size_t)plan->probes);
    for (int i = required; i < resumable->count; i++)
        resumable->kept[i].optional = true;
    solver->misfit = HOST_ARRAY(memory, Misfit, 1, plan->measurements.count);
    solver->own_covariance = HOST_ARRAY(memory, double, free, free);
    /* Count the temporary memory for conditioning on a window's measurements. */
    memory->host_bytes += 2.0 * sizeof(double) * ((double)free + 3) * plan->measurements.count;
}

Solver *solver_create(Memory *memory, Equation *equation, const Jacobian *jacobian,
                      SolvePlan plan) {
    static LinearSolver *(*const create_route[])(Memory *, LinearSolverPlan) = {
        scan_route_create, direct_route_create, krylov_route_create};
    const Mesh *mesh = equation->mesh;
    int steps = solver_most_steps(&plan, mesh->fields);
    int rows = plan.measurements.count;
    bool sampled = plan.route == ROUTE_KRYLOV;
    int width =
        sampled ? 1
                : (int)fmin(WIDEST, fmax(plan.order * mesh->size, fmax(plan.samples, plan.probes)));
    Window *window = ARENA_NEW(memory->arena, Window, 1);
    *window = (Window){mesh,
                       jacobian,
                       process_create(plan.order, 0),
                       .slope = HOST_ARRAY(memory, double, steps + 1, jacobian->entries),
                       .weight = HOST_ARRAY(memory, double, 1, mesh->size),
                       .row = HOST_ARRAY(memory, Row, 1, rows),
                       .row_start = HOST_ARRAY(memory, int, 1, steps + 2)};
    size_t path = ((size_t)steps + 1) * window_state_length(window);
    Solver *solver = ARENA_NEW(memory->arena, Solver, 1);
    *solver =
        (Solver){.plan = plan,
                 .equation = equation,
                 .window = window,
                 .sweep = sweep_create(memory, window, steps),
                 .route = create_route[plan.route](
                     memory, (LinearSolverPlan){window, steps, width, rows, plan.split_space}),
                 .most_steps = steps,
                 .most_width = width,
                 .samples = sampled ? (int)fmax(plan.samples, plan.variance_samples) : plan.samples,
                 .mean = HOST_ARRAY(memory, double, 1, path),
                 .bias = HOST_ARRAY(memory, double, 1, path),
                 .swept = HOST_ARRAY(memory, double, steps + 1, mesh->size),
                 .by_step = HOST_ARRAY(memory, double, steps + 1, mesh->size),
                 .defect = HOST_ARRAY(memory, double, width, path),
                 .pull = HOST_ARRAY(memory, double, width, path),
                 .change = HOST_ARRAY(memory, double, width, path),
                 .probe_gauge = gauges_create(memory, mesh, plan.probe, plan.probes),
                 .measurement_gauge = gauges_create(memory, mesh, plan.measurements.spot, rows),
                 .probe = HOST_ARRAY(memory, Placed, 1, plan.probes),
                 .reading = HOST_ARRAY(memory, double, plan.probes, width),
                 .saved = plan.save_every > 0 ? (plan.steps - 1) / plan.save_every + 2 : 0};
    create_kept(solver, memory);
    /* Count the memory for writing one output at a time, with its boundary nodes. */
    Box nodes = mesh_box(mesh, true);
    memory->host_bytes +=
        (double)(sizeof(double) * box_values(&nodes)) * solver->saved * fmax(plan.samples, 1);
    return solver;
}
