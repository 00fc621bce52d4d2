/* Derivatives by central differences, and Newton's method on them. Not collective in themselves. */
#ifndef SMC_INFER_CLIMB_H
#define SMC_INFER_CLIMB_H

#include "smc/infer/inference.h"

/* A stencil is the centre, then above and below it on each axis, then the same on each diagonal. */
int stencil_points(int size);
void stencil_point(int size, const double *centre, const double *step, int index, double *point);

/* From the heights at the points, which are `stride` apart. The slope needs only those on the axes.
 * information[size][size] is minus the second derivatives. */
void stencil_slope(int size, const double *step, const double *height, size_t stride,
                   double *slope);
void stencil_information(int size, const double *step, const double *height, double *information);

/* Sets height[count] for position[count][size]. */
typedef struct {
    Status (*heights)(void *context, const double *position, int count, double *height);
    void *context;
} Surface;

/* Steps from Newton's down to a short one along the slope are tried side by side. */
enum { CLIMB_RUNGS = 6 };

typedef struct {
    int size;
    const double *unit;            /* [size] no damped step is much longer */
    double *slope, *information;   /* where the last step began */
    double *point, *height, *root; /* working space */
    double start,
        gain; /* the height there, and what the step added. NaN if it could not be measured */
} Climb;

Climb climb_create(Memory *memory, const Inference *inference);

/* The most points that a surface is asked for. */
int climb_most_points(int size);

/* Moves position[size] to the best rung, if any is higher. Differences are over step[size]. */
Status climb_step(Climb *climb, Surface surface, const double *step, double *position);

/* For a smooth surface: suits the steps to the curvature just found. Zeros get a first guess. */
void climb_suit_steps(const Climb *climb, double *step);

/* sd[size] from the inverse of the information; NaN if it has none. */
void climb_sds(const Climb *climb, double *sd);

#endif
