/* The interface of a solver for a window's least-squares problem. All calls are collective, and
 * every rank gets the results for all of its mesh. */
#ifndef PDE_LINEAR_SOLVER_H
#define PDE_LINEAR_SOLVER_H

#include "pde/window.h"

typedef struct LinearSolver LinearSolver;
struct LinearSolver {
    /* Reads PETSc's options. May be NULL. */
    Status (*open)(LinearSolver *);

    /* Must follow any change to the window. False if the window is singular, or not finite. */
    bool (*factor)(LinearSolver *);

    /* False if it did not converge. */
    bool (*solve)(LinearSolver *, WindowRhs);

    /* Sets variance[steps + 1][size] for part 0, except at the first state; and unless `last` is
     * NULL, the covariance of the last state's free parts. It destroys the factors. NULL for a
     * solver whose variances come only from samples. */
    bool (*variances)(LinearSolver *, double *variance, double *last);

    /* Set by `factor` in a solver with variances. Measurement rows add log det(I + precision x
     * their covariance) to it. */
    double log_determinant;

    double iterations; /* summed over solves, until the caller resets it */
};

typedef struct {
    const Window *window; /* must outlive the solver */
    int max_steps, max_width, max_rows;
    bool shared_blocks; /* direct only: ranks share each block, instead of dividing the steps */
} LinearSolverPlan;

LinearSolver *scan_solver_create(Memory *memory, LinearSolverPlan plan);
LinearSolver *direct_solver_create(Memory *memory, LinearSolverPlan plan);

/* The Krylov solver takes one path at a time. */
LinearSolver *krylov_solver_create(Memory *memory, LinearSolverPlan plan);

#endif
