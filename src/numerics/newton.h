/* Maximises an objective by a damped Newton's method with finite differences. The differences are
 * taken along the Hessian's principal axes, each scaled to about one sd (the objective being a log
 * density), so that rounding error does not hide the curvature along a narrow ridge. */
#ifndef NUMERICS_NEWTON_H
#define NUMERICS_NEWTON_H

#include "numerics/differences.h"
#include "numerics/transforms.h"

/* `evaluate` sets value[count] to the objective at point[count][size]. */
typedef struct {
    Status (*evaluate)(void *context, const double *point, int count, double *value);
    void *context;
} NewtonObjective;

/* The line search evaluates this many steps at once, from Newton's to a short gradient step. */
enum { NEWTON_TRIAL_STEPS = 6 };

/* The difference step for an objective without noise, as a fraction of each axis. */
#define NEWTON_DIFFERENCE_STEP 5e-3

typedef struct {
    int size;
    const double *scale; /* [size] of each coordinate; no axis or step is much longer */
    /* [size][size] one axis in each row; rotated and rescaled in place. Zeros until it is first
     * set. The caller may point it at its own array. */
    double *axis;
    double difference_step; /* as a fraction of each axis */
    /* [size] along the axes; the eigenvalues are of minus the Hessian. */
    double *gradient, *eigenvalue;
    double *points, *values, *matrix; /* scratch */
    /* The objective where it was last differentiated, and what the line search then added to it.
     * The gain is NaN if the objective was not finite on the whole stencil. */
    double start_value, gain;
} Newton;

Newton newton_create(Memory *memory, int size, const double *scale);

/* The most points at which the objective is evaluated in one call. */
int newton_max_points(int size);

/* Aligns the axes with the coordinates, and gives them the lengths length[size]. */
void newton_set_axes(const Newton *newton, const double *length);

/* Takes the gradient and the Hessian at point[size], and rotates the axes to the principal ones. */
Status newton_differentiate(Newton *newton, NewtonObjective objective, const double *point);

/* Replaces newton_differentiate for a caller that has its own derivatives[size + 1][size] along the
 * axes: the gradient, and then minus the Hessian. */
void newton_set_derivatives(Newton *newton, double value, const double *derivatives);

/* The coordinate in which axis `index` is longest, relative to `scale`. */
int newton_dominant_coordinate(const Newton *newton, int index);

/* Rescales each axis towards one sd, lengthening it by a factor of at most `max_growth`. Returns
 * whether any changed by more than a factor of about 2. */
bool newton_rescale_axes(const Newton *newton, double max_growth);

/* Differentiates and rescales in turn, until the axes stop changing or for `max_rounds`. */
Status newton_fit_axes(Newton *newton, NewtonObjective objective, const double *point,
                       int max_rounds);

/* After newton_differentiate: moves point[size] to the best trial step, if any improves on it. */
Status newton_line_search(Newton *newton, NewtonObjective objective, double *point);

/* Differentiates, rescales and searches. *stalled counts the consecutive iterations that gained no
 * more than `tolerance`; one whose axes changed much counts as a quarter. */
Status newton_iterate(Newton *newton, NewtonObjective objective, double *point, double tolerance,
                      double *stalled);

/* The objective at the point that newton_iterate has reached. */
double newton_value(const Newton *newton);

/* Estimates the iterations that remain after one with this gain, which may be NaN if unknown. */
double newton_iterations_left(double gain, double tolerance);

/* After newton_differentiate: sets sd[size] from the inverse of minus the Hessian, and returns -1.
 * If an eigenvalue is below `min_eigenvalue`, or the objective was not finite, it sets every sd to
 * NaN and returns the dominant coordinate of the first such axis. */
int newton_sds(const Newton *newton, double min_eigenvalue, double *sd);

/* After newton_differentiate: makes each axis one sd long, if the objective is concave along it. */
void newton_normalise_axes(const Newton *newton);

/* After newton_differentiate: sets derivatives[size + 1][size] to the gradient and then minus the
 * Hessian, in the original coordinates. They are NaN on failure. */
void newton_get_derivatives(const Newton *newton, double *derivatives);

#endif
