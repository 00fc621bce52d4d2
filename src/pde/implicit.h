/* Solves with the matrices I - theta h J of implicit steps. It uses a Chebyshev polynomial where
 * that suits and the user has given no solver options, and otherwise a PETSc KSP. */
#ifndef PDE_IMPLICIT_H
#define PDE_IMPLICIT_H

#include "base/memory.h"
#include "pde/jacobian.h"

typedef struct Implicit Implicit;

/* Holds a matrix and its preconditioner in each slot. An iterative solve's relative tolerance is
 * `tolerance` over the matrix's largest element, since the stiffness amplifies its error. */
Implicit *implicit_create(Memory *memory, const Jacobian *jacobian, int slots, double tolerance);

/* Collective. Reads PETSc's options. Call it before any matrix is set. */
Status implicit_open(Implicit *implicit);

/* Sets a slot's matrix. step_jacobian is h J. */
void implicit_set(Implicit *implicit, int slot, double theta, const double *slope);

void implicit_multiply(const Implicit *implicit, int slot, bool transposed, const double *in,
                       double *out);

/* False if it did not converge. */
bool implicit_solve(const Implicit *implicit, int slot, bool transposed, const double *in,
                    double *out);

#endif
