/* Estimates a PDE's parameters from the marginal likelihood of its measurements. A multistart
 * search finds the optima, and Newton's method polishes the best of them. For a posterior,
 * importance sampling follows. */
#ifndef PDE_ESTIMATION_H
#define PDE_ESTIMATION_H

#include "pde/multistart.h"
#include "smc/fit/importance.h"

typedef struct {
    const FitMethod *method; /* one that fits PDEs */
    int starts, iterations;  /* upper limits */
    int effective, budget;   /* as in ImportancePlan */
} EstimationPlan;

typedef struct {
    Fit fit; /* holds the Resumable, and in the end the result */
    PdeLikelihood *likelihood;
    Multistart *search;
    Importance *sampler; /* NULL for maximum likelihood */
    Newton newton;
    struct {
        double begun, iterations, idle; /* of the optimum that is being polished */
        double solves;
    } state;
    struct {
        double optima, done, failures;
        double max_fall;     /* the log posterior's largest fall two sds from a mode */
        double log_evidence; /* by Laplace's approximation at the best mode */
    } polishing;
    double *optimum;       /* [starts] the index of each optimum's start */
    double *unconstrained; /* [unknowns] Newton's iterate */

    ImportanceReport report; /* set by estimation_conclude */
} Estimation;

/* The solver must save nothing. */
Estimation *estimation_create(Memory *memory, Solver *solver, const Problem *problem,
                              EstimationPlan plan);

/* Collective. Completes the fit, once its Resumable has finished. */
Status estimation_conclude(Estimation *estimation);

#endif
