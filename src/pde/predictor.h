/* A window's first trajectory, by the L-stable method SDIRK4 (Hairer and Wanner 1996). It has none
 * of the MAP estimate's bias, so that estimate is later checked against it. */
#ifndef PDE_PREDICTOR_H
#define PDE_PREDICTOR_H

#include "pde/implicit.h"
#include "pde/window.h"

enum { PREDICTOR_STAGES = 5 };

typedef struct {
    const Window *window;
    const Equation *equation;
    ImplicitSolver *implicit;
    /* [steps + 1][2][fields] minus the minimum, and the maximum, of each field so far. The caller
     * sets step 0. */
    double *extent;
    double *log_norm; /* [steps + 1][fields] the log norm of a propagated perturbation */
    /* [fields] the scale of relative errors; and the magnitude that sets difference steps. */
    double *range, *typical;
    const double *min_range; /* [fields], or NULL */
    double *magnitude;       /* [steps + 1][fields] the max norm at each step */
    double *cross_bound;     /* [fields] the most that the other fields add to each in a step */
    double *scratch;         /* [fields] */
    double *stage_rate[PREDICTOR_STAGES], *base, *residual, *delta, *tangent; /* [size] */
    char fault[1024]; /* why the model stopped the last run; else empty */
} Predictor;

Predictor *predictor_create(Memory *memory, const Window *window, int max_steps);

/* From the path's first state, sets parts 0 and 1 of the other states, and the window's Jacobians.
 * Returns how many steps it could take. */
int predictor_run(Predictor *predictor, double *path);

/* Takes the window's first step alone. It sets part 1 of `before`, parts 0 and 1 of `after`, and
 * error[size] to an estimate of the step's local error. False if the step cannot be taken. */
bool predictor_step(Predictor *predictor, double *before, double *after, double *error);

/* Sets `range` as of a step. */
void predictor_set_ranges(const Predictor *predictor, int step);

/* How many of `steps` a window can have before growth biases the MAP estimate. Call
 * predictor_set_ranges first. */
int predictor_steps_before_growth(const Predictor *predictor, int steps);

/* The largest difference in any field, relative to its range. `from` may be NULL, for zero. */
double predictor_distance(const Predictor *predictor, const double *unknowns, const double *from);

/* As predictor_distance, but a field that has decayed far below its range is judged by its
 * magnitude around `step`. It may grow again, and its errors with it. */
double predictor_local_distance(const Predictor *predictor, int step, const double *unknowns,
                                const double *from);

/* A field's range; or three times its largest magnitude over steps [first, last], if that is
 * less. */
double predictor_local_range(const Predictor *predictor, int field, int first, int last);

#endif
