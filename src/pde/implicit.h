/* The matrices I - theta h J of implicit steps, and PETSc's solves with them. */
#ifndef PDE_IMPLICIT_H
#define PDE_IMPLICIT_H

#include "base/memory.h"
#include "pde/jacobian.h"

typedef struct Implicit Implicit;

/* Holds a matrix and its preconditioner in each slot. An iterative solve goes to `tolerance`. */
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
