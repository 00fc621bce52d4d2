/* Newton's method on a particle filter's log likelihood, and the standard errors at its maximum.
 *
 * Derivatives are central differences over about one standard error, and over twice that, with
 * Richardson's extrapolation. Replicates measure their noise, and the gap between the two steps
 * measures their bias. Those two decide the step and the number of filters of the next measurement.
 *
 * The whole Hessian is needed only roughly. An unknown's variance is the inverse of the curvature
 * along its profile, and an error in that direction has only a second-order effect. So once the
 * maximum is found, just those curvatures are measured finely. */
#ifndef SMC_FIT_NOISY_NEWTON_H
#define SMC_FIT_NOISY_NEWTON_H

#include "numerics/newton.h"
#include "smc/filter/likelihood.h"

typedef enum {
    NEWTON_RUNNING,
    NEWTON_CONVERGED,
    NEWTON_FLAT,       /* in the direction of one unknown */
    NEWTON_UNFINISHED, /* it was still moving when its budget ran out */
    NEWTON_TOO_NOISY   /* the budget is too small to show where the maximum is */
} NewtonStatus;

/* All are doubles, so that a checkpoint can hold them. Errors are rms, and in sds. */
typedef struct {
    double status, flat_unknown;
    double iterations;
    double step; /* of the differences, in lengths of the axes */
    double particles, replicates;
    double budget, spent;      /* in particle steps */
    double moved_far;          /* 1 if the last iteration gained by a line search */
    double location_error;     /* of the position, if the last iteration was near the maximum */
    double direction_error;    /* what an sd is expected to lose by the error of its profile */
    double far_from_quadratic; /* 1 if that is part of the reason why some sd is NaN */
} NoisyNewtonState;

typedef struct {
    Inference *inference;
    Newton *climb; /* at convergence its axes are the Hessian's principal ones, each one sd long */
    NoisyNewtonState *state;
    double *position; /* [unknowns] */
} NoisyNewton;

/* Not collective. `particles` should give a log likelihood with a variance near 0.5. The budget is
 * raised, if need be, to pay for the first few iterations. */
void noisy_newton_start(NoisyNewton newton, int particles, double budget);

Status noisy_newton_iterate(NoisyNewton newton);

/* After convergence, for each unknown in turn: the sd of its position, or NaN if the rest of the
 * budget cannot give that to 10%. */
Status noisy_newton_sd(NoisyNewton newton, int unknown, double *sd);

#endif
