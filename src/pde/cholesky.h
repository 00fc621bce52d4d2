/* Cholesky factorisation and related kernels, for matrices [size][size] that fit in a cache. The
 * size is a multiple of CHOLESKY_STRIP. Only the upper triangle of a symmetric matrix is used. */
#ifndef PDE_CHOLESKY_H
#define PDE_CHOLESKY_H

/* The kernels work on strips of 4 rows, within bands of 12. */
enum { CHOLESKY_STRIP = 4, CHOLESKY_BAND = 12 };

/* Sets the upper triangle R of inverse_factor so that R R' is the inverse of a symmetric matrix,
 * which is overwritten. The lower triangle must hold zeros. Returns the matrix's log determinant,
 * or NaN if it is not positive definite. */
double cholesky_inverse_factor(int size, double *matrix, double *inverse_factor);

/* values[size] = R R' values, for the inverse factor R. `scratch` has `size` values. */
void cholesky_apply_inverse(int size, const double *inverse_factor, double *values,
                            double *scratch);

/* matrix -= factor factor'. Unless `first` is NULL, band b of the factor's rows is taken as zero
 * before column first[b], which is a multiple of CHOLESKY_STRIP. */
void cholesky_subtract_gram(int size, const double *factor, const int *first, double *scratch,
                            double *matrix);

#endif
