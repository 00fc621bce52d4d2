#include "pde/solver.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/boundary.h"
#include "pde/stages.h"

#include <string.h>

/* The most paths that a dense solver takes at once. */
enum { MAX_WIDTH = 48 };

/* The limits keep the dense or sparse factors between about half a gigabyte and a few. */
int solver_max_steps(const SolvePlan *plan, int fields) {
    double unknowns = grid_nodes(&plan->grid) * fields;
    double block = unknowns * plan->order;
    double limit = fmin(fmax(0x1p26 / (block * block), fmin(0x1p22 / unknowns, 64)), 16384);
    return (int)(plan->window > 0 ? fmin(plan->window, plan->steps)
                                  : fmax(fmin(limit, plan->steps), plan_min_window(plan)));
}

static void locate_probes(Solver *solver) {
    solver->window_probes = 0;
    for (int i = 0; i < solver->plan.probes; i++) {
        StepLocation location = {.index = i};
        if (timeline_locate(solver, solver->plan.probe[i].time, &location))
            solver->probe[solver->window_probes++] = location;
    }
}

static void record_mean(const Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    size_t length = window_state_length(window);
    for (int step = solver->state.elapsed > 0; step <= window->steps; step++) {
        int slot = timeline_save_index(solver, step);
        if (slot < 0)
            continue;
        copy_doubles(solver_stored(solver, STORED_MEAN, slot), NK_ROW(solver->mean, step, length),
                     size);
        double *error = solver_stored(solver, STORED_GRID_ERROR, slot);
        double *envelope = solver_stored(solver, STORED_ENVELOPE, slot);
        if (grid_error_is_refined(solver)) {
            for (size_t i = 0; i < size; i++)
                grid_error_correct(error + i, envelope + i,
                                   NK_ROW(solver->grid_error, step, length)[i]);
        } else {
            copy_doubles(error, NK_ROW(solver->grid_error, step, length), size);
            copy_doubles(envelope, NK_ROW(solver->step_scratch, step, size), size);
        }
    }
    for (const StepLocation *probe = solver->probe; probe < solver->probe + solver->window_probes;
         probe++)
        timeline_evaluate(solver, probe, &solver->probe_operator[probe->index],
                          solver_probe_stored(solver, probe->index));
    copy_doubles(solver->start_mean, NK_ROW(solver->mean, window->steps, length), length);
    copy_doubles(solver->start_grid_error, NK_ROW(solver->grid_error, window->steps, length),
                 length);
}

static Status begin(Solver *solver) {
    solver->state.next_steps = solver->max_steps;
    nk_fill(solver->start_extent, -INFINITY, 2 * solver->window->mesh->fields);
    TRY(comm_agree(boundary_check_initial(solver->equation, solver->plan.start)));
    equation_initial(solver->equation, solver->plan.start, solver->start_mean);
    return comm_agree(
        equation_check_finite(solver->equation, solver->plan.start, solver->start_mean));
}

/* Once the time-stepping error is measured, a pulse matters only to the grid error. */
static bool needs_test_in_time(const Solver *solver) {
    return solver->saved > 0 && solver->refined.pulsed == 0 &&
           (solver->refined.factor == 0 || solver->plan.spatial_error);
}

static Status find_mean(Solver *solver) {
    TRY(solver->state.elapsed == 0 ? begin(solver) : STATUS_OK);
    Status found = step_control_find_window(solver);
    TRY(comm_agree(jacobian_require_conditions(
        solver->window->jacobian, solver->window->step_jacobian, solver->window->steps + 1)));
    TRY(found);
    TimeRoughness roughness = needs_test_in_time(solver) ? smoothness_in_time(solver) : TIME_SMOOTH;
    if (roughness == TIME_PULSED)
        solver->refined.pulsed = 1;
    TRY(grid_error_estimate(solver));
    if (solver->refined.factor == 0 && roughness != TIME_SMOOTH)
        TRY(refinement_compare(solver, false));
    grid_error_envelopes(solver);
    TRY(measurements_assimilate(solver));
    if (solver->window->rows > 0)
        grid_error_envelopes(solver);
    locate_probes(solver);
    record_mean(solver);
    solver->factored = true;
    return STATUS_OK;
}

/* Rebuilds the factors, after a checkpoint that was made within a window. */
static Status resume_window(Solver *solver) {
    timeline_open(solver, (int)solver->state.pending_steps);
    measurements_attach(solver);
    locate_probes(solver);
    solver->factored = gauss_newton_factor(solver, false);
    return solver->factored
               ? STATUS_OK
               : FAILED(NOWHERE, "the checkpoint's window is singular; start again with --force");
}

