/* The Schur complement on the separators between segments, which is a small block-tridiagonal
 * system. Every rank solves all of it. Separator j lies between segments j and j + 1, and only the
 * last segment runs backwards. */
#ifndef PDE_SCHUR_H
#define PDE_SCHUR_H

#include "pde/elimination.h"

typedef struct {
    Segment *segment; /* [count + 1] */
    int count;
    /* A block for each separator: its diagonal block with the earlier steps eliminated, that with
     * the later steps eliminated, and its pivot's inverse factor. */
    double *earlier, *later, *factor;
} SchurComplement;

SchurComplement schur_create(Memory *memory, const Blocks *blocks, Segment *segment, int capacity);

/* Returns the pivots' log determinant, or NaN. */
double schur_factor(const SchurComplement *schur, const EliminationWorkspace *workspace);

/* Turns the right-hand sides at the separators into the solution. `vectors` is as in
 * elimination_forward. */
void schur_solve(const SchurComplement *schur, const EliminationWorkspace *workspace,
                 double *vectors, int width);

/* Sets `later`, and each segment's near_precision and far_precision. False if a pivot is not
 * positive definite. */
bool schur_eliminate_backward(const SchurComplement *schur, const EliminationWorkspace *workspace);

#endif
