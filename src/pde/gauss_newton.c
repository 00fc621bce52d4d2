/* The MAP trajectory of a window. One Gauss-Newton step is one pass of the iterated extended Kalman
 * smoother (Bell 1994). */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* The Jacobians are evaluated again only when the mean has moved this fraction of its range, as
 * that costs a factorisation. The variances have about the same relative error. */
static const double STALE = 3e-5;

bool settle_factor(const Solver *solver, bool slopes_known) {
    Window *window = solver->window;
    const Mesh *mesh = window->mesh;
    for (int i = 0; i < mesh->size; i++)
        window->weight[i] = 1 / (solver->scale[i % mesh->fields] * solver->scale[i % mesh->fields]);
    for (int step = 1; !slopes_known && step <= window->steps; step++)
        jacobian_evaluate(window->jacobian, window_time(window, step),
                          NK_ROW(solver->anchor, step, mesh->size), solver->typical, window->step,
                          window_slope(window, step));
    return !comm_any(!solver->route->factor(solver->route));
}

Status settle_solve(const Solver *solver, Load load) {
    if (!comm_any(!solver->route->solve(solver->route, load)))
        return STATUS_OK;
    return FAILED(NOWHERE,
                  "conjugate gradients have not converged after t = %.6g; lower solve.order, "
                  "solve.window or time.step, or use solve.method direct",
                  solver->window->start);
}

static void copy_values(const Solver *solver, double *by_step) {
    const Window *window = solver->window;
    for (int step = 0; step <= window->steps; step++)
        copy_doubles(NK_ROW(by_step, step, window->mesh->size),
                     NK_ROW(solver->mean, step, window_state_length(window)),
                     (size_t)window->mesh->size);
}

static void find_defects(const Solver *solver) {
    const Window *window = solver->window;
    copy_doubles(solver->defect, solver->mean, window_path_length(window));
    window_defects(window, solver->defect, 1);
}

static void take_step(const Solver *solver, Descent *descent) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    find_defects(solver);
    if (settle_solve(solver, (Load){1, solver->defect, NULL, solver->change, STEP_TOLERANCE}) !=
        STATUS_OK) {
        descent->state = ROUTE_FAILED;
        return;
    }
    double moved = 0;
    double strayed = 0;
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(solver->mean, step, length);
        const double *change = NK_ROW(solver->change, step, length);
        add_doubles(state, 1, change, length);
        window_tie(window, step, state);
        moved = fmax(moved, sweep_distance(solver->sweep, change, NULL));
        strayed = fmax(strayed, sweep_distance(solver->sweep, state,
                                               NK_ROW(solver->anchor, step, window->mesh->size)));
    }
    double previous = descent->moved;
    *descent = (Descent){SETTLING, descent->iterations + 1, comm_allreduce_max(moved),
                         comm_allreduce_max(strayed)};
    /* Steps that shrink geometrically bound the remaining error. Tiny steps that do not shrink are
     * rounding error. */
    moved = descent->moved;
    bool shrinking = 2 * moved < previous;
    if (!(descent->strayed < 1))
        descent->state = UNSETTLED;
    else if ((shrinking ? moved * moved / (previous - moved) : moved) <= solver->plan.tolerance ||
             (previous > 0 && !shrinking && moved < 1e-6))
        descent->state = SETTLED;
}

Descent settle_begin(Solver *solver) {
    Descent descent = {.state = ROUTE_FAILED};
    start_prior(solver);
    copy_values(solver, solver->swept);
    copy_values(solver, solver->anchor);
    copy_doubles(solver->typical, solver->sweep->typical, (size_t)solver->window->mesh->fields);
    if (settle_factor(solver, true))
        take_step(solver, &descent);
    return descent;
}

/* The common factor on the prior's variances, by maximum likelihood. If the step was halved,
 * something sudden may have happened in one step, so the worst step replaces the average. Later
 * windows are inflated: their errors can add up in one direction, while their variances add as if
 * independent. */
static double fit_gain(const Solver *solver) {
    const Window *window = solver->window;
    find_defects(solver);
    double roughness = window_roughness(window, solver->defect, 1, window->steps) / window->steps;
    for (int step = 1; solver->tally.level > 0 && step <= window->steps; step++)
        roughness = fmax(window_roughness(window, solver->defect, step, step), roughness);
    double doubt = (1 + solver->tally.windows / 50) * (solver->tally.level >= DEEP_LEVEL ? 10 : 1);
    return doubt * roughness / window->mesh->total;
}

void settle_finish(Solver *solver, Descent *descent) {
    while (descent->state <= SETTLING) {
        if (descent->strayed > STALE) {
            copy_values(solver, solver->anchor);
            descent->state = settle_factor(solver, false) ? descent->state : ROUTE_FAILED;
        }
        if (descent->state != SETTLING || descent->iterations >= solver->plan.iterations)
            break;
        take_step(solver, descent);
    }
    if (descent->state != SETTLED)
        return;
    double gain = isnan(solver->plan.scale) ? fit_gain(solver) : 1;
    solver->tally.gain = fmax(gain, 1e-12);
    descent->state = comm_any(!isfinite(gain)) ? UNSETTLED : SETTLED;
}
