/* A window's first trajectory, by the L-stable method SDIRK4 (Hairer and Wanner 1996). It has none
 * of the MAP estimate's bias, so that estimate is later checked against it. */
#ifndef PDE_PREDICTOR_H
#define PDE_PREDICTOR_H

#include "pde/implicit.h"
#include "pde/window.h"

enum { SWEEP_STAGES = 5 };

typedef struct {
    const Window *window;
    const Equation *equation;
    Implicit *implicit;
    /* [steps + 1][2][fields] minus the minimum, and the maximum, of each field so far. The caller
     * sets step 0. */
    double *extent;
    double *log_tangent; /* [steps + 1][fields] the log norm of a propagated perturbation */
    /* [fields] the scale of relative errors; and the magnitude that sets difference steps. */
    double *size, *typical;
    const double *least_size; /* [fields], or NULL */
    double *magnitude;        /* [steps + 1][fields] the max norm at each step */
    double *driven;           /* [fields] the most that the other fields add to each in a step */
    double *by_field;         /* [fields] */
    double *slope[SWEEP_STAGES], *base, *residual, *change, *tangent; /* [size] */
    char fault[1024]; /* why the model stopped the last run; else empty */
} Sweep;

Sweep *sweep_create(Memory *memory, const Window *window, int most_steps);

/* From the path's first state, sets parts 0 and 1 of the other states, and the window's Jacobians.
 * Returns how many steps it could take. */
int sweep_run(Sweep *sweep, double *path);

/* Takes the window's first step alone. It sets part 1 of `before`, parts 0 and 1 of `after`, and
 * error[size] to an estimate of the step's local error. False if the step cannot be taken. */
bool sweep_step(Sweep *sweep, double *before, double *after, double *error);

/* Sets `range` as of a step. */
void sweep_measure(const Sweep *sweep, int step);

/* How many of `steps` a window can have before growth biases the MAP estimate. Call
 * predictor_set_ranges first. */
int sweep_steps_before_growth(const Sweep *sweep, int steps);

/* The largest difference in any field, relative to its range. `from` may be NULL, for zero. */
double sweep_distance(const Sweep *sweep, const double *unknowns, const double *from);

/* As predictor_distance, but a field that has decayed far below its range is judged by its
 * magnitude around `step`. It may grow again, and its errors with it. */
double sweep_local_distance(const Sweep *sweep, int step, const double *unknowns,
                            const double *from);

/* A field's range; or three times its largest magnitude over steps [first, last], if that is
 * less. */
double sweep_local_size(const Sweep *sweep, int field, int first, int last);

#endif