/* Whether sd_time is too large for the linearisation, and so may be far too wide or too narrow. */
static bool is_wide_in_time(const Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    bool wide = false;
    for (int step = 1; step <= solver->window->steps; step++) {
        int slot = timeline_save_index(solver, step);
        for (int i = 0; slot >= 0 && i < mesh->size; i++)
            wide |= sqrt(solver_stored(solver, STORED_VARIANCE, slot)[i]) >
                    NONLINEAR_FRACTION * solver_range(solver, i % mesh->fields);
    }
    return wide;
}

static Status close_window(Solver *solver) {
    TRY(covariance_finish(solver));
    if (solver->refined.factor == 0 && comm_any(is_wide_in_time(solver)))
        TRY(refinement_compare(solver, false));
    refinement_calibrate(solver);
    solver->state.elapsed = timeline_elapsed(solver, solver->window->steps);
    solver->state.assimilated += solver->window->rows;
    solver->state.windows++;
    solver->state.pending_steps = solver->state.columns_done = 0;
    step_control_next(solver);
    return STATUS_OK;
}

static Status advance(Solver *solver) {
    if (solver->state.pending_steps == 0)
        return find_mean(solver);
    TRY(solver->factored ? STATUS_OK : resume_window(solver));
    return solver->state.columns_done < covariance_columns(solver) ? covariance_advance(solver)
                                                                   : close_window(solver);
}

static Status step(void *self) {
    Solver *solver = self;
    solver->linear->iterations = 0;
    Status status = advance(solver);
    solver->state.krylov_iterations += solver->linear->iterations;
    return status;
}

static double progress(const void *self) {
    const Solver *solver = self;
    double columns =
        perturbation_inherited_columns(solver) + solver->samples + solver->window_probes;
    double fraction = 0.3 + 0.6 * fmin(solver->state.columns_done / (columns + 1), 1);
    return (solver->state.elapsed +
            fraction * ldexp(solver->state.pending_steps, -(int)solver->state.halvings)) /
           solver->plan.steps;
}

void solver_restart(Solver *solver) {
    size_t columns = (size_t)solver->factor_columns;
    memset(&solver->state, 0, sizeof solver->state);
    memset(&solver->refined, 0, sizeof solver->refined);
    clear_doubles(solver->start_grid_error, window_state_length(solver->window));
    clear_doubles(solver->next_covariance, columns * columns);
}

Status solver_open(Solver *solver) {
    TRY(implicit_open(solver->predictor->implicit));
    return solver->linear->open ? solver->linear->open(solver->linear) : STATUS_OK;
}

/* Allocates `count` arrays of unknowns, which a checkpoint stores independently of the ranks. */
static double *checkpointed_unknowns(Solver *solver, Memory *memory, const char *name,
                                     size_t count) {
    const Mesh *mesh = solver->window->mesh;
    double *values = HOST_ARRAY(memory, double, count, mesh->size);
    if (count > 0)
        resumable_add_field(
            &solver->resumable,
            (CheckpointField){name, values, .box = box_stack(mesh_box(mesh, false), count)});
    return values;
}

static void create_checkpointed(Solver *solver, Memory *memory) {
    const SolvePlan *plan = &solver->plan;
    Resumable *resumable = &solver->resumable;
    size_t parts = (size_t)plan->order + 1;
    size_t fields = (size_t)solver->window->mesh->fields;
    size_t free_size = (size_t)solver->factor_columns;
    size_t stored = STORED_SAMPLES + (size_t)plan->samples;
    *resumable = (Resumable){.self = solver, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &solver->state);
    solver->start_mean = checkpointed_unknowns(solver, memory, "edge_mean", parts);
    solver->start_grid_error = checkpointed_unknowns(solver, memory, "edge_bias", parts);
    solver->start_samples =
        checkpointed_unknowns(solver, memory, "edge_samples", parts * (size_t)solver->samples);
    solver->start_factor = checkpointed_unknowns(solver, memory, "edge_root", parts * free_size);
    solver->linearised_at =
        checkpointed_unknowns(solver, memory, "anchor", (size_t)solver->max_steps + 1);
    solver->stored = checkpointed_unknowns(solver, memory, "known", stored * (size_t)solver->saved);
    solver->next_covariance =
        resumable_array(resumable, memory, "next_covariance", free_size * free_size);
    solver->start_extent = resumable_array(resumable, memory, "edge_extent", 2 * fields);
    solver->min_range = resumable_array(resumable, memory, "foreseen", fields);
    solver->scale = resumable_array(resumable, memory, "scale", fields);
    solver->typical = resumable_array(resumable, memory, "typical", fields);
    solver->precision =
        resumable_array(resumable, memory, "precision", (size_t)plan->measurements.count);
    solver->inherited_rows =
        resumable_array(resumable, memory, "inherited_rows",
                        plan->samples > 0 ? free_size * (size_t)plan->measurements.count : 0);
    solver->probe_stored =
        resumable_array(resumable, memory, "probes", stored * (size_t)plan->probes);
    /* The remaining fields are optional, since checkpoints of older versions lack them. */
    int required = resumable->field_count;
    resumable_add_field(resumable,
                        (CheckpointField){"refined", (double *)&solver->refined,
                                          .count = sizeof solver->refined / sizeof(double)});
    solver->measurement_grid_error = resumable_array(resumable, memory, "measurement_error",
                                                     2 * (size_t)plan->measurements.count);
    solver->reference = checkpointed_unknowns(solver, memory, "integrated", (size_t)solver->saved);
    solver->probe_reference =
        resumable_array(resumable, memory, "integrated_probes", (size_t)plan->probes);
    for (int i = required; i < resumable->field_count; i++)
        resumable->field[i].optional = true;
    solver->misfit = HOST_ARRAY(memory, Misfit, 1, plan->measurements.count);
    solver->window_covariance = HOST_ARRAY(memory, double, free_size, free_size);
    /* Count the temporary memory for conditioning on a window's measurements. */
    memory->host_bytes += 2.0 * sizeof(double) * ((double)free_size + 3) * plan->measurements.count;
}

