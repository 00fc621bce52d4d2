/* The grid's error. What fourth-order differences would add to the rates is carried along by the
 * linearised equation, which is one more load on the route. */
#include "base/doubles.h"
#include "pde/stages.h"

Status spatial_transport(const Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    size_t length = window_state_length(window);
    size_t path = length * ((size_t)window->steps + 1);
    clear_doubles(solver->bias, path);
    if (!solver->plan.spatial_error)
        return STATUS_OK;
    copy_doubles(solver->bias, solver->edge_bias, length);
    for (int step = solver->tally.at > 0; step <= window->steps; step++) {
        double *forcing = NK_ROW(solver->bias, step, length) + size;
        equation_defect(solver->equation, window_time(window, step),
                        NK_ROW(solver->mean, step, length), forcing);
        scale_doubles(forcing, window->step, size);
    }
    copy_doubles(solver->defect, solver->bias, path);
    window_defects(window, solver->defect, 1);
    TRY(settle_solve(solver, (Load){1, solver->defect, NULL, solver->change, FINE_TOLERANCE}));
    add_doubles(solver->bias + length, 1, solver->change + length, path - length);
    return STATUS_OK;
}

/* The estimate changes sign a little away from where the error does, and a band that pinched to
 * nothing there would miss. */
void spatial_peaks(const Solver *solver) {
    const Window *window = solver->window;
    const Mesh *mesh = window->mesh;
    double *padded = solver->equation->padded;
    int neighbours = (int)pow(3, mesh->patch.grid.dimensions);
    for (int step = 0; step <= window->steps; step++) {
        double *peak = NK_ROW(solver->by_step, step, mesh->size);
        mesh_pad(mesh, NK_ROW(solver->bias, step, window_state_length(window)), padded);
        clear_doubles(peak, (size_t)mesh->size);
        for (int code = 0; code < neighbours; code++) {
            int offset = 0;
            for (int axis = 0, rest = code; axis < mesh->patch.grid.dimensions; axis++, rest /= 3)
                offset += (rest % 3 - 1) * mesh->patch.stride[axis];
            for (int i = 0; i < mesh->size; i++)
                peak[i] = nestor_max(peak[i], fabs(padded[mesh->place[i] + offset]));
        }
    }
}
