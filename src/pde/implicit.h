/* Solves with the matrices I - theta h J of implicit steps. It uses a Chebyshev polynomial where
 * that suits and the user has given no solver options, and otherwise a PETSc KSP. */
#ifndef PDE_IMPLICIT_H
#define PDE_IMPLICIT_H

#include "base/memory.h"
#include "pde/jacobian.h"

typedef struct ImplicitSolver ImplicitSolver;

/* Holds a matrix and its preconditioner in each slot. An iterative solve's relative tolerance is
 * `tolerance` over the matrix's largest element, since the stiffness amplifies its error. */
ImplicitSolver *implicit_create(Memory *memory, const Jacobian *jacobian, int slots,
                                double tolerance);

/* Collective. Reads PETSc's options. Call it before any matrix is set. */
Status implicit_open(ImplicitSolver *implicit);

/* Sets a slot's matrix. step_jacobian is h J. */
void implicit_set(ImplicitSolver *implicit, int slot, double theta, const double *step_jacobian);

void implicit_multiply(const ImplicitSolver *implicit, int slot, bool transposed, const double *in,
                       double *out);

/* False if it did not converge. */
bool implicit_solve(const ImplicitSolver *implicit, int slot, bool transposed, const double *in,
                    double *out);

#endif
