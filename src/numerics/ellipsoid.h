/* The mean and spread of some positions, for proposals. Nothing here is collective. */
#ifndef NUMERICS_ELLIPSOID_H
#define NUMERICS_ELLIPSOID_H

#include <stddef.h>

/* Adds `factor` x the sums of squares about their mean of position[count], which are `stride`
 * apart, to squares[size][size]. Sets mean[size]. */
void ellipsoid_add(int size, const double *position, size_t stride, int count, double factor,
                   double *mean, double *squares);

/* Adds root x noise to position[size]. */
void ellipsoid_shift(int size, const double *root, const double *noise, double *position);

/* The squared Mahalanobis distance. */
double ellipsoid_distance(int size, const double *root, const double *from, const double *to);

#endif
