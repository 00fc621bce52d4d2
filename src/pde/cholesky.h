/* Cholesky's method and what follows it, for matrices [size][size] that fit in a cache. The size is
 * a multiple of TRIANGLE_STRIP. Only the upper triangle of a symmetric matrix counts. */
#ifndef PDE_CHOLESKY_H
#define PDE_CHOLESKY_H

enum { TRIANGLE_STRIP = 4, TRIANGLE_BAND = 12 };

/* Sets the upper triangle of `root`, whose lower one must hold zeros, so that root root' is the
 * inverse of a symmetric matrix, which is spoilt. Returns its log determinant, or NaN if it is not
 * positive definite. */
double triangle_inverse_root(int size, double *matrix, double *root);

/* values[size] = root root' values. `scratch` is as long. */
void triangle_solve(int size, const double *root, double *values, double *scratch);

/* Takes factor factor' from a symmetric matrix. Unless `first` is NULL, band b of the factor's rows
 * counts as zero before column first[b], a multiple of the strip. */
void triangle_subtract_square(int size, const double *factor, const int *first, double *scratch,
                              double *matrix);

#endif
