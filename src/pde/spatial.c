/* Estimates the grid error by defect correction: the linearised equation propagates the truncation
 * error. Where that is not valid, refinement.c takes over. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* A stiff field's truncation error can dwarf the error that it causes, which is then lost in the
 * linear solver's tolerance or rounding. So iterative refinement goes on until it changes each
 * field's estimate by under this fraction. */
static const double SMALL_CHANGE = 0.01;
enum { MAX_ROUNDS = 6 };

/* The greatest magnitude of one field over the window's steps. */
static double largest_in_path(const Solver *solver, const double *path, int field) {
    const Window *window = solver->window;
    double largest = 0;
    for (int step = 1; step <= window->steps; step++)
        for (int i = field; i < window->mesh->size; i += window->mesh->fields)
            largest =
                nestor_max(largest, fabs(NK_CELL(path, step, window_state_length(window), i)));
    return comm_allreduce_max(largest);
}

static bool change_is_small(const Solver *solver) {
    bool small = true;
    for (int i = 0; i < solver->window->mesh->fields; i++)
        small &= largest_in_path(solver, solver->change, i) <=
                 SMALL_CHANGE * largest_in_path(solver, solver->bias, i) +
                     solver->plan.tolerance * solver->sweep->size[i];
    return !comm_any(!small);
}

static Status transport(const Solver *solver, bool *settled) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    size_t length = window_state_length(window);
    size_t path = window_path_length(window);
    bool compared = spatial_is_compared(solver);
    clear_doubles(solver->bias, path);
    if (!solver->plan.spatial_error || (compared && solver->tally.measured == 0))
        return STATUS_OK;
    copy_doubles(solver->bias, solver->edge_bias, length);
    for (int step = solver->tally.at > 0; !compared && step <= window->steps; step++) {
        double *forcing = NK_ROW(solver->bias, step, length) + size;
        equation_defect(solver->equation, window_time(window, step),
                        NK_ROW(solver->mean, step, length), forcing);
        scale_doubles(forcing, window->step, size);
    }
    *settled = false;
    for (int round = 0; round < MAX_ROUNDS && !*settled; round++) {
        copy_doubles(solver->defect, solver->bias, path);
        window_defects(window, solver->defect, 1);
        TRY(settle_solve(solver, (Load){1, solver->defect, NULL, solver->change,
                                        round == 0 ? FINE_TOLERANCE : STEP_TOLERANCE}));
        add_doubles(solver->bias + length, 1, solver->change + length, path - length);
        *settled = change_is_small(solver);
    }
    return STATUS_OK;
}

static bool is_linear(const Solver *solver) {
    bool linear = true;
    for (int i = 0; i < solver->window->mesh->fields; i++)
        linear &=
            largest_in_path(solver, solver->bias, i) <= NONLINEAR_SHARE * solver->sweep->size[i];
    return !comm_any(!linear);
}

Status spatial_estimate(Solver *solver) {
    bool settled = false;
    if (!solver->plan.spatial_error || solver->refined.factor > 1)
        return transport(solver, &settled);
    /* The truncation error along the mean says nothing of a pulse that the mean has missed. */
    if (solver->refined.pulsed == 0 && smoothness_in_space(solver)) {
        TRY(transport(solver, &settled));
        if (settled && is_linear(solver))
            return STATUS_OK;
    }
    TRY(refinement_compare(solver, true));
    if (spatial_is_compared(solver))
        clear_doubles(solver->edge_bias, window_state_length(solver->window));
    return transport(solver, &settled);
}

/* The estimate changes sign a little away from where the true error does, so an error bar that
 * pinched to nothing there would miss. */
void spatial_peak(const Equation *equation, const double *error, double *peak) {
    const Mesh *mesh = equation->mesh;
    int neighbours = (int)pow(3, mesh->patch.grid.dimensions);
    mesh_pad(mesh, error, equation->padded);
    clear_doubles(peak, (size_t)mesh->size);
    for (int code = 0; code < neighbours; code++) {
        int offset = 0;
        for (int axis = 0, rest = code; axis < mesh->patch.grid.dimensions; axis++, rest /= 3)
            offset += (rest % 3 - 1) * mesh->patch.stride[axis];
        for (int i = 0; i < mesh->size; i++)
            peak[i] = nestor_max(peak[i], fabs(equation->padded[mesh->place[i] + offset]));
    }
}

void spatial_peaks(const Solver *solver) {
    const Window *window = solver->window;
    for (int step = 0; step <= window->steps; step++)
        spatial_peak(solver->equation, NK_ROW(solver->bias, step, window_state_length(window)),
                     NK_ROW(solver->by_step, step, window->mesh->size));
}
