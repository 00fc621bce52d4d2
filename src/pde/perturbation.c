/* Perturbations of a window's solution, from which its covariance and its conditioning on
 * measurements are both computed. */
#include "base/doubles.h"
#include "pde/stages.h"

int perturbation_inherited_columns(const Solver *solver) {
    return solver->state.elapsed > 0 ? solver->factor_columns : 0;
}

NestorStream perturbation_stream(const Solver *solver, int sample, int step, int item) {
    NestorRandomBlock counter = {0, (uint32_t)item, (uint32_t)step, (uint32_t)sample};
    NestorStream stream =
        nestor_stream(solver->plan.seed, (uint32_t)solver->state.windows, counter);
    stream.single_precision = true;
    return stream;
}

void perturbation_clear(const Solver *solver, int width) {
    clear_doubles(solver->defect, window_path_length(solver->window) * (size_t)width);
    clear_doubles(solver->forcing, window_path_length(solver->window) * (size_t)width);
    clear_doubles(solver->delta, window_state_length(solver->window) * (size_t)width);
}

void perturbation_start(const Solver *solver, const double *states, int width) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    clear_doubles(solver->defect, window_path_length(window) * (size_t)width);
    for (size_t i = 0; i < length; i++)
        for (int column = 0; column < width; column++)
            NK_CELL(solver->delta, i, width, column) = NK_CELL(states, column, length, i);
    process_multiply(&window->process, -1, &window->process.transition, solver->delta,
                     NK_ROW(solver->defect, length, width),
                     (size_t)window->mesh->size * (size_t)width);
}

Status perturbation_propagate(const Solver *solver, const double *states, int width) {
    perturbation_start(solver, states, width);
    return gauss_newton_solve(
        solver, (WindowRhs){width, solver->defect, NULL, solver->delta, FINE_TOLERANCE});
}
