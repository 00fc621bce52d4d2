/* Symmetric positive definite matrices, [size][size], of a size that fits in a core's cache or not
 * much more. `scratch` is as large as the matrix. */
#ifndef BASE_DEFINITE_H
#define BASE_DEFINITE_H

#include <stdbool.h>

/* Replaces the upper triangle by U, where U' U is the matrix, and returns the matrix's log
 * determinant; or NaN if it is not positive definite. The lower triangle is spoilt. */
double definite_factor(int size, double *matrix);

/* The same, but leaves the whole inverse. */
double definite_invert(int size, double *matrix, double *scratch);

/* Sets the `count` last elements of the inverse's diagonal, and spoils the matrix. */
bool definite_inverse_diagonal(int size, double *matrix, double *scratch, int count,
                               double *diagonal);

/* Of any square matrix, and not in place. */
void transpose_matrix(int size, const double *matrix, double *transpose);

#endif
