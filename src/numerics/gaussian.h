/* Arithmetic for Gaussian proposals: scatter matrices, correlated noise and Mahalanobis distances.
 * Nothing here is collective. */
#ifndef NUMERICS_GAUSSIAN_H
#define NUMERICS_GAUSSIAN_H

#include <stddef.h>

/* Sets mean[size] to the mean of `count` points that are `stride` apart, and adds `weight` times
 * their scatter matrix about it to scatter[size][size]. */
void gaussian_add_scatter(int size, const double *points, size_t stride, int count, double weight,
                          double *mean, double *scatter);

/* Adds the lower triangular cholesky[size][size] times noise[size] to point[size]. */
void gaussian_add_noise(int size, const double *cholesky, const double *noise, double *point);

/* The squared Mahalanobis distance, given the covariance's lower Cholesky factor. */
double gaussian_squared_distance(int size, const double *cholesky, const double *from,
                                 const double *to);

#endif
