/* The matrices I - theta h J of implicit steps, and solves with them: by a polynomial where that
 * suits and the user has not chosen, and otherwise by PETSc. */
#ifndef PDE_IMPLICIT_H
#define PDE_IMPLICIT_H

#include "base/memory.h"
#include "pde/jacobian.h"

typedef struct Implicit Implicit;

/* Holds a matrix and its preconditioner in each slot. An iterative solve goes to `tolerance` over
 * the matrix's largest element, since its error comes back multiplied by the stiffness. */
Implicit *implicit_create(Memory *memory, const Jacobian *jacobian, int slots, double tolerance);

/* Collective. Reads PETSc's options. It comes before the rest. */
Status implicit_open(Implicit *implicit);

/* `slope` is h J. */
void implicit_set(Implicit *implicit, int slot, double theta, const double *slope);

void implicit_multiply(const Implicit *implicit, int slot, bool transposed, const double *in,
                       double *out);

/* False if it did not converge. */
bool implicit_solve(const Implicit *implicit, int slot, bool transposed, const double *in,
                    double *out);

#endif
