/* A window's first trajectory, by an L-stable Runge-Kutta method of order 4. It has none of the
 * estimator's bias, so the answer is later checked against it. */
#ifndef PDE_PREDICTOR_H
#define PDE_PREDICTOR_H

#include "pde/implicit.h"
#include "pde/window.h"

enum { SWEEP_STAGES = 5 };

typedef struct {
    const Window *window;
    const Equation *equation;
    Implicit *implicit;
    /* [steps + 1][2][fields] minus the least and the greatest value of each field so far. The
     * caller sets the first. */
    double *extent;
    double *log_tangent; /* [steps + 1][fields] the size that a small disturbance has come to */
    /* [fields] what errors are judged against, and the magnitude for differences. */
    double *size, *typical;
    const double *least_size; /* [fields], or NULL */
    double *magnitude;        /* [steps + 1][fields] the largest at each step */
    double *driven; /* [fields] the most that the other fields' magnitudes add to each in a step */
    double *by_field;                                                 /* [fields] */
    double *slope[SWEEP_STAGES], *base, *residual, *change, *tangent; /* [size] */
    char fault[1024]; /* why the model stopped the last sweep; else empty */
} Sweep;

Sweep *sweep_create(Memory *memory, const Window *window, int most_steps);

/* From the path's first state, sets parts 0 and 1 of the others, and the window's slopes. Returns
 * how many steps it could take. */
int sweep_run(Sweep *sweep, double *path);

/* Takes the window's first step alone. It sets part 1 of `before`, parts 0 and 1 of `after`, and
 * error[size] to an estimate of the step's local error. False if the step cannot be taken. */
bool sweep_step(Sweep *sweep, double *before, double *after, double *error);

/* Sets the sizes, as of that step. */
void sweep_measure(const Sweep *sweep, int step);

/* After that: how many of `steps` the estimator can take before growth biases it. */
int sweep_steps_before_growth(const Sweep *sweep, int steps);

/* The greatest difference in any field, relative to its size. `from` may be NULL. */
double sweep_distance(const Sweep *sweep, const double *unknowns, const double *from);

/* The same at a step, but for a field that has sunk far below its size, relative to what it is
 * around that step. It may grow again, and its errors with it. */
double sweep_local_distance(const Sweep *sweep, int step, const double *unknowns,
                            const double *from);

/* The size of a field that has sunk, over those steps; or else its size. */
double sweep_local_size(const Sweep *sweep, int field, int first, int last);

#endif
