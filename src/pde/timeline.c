/* Locates the window's steps, the saved times, the probes and the measurements in time. */
#include "pde/stages.h"

void timeline_open(const Solver *solver, int steps) {
    const SolvePlan *plan = &solver->plan;
    Window *window = solver->window;
    window->steps = steps;
    window->rows = 0;
    window->start = plan_time(plan, solver->tally.at);
    window->step = ldexp((plan->end - plan->start) / plan->steps, -(int)solver->tally.level);
    double rate = sqrt(2 * plan->order + 1) * window->step / plan->length;
    if (rate != window->process.rate)
        window->process = process_create(plan->order, rate);
}

double timeline_position(const Solver *solver, int step) {
    return solver->tally.at + ldexp(step, -(int)solver->tally.level);
}

int plan_slot(const SolvePlan *plan, double position) {
    int every = plan->save_every;
    return every > 0 && (fmod(position, every) == 0 || position == plan->steps)
               ? (int)ceil(position / every)
               : -1;
}

int timeline_slot(const Solver *solver, int step) {
    return plan_slot(&solver->plan, timeline_position(solver, step));
}

double plan_position(const SolvePlan *plan, double time) {
    double position = (time - plan->start) / (plan->end - plan->start) * plan->steps;
    return fmin(fabs(position - round(position)) < 1e-9 ? round(position) : position, plan->steps);
}

bool timeline_place(const Solver *solver, double time, Placed *placed) {
    double steps =
        ldexp(plan_position(&solver->plan, time) - solver->tally.at, (int)solver->tally.level);
    if (steps > solver->window->steps || (steps <= 0 && solver->tally.at > 0))
        return false;
    placed->step = (int)fmax(ceil(steps), 1);
    placed->fraction = fmax(steps - (placed->step - 1), 0);
    placed->bridge = process_bridge(&solver->window->process, placed->fraction);
    return true;
}

double timeline_read(const Solver *solver, const Placed *placed, const Gauge *gauge,
                     const double *path, int width) {
    int parts = solver->window->process.parts;
    size_t length = (size_t)solver->window->mesh->size * (size_t)width;
    const double *before = NK_ROW(path, (placed->step - 1) * parts, length);
    double sum = 0;
    for (int i = 0; i < parts; i++)
        sum +=
            placed->bridge.before[i] * gauge_read(gauge, NK_ROW(before, i, length), width) +
            placed->bridge.after[i] * gauge_read(gauge, NK_ROW(before, parts + i, length), width);
    return sum;
}

/* Interpolation between the nodes has an error of its own, which adds to the envelope. */
void timeline_know(const Solver *solver, const Placed *placed, const Gauge *gauge, double *known) {
    const Mesh *mesh = solver->window->mesh;
    const double *after = NK_ROW(solver->by_step, placed->step, mesh->size);
    double part[] = {timeline_read(solver, placed, gauge, solver->mean, 1),
                     timeline_read(solver, placed, gauge->finer, solver->mean, 1),
                     timeline_read(solver, placed, gauge, solver->bias, 1),
                     placed->fraction * gauge_read(gauge, after, 1) +
                         (1 - placed->fraction) * gauge_read(gauge, after - mesh->size, 1)};
    mesh_sum(mesh, part, sizeof part / sizeof *part);
    known[KNOWN_MEAN] = part[0] + gauge_walls(gauge, solver->equation);
    known[KNOWN_VARIANCE] = 0;
    if (spatial_is_compared(solver)) {
        spatial_correct(known + KNOWN_BIAS, known + KNOWN_PEAK, part[2]);
        return;
    }
    known[KNOWN_BIAS] = part[2];
    double misread = part[1] + gauge_walls(gauge->finer, solver->equation) - known[KNOWN_MEAN];
    known[KNOWN_PEAK] =
        fmax(fabs(part[2]), part[3]) + (solver->plan.spatial_error ? fabs(misread) : 0);
}
