/* Hamiltonian dynamics on the log posterior (Neal, 2011), for groups of NK_VECTOR points. */
#ifndef SMC_FIT_HAMILTONIAN_H
#define SMC_FIT_HAMILTONIAN_H

#include "numerics/covariance.h"
#include "smc/fit/log_posterior.h"

/* A metric is [unknowns x unknowns + 1]: the Cholesky factor of the inverse mass matrix, and then
 * the posterior's largest sd in the coordinates that the factor whitens. */
static inline size_t metric_length(int unknowns) {
    return (size_t)unknowns * (size_t)unknowns + 1;
}

static inline double metric_max_sd(int unknowns, const double *metric) {
    return metric[metric_length(unknowns) - 1];
}

/* Fits a metric to draws from the posterior at its current tempering, and scales the posterior's
 * difference steps to those draws. */
Status metric_fit(LogPosterior *posterior, PointGroup *points, Draws draws, double *metric);

/* The integrator's state for the PointGroup of the same workspace. The momentum and the force (the
 * gradient of the log density) are in whitened coordinates. */
typedef struct {
    const double *metric;
    Lanes step;
    Lanes *momentum, *force, *velocity; /* [unknowns] each */
} Trajectory;

/* Returns [workspaces]. */
Trajectory *trajectories_create(Memory *memory, const LogPosterior *posterior);

/* Both are called from a GroupWork, and act on `count` workspaces from `first`.
 * hamiltonian_evaluate sets the log densities and the forces without moving the points. */
Status hamiltonian_evaluate(LogPosterior *posterior, PointGroup *points, Trajectory *trajectories,
                            int first, int count);
Status hamiltonian_leapfrog(LogPosterior *posterior, PointGroup *points, Trajectory *trajectories,
                            int first, int count);

/* Minus the Hamiltonian: the log density less the kinetic energy. It is -inf or finite. Not
 * collective. */
Lanes hamiltonian_log_weight(const LogPosterior *posterior, const PointGroup *points,
                             const Trajectory *trajectory);

/* A trajectory has diverged once its log weight has fallen by this much. */
enum { MAX_ENERGY_ERROR = 1000 };

#endif
