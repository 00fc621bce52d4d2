/* Solves with I - theta h J by Chebyshev semi-iteration (Golub and Varga 1961), where diffusion
 * makes the matrix diagonally dominant.
 *
 * The matrix is stored by diagonals of the padded grid, so a product is a vector loop. A solve
 * needs no sums over ranks, and is the same linear map on any number of them. All calls are
 * collective. */
#ifndef PDE_POLYNOMIAL_H
#define PDE_POLYNOMIAL_H

#include "pde/jacobian.h"

typedef struct Polynomial Polynomial;

/* NULL if there are too many fields. A slot's memory is taken when it is first set. */
Polynomial *polynomial_create(Arena *arena, const Jacobian *jacobian, int slots);

/* `matrix` has the Jacobian's pattern. False if the polynomial does not suit it. */
bool polynomial_set(Polynomial *polynomial, int slot, const double *matrix, double tolerance);

void polynomial_multiply(const Polynomial *polynomial, int slot, bool transposed, const double *in,
                         double *out);
void polynomial_solve(const Polynomial *polynomial, int slot, bool transposed, const double *in,
                      double *out);

#endif
