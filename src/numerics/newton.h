/* Newton's method by differences. They are taken along the surface's own axes, each about an sd
 * long, so that rounding does not hide the length of a narrow ridge. */
#ifndef NUMERICS_NEWTON_H
#define NUMERICS_NEWTON_H

#include "numerics/differences.h"
#include "numerics/transforms.h"

/* Sets height[count] for position[count][size]. */
typedef struct {
    Status (*heights)(void *context, const double *position, int count, double *height);
    void *context;
} NewtonObjective;

/* Steps from Newton's down to a short one along the slope are tried side by side. */
enum { CLIMB_RUNGS = 6 };

/* The share of an axis that differences span on a surface with no noise. */
#define CLIMB_FINE 5e-3

typedef struct {
    int size;
    const double *unit; /* [size] no axis, and no step, is much longer */
    double *axis; /* [size][size] the caller's, and turned and stretched here. Zeros at first */
    double reach; /* the share of an axis that differences span */
    double *slope, *curvature;       /* [size] along the axes; the second is positive at a summit */
    double *point, *height, *square; /* working space */
    /* The height, and what a step added to it; NaN if it could not be measured. */
    double start, gain;
} Newton;

Newton climb_create(Memory *memory, int size, const double *unit);

/* The most points that a surface is asked for. */
int climb_most_points(int size);

/* Makes the axes those of the positions, with these lengths. */
void climb_set_axes(const Newton *climb, const double *length);

/* Measures the surface, and turns the axes to its principal ones. */
Status climb_measure(Newton *climb, NewtonObjective surface, const double *position);

/* Takes the place of a measurement, for a caller that has its own derivatives[size + 1][size] along
 * the axes: the gradient, and then minus the Hessian. */
void climb_adopt(Newton *climb, double height, const double *derivatives);

/* The unknown that an axis moves furthest, in units. */
int climb_leader(const Newton *climb, int index);

/* Stretches the axes towards an sd, by at most `most`. Returns whether they needed it. */
bool climb_stretch(const Newton *climb, double most);

/* Those two by turns, until the axes suit the surface, or for so many rounds. */
Status climb_settle(Newton *climb, NewtonObjective surface, const double *position, int rounds);

/* After a measurement: moves position[size] to the best rung, if any is higher. */
Status climb_step(Newton *climb, NewtonObjective surface, double *position);

/* Measures, stretches and steps. *idle counts the iterations in a row that gained no more than
 * `negligible`, and those on axes that did not suit count for less. */
Status climb_iterate(Newton *climb, NewtonObjective surface, double *position, double negligible,
                     double *idle);

/* After that: the height at the position. */
double climb_height(const Newton *climb);

/* About how many more iterations follow one that gained so much, which is NaN if it is unknown. */
double climb_iterations_left(double gain, double negligible);

/* After a measurement: sd[size] of the positions, or NaN. Returns the position that goes most with
 * an axis whose curvature is below `least`, or -1 if there is none. */
int climb_sds(const Newton *climb, double least, double *sd);

/* The same: slope[size] and then information[size][size], by position. */
void climb_derivatives(const Newton *climb, double *derivatives);

#endif
