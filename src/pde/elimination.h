/* Block Cholesky elimination along a segment of a window's steps, by one thread.
 *
 * A segment runs forwards or backwards in time, from `first` to `last`. The step after it, if any,
 * is its far separator, and the step before it is its near separator. Separators are not
 * eliminated, so segments are independent. schur.h solves for the separators. */
#ifndef PDE_ELIMINATION_H
#define PDE_ELIMINATION_H

#include "pde/blocks.h"
#include "pde/coupling.h"
#include "pde/linear_solver.h"

/* One thread's workspace. */
typedef struct {
    const Blocks *blocks;
    Coupling *coupling;
    double *block[4], *factor[2];
    double *vectors[2]; /* [size][max_width] */
} EliminationWorkspace;

typedef struct {
    int first, last, direction;
    bool has_near, has_far;
    double *factor; /* a block for each step: its pivot's inverse factor */
    double *pivot;  /* the pivots, packed */
    /* With a near separator, a block for each step: the pivot's inverse times the step's coupling
     * to that separator. */
    double *spike;
    double *near_update, *far_update; /* added to the separators' diagonal blocks */
    double *fill;               /* the fill-in between its separators, with the far one's rows */
    double *near_rhs, *far_rhs; /* added to the separators' right-hand sides */
    /* For the variances: each separator's diagonal block, with all the steps on its other side
     * eliminated. */
    const double *near_precision, *far_precision;
} Segment;

EliminationWorkspace *elimination_workspaces(Memory *memory, const Blocks *blocks, int count,
                                             LinearSolverPlan plan);

/* Sets a step's diagonal block of the precision matrix, including its measurement rows. */
void elimination_diagonal_block(const EliminationWorkspace *workspace, int step, double *block);

/* near_update, far_update and fill must start at zero. Returns the pivots' log determinant, or
 * NaN. */
double elimination_factor(const Segment *segment, const EliminationWorkspace *workspace);

/* Forward and back substitution. `vectors` is [steps + 1][size][width], and starts as the
 * right-hand sides. The backward pass needs the solution at the separators. */
void elimination_forward(const Segment *segment, const EliminationWorkspace *workspace,
                         double *vectors, int width);
void elimination_backward(const Segment *segment, const EliminationWorkspace *workspace,
                          double *vectors, int width);

/* Sets variance[steps + 1][unknowns] at the segment's steps, and at its far separator if it runs
 * forwards. If it has the window's last step and `last` is not NULL, sets that step's covariance.
 * It destroys the factors. */
bool elimination_variances(const Segment *segment, const EliminationWorkspace *workspace,
                           double *variance, double *last);

#endif
