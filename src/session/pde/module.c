/* The PDE module's table of entry points, and the parts of `check` and `doctor` for a PDE. */
#include "comm/comm.h"
#include "session/commands/check_report.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"

static Status check(Run *run, Summary *summary) {
    SolvePlan plan;
    TRY(setup_plan(run, false, &plan));
    Run fit_run = *run;
    TRY(binding_read_parameters(run->arena, run->run_file, &run->posterior, PREFER_BOTH,
                                &fit_run.problem));
    TRY(report_support(summary, "fit", pde_require_fittable(&fit_run)));
    TRY(report_support(summary, "solve", pde_require_solvable(run)));
    TRY(setup_solver(run, &plan, NULL));
    double unknowns = grid_nodes(&plan.grid) * run->model.state.elements.count;
    summary_text(summary, "method", linear_solver_names[plan.method]);
    summary_number(summary, "steps", plan.steps);
    summary_number(summary, "memory_bytes", run->memory_bytes);
    summary_line(summary, "%-12s %s, on %.0f unknowns and %d steps", "method",
                 linear_solver_names[plan.method], unknowns, plan.steps);
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(run->memory_bytes).text);
    return compile_for_target(summary, run);
}

static Status trial_solve(const Run *given, TrialSolve *trial) {
    enum { STEPS = 12 };
    Run run = *given;
    SolvePlan plan;
    Solver *solver = NULL;
    run.settings.solve.method = LINEAR_SCAN;
    TRY(setup_plan(&run, false, &plan));
    TRY(pde_require_solvable(&run));
    for (int axis = 0; axis < plan.grid.dimensions; axis++)
        plan.grid.axis[axis].cells =
            plan.grid.dimensions == 1 ? 2 * MESH_MIN_CELLS : MESH_MIN_CELLS;
    plan.end = plan_time(&plan, fmin(plan.steps, STEPS));
    plan.steps = STEPS;
    plan.spatial_error = false;
    plan.probes = plan.measurements.count = 0;
    TRY(setup_solver(&run, &plan, &solver));
    double started = clock_seconds();
    while (solver->resumable.progress(solver) < 1)
        TRY(solver->resumable.step(solver));
    trial->solves_per_second = 1 / (clock_seconds() - started);
    Box box = mesh_box(solver->equation->mesh, true);
    trial->count = box_local_size(&box);
    for (int output = OUTPUT_MEAN; output <= OUTPUT_SD; output++) {
        trial->values[output] = ARENA_NEW(run.arena, double, trial->count);
        solver_grid_output(solver, output, solver->saved - 1, trial->values[output]);
    }
    return comm_agree(run.backend->finish(run.backend));
}

__attribute__((visibility("default")))
const PdeModule nestor_pde_module = {pde_solve, pde_fit, check, trial_solve};
