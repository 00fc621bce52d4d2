/* Dense linear algebra on the host, by OpenBLAS and its LAPACK. Matrices are row-major, and
 * [size][size] unless stated. */
#ifndef BASE_LAPACK_H
#define BASE_LAPACK_H

#include <stdbool.h>

/* Replaces a finite symmetric matrix by its eigenvectors, as rows, and sets eigenvalue[size] in
 * ascending order. */
void symmetric_eigen(int size, double *matrix, double *eigenvalue);

/* out = first x second', for first[first_rows][length] and second[second_rows][length]. */
void multiply_by_transpose(const double *first, int first_rows, const double *second,
                           int second_rows, int length, double *out);

/* Inverts the matrix in place. Returns false if it is singular. */
bool invert_matrix(int size, double *matrix);

/* Replaces the upper triangle by the Cholesky factor U, where U' U is the matrix. Returns false if
 * the matrix is not positive definite. */
bool upper_cholesky(int size, double *matrix);

#endif
