/* Fits a concave quadratic to a function's values at a set of particles, by weighted least squares.
 * It gives the twisted filter its log twisting functions. Nothing here is collective. */
#ifndef NUMERICS_QUADRATIC_H
#define NUMERICS_QUADRATIC_H

#include "base/memory.h"

/* The sizes, and scratch arrays. */
typedef struct {
    int fields, count, terms;
    double *weight;          /* [count] */
    double *design;          /* [terms + 1][count] */
    double *gram;            /* [terms + 1][terms + 1] */
    double *mean, *cholesky; /* [fields] and [fields][fields], of the weighted particles */
    double *hessian; /* [fields + 1][fields] negated; then its eigenvectors and eigenvalues */
} QuadraticFit;

int quadratic_terms(int fields);
QuadraticFit quadratic_create(Memory *memory, int fields, int count);

/* Fits to value[count] at state[fields][count], and sets twist[nk_twist_length(fields)]. The twist
 * is left as it was if no value is finite, or the fit is not. */
void quadratic_fit(const QuadraticFit *quadratic, const double *state, const double *value,
                   double *twist);

#endif
