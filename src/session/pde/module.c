/* The PDE module's table of entry points, and the parts of `check` and `doctor` for a PDE. */
#include "comm/comm.h"
#include "comm/meter.h"
#include "driver/verdicts.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"

static Status check(Run *run, Summary *summary) {
    SolvePlan plan;
    TRY(setup_plan(run, false, &plan));
    Run fitting = *run;
    TRY(bind_parameters(run->arena, run->run_file, &run->posterior, PREFER_BOTH, &fitting.problem));
    TRY(report_method(summary, "fit", pde_require_fittable(&fitting)));
    TRY(report_method(summary, "solve", pde_require_solvable(run)));
    TRY(setup_solver(run, &plan, NULL));
    double unknowns = grid_nodes(&plan.grid) * run->model.state.elements.count;
    summary_text(summary, "method", route_names[plan.route]);
    summary_number(summary, "steps", plan.steps);
    summary_number(summary, "memory_bytes", run->bytes);
    summary_line(summary, "%-12s %s, on %.0f unknowns and %d steps", "method",
                 route_names[plan.route], unknowns, plan.steps);
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(run->bytes).text);
    return compile_for_target(summary, run);
}

static Status rehearse(const Run *given, Rehearsal *rehearsal) {
    enum { STEPS = 12 };
    Run run = *given;
    SolvePlan plan;
    Solver *solver = NULL;
    run.settings.solve.method = ROUTE_SCAN;
    TRY(setup_plan(&run, false, &plan));
    TRY(pde_require_solvable(&run));
    for (int axis = 0; axis < plan.grid.dimensions; axis++)
        plan.grid.axis[axis].cells =
            plan.grid.dimensions == 1 ? 2 * MESH_FEWEST_CELLS : MESH_FEWEST_CELLS;
    plan.end = plan_time(&plan, fmin(plan.steps, STEPS));
    plan.steps = STEPS;
    plan.spatial_error = false;
    plan.probes = plan.measurements.count = 0;
    TRY(setup_solver(&run, &plan, &solver));
    double started = clock_seconds();
    while (solver->resumable.progress(solver) < 1)
        TRY(solver->resumable.step(solver));
    rehearsal->per_second = 1 / (clock_seconds() - started);
    Box box = mesh_box(solver->equation->mesh, true);
    rehearsal->count = box_values(&box);
    for (int figure = FIGURE_MEAN; figure <= FIGURE_SD; figure++) {
        rehearsal->figure[figure] = ARENA_NEW(run.arena, double, rehearsal->count);
        solver_figures(solver, figure, solver->saved - 1, rehearsal->figure[figure]);
    }
    return comm_agree(run.backend->finish(run.backend));
}

__attribute__((visibility("default")))
const PdeModule nestor_pde_module = {pde_solve, pde_fit, check, rehearse};
