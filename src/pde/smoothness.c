/* Tests whether the grid is in the asymptotic range of Taylor's series, as defect correction in
 * grid_error.c assumes: the model must be smooth within each cell, and the solution's differences
 * must fall as their order rises. A false alarm only costs time. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/rough_cells.h"
#include "pde/stages.h"

/* The largest allowed ratios of fourth to second differences, and of sixth to fourth. They are
 * those of sine waves with 7.3 and 4.8 nodes to a period. A jump or a kink gives 2 to 3.3, and a
 * clash with a boundary condition gives 1 or more. */
static const double MAX_FOURTH = 0.7;
static const double MAX_SIXTH = 1.5;

/* A faint boundary layer shows as fourth differences this many times any that are further in. */
static const double MAX_AT_WALL = 2.5;

/* Differences under this fraction of a field's range may be the predictor's own error. */
static const double NOISE = 1e-7;

/* The differences whose maxima are compared. INSIDE uses no ghost, and OFF_WALL no boundary
 * node. */
enum { SECOND, FOURTH, FOURTH_INSIDE, SIXTH_INSIDE, FOURTH_OFF_WALL, ORDERS };

/* Points in a cell for a search at one time. */
enum { SEARCH_POINTS = 128 };

/* The total points for searches between the steps. Each cell still gets one point at each time. */
static const double SEARCH_BUDGET = 0x1p21;

/* Smooth rates may depart from a quadratic by this fraction of their change over a step. */
static const double MAX_DEPARTURE = 0.05;

static double second_difference(const double *value, ptrdiff_t stride) {
    return value[-stride] - 2 * value[0] + value[stride];
}

/* Raises largest[ORDERS][fields] to the differences along an axis. The second differences at a
 * Neumann wall use its ghost, which is too coarse for the sixth. */
static void find_differences(const Equation *equation, double time, const double *unknowns,
                             int axis, double *second, double *largest) {
    const Mesh *mesh = equation->mesh;
    const NkAxis *line = &mesh->patch.grid.axis[axis];
    ptrdiff_t stride = mesh->patch.stride[axis];
    int nodes = grid_axis_nodes(&mesh->patch.grid, axis);
    int axis_stride = mesh->fields;
    for (int before = 0; before < axis; before++)
        axis_stride *= mesh->patch.count[before];
    equation_pad(equation, time, unknowns);
    for (int i = 0; i < mesh->size; i++)
        second[i] = second_difference(equation->padded + mesh->padded_index[i], stride);
    mesh_pad(mesh, second, equation->padded);
    for (int i = 0; i < mesh->size; i += mesh->fields) {
        int node = mesh->patch.first[axis] + i / axis_stride % mesh->patch.count[axis];
        int from_wall = line->boundary[0] == NK_PERIODIC ? nodes
                        : 2 * node < line->cells         ? node
                                                         : line->cells - node;
        int to_ghost = from_wall + (line->boundary[2 * node >= line->cells] != NK_DIRICHLET);
        for (int field = 0; field < mesh->fields; field++) {
            const double *value = equation->padded + mesh->padded_index[i + field];
            double fourth = second_difference(value, stride);
            double sixth = second_difference(value - stride, stride) - 2 * fourth +
                           second_difference(value + stride, stride);
            double found[ORDERS] = {*value, to_ghost >= 2 ? fourth : 0, from_wall >= 2 ? fourth : 0,
                                    from_wall >= 3 ? sixth : 0,
                                    from_wall >= 3 || (from_wall == 2 && line->cells < 6) ? fourth
                                                                                          : 0};
            for (int order = 0; order < ORDERS; order++) {
                double *current = &NK_CELL(largest, order, mesh->fields, field);
                *current = nestor_max(*current, fabs(found[order]));
            }
        }
    }
}

static bool solution_is_smooth(Arena *arena, const Solver *solver) {
    const Window *window = solver->window;
    const Mesh *mesh = window->mesh;
    int fields = mesh->fields;
    double *second = ARENA_NEW(arena, double, mesh->size);
    double *largest = ARENA_NEW(arena, double, ORDERS *fields);
    for (int step = solver->state.elapsed > 0; step <= window->steps; step++) {
        clear_doubles(largest, ORDERS * (size_t)fields);
        for (int axis = 0; axis < mesh->patch.grid.dimensions; axis++)
            find_differences(solver->equation, window_time(window, step),
                             NK_ROW(solver->predicted, step, mesh->size), axis, second, largest);
        mesh_max(mesh, largest, ORDERS * fields);
        for (int i = 0; i < fields; i++) {
            double noise = NOISE * solver->predictor->range[i];
            if (NK_CELL(largest, FOURTH, fields, i) >
                    MAX_FOURTH * NK_CELL(largest, SECOND, fields, i) + noise ||
                NK_CELL(largest, SIXTH_INSIDE, fields, i) >
                    MAX_SIXTH * NK_CELL(largest, FOURTH_INSIDE, fields, i) + noise ||
                NK_CELL(largest, FOURTH_INSIDE, fields, i) >
                    MAX_AT_WALL * NK_CELL(largest, FOURTH_OFF_WALL, fields, i) + noise)
                return false;
        }
    }
    return true;
}

