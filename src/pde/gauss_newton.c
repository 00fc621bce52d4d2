/* The MAP trajectory of a window. One Gauss-Newton step is one pass of the iterated extended Kalman
 * smoother (Bell 1994). */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/stages.h"

/* The Jacobians are evaluated again only when the mean has moved this fraction of its range, as
 * that costs a factorisation. The variances have about the same relative error. */
static const double MAX_DRIFT = 3e-5;

bool gauss_newton_factor(const Solver *solver, bool have_jacobians) {
    Window *window = solver->window;
    const Mesh *mesh = window->mesh;
    for (int i = 0; i < mesh->size; i++)
        window->weight[i] = 1 / (solver->scale[i % mesh->fields] * solver->scale[i % mesh->fields]);
    for (int step = 1; !have_jacobians && step <= window->steps; step++)
        jacobian_evaluate(window->jacobian, window_time(window, step),
                          NK_ROW(solver->linearised_at, step, mesh->size), solver->typical,
                          window->step, window_jacobian(window, step));
    return !comm_any(!solver->linear->factor(solver->linear));
}

Status gauss_newton_solve(const Solver *solver, WindowRhs rhs) {
    if (!comm_any(!solver->linear->solve(solver->linear, rhs)))
        return STATUS_OK;
    return FAILED(NOWHERE,
                  "conjugate gradients have not converged after t = %.6g; lower solve.order, "
                  "solve.window or time.step, or use solve.method direct",
                  solver->window->start);
}

static void copy_mean_values(const Solver *solver, double *values) {
    const Window *window = solver->window;
    for (int step = 0; step <= window->steps; step++)
        copy_doubles(NK_ROW(values, step, window->mesh->size),
                     NK_ROW(solver->mean, step, window_state_length(window)),
                     (size_t)window->mesh->size);
}

static void take_step(const Solver *solver, GaussNewton *newton) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    window_defects(window, solver->mean, solver->defect);
    if (gauss_newton_solve(solver, (WindowRhs){1, solver->defect, NULL, solver->delta,
                                               STEP_TOLERANCE}) != STATUS_OK) {
        newton->status = GN_SOLVE_FAILED;
        return;
    }
    double step_norm = 0;
    double drift = 0;
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(solver->mean, step, length);
        const double *delta = NK_ROW(solver->delta, step, length);
        add_doubles(state, 1, delta, length);
        window_set_rates(window, step, state);
        step_norm = fmax(step_norm, predictor_distance(solver->predictor, delta, NULL));
        drift = fmax(drift,
                     predictor_distance(solver->predictor, state,
                                        NK_ROW(solver->linearised_at, step, window->mesh->size)));
    }
    double previous = newton->step_norm;
    *newton = (GaussNewton){GN_ITERATING, newton->iterations + 1, comm_allreduce_max(step_norm),
                            comm_allreduce_max(drift)};
    /* Steps that shrink geometrically bound the remaining error. Tiny steps that do not shrink are
     * rounding error. */
    step_norm = newton->step_norm;
    bool shrinking = 2 * step_norm < previous;
    if (!(newton->drift < 1))
        newton->status = GN_DIVERGED;
    else if ((shrinking ? step_norm * step_norm / (previous - step_norm) : step_norm) <=
                 solver->plan.tolerance ||
             (previous > 0 && !shrinking && step_norm < 1e-6))
        newton->status = GN_CONVERGED;
}

GaussNewton gauss_newton_begin(Solver *solver) {
    GaussNewton newton = {.status = GN_SOLVE_FAILED};
    start_prior(solver);
    copy_mean_values(solver, solver->predicted);
    copy_mean_values(solver, solver->linearised_at);
    copy_doubles(solver->typical, solver->predictor->typical, (size_t)solver->window->mesh->fields);
    if (gauss_newton_factor(solver, true))
        take_step(solver, &newton);
    return newton;
}

/* The common factor on the prior's variances, by maximum likelihood. If the step was halved,
 * something sudden may have happened in one step, so the worst step replaces the average. Later
 * windows are inflated: their errors can add up in one direction, while their variances add as if
 * independent. */
static double fit_variance_factor(const Solver *solver) {
    const Window *window = solver->window;
    window_defects(window, solver->mean, solver->defect);
    double mean_square =
        window_defect_square(window, solver->defect, 1, window->steps) / window->steps;
    for (int step = 1; solver->state.halvings > 0 && step <= window->steps; step++)
        mean_square = fmax(window_defect_square(window, solver->defect, step, step), mean_square);
    double inflation = (1 + solver->state.windows / 50) *
                       (solver->state.halvings >= DISCONTINUITY_HALVINGS ? 10 : 1);
    return inflation * mean_square / window->mesh->total;
}

void gauss_newton_finish(Solver *solver, GaussNewton *newton) {
    while (newton->status <= GN_ITERATING) {
        if (newton->drift > MAX_DRIFT) {
            copy_mean_values(solver, solver->linearised_at);
            newton->status = gauss_newton_factor(solver, false) ? newton->status : GN_SOLVE_FAILED;
        }
        if (newton->status != GN_ITERATING || newton->iterations >= solver->plan.iterations)
            break;
        take_step(solver, newton);
    }
    if (newton->status != GN_CONVERGED)
        return;
    double factor = isnan(solver->plan.scale) ? fit_variance_factor(solver) : 1;
    solver->state.variance_factor = fmax(factor, 1e-12);
    newton->status = comm_any(!isfinite(factor)) ? GN_DIVERGED : GN_CONVERGED;
}
