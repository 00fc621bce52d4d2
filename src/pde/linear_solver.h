/* A way to solve a window. All calls are collective, and every rank gets all of its mesh's results.
 */
#ifndef PDE_LINEAR_SOLVER_H
#define PDE_LINEAR_SOLVER_H

#include "pde/window.h"

typedef struct LinearSolver LinearSolver;
struct LinearSolver {
    /* Reads PETSc's options. May be NULL. */
    Status (*open)(LinearSolver *);

    /* Follows any change in the window. False if it is singular, or not finite. */
    bool (*factor)(LinearSolver *);

    /* False if it did not converge. */
    bool (*solve)(LinearSolver *, Load);

    /* The variances of part 0, as [steps + 1][size] without the first row; and unless `last` is
     * NULL, the covariance of the last state's free parts. It spoils the factors. NULL for a route
     * that has only samples. */
    bool (*variances)(LinearSolver *, double *variance, double *last);

    /* For a route with variances. Rows add log det(I + precision x their covariance) to it. */
    double log_determinant;

    double iterations; /* of all solves so far */
};

typedef struct {
    const Window *window; /* it outlives the route */
    int most_steps, most_width, most_rows;
    bool shared_blocks; /* for the direct route: ranks share each block, and not the steps */
} LinearSolverPlan;

LinearSolver *scan_route_create(Memory *memory, LinearSolverPlan plan);
LinearSolver *direct_route_create(Memory *memory, LinearSolverPlan plan);

/* It takes one path at a time. */
LinearSolver *krylov_route_create(Memory *memory, LinearSolverPlan plan);

#endif
