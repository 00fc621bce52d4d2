/* The Schur complement on the separators between segments, which is a small block-tridiagonal
 * system. Every rank solves all of it. Separator j lies between segments j and j + 1, and only the
 * last segment runs backwards. */
#ifndef PDE_SCHUR_H
#define PDE_SCHUR_H

#include "pde/elimination.h"

typedef struct {
    const Stretch *stretch; /* [count + 1] */
    int count;
    /* A block for each separator: its diagonal block with the earlier steps eliminated, that with
     * the later steps eliminated, and its pivot's inverse factor. */
    double *earlier, *later, *root;
} Joints;

Joints joints_create(Memory *memory, const Blocks *blocks, const Stretch *stretch, int most);

/* Returns the pivots' log determinant, or NaN. */
double joints_factor(const Joints *joints, const Bench *bench);

/* Turns the right-hand sides at the separators into the solution. `vectors` is as in
 * elimination_forward. */
void joints_solve(const Joints *joints, const Bench *bench, double *vectors, int width);

/* Sets `later`, which schur_precisions needs. False if a pivot is not positive definite. */
bool joints_look_ahead(const Joints *joints, const Bench *bench);

Surroundings joints_surroundings(const Joints *joints, const Blocks *blocks, int stretch);

#endif
