/* The likelihood of a PDE's measurements, as a function of the unconstrained parameters. */
#ifndef PDE_LIKELIHOOD_H
#define PDE_LIKELIHOOD_H

#include "numerics/transforms.h"
#include "pde/solver.h"

typedef struct {
    Solver *solver;
    const Problem *problem;
    double *parameters; /* the array that the solver's equation reads */
    double cutoff;      /* the cutoff that pde_log_likelihoods uses */
    /* [count + 1] after a solve: the likelihood as a product of independent normal densities, which
     * ignores only the correlation of the time-stepping errors. */
    double *residual, *precision;
    struct {
        double solves, failures;
    } counts;           /* over all ranks */
    char failure[1024]; /* the reason for this rank's first failed solve */
} PdeLikelihood;

/* The solver must save nothing. */
PdeLikelihood *pde_likelihood_create(Arena *arena, Solver *solver, const Problem *problem);

/* The log-likelihood of the first `count` measurements, and of any others in the same step. Call it
 * within a task of pde_run_tasks. It is minus infinity where the PDE cannot be solved, or once the
 * solve is certain to end under `cutoff` and is abandoned. */
double pde_log_likelihood(PdeLikelihood *likelihood, const double *unconstrained, int count,
                          double cutoff);

typedef struct {
    void (*run)(void *context, int index, double *result);
    void *context;
    int count;
    size_t length; /* of a result */
} PdeTasks;

/* Collective. Runs each task on results[index], and gives every rank all the results. The ranks
 * divide the tasks, unless they share each solve. */
void pde_run_tasks(PdeLikelihood *likelihood, PdeTasks tasks, double *results);

/* Collective. Sets value[count] to the log-likelihoods at unconstrained[count][unknowns]. */
Status pde_log_likelihoods(void *likelihood, const double *unconstrained, int count, double *value);

/* Collective. Why the solver's error bars or a fitted noise cannot be trusted at these parameters,
 * or NULL. */
const char *pde_warning_at(PdeLikelihood *likelihood, const double *unconstrained);

#endif
