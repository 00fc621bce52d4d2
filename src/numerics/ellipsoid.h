/* Arithmetic for Gaussian proposals: scatter matrices, correlated noise and Mahalanobis distances.
 * Nothing here is collective. */
#ifndef NUMERICS_ELLIPSOID_H
#define NUMERICS_ELLIPSOID_H

#include <stddef.h>

/* Sets mean[size] to the mean of `count` points that are `stride` apart, and adds `weight` times
 * their scatter matrix about it to scatter[size][size]. */
void ellipsoid_add(int size, const double *position, size_t stride, int count, double factor,
                   double *mean, double *squares);

/* Adds the lower triangular cholesky[size][size] times noise[size] to point[size]. */
void ellipsoid_shift(int size, const double *root, const double *noise, double *position);

/* The squared Mahalanobis distance, given the covariance's lower Cholesky factor. */
double ellipsoid_distance(int size, const double *root, const double *from, const double *to);

#endif
