/* Maximises a function by limited-memory BFGS (Nocedal, 1980), with a backtracking line search. The
 * caller evaluates each trial point, so it can run many searches as one batch. Nothing here is
 * collective. */
#ifndef NUMERICS_LBFGS_H
#define NUMERICS_LBFGS_H

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    int size;
    const double *scale;          /* [size] the diagonal preconditioner, as an sd */
    const double *max_step;       /* [size] */
    double *trial;                /* [size] the point to evaluate next; the caller sets the first */
    double *point, value;         /* the best point so far, and the function there */
    double *gradient, *direction; /* [size] at `point` */
    double *step_history, *gradient_history;      /* [pairs][size] ring buffers */
    int pairs;                                    /* stored so far */
    double step_length, inverse_hessian_multiple; /* of `direction`, and of scale^2 */
    bool finished;
} Lbfgs;

Lbfgs lbfgs_create(Arena *arena, int size, const double *scale, const double *max_step);

/* Takes the function's value and gradient[size] at `trial`. Sets the next trial, or `finished` if a
 * full step would gain less than `tolerance`. */
void lbfgs_update(Lbfgs *search, double value, const double *gradient, double tolerance);

#endif
