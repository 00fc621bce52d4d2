/* Block elimination along a stretch of a window's steps, by one thread.
 *
 * The stretch runs forwards or backwards in time, from `first` to `last`. The step after it, if
 * there is one, is its far joint, and the step before it its near joint. Joints are not eliminated,
 * so that stretches are independent. */
#ifndef PDE_ELIMINATION_H
#define PDE_ELIMINATION_H

#include "pde/blocks.h"
#include "pde/coupling.h"
#include "pde/linear_solver.h"

/* What one thread works with. */
typedef struct {
    const Blocks *blocks;
    Coupling *coupling;
    double *block[4], *root[2];
    double *vectors[2]; /* [size][most width] */
} Bench;

typedef struct {
    int first, last, direction;
    bool has_near, has_far;
    double *root;  /* a block for each step: of its pivot's inverse */
    double *pivot; /* the pivots themselves, packed */
    /* A block for each step, with a near joint: the inverse times the step's tie to it. */
    double *reach;
    double *onto_near, *onto_far; /* what it adds to the joints' own blocks */
    double *across;               /* the tie that it leaves between them, with the far one's rows */
    double *near_pull, *far_pull; /* what it adds to their pulls */
} Stretch;

Bench *benches_create(Memory *memory, const Blocks *blocks, int count, LinearSolverPlan plan);

/* Sets the block of one step with itself, the window's rows included. */
void bench_own_block(const Bench *bench, int step, double *block);

/* What it leaves to the joints must start at zero. Returns the pivots' log determinant, or NaN. */
double stretch_factor(const Stretch *stretch, const Bench *bench);

/* `vectors` is [steps + 1][size][width]: at first the pulls. The second call needs the solution at
 * the joints, and completes it. */
void stretch_solve_outward(const Stretch *stretch, const Bench *bench, double *vectors, int width);
void stretch_solve_back(const Stretch *stretch, const Bench *bench, double *vectors, int width);

/* The precision of a joint, from everything on its other side and itself. */
typedef struct {
    const double *near, *far;
} Surroundings;

/* Sets variance[steps + 1][unknowns] for its steps, and for a later far joint. If it has the
 * window's last step and `last` is not NULL, sets that whole covariance. It spoils the factors. */
bool stretch_variances(const Stretch *stretch, const Bench *bench, Surroundings surroundings,
                       double *variance, double *last);

#endif
