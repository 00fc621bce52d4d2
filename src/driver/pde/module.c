/* The module's table, and what `check` and `doctor` ask of a PDE. */
#include "comm/meter.h"
#include "driver/pde/commands.h"
#include "driver/pde/setup.h"
#include "driver/verdicts.h"

static Status check(Job *job, Summary *summary) {
    SolvePlan plan;
    TRY(setup_plan(job, true, &plan));
    TRY(report_method(summary, "fit", pde_require_fittable(job)));
    TRY(setup_plan(job, false, &plan));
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

static Status rehearse(const Job *given, const Backend *backend, double *per_second) {
    enum { STEPS = 12 };
    Job job = *given;
    SolvePlan plan;
    Solver *solver = NULL;
    job.backend = (Backend *)backend;
    job.settings.solve.method = ROUTE_SCAN;
    TRY(setup_plan(&job, false, &plan));
    TRY(pde_require_solvable(&job));
    for (int axis = 0; axis < plan.grid.dimensions; axis++)
        plan.grid.axis[axis].cells =
            plan.grid.dimensions == 1 ? 2 * MESH_FEWEST_CELLS : MESH_FEWEST_CELLS;
    plan.end = plan_time(&plan, fmin(plan.steps, STEPS));
    plan.steps = STEPS;
    plan.probes = plan.measurements.count = 0;
    TRY(setup_solver(&job, &plan, &solver));
    double started = clock_seconds();
    while (solver->course.progress(solver) < 1)
        TRY(solver->course.step(solver));
    *per_second = 1 / (clock_seconds() - started);
    return STATUS_OK;
}

__attribute__((visibility("default")))
const PdeModule nestor_pde_module = {pde_solve, pde_fit, check, rehearse};
