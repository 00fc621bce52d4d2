/* Maximises an objective by a damped Newton's method with finite differences. The differences are
 * taken along the Hessian's principal axes, each scaled to about one sd (the objective being a log
 * density), so that rounding error does not hide the curvature along a narrow ridge. */
#ifndef NUMERICS_NEWTON_H
#define NUMERICS_NEWTON_H

#include "numerics/differences.h"
#include "numerics/transforms.h"

/* `evaluate` sets value[count] to the objective at point[count][size]. */
typedef struct {
    Status (*heights)(void *context, const double *position, int count, double *height);
    void *context;
} NewtonObjective;

/* The line search evaluates this many steps at once, from Newton's to a short gradient step. */
enum { CLIMB_RUNGS = 6 };

/* The difference step for an objective without noise, as a fraction of each axis. */
#define CLIMB_FINE 5e-3

typedef struct {
    int size;
    const double *unit; /* [size] of each coordinate; no axis or step is much longer */
    /* [size][size] one axis in each row; rotated and rescaled in place. Zeros until it is first
     * set. The caller may point it at its own array. */
    double *axis;
    double reach;              /* as a fraction of each axis */
    double *slope, *curvature; /* [size] along the axes; the eigenvalues are of minus the Hessian */
    double *point, *height, *square; /* scratch */
    /* The objective where it was last differentiated, and what the line search then added to it.
     * The gain is NaN if the objective was not finite on the whole stencil. */
    double start, gain;
} Newton;

Newton climb_create(Memory *memory, int size, const double *unit);

/* The most points at which the objective is evaluated in one call. */
int climb_most_points(int size);

/* Aligns the axes with the coordinates, and gives them the lengths length[size]. */
void climb_set_axes(const Newton *climb, const double *length);

/* Takes the gradient and the Hessian at point[size], and rotates the axes to the principal ones. */
Status climb_measure(Newton *climb, NewtonObjective surface, const double *position);

/* Replaces newton_differentiate for a caller that has its own derivatives[size + 1][size] along the
 * axes: the gradient, and then minus the Hessian. */
void climb_adopt(Newton *climb, double height, const double *derivatives);

/* The coordinate in which axis `index` is longest, relative to `scale`. */
int climb_leader(const Newton *climb, int index);

/* Rescales each axis towards one sd, lengthening it by a factor of at most `max_growth`. Returns
 * whether any changed by more than a factor of about 2. */
bool climb_stretch(const Newton *climb, double most);

/* Differentiates and rescales in turn, until the axes stop changing or for `max_rounds`. */
Status climb_settle(Newton *climb, NewtonObjective surface, const double *position, int rounds);

/* After newton_differentiate: moves point[size] to the best trial step, if any improves on it. */
Status climb_step(Newton *climb, NewtonObjective surface, double *position);

/* Differentiates, rescales and searches. *stalled counts the consecutive iterations that gained no
 * more than `tolerance`; one whose axes changed much counts as a quarter. */
Status climb_iterate(Newton *climb, NewtonObjective surface, double *position, double negligible,
                     double *idle);

/* The objective at the point that newton_iterate has reached. */
double climb_height(const Newton *climb);

/* Estimates the iterations that remain after one with this gain, which may be NaN if unknown. */
double climb_iterations_left(double gain, double negligible);

/* After newton_differentiate: sets sd[size] from the inverse of minus the Hessian, and returns -1.
 * If an eigenvalue is below `min_eigenvalue`, or the objective was not finite, it sets every sd to
 * NaN and returns the dominant coordinate of the first such axis. */
int climb_sds(const Newton *climb, double least, double *sd);

/* After newton_differentiate: sets derivatives[size + 1][size] to the gradient and then minus the
 * Hessian, in the original coordinates. They are NaN on failure. */
void climb_derivatives(const Newton *climb, double *derivatives);

#endif
