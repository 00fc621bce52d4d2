#include "pde/likelihood.h"

#include "comm/comm.h"

#include <stdio.h>

static const double MAX_HIDDEN_FRACTION = 0.5;

PdeLikelihood *pde_likelihood_create(Arena *arena, Solver *solver, const Problem *problem) {
    PdeLikelihood *likelihood = ARENA_NEW(arena, PdeLikelihood, 1);
    *likelihood = (PdeLikelihood){
        solver, problem, .cutoff = -INFINITY,
        .parameters = ARENA_NEW(arena, double, problem->model->params.elements.count)};
    likelihood->residual = ARENA_NEW(arena, double, solver->plan.measurements.count + 1);
    likelihood->precision = ARENA_NEW(arena, double, solver->plan.measurements.count + 1);
    solver->equation->parameters = likelihood->parameters;
    return likelihood;
}

/* Ends the plan with the step that holds its measurement number `count`. */
static void truncate_plan(SolvePlan *plan, int count) {
    Measurements *measurements = &plan->measurements;
    double fraction =
        (measurements->point[count - 1].time - plan->start) / (plan->end - plan->start);
    int steps = (int)fmin(floor(fraction * plan->steps) + 1, plan->steps);
    plan->end = plan_time(plan, steps);
    plan->steps = steps;
    while (count < measurements->count && measurements->point[count].time < plan->end)
        count++;
    measurements->count = count;
}

/* An upper bound on the final log-likelihood, between windows: no measurement still to come has a
 * higher density than its noise has at 0. */
static double upper_bound(const Solver *solver) {
    const Measurements *measurements = &solver->plan.measurements;
    double bound = solver_log_likelihood(solver);
    for (int i = (int)solver->state.assimilated; i < measurements->count; i++)
        bound -= log(sqrt(2 * M_PI) * solver_noise_sd(solver, measurements->point[i].field));
    return bound;
}

/* The grid error's multiplier is fitted and subtracted. One more residual stands for its prior, and
 * for the determinant from integrating it out. */
static void find_residuals(const PdeLikelihood *likelihood, int count) {
    const Solver *solver = likelihood->solver;
    double information = 1;
    double multiplier = 0;
    for (int i = 0; i < count; i++) {
        Misfit misfit = solver->misfit[i];
        information += solver->precision[i] * misfit.grid_error * misfit.grid_error;
        multiplier += solver->precision[i] * misfit.grid_error * misfit.residual;
    }
    multiplier /= information;
    for (int i = 0; i < count; i++) {
        Misfit misfit = solver->misfit[i];
        likelihood->residual[i] = misfit.residual - multiplier * misfit.grid_error;
        likelihood->precision[i] = solver->precision[i];
    }
    likelihood->residual[count] = multiplier * sqrt(information);
    likelihood->precision[count] = 1 / information;
}

static Status solve(Solver *solver, double cutoff, double *value) {
    solver_restart(solver);
    for (double checked = 0; solver->state.elapsed < solver->plan.steps;) {
        if (solver->state.assimilated > checked && comm_any(upper_bound(solver) < cutoff))
            return STATUS_OK;
        checked = solver->state.assimilated;
        TRY(solver->resumable.step(solver));
    }
    *value = fmax(solver_log_likelihood(solver), -INFINITY);
    return STATUS_OK;
}

double pde_log_likelihood(PdeLikelihood *likelihood, const double *unconstrained, int count,
                          double cutoff) {
    Solver *solver = likelihood->solver;
    SolvePlan full_plan = solver->plan;
    if (count < full_plan.measurements.count)
        truncate_plan(&solver->plan, count);
    transform_parameters(likelihood->problem, unconstrained, likelihood->parameters);
    double value = -INFINITY;
    bool solved = solve(solver, cutoff, &value) == STATUS_OK;
    if (!solved && !likelihood->failure[0])
        snprintf(likelihood->failure, sizeof likelihood->failure, "%s", error_reason());
    solver->plan = full_plan;
    find_residuals(likelihood, count);
    likelihood->counts.solves++;
    likelihood->counts.failures += !solved;
    /* Ranks that share a solve must go on to take the same decisions. */
    comm_broadcast(&value, sizeof value);
    comm_broadcast(likelihood->residual, ((size_t)count + 1) * sizeof(double));
    comm_broadcast(likelihood->precision, ((size_t)count + 1) * sizeof(double));
    return value;
}

void pde_run_tasks(PdeLikelihood *likelihood, PdeTasks tasks, double *results) {
    bool alone = likelihood->solver->plan.alone;
    int ranks = alone ? comm_size() : 1;
    int rank = alone ? comm_rank() : 0;
    if (rank > 0)
        likelihood->counts.solves = likelihood->counts.failures = 0;
    comm_work_alone(alone);
    for (int i = 0; i < tasks.count; i++) {
        if (i % ranks == rank)
            tasks.run(tasks.context, i, NK_ROW(results, i, tasks.length));
        else
            clear_doubles(NK_ROW(results, i, tasks.length), tasks.length);
    }
    comm_work_alone(false);
    if (!alone)
        return;
    comm_allreduce_sum(results, (size_t)tasks.count * tasks.length);
    comm_allreduce_sum((double *)&likelihood->counts, sizeof likelihood->counts / sizeof(double));
}

typedef struct {
    PdeLikelihood *likelihood;
    const double *unconstrained;
} Batch;

static void evaluate_one(void *context, int index, double *value) {
    const Batch *batch = context;
    PdeLikelihood *likelihood = batch->likelihood;
    *value = pde_log_likelihood(likelihood,
                                NK_ROW(batch->unconstrained, index, likelihood->problem->unknowns),
                                likelihood->solver->plan.measurements.count, likelihood->cutoff);
}

Status pde_log_likelihoods(void *likelihood, const double *unconstrained, int count,
                           double *value) {
    pde_run_tasks(likelihood,
                  (PdeTasks){evaluate_one, &(Batch){likelihood, unconstrained}, count, 1}, value);
    return STATUS_OK;
}

/* After a solve: whether a fitted noise is below the incoherent grid error at over half of its
 * measurements. */
static bool grid_hides_noise(const Solver *solver) {
    const Measurements *measurements = &solver->plan.measurements;
    for (int field = 0; field < solver->equation->mesh->fields; field++) {
        int count = 0;
        int hidden = 0;
        for (int i = 0; measurements->noise[field].is_fitted && i < measurements->count; i++) {
            bool of_field = measurements->point[i].field == field;
            count += of_field;
            hidden += of_field && sqrt(solver->misfit[i].variance) > solver_noise_sd(solver, field);
        }
        if (hidden > MAX_HIDDEN_FRACTION * count)
            return true;
    }
    return false;
}

/* The root's verdict holds for all ranks. */
const char *pde_warning_at(PdeLikelihood *likelihood, const double *unconstrained) {
    Solver *solver = likelihood->solver;
    pde_log_likelihoods(likelihood, unconstrained, 1, &(double){0});
    bool hides_noise = comm_any(comm_is_root() && grid_hides_noise(solver));
    comm_broadcast(&solver->refined, sizeof solver->refined);
    return solver_warning(solver) ? solver_warning(solver)
           : hides_noise ? "the grid's error may be as large as the fitted noise, which would then "
                           "be too high; add cells"
                         : NULL;
}
