/* `solve`: its checks, its run and its summary. */
#include "base/progress.h"
#include "comm/comm.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"
#include "session/pde/solution_file.h"
#include "session/run_loop.h"

enum { MAX_PROBE_LINES = 40 };

Status pde_require_solvable(const Run *run) {
    if (run->problem.unknowns == 0 && run->posterior.names.count > 0)
        return BAD_INPUT(run->posterior.location,
                         "`solve` uses no prior, so priors_from would have no effect; add --set "
                         "priors_from=");
    if (run->problem.unknowns == 0)
        return STATUS_OK;
    return BAD_INPUT(
        run_location(run, "priors"),
        "`solve` needs a value for '%s', which has only a prior; add one under `parameters`, or "
        "estimate it with `nestor fit`",
        problem_unknown_names(run->arena, &run->problem).name[0]);
}

static void report_probe(Summary *summary, const Solver *solver, int index, Summary *probe) {
    const FieldPoint *point = &solver->plan.probe[index];
    const char *field = solver->equation->model->state.elements.name[point->field];
    const char *where = arena_printf(summary->arena, "t = %g", point->time);
    double values[OUTPUT_SAMPLES];
    if (point->field == 0)
        summary_number(probe, "t", point->time);
    for (int axis = 0; axis < NK_AXES && axis < solver->plan.grid.dimensions; axis++) {
        where = arena_printf(summary->arena, "%s, %s = %g", where, axis_names[axis],
                             point->position[axis]);
        if (point->field == 0)
            summary_number(probe, axis_names[axis], point->position[axis]);
    }
    /* A field named t or x replaces the coordinate that has the same key. */
    tree_put(summary->arena, probe->json, field, tree_new(summary->arena, TREE_MAP, NULL));
    for (int i = 0; i < OUTPUT_SAMPLES; i++) {
        values[i] = solver_probe_output(solver, i, index);
        summary_number(probe,
                       arena_printf(summary->arena, "%s.%s", field, solution_output_names[i]),
                       values[i]);
    }
    if (index < MAX_PROBE_LINES)
        summary_line(summary, "%-30s %-12s %15.9g %10.3g %10.3g %10.3g", where, field, values[0],
                     values[1], values[2], values[3]);
}

static void report_probes(Summary *summary, const Solver *solver) {
    Tree *list = tree_new(summary->arena, TREE_LIST, NULL);
    Summary probe = {0};
    if (solver->plan.probes > 0)
        summary_line(summary, "%-30s %-12s %15s %10s %10s %10s", "probe", "field", "mean", "sd",
                     "of time", "of space");
    for (int i = 0; i < solver->plan.probes; i++) {
        if (solver->plan.probe[i].field == 0) {
            probe = summary_start(summary->arena);
            tree_append(list, probe.json);
        }
        report_probe(summary, solver, i, &probe);
    }
    if (solver->plan.probes > 0)
        summary_line(summary, "%s",
                     solver->plan.probes > MAX_PROBE_LINES ? "... and more, which --json shows\n"
                                                           : "");
    tree_put(summary->arena, summary->json, "probes", list);
}

static void report_diagnostics(Summary *summary, const Solver *solver) {
    double max_relative_sd = solver_max_relative_sd(solver);
    int count = solver->plan.measurements.count;
    summary_number(summary, "refinement", solver->refined.factor);
    if (solver->refined.factor > 1)
        summary_line(summary, "%-16s against a grid %.0f times as fine", "checked",
                     solver->refined.factor);
    else if (solver->refined.factor > 0)
        summary_line(summary, "%-16s against adaptive steps", "checked");
    summary_number(summary, "largest_relative_sd", max_relative_sd);
    summary_line(summary, "%-16s %.2g of its field's range", "largest sd", max_relative_sd);
    if (max_relative_sd > WIDE_FRACTION && !solver_warning(solver))
        progress_note(
            "in places the error bars are as wide as the solution; lower time.step, or add cells, "
            "as sd_time or sd_space is the larger");
    if (count == 0)
        return;
    summary_number(summary, "measurements", count);
    summary_number(summary, "log_likelihood", solver_log_likelihood(solver));
    summary_number(summary, "misfit", sqrt(solver_misfit(solver)));
    summary_line(summary, "%-16s %.6f, of %d measurements, which are off by %.2g sds",
                 "log likelihood", solver_log_likelihood(solver), count,
                 sqrt(solver_misfit(solver)));
    if (solver_misfit(solver) > 9)
        progress_note("the model does not fit the measurements; check them and data.noise, or use "
                      "`nestor fit`");
}

