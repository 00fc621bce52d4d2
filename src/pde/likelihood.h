/* The likelihood of a PDE's measurements, as a function of the unconstrained parameters. */
#ifndef PDE_LIKELIHOOD_H
#define PDE_LIKELIHOOD_H

#include "numerics/transforms.h"
#include "pde/solver.h"

typedef struct {
    Solver *solver;
    const Problem *problem;
    double *parameters; /* the solver's */
    double least;       /* for pde_log_likelihoods */
    /* [count + 1] after a solve: the likelihood as a product of normal densities, which leaves out
     * only the correlation of the steps' errors. */
    double *residual, *precision;
    struct {
        double solves, failures;
    } counts;           /* over all ranks */
    char failure[1024]; /* why this rank's first failed solve did */
} PdeLikelihood;

/* The solver must save nothing. */
PdeLikelihood *pde_likelihood_create(Arena *arena, Solver *solver, const Problem *problem);

/* Within a task: the log-likelihood of the first `count` measurements, and of any others in the
 * same step. It is minus infinity where the PDE cannot be solved. A solve is abandoned, with minus
 * infinity too, once it is certain to come out under `least`. */
double pde_log_likelihood(PdeLikelihood *likelihood, const double *position, int count,
                          double least);

typedef struct {
    void (*run)(void *context, int index, double *result);
    void *context;
    int count;
    size_t length; /* of a result */
} Tasks;

/* Collective. Runs each task on results[index], and gives every rank all of those. The ranks take
 * tasks of their own, unless they share each solve. */
void pde_run_tasks(PdeLikelihood *likelihood, Tasks tasks, double *results);

/* Collective. Sets value[count] to the log-likelihoods of position[count][unknowns]. */
Status pde_log_likelihoods(void *likelihood, const double *position, int count, double *value);

/* Collective. Why the solver's error bars or a fitted noise cannot be trusted at a position, or
 * NULL. */
const char *pde_doubt_at(PdeLikelihood *likelihood, const double *position);

#endif
