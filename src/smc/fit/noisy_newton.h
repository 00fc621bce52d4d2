/* Newton's method on a particle filter's log likelihood, and the standard errors at its maximum.
 *
 * Derivatives are central differences with steps of about one and two standard errors, combined by
 * Richardson extrapolation. Replicates measure their noise, and the difference between the two
 * steps measures their bias. The noise and the bias set the next iteration's step and number of
 * filters.
 *
 * The whole Hessian is needed only roughly. An unknown's variance is the inverse of the information
 * along the direction of its profile likelihood, and an error in that direction has only a
 * second-order effect. So once the maximum is found, only those second derivatives are measured
 * precisely. */
#ifndef SMC_FIT_NOISY_NEWTON_H
#define SMC_FIT_NOISY_NEWTON_H

#include "numerics/newton.h"
#include "smc/filter/likelihood.h"

/* The log likelihood as an objective for Newton's method: the log of the mean likelihood of
 * `replicates` filters. */
typedef struct {
    Inference *inference;
    int particles, replicates;
} LikelihoodObjective;

NewtonObjective likelihood_objective(LikelihoodObjective *likelihood);

typedef enum {
    NEWTON_RUNNING,
    NEWTON_CONVERGED,
    NEWTON_FLAT,       /* there is no maximum in the direction of flat_unknown */
    NEWTON_UNFINISHED, /* still moving when the budget ran out */
    NEWTON_TOO_NOISY   /* the budget is too small to locate the maximum */
} NewtonStatus;

/* Every field is a double, so that a checkpoint can hold the struct. Errors are rms, and in sds. */
typedef struct {
    double status, flat_unknown;
    double iterations;
    double difference_step; /* in lengths of the axes */
    double particles, replicates;
    double budget, spent;      /* in particle steps */
    double line_search_gained; /* 1 if the last iteration moved by a line search */
    double location_error;     /* of the maximum; infinite if the last iteration was not near it */
    /* The expected fraction by which an inexact profile direction lowers an sd. */
    double direction_error;
    /* 1 if non-quadratic terms are part of the reason why an sd is NaN. */
    double far_from_quadratic;
} NoisyNewtonState;

typedef struct {
    Inference *inference;
    Newton *newton; /* at convergence its axes are the Hessian's principal ones, each one sd long */
    NoisyNewtonState *state;
    double *unconstrained; /* [unknowns] */
} NoisyNewton;

/* Not collective. `particles` should give a log likelihood with a variance near 0.5. The budget is
 * raised if it would not pay for the first few iterations. */
void noisy_newton_start(NoisyNewton noisy, int particles, double budget);

Status noisy_newton_iterate(NoisyNewton noisy);

/* After convergence, call for each unknown in order. Sets *sd in unconstrained coordinates, or to
 * NaN if the remaining budget cannot determine it to 10%. */
Status noisy_newton_sd(NoisyNewton noisy, int unknown, double *sd);

#endif