Solver *solver_create(Memory *memory, Equation *equation, const Jacobian *jacobian,
                      SolvePlan plan) {
    static LinearSolver *(*const create_linear[])(Memory *, LinearSolverPlan) = {
        scan_solver_create, direct_solver_create, krylov_solver_create};
    const Mesh *mesh = equation->mesh;
    int steps = solver_max_steps(&plan, mesh->fields);
    int rows = plan.measurements.count;
    bool sampled = plan.method == LINEAR_KRYLOV;
    int width = sampled ? 1
                        : (int)fmin(MAX_WIDTH,
                                    fmax(plan.order * mesh->size, fmax(plan.samples, plan.probes)));
    Window *window = ARENA_NEW(memory->arena, Window, 1);
    *window = (Window){mesh,
                       jacobian,
                       process_create(plan.order, 0),
                       .step_jacobian = HOST_ARRAY(memory, double, steps + 1, jacobian->entries),
                       .weight = HOST_ARRAY(memory, double, 1, mesh->size),
                       .row = HOST_ARRAY(memory, MeasurementRow, 1, rows),
                       .row_start = HOST_ARRAY(memory, int, 1, steps + 2)};
    size_t path_length = ((size_t)steps + 1) * window_state_length(window);
    Solver *solver = ARENA_NEW(memory->arena, Solver, 1);
    *solver = (Solver){
        .plan = plan,
        .equation = equation,
        .window = window,
        .predictor = predictor_create(memory, window, steps),
        .linear = create_linear[plan.method](
            memory, (LinearSolverPlan){window, steps, width, rows, plan.split_space}),
        .max_steps = steps,
        .max_width = width,
        .factor_columns = sampled ? 0 : window_free_length(window),
        .samples = sampled ? (int)fmax(plan.samples, plan.variance_samples) : plan.samples,
        .mean = HOST_ARRAY(memory, double, 1, path_length),
        .grid_error = HOST_ARRAY(memory, double, 1, path_length),
        .predicted = HOST_ARRAY(memory, double, steps + 1, mesh->size),
        .step_scratch = HOST_ARRAY(memory, double, steps + 1, mesh->size),
        .defect = HOST_ARRAY(memory, double, width, path_length),
        .forcing = HOST_ARRAY(memory, double, width, path_length),
        .delta = HOST_ARRAY(memory, double, width, path_length),
        .probe_operator = observation_operators_create(memory, mesh, plan.probe, plan.probes),
        .measurement_operator =
            observation_operators_create(memory, mesh, plan.measurements.point, rows),
        .probe = HOST_ARRAY(memory, StepLocation, 1, plan.probes),
        .probe_value = HOST_ARRAY(memory, double, plan.probes, width),
        .saved = plan.save_every > 0 ? (plan.steps - 1) / plan.save_every + 2 : 0};
    create_checkpointed(solver, memory);
    /* Count the memory for writing one output at a time, with its boundary nodes. */
    Box nodes = mesh_box(mesh, true);
    memory->host_bytes +=
        (double)(sizeof(double) * box_local_size(&nodes)) * solver->saved * fmax(plan.samples, 1);
    return solver;
}
