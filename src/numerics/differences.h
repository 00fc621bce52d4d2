/* The gradient and the Hessian of a function, by central differences. */
#ifndef NUMERICS_DIFFERENCES_H
#define NUMERICS_DIFFERENCES_H

#include "base/doubles.h"

/* The points of a stencil are, in order: the centre; a step up and a step down each axis; and a
 * step up and a step down the diagonal of each pair of axes. */
int stencil_points(int size);
void stencil_point(int size, const double *centre, const double *step, int index, double *point);

/* Both take the function's values at the stencil's points. The gradient reads only those on the
 * axes, `stride` apart. information[size][size] is minus the Hessian. */
void stencil_gradient(int size, const double *step, const double *value, size_t stride,
                      double *gradient);
void stencil_information(int size, const double *step, const double *value, double *information);

#endif
