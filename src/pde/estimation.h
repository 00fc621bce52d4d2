/* A PDE's parameters, by Newton's method on the marginal likelihood of its measurements. */
#ifndef PDE_ESTIMATION_H
#define PDE_ESTIMATION_H

#include "pde/solver.h"
#include "smc/infer/climb.h"

typedef struct {
    Course course;
    Solver *solver;
    const Problem *problem;
    int iterations; /* at most */
    Climb climb;
    struct {
        double begun, done, idle, solves;
    } tally;
    double *position;   /* [unknowns] */
    double *parameters; /* the solver's */
    double *trace;      /* [iterations][unknowns + 1] the values, and their log likelihood */
    char failure[1024]; /* of the first solve that failed */

    /* Set by estimation_conclude. */
    double *estimate, *sd; /* [unknowns] */
    double log_likelihood;
    const char *doubt; /* why it has not converged, or NULL */
} Estimation;

/* The solver must save nothing. */
Estimation *estimation_create(Memory *memory, Solver *solver, const Problem *problem,
                              int iterations);

/* Collective. */
Status estimation_conclude(Estimation *estimation);

#endif
