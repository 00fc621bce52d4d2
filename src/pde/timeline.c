/* Locates the window's steps, the saved times, the probes and the measurements in time.
 * `elapsed` counts the plan's steps, before any halving. stages.h describes each function. */
#include "pde/stages.h"

void timeline_open(const Solver *solver, int steps) {
    const SolvePlan *plan = &solver->plan;
    Window *window = solver->window;
    window->steps = steps;
    window->rows = 0;
    window->start = plan_time(plan, solver->state.elapsed);
    window->step = ldexp((plan->end - plan->start) / plan->steps, -(int)solver->state.halvings);
    /* The Matérn process's lambda times the step, for a smoothness of order + 1/2. */
    double rate = sqrt(2 * plan->order + 1) * window->step / plan->length;
    if (rate != window->process.rate)
        window->process = process_create(plan->order, rate);
}

double timeline_elapsed(const Solver *solver, int step) {
    return solver->state.elapsed + ldexp(step, -(int)solver->state.halvings);
}

int plan_save_index(const SolvePlan *plan, double elapsed) {
    int every = plan->save_every;
    return every > 0 && (fmod(elapsed, every) == 0 || elapsed == plan->steps)
               ? (int)ceil(elapsed / every)
               : -1;
}

int timeline_save_index(const Solver *solver, int step) {
    return plan_save_index(&solver->plan, timeline_elapsed(solver, step));
}

double plan_elapsed(const SolvePlan *plan, double time) {
    double elapsed = (time - plan->start) / (plan->end - plan->start) * plan->steps;
    /* Snap to a step, so that rounding cannot move a time into the next window. */
    return fmin(fabs(elapsed - round(elapsed)) < 1e-9 ? round(elapsed) : elapsed, plan->steps);
}

bool timeline_locate(const Solver *solver, double time, StepLocation *location) {
    double steps = ldexp(plan_elapsed(&solver->plan, time) - solver->state.elapsed,
                         (int)solver->state.halvings);
    /* A window covers (start, end], and the first includes its start too. */
    if (steps > solver->window->steps || (steps <= 0 && solver->state.elapsed > 0))
        return false;
    location->step = (int)fmax(ceil(steps), 1);
    location->fraction = fmax(steps - (location->step - 1), 0);
    location->bridge = process_bridge(&solver->window->process, location->fraction);
    return true;
}

double timeline_interpolate(const Solver *solver, const StepLocation *location,
                            const ObservationOperator *op, const double *path, int width) {
    int parts = solver->window->process.parts;
    size_t length = (size_t)solver->window->mesh->size * (size_t)width;
    const double *before = NK_ROW(path, (location->step - 1) * parts, length);
    double sum = 0;
    for (int i = 0; i < parts; i++)
        sum +=
            location->bridge.before[i] * observation_apply(op, NK_ROW(before, i, length), width) +
            location->bridge.after[i] *
                observation_apply(op, NK_ROW(before, parts + i, length), width);
    return sum;
}

/* The error of interpolating in space, estimated against a quintic, widens the envelope. */
void timeline_evaluate(const Solver *solver, const StepLocation *location,
                       const ObservationOperator *op, double *stored) {
    enum { MEAN, QUINTIC_MEAN, GRID_ERROR, ENVELOPE };
    const Mesh *mesh = solver->window->mesh;
    const double *envelope = NK_ROW(solver->step_scratch, location->step, mesh->size);
    double local[] = {timeline_interpolate(solver, location, op, solver->mean, 1),
                      timeline_interpolate(solver, location, op->quintic, solver->mean, 1),
                      timeline_interpolate(solver, location, op, solver->grid_error, 1),
                      location->fraction * observation_apply(op, envelope, 1) +
                          (1 - location->fraction) *
                              observation_apply(op, envelope - mesh->size, 1)};
    mesh_sum(mesh, local, sizeof local / sizeof *local);
    stored[STORED_MEAN] = local[MEAN] + observation_boundary_term(op, solver->equation);
    stored[STORED_VARIANCE] = 0;
    if (grid_error_is_refined(solver)) {
        grid_error_correct(stored + STORED_GRID_ERROR, stored + STORED_ENVELOPE, local[GRID_ERROR]);
        return;
    }
    stored[STORED_GRID_ERROR] = local[GRID_ERROR];
    double interpolation_error = local[QUINTIC_MEAN] +
                                 observation_boundary_term(op->quintic, solver->equation) -
                                 stored[STORED_MEAN];
    stored[STORED_ENVELOPE] = fmax(fabs(local[GRID_ERROR]), local[ENVELOPE]) +
                              (solver->plan.spatial_error ? fabs(interpolation_error) : 0);
}