static void report(Summary *summary, const Run *run, const Solver *solver) {
    const char *method = linear_solver_names[solver->plan.method];
    report_probes(summary, solver);
    summary_text(summary, "method", method);
    summary_number(summary, "iterations", solver->state.iterations);
    summary_number(summary, "unknowns", solver->window->mesh->total);
    summary_number(summary, "steps", solver->state.steps_taken);
    summary_number(summary, "windows", solver->state.windows);
    summary_number(summary, "halvings", solver->state.max_halvings);
    summary_number(summary, "gap_to_sweep", solver->state.max_discrepancy);
    summary_line(summary, "%-16s %s, order %d, on %d unknowns", "method", method,
                 solver->plan.order, solver->window->mesh->total);
    summary_convergence(summary, solver_warning(solver));
    summary_line(summary, "%-16s %.0f, over %.0f window%s; within %.1e of the sweep", "iterations",
                 solver->state.iterations, solver->state.windows,
                 solver->state.windows == 1 ? "" : "s", solver->state.max_discrepancy);
    summary_line(summary,
                 solver->state.max_halvings > 0
                     ? "%-16s %.0f, as time.step was halved in places, up to %.0f times"
                     : "%-16s %.0f",
                 "steps", solver->state.steps_taken, solver->state.max_halvings);
    if (solver->plan.method == LINEAR_KRYLOV) {
        summary_number(summary, "variance_samples", solver->samples);
        summary_number(summary, "krylov_iterations", solver->state.krylov_iterations);
        summary_line(summary, "%-16s from %d samples, so good to about %.0f%%", "sd of time",
                     solver->samples, 100 / sqrt(2 * solver->samples));
    }
    /* The prior's scale in the last window, in the model's units. */
    for (int i = 0; i < run->model.state.elements.count; i++)
        summary_number(summary,
                       arena_printf(run->arena, "scale.%s", run->model.state.elements.name[i]),
                       solver->scale[i] * sqrt(solver->state.variance_factor) /
                           pow(solver->window->step, solver->plan.order + 0.5));
    report_diagnostics(summary, solver);
}

Status pde_solve(Run *run, Summary *summary) {
    SolvePlan plan;
    RunLoop loop;
    Solver *solver = NULL;
    TRY(setup_plan(run, false, &plan));
    TRY(pde_require_solvable(run));
    TRY(run_loop_claim_output(run, false, &loop));
    TRY(xdmf_claim(run, loop.output));
    TRY(setup_solver(run, &plan, &solver));
    Status status = run_loop_run(run, &solver->resumable, false, &loop);
    /* Report a device failure first: it yields zeros, which the solver would blame on the model. */
    TRY(comm_agree(run->backend->finish(run->backend)));
    TRY(status);

    H5Writer *writer = h5_create(run->arena, run, loop.output, "solve", true);
    solution_write(writer, run, solver);
    TRY(run_loop_finish(writer, run, &loop));
    TRY(comm_agree(comm_is_root() ? xdmf_write(run, solver, loop.output) : STATUS_OK));

    setup_note_unused_options(run);
    report(summary, run, solver);
    if (run->measurement_file.path)
        summary_data(summary, &run->measurement_file, 16);
    summary_number(summary, "solve_seconds", loop.seconds);
    summary_text(summary, "xdmf", xdmf_path(run->arena, loop.output));
    summary_finish(summary, run->backend, loop.output);
    return summary->status;
}