/* A fit solves many times, and so has no budget. */
int smoothness_points(const Solver *solver, const Mesh *mesh, double steps) {
    double budget = solver->saved > 0 ? SEARCH_BUDGET : 0;
    double points = budget / (TIMES_PER_STEP * grid_nodes(&mesh->patch.grid) * steps);
    return (int)fmin(fmax(points, 1), MAX_POINTS_PER_TIME);
}

static bool model_is_smooth(Arena *arena, const Solver *solver) {
    const Window *window = solver->window;
    const Mesh *mesh = window->mesh;
    RoughCells *cells = rough_cells_create(arena, solver->equation);
    if (solver->state.elapsed == 0 &&
        rough_cells_mark_initial(cells, window->start, (CellSearch){SEARCH_POINTS, 0}))
        return false;
    int points =
        smoothness_points(solver, mesh, ldexp(solver->plan.steps, (int)solver->state.halvings));
    for (int step = 1; step <= window->steps; step++) {
        double step_number = solver->state.steps_taken - window->steps + step;
        int seed = (int)fmod(step_number, 0x1p20);
        const double *predicted = NK_ROW(solver->predicted, step, mesh->size);
        if (rough_cells_search_due(step_number) &&
            rough_cells_mark(cells, window_time(window, step), (CellSearch){SEARCH_POINTS, seed},
                             predicted, solver->typical))
            return false;
        if (rough_cells_mark_between(cells, window_time(window, step - 1), window->step,
                                     (CellSearch){points, seed}, predicted, solver->typical))
            return false;
    }
    return true;
}

static bool uses_time(const Model *model) {
    return model->pde_uses_time[PDE_BOUNDARY] || model->pde_uses_time[PDE_FLUX] ||
           model->pde_uses_time[PDE_RATE];
}

/* The rates are compared with the quadratic through the step's ends and middle. */
void smoothness_between_steps(const Window *window, int step, const double *unknowns,
                              double *unresolved) {
    const Equation *equation = window->jacobian->equation;
    const Mesh *mesh = window->mesh;
    clear_doubles(unresolved, (size_t)mesh->fields);
    if (!uses_time(equation->model))
        return;
    SCOPED_ARENA(arena);
    double *first = ARENA_NEW(&arena, double, 6 * (size_t)mesh->size);
    double *middle = first + mesh->size;
    double *last = middle + mesh->size;
    double *rate = last + mesh->size;
    double *departure = rate + mesh->size;
    double *total = departure + mesh->size;
    for (int i = 0; i < 3; i++)
        equation_rates(equation, window_time(window, step - 1 + i / 2.0), unknowns,
                       NK_ROW(first, i, mesh->size));
    for (int point = 0; point < TIMES_PER_STEP; point++) {
        double fraction = (point + 0.5) / TIMES_PER_STEP;
        double weight[3];
        lagrange_weights(fraction, weight);
        equation_rates(equation, window_time(window, step - 1 + fraction), unknowns, rate);
        for (int i = 0; i < mesh->size; i++) {
            double residual = fabs(rate[i] - middle[i] - weight[0] * (first[i] - middle[i]) -
                                   weight[2] * (last[i] - middle[i]));
            departure[i] = nestor_max(departure[i], residual);
            total[i] += residual;
        }
    }
    for (int i = 0; i < mesh->size; i++) {
        double variation = fabs(first[i] - middle[i]) + fabs(last[i] - middle[i]);
        total[i] *= departure[i] > MAX_DEPARTURE * variation ? window->step / TIMES_PER_STEP : 0;
        total[i] = isfinite(total[i]) ? total[i] : 0;
    }
    mesh_max_norms(mesh, total, NULL, unresolved);
}

TimeRoughness smoothness_in_time(const Solver *solver) {
    const Window *window = solver->window;
    double *unresolved = solver->predictor->scratch;
    double fraction = 0;
    for (int step = 1; step <= window->steps; step++) {
        smoothness_between_steps(window, step, NK_ROW(solver->predicted, step, window->mesh->size),
                                 unresolved);
        for (int i = 0; i < window->mesh->fields; i++)
            fraction = fmax(fraction, unresolved[i] / solver->predictor->range[i]);
    }
    fraction = comm_allreduce_max(fraction);
    return fraction > NONLINEAR_FRACTION ? TIME_PULSED
           : fraction > NOISE            ? TIME_ROUGH
                                         : TIME_SMOOTH;
}

bool smoothness_in_space(const Solver *solver) {
    SCOPED_ARENA(arena);
    bool smooth = solution_is_smooth(&arena, solver) && model_is_smooth(&arena, solver);
    return !comm_any(!smooth);
}
