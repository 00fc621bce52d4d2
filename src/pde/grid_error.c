/* Estimates the grid error by defect correction: the linearised equation propagates the truncation
 * error. Where that is not valid, refinement.c takes over. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* A stiff field's truncation error can dwarf the error that it causes, which is then lost in the
 * linear solver's tolerance or rounding. So iterative refinement goes on until it changes each
 * field's estimate by under this fraction. */
static const double MAX_RELATIVE_UPDATE = 0.01;
enum { MAX_ROUNDS = 6 };

/* The greatest magnitude of one field over the window's steps. */
static double path_max_norm(const Solver *solver, const double *path, int field) {
    const Window *window = solver->window;
    double largest = 0;
    for (int step = 1; step <= window->steps; step++)
        for (int i = field; i < window->mesh->size; i += window->mesh->fields)
            largest =
                nestor_max(largest, fabs(NK_CELL(path, step, window_state_length(window), i)));
    return comm_allreduce_max(largest);
}

static bool update_is_small(const Solver *solver) {
    bool small = true;
    for (int i = 0; i < solver->window->mesh->fields; i++)
        small &= path_max_norm(solver, solver->delta, i) <=
                 MAX_RELATIVE_UPDATE * path_max_norm(solver, solver->grid_error, i) +
                     solver->plan.tolerance * solver->predictor->range[i];
    return !comm_any(!small);
}

static Status propagate_error(const Solver *solver, bool *converged) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    size_t length = window_state_length(window);
    size_t path_length = window_path_length(window);
    bool refined = grid_error_is_refined(solver);
    clear_doubles(solver->grid_error, path_length);
    if (!solver->plan.spatial_error || (refined && solver->state.assimilated == 0))
        return STATUS_OK;
    copy_doubles(solver->grid_error, solver->start_grid_error, length);
    for (int step = solver->state.elapsed > 0; !refined && step <= window->steps; step++) {
        double *forcing = NK_ROW(solver->grid_error, step, length) + size;
        equation_truncation_error(solver->equation, window_time(window, step),
                                  NK_ROW(solver->mean, step, length), forcing);
        scale_doubles(forcing, window->step, size);
    }
    *converged = false;
    for (int round = 0; round < MAX_ROUNDS && !*converged; round++) {
        window_defects(window, solver->grid_error, solver->defect);
        TRY(gauss_newton_solve(solver, (WindowRhs){1, solver->defect, NULL, solver->delta,
                                                   round == 0 ? FINE_TOLERANCE : STEP_TOLERANCE}));
        add_doubles(solver->grid_error + length, 1, solver->delta + length, path_length - length);
        *converged = update_is_small(solver);
    }
    return STATUS_OK;
}

static bool is_linear(const Solver *solver) {
    bool linear = true;
    for (int i = 0; i < solver->window->mesh->fields; i++)
        linear &= path_max_norm(solver, solver->grid_error, i) <=
                  NONLINEAR_FRACTION * solver->predictor->range[i];
    return !comm_any(!linear);
}

Status grid_error_estimate(Solver *solver) {
    bool converged = false;
    if (!solver->plan.spatial_error || solver->refined.factor > 1)
        return propagate_error(solver, &converged);
    /* The truncation error along the mean says nothing of a pulse that the mean has missed. */
    if (solver->refined.pulsed == 0 && smoothness_in_space(solver)) {
        TRY(propagate_error(solver, &converged));
        if (converged && is_linear(solver))
            return STATUS_OK;
    }
    TRY(refinement_compare(solver, true));
    if (grid_error_is_refined(solver))
        clear_doubles(solver->start_grid_error, window_state_length(solver->window));
    return propagate_error(solver, &converged);
}

/* The estimate changes sign a little away from where the true error does, so an error bar that
 * pinched to nothing there would miss. */
void grid_error_envelopes(const Solver *solver) {
    const Window *window = solver->window;
    for (int step = 0; step <= window->steps; step++)
        mesh_envelope(window->mesh, NK_ROW(solver->grid_error, step, window_state_length(window)),
                      solver->equation->padded,
                      NK_ROW(solver->step_scratch, step, window->mesh->size));
}
