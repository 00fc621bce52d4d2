/* The small block-tridiagonal system that is left between stretches. Every rank solves all of it.
 * Joint j lies between stretches j and j + 1, and only the last stretch runs backwards. */
#ifndef PDE_SCHUR_H
#define PDE_SCHUR_H

#include "pde/elimination.h"

typedef struct {
    const Stretch *stretch; /* [count + 1] */
    int count;
    /* A block for each joint: its precision from the steps up to it, that from the steps from it
     * on, and the root of its pivot's inverse. */
    double *earlier, *later, *root;
} Joints;

Joints joints_create(Memory *memory, const Blocks *blocks, const Stretch *stretch, int most);

/* Returns the pivots' log determinant, or NaN. */
double joints_factor(const Joints *joints, const Bench *bench);

/* Turns the pulls at the joints into the solution. `vectors` is as for a stretch. */
void joints_solve(const Joints *joints, const Bench *bench, double *vectors, int width);

/* Comes before joints_surroundings. */
bool joints_look_ahead(const Joints *joints, const Bench *bench);

Surroundings joints_surroundings(const Joints *joints, const Blocks *blocks, int stretch);

#endif
