/* Derivatives by central differences. */
#ifndef NUMERICS_DIFFERENCES_H
#define NUMERICS_DIFFERENCES_H

#include "base/doubles.h"

/* A stencil is the centre, then above and below it on each axis, then the same on each diagonal. */
int stencil_points(int size);
void stencil_point(int size, const double *centre, const double *step, int index, double *point);

/* From the heights at the points, which are `stride` apart. The slope needs only those on the axes.
 * information[size][size] is minus the second derivatives. */
void stencil_slope(int size, const double *step, const double *height, size_t stride,
                   double *slope);
void stencil_information(int size, const double *step, const double *height, double *information);

#endif
