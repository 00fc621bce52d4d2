/* Sweeps that replay given trajectories: conditional SMC (Andrieu, Doucet and Holenstein, 2010),
 * and backward sampling by Metropolis steps (Bunch and Godsill, 2013).
 *
 * A trajectory is a function of its action levels and of the random numbers that the model and its
 * filters drew. So a path is stored as those levels and the keys of those numbers. Replaying it
 * under the current policy rebuilds all the rest, including inner particle sets and recurrent
 * states. In these variables no transition density is needed, and any past can be joined to any
 * future. */
#ifndef SMC_DECIDE_REFERENCE_PATHS_H
#define SMC_DECIDE_REFERENCE_PATHS_H

#include "comm/islands.h"
#include "smc/decide/objective.h"

/* The reference path that each island keeps from one conditional sweep to the next. Every rank
 * holds all islands' paths. */
typedef struct {
    int islands;
    size_t length; /* (horizon + 1) x (2 + actions) */
    /* [islands][length] For each step: 1 + the particle of its random key (0 before the first
     * sweep), the key's round, and the action levels that led to the step. */
    double *path;
} ReferencePaths;

ReferencePaths reference_paths_create(Memory *memory, const Problem *problem, int islands);

/* Collective. Call after a sweep, in which each rank has updated its own islands' paths. */
void reference_paths_allgather(const ReferencePaths *references, const Islands *islands);

typedef struct PathSampler PathSampler;

PathSampler *path_sampler_create(Memory *memory, Trajectories *trajectories, int max_rows);

/* Sweeps the trajectories' batch as their settings say, and draws new references for its islands.
 * The population's final weights and genealogy then give the paths to learn from. Resampling must
 * be multinomial. */
void path_sampler_sweep(PathSampler *sampler, const FeynmanKac *model, ReferencePaths *references);

#endif
