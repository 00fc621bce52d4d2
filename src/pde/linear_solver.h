/* A way to solve a window. All calls are collective, and every rank gets all of its mesh's results.
 */
#ifndef PDE_LINEAR_SOLVER_H
#define PDE_LINEAR_SOLVER_H

#include "pde/window.h"

typedef struct Route Route;
struct Route {
    /* Reads PETSc's options. May be NULL. */
    Status (*open)(Route *);

    /* Follows any change in the window. False if it is singular, or not finite. */
    bool (*factor)(Route *);

    /* False if it did not converge. */
    bool (*solve)(Route *, Load);

    /* The variances of part 0, as [steps + 1][size] without the first row; and unless `last` is
     * NULL, the covariance of the last state's free parts. It spoils the factors. NULL for a route
     * that has only samples. */
    bool (*variances)(Route *, double *variance, double *last);

    /* For a route with variances. Rows add log det(I + precision x their covariance) to it. */
    double log_determinant;

    double iterations; /* of all solves so far */
};

typedef struct {
    const Window *window; /* it outlives the route */
    int most_steps, most_width, most_rows;
    bool shared_blocks; /* for the direct route: ranks share each block, and not the steps */
} RoutePlan;

Route *scan_route_create(Memory *memory, RoutePlan plan);
Route *direct_route_create(Memory *memory, RoutePlan plan);

/* It takes one path at a time. */
Route *krylov_route_create(Memory *memory, RoutePlan plan);

#endif
