/* The module's table, and what `check` and `doctor` ask of a PDE. */
#include "comm/comm.h"
#include "comm/meter.h"
#include "driver/verdicts.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"

static Status check(Job *job, Summary *summary) {
    SolvePlan plan;
    TRY(setup_plan(job, false, &plan));
    Job fitting = *job;
    TRY(bind_parameters(job->arena, job->run, &job->posterior, PREFER_BOTH, &fitting.problem));
    TRY(report_method(summary, "fit", pde_require_fittable(&fitting)));
    TRY(report_method(summary, "solve", pde_require_solvable(job)));
    TRY(setup_solver(job, &plan, NULL));
    double unknowns = grid_nodes(&plan.grid) * job->model.state.elements.count;
    summary_text(summary, "method", route_names[plan.route]);
    summary_number(summary, "steps", plan.steps);
    summary_number(summary, "memory_bytes", job->bytes);
    summary_line(summary, "%-12s %s, on %.0f unknowns and %d steps", "method",
                 route_names[plan.route], unknowns, plan.steps);
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(job->bytes).text);
    return compile_for_target(summary, job);
}

static Status rehearse(const Job *given, Rehearsal *rehearsal) {
    enum { STEPS = 12 };
    Job job = *given;
    SolvePlan plan;
    Solver *solver = NULL;
    job.settings.solve.method = ROUTE_SCAN;
    TRY(setup_plan(&job, false, &plan));
    TRY(pde_require_solvable(&job));
    for (int axis = 0; axis < plan.grid.dimensions; axis++)
        plan.grid.axis[axis].cells =
            plan.grid.dimensions == 1 ? 2 * MESH_FEWEST_CELLS : MESH_FEWEST_CELLS;
    plan.end = plan_time(&plan, fmin(plan.steps, STEPS));
    plan.steps = STEPS;
    plan.spatial_error = false;
    plan.probes = plan.measurements.count = 0;
    TRY(setup_solver(&job, &plan, &solver));
    double started = clock_seconds();
    while (solver->course.progress(solver) < 1)
        TRY(solver->course.step(solver));
    rehearsal->per_second = 1 / (clock_seconds() - started);
    Box box = mesh_box(solver->equation->mesh, true);
    rehearsal->count = box_values(&box);
    for (int figure = FIGURE_MEAN; figure <= FIGURE_SD; figure++) {
        rehearsal->figure[figure] = ARENA_NEW(job.arena, double, rehearsal->count);
        solver_figures(solver, figure, solver->saved - 1, rehearsal->figure[figure]);
    }
    return comm_agree(job.backend->finish(job.backend));
}

__attribute__((visibility("default")))
const PdeModule nestor_pde_module = {pde_solve, pde_fit, check, rehearse};
