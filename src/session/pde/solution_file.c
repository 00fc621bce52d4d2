#include "session/pde/solution_file.h"

const char *const solution_output_names[OUTPUT_SAMPLES] = {"mean", "sd", "sd_time", "sd_space"};

/* Writes the coordinate datasets, and fills `axes` with their paths: sample, time, the grid's axes
 * from z down to x, and field. */
static void write_axes(H5Writer *writer, Arena *arena, const Solver *solver, const char **axes) {
    const SolvePlan *plan = &solver->plan;
    double *time = ARENA_NEW(arena, double, solver->saved);
    for (int slot = 0; slot < solver->saved; slot++)
        time[slot] = plan_time(plan, solver_saved_step(solver, slot));
    *axes = "/solution/sample";
    if (plan->samples > 0)
        h5_index_axis(writer, *axes, 0, 1, (size_t)plan->samples);
    h5_value_axis(writer, *++axes = "/solution/time", time, (size_t)solver->saved);
    for (int axis = plan->grid.dimensions - 1; axis >= 0; axis--) {
        const NkAxis *grid_axis = &plan->grid.axis[axis];
        double *position = ARENA_NEW(arena, double, grid_axis->cells + 1);
        for (int node = 0; node <= grid_axis->cells; node++)
            position[node] =
                node == grid_axis->cells ? grid_axis->high : nk_coordinate(grid_axis, node);
        h5_value_axis(writer, *++axes = arena_printf(arena, "/solution/%s", axis_names[axis]),
                      position, (size_t)grid_axis->cells + 1);
    }
    h5_label_axis(writer, *++axes = "/solution/field", solver->equation->model->state.elements);
}

static void write_fields(H5Writer *writer, Arena *arena, const Solver *solver) {
    const char *axes[BOX_MAX_AXES + 1] = {0};
    write_axes(writer, arena, solver, axes);
    Box nodes = mesh_box(solver->equation->mesh, true);
    Box solution = box_stack(nodes, (size_t)solver->saved);
    Box samples = box_stack(solution, (size_t)solver->plan.samples);
    double *values =
        ARENA_NEW(arena, double, box_local_size(solver->plan.samples > 0 ? &samples : &solution));
    for (int output = 0; output < OUTPUT_SAMPLES + (solver->plan.samples > 0); output++) {
        bool is_samples = output == OUTPUT_SAMPLES;
        double *next = values;
        for (int i = 0; i < (is_samples ? solver->plan.samples : 1); i++)
            for (int slot = 0; slot < solver->saved; slot++, next += box_local_size(&nodes))
                solver_grid_output(solver, output + i, slot, next);
        H5Array array = {.path =
                             arena_printf(arena, "/solution/%s",
                                          is_samples ? "samples" : solution_output_names[output]),
                         .element = ELEMENT_DOUBLE,
                         .values = values,
                         .box = is_samples ? &samples : &solution};
        for (int i = 0; i < array.box->axes; i++)
            array.axes[i] = axes[i + !is_samples];
        h5_array(writer, array);
    }
}

/* Writes the times and positions of `count` points that are `stride` apart, in the group of their
 * `axis`. */
static void write_points(H5Writer *writer, Arena *arena, int dimensions, const char *axis,
                         const FieldPoint *point, int count, int stride) {
    int group_length = (int)(path_name(axis) - axis);
    double *values = ARENA_NEW(arena, double, count);
    for (int k = -1; k < dimensions; k++) {
        const char *path =
            arena_printf(arena, "%.*s%s", group_length, axis, k < 0 ? "t" : axis_names[k]);
        for (int i = 0; i < count; i++)
            values[i] =
                k < 0 ? NK_ROW(point, i, stride)->time : NK_ROW(point, i, stride)->position[k];
        h5_array(writer, (H5Array){path, {axis}, ELEMENT_DOUBLE, .values = values});
    }
}

static void write_probes(H5Writer *writer, Arena *arena, const Solver *solver) {
    const SolvePlan *plan = &solver->plan;
    Names fields = solver->equation->model->state.elements;
    int outputs = OUTPUT_SAMPLES + plan->samples;
    double *values = ARENA_NEW(arena, double, (size_t)outputs *(size_t)plan->probes);
    for (int output = 0; output < outputs; output++)
        for (int i = 0; i < plan->probes; i++)
            NK_CELL(values, output, plan->probes, i) = solver_probe_output(solver, output, i);
    int count = plan->probes / fields.count;
    h5_index_axis(writer, "/probes/probe", 0, 1, (size_t)count);
    h5_label_axis(writer, "/probes/field", fields);
    write_points(writer, arena, plan->grid.dimensions, "/probes/probe", plan->probe, count,
                 fields.count);
    H5Array array = {.axes = {"/probes/probe", "/probes/field"}, .element = ELEMENT_DOUBLE};
    for (int output = 0; output < OUTPUT_SAMPLES; output++) {
        array.path = arena_printf(arena, "/probes/%s", solution_output_names[output]);
        array.values = NK_ROW(values, output, plan->probes);
        h5_array(writer, array);
    }
    if (plan->samples == 0)
        return;
    h5_index_axis(writer, "/probes/sample", 0, 1, (size_t)plan->samples);
    h5_array(writer, (H5Array){"/probes/samples",
                               {"/probes/sample", "/probes/probe", "/probes/field"},
                               ELEMENT_DOUBLE,
                               .values = NK_ROW(values, OUTPUT_SAMPLES, plan->probes)});
}

static void write_measurements(H5Writer *writer, Arena *arena, const SolvePlan *plan) {
    const Measurements *measurements = &plan->measurements;
    H5Array array = {"/measurements/value",
                     {"/measurements/measurement"},
                     ELEMENT_DOUBLE,
                     .values = measurements->value};
    h5_index_axis(writer, array.axes[0], 0, 1, (size_t)measurements->count);
    h5_array(writer, array);
    write_points(writer, arena, plan->grid.dimensions, array.axes[0], measurements->point,
                 measurements->count, 1);
    double *field = ARENA_NEW(arena, double, measurements->count);
    for (int i = 0; i < measurements->count; i++)
        field[i] = measurements->point[i].field;
    h5_array(
        writer,
        (H5Array){"/measurements/field_index", {array.axes[0]}, ELEMENT_DOUBLE, .values = field});
}

void solution_write(H5Writer *writer, const Run *run, const Solver *solver) {
    SCOPED_ARENA(arena);
    h5_text_attribute(writer, "/", "method", linear_solver_names[run->settings.solve.method]);
    h5_integer_attribute(writer, "/", "converged", !solver_warning(solver));
    h5_integer_attribute(writer, "/", "iterations", (int64_t)solver->state.iterations);
    h5_integer_attribute(writer, "/", "windows", (int64_t)solver->state.windows);
    if (solver->plan.measurements.count > 0)
        h5_number_attribute(writer, "/", "log_likelihood", solver_log_likelihood(solver));
    write_fields(writer, &arena, solver);
    if (solver->plan.probes > 0)
        write_probes(writer, &arena, solver);
    if (solver->plan.measurements.count > 0)
        write_measurements(writer, &arena, &solver->plan);
}
