/* Dense algebra on the host, by the LAPACK that comes with OpenBLAS. Matrices are [size][size]. */
#ifndef BASE_LAPACK_H
#define BASE_LAPACK_H

#include <stdbool.h>

/* Replaces a finite matrix by its eigenvectors, as rows, for the rising value[size]. */
void symmetric_eigen(int size, double *matrix, double *value);

/* out[first_rows][second_rows] = the dot products of the rows of two matrices, each `length` long.
 */
void products_of_rows(const double *first, int first_rows, const double *second, int second_rows,
                      int length, double *out);

/* In place. False if it is singular. */
bool invert_matrix(int size, double *matrix);

/* Replaces the upper triangle by U, where U' U is the matrix. False if it is not positive definite.
 */
bool upper_cholesky(int size, double *matrix);

#endif
