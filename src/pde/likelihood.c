#include "pde/likelihood.h"

#include "comm/comm.h"

#include <stdio.h>

static const double MAX_HIDDEN_SHARE = 0.5;

PdeLikelihood *pde_likelihood_create(Arena *arena, Solver *solver, const Problem *problem) {
    PdeLikelihood *likelihood = ARENA_NEW(arena, PdeLikelihood, 1);
    *likelihood = (PdeLikelihood){
        solver, problem, .least = -INFINITY,
        .parameters = ARENA_NEW(arena, double, problem->model->params.elements.count)};
    likelihood->residual = ARENA_NEW(arena, double, solver->plan.measurements.count + 1);
    likelihood->precision = ARENA_NEW(arena, double, solver->plan.measurements.count + 1);
    solver->equation->parameters = likelihood->parameters;
    return likelihood;
}

/* Ends the plan with the step that holds its measurement number `count`. */
static void cut_short(SolvePlan *plan, int count) {
    Measurements *measurements = &plan->measurements;
    double share = (measurements->spot[count - 1].time - plan->start) / (plan->end - plan->start);
    int steps = (int)fmin(floor(share * plan->steps) + 1, plan->steps);
    plan->end = plan_time(plan, steps);
    plan->steps = steps;
    while (count < measurements->count && measurements->spot[count].time < plan->end)
        count++;
    measurements->count = count;
}

/* An upper bound on the final log-likelihood, between windows: no measurement still to come has a
 * higher density than its noise has at 0. */
static double upper_bound(const PdeLikelihood *likelihood) {
    const Solver *solver = likelihood->solver;
    const Measurements *measurements = &solver->plan.measurements;
    double bound = solver_log_likelihood(solver);
    for (int i = (int)solver->tally.measured; i < measurements->count; i++) {
        Noise noise = measurements->noise[measurements->spot[i].field];
        bound -= log(sqrt(2 * M_PI) *
                     (noise.parameter < 0 ? noise.sd : likelihood->parameters[noise.parameter]));
    }
    return bound;
}

/* The grid error's multiplier is fitted and subtracted. One more residual stands for its prior, and
 * for the determinant from integrating it out. */
static void find_residuals(const PdeLikelihood *likelihood, int count) {
    const Solver *solver = likelihood->solver;
    double information = 1;
    double multiple = 0;
    for (int i = 0; i < count; i++) {
        Misfit misfit = solver->misfit[i];
        information += solver->precision[i] * misfit.bias * misfit.bias;
        multiple += solver->precision[i] * misfit.bias * misfit.residual;
    }
    multiple /= information;
    for (int i = 0; i < count; i++) {
        Misfit misfit = solver->misfit[i];
        likelihood->residual[i] = misfit.residual - multiple * misfit.bias;
        likelihood->precision[i] = solver->precision[i];
    }
    likelihood->residual[count] = multiple * sqrt(information);
    likelihood->precision[count] = 1 / information;
}

static Status solve(const PdeLikelihood *likelihood, double least, double *value) {
    Solver *solver = likelihood->solver;
    solver_restart(solver);
    for (double checked = 0; solver->tally.at < solver->plan.steps;) {
        if (solver->tally.measured > checked && comm_any(upper_bound(likelihood) < least))
            return STATUS_OK;
        checked = solver->tally.measured;
        TRY(solver->resumable.step(solver));
    }
    *value = fmax(solver_log_likelihood(solver), -INFINITY);
    return STATUS_OK;
}

double pde_log_likelihood(PdeLikelihood *likelihood, const double *position, int count,
                          double least) {
    Solver *solver = likelihood->solver;
    SolvePlan whole = solver->plan;
    if (count < whole.measurements.count)
        cut_short(&solver->plan, count);
    position_parameters(likelihood->problem, position, likelihood->parameters);
    double value = -INFINITY;
    bool solved = solve(likelihood, least, &value) == STATUS_OK;
    if (!solved && !likelihood->failure[0])
        snprintf(likelihood->failure, sizeof likelihood->failure, "%s", error_reason());
    solver->plan = whole;
    find_residuals(likelihood, count);
    likelihood->counts.solves++;
    likelihood->counts.failures += !solved;
    /* Ranks that share a solve must go on to take the same decisions. */
    comm_broadcast(&value, sizeof value);
    comm_broadcast(likelihood->residual, ((size_t)count + 1) * sizeof(double));
    comm_broadcast(likelihood->precision, ((size_t)count + 1) * sizeof(double));
    return value;
}

void pde_run_tasks(PdeLikelihood *likelihood, Tasks tasks, double *results) {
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
    const double *position;
} Batch;

static void evaluate_one(void *context, int index, double *value) {
    const Batch *batch = context;
    PdeLikelihood *likelihood = batch->likelihood;
    *value = pde_log_likelihood(likelihood,
                                NK_ROW(batch->position, index, likelihood->problem->unknowns),
                                likelihood->solver->plan.measurements.count, likelihood->least);
}

Status pde_log_likelihoods(void *likelihood, const double *position, int count, double *value) {
    pde_run_tasks(likelihood, (Tasks){evaluate_one, &(Batch){likelihood, position}, count, 1},
                  value);
    return STATUS_OK;
}

/* After a solve: whether a fitted noise is below the incoherent grid error at over half of its
 * measurements. */
static bool grid_hides_noise(const PdeLikelihood *likelihood) {
    const Solver *solver = likelihood->solver;
    const Measurements *measurements = &solver->plan.measurements;
    for (int field = 0; field < solver->equation->mesh->fields; field++) {
        Noise noise = measurements->noise[field];
        int count = 0;
        int hidden = 0;
        for (int i = 0; noise.is_fitted && i < measurements->count; i++) {
            bool own = measurements->spot[i].field == field;
            count += own;
            hidden +=
                own && sqrt(solver->misfit[i].variance) > likelihood->parameters[noise.parameter];
        }
        if (hidden > MAX_HIDDEN_SHARE * count)
            return true;
    }
    return false;
}

/* The root's verdict holds for all ranks. */
const char *pde_doubt_at(PdeLikelihood *likelihood, const double *position) {
    Solver *solver = likelihood->solver;
    pde_log_likelihoods(likelihood, position, 1, &(double){0});
    bool hides_noise = comm_any(comm_is_root() && grid_hides_noise(likelihood));
    comm_broadcast(&solver->refined, sizeof solver->refined);
    return solver_doubt(solver) ? solver_doubt(solver)
           : hides_noise ? "the grid's error may be as large as the fitted noise, which would then "
                           "be too high; add cells"
                         : NULL;
}
