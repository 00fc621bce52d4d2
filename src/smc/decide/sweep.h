/* One sweep of every island under a policy, and the score that it gives. */
#ifndef SMC_DECIDE_SWEEP_H
#define SMC_DECIDE_SWEEP_H

#include "smc/decide/reference_paths.h"

typedef struct Sweeper Sweeper;

/* Means over the trajectories at the end of a sweep. They describe the policy only if no island
 * resampled. The arrays are on the host, and last until the next sweep. */
typedef struct {
    int trajectories;
    double reward, reward_sd;
    double contrast_sd; /* of the reward, among trajectories that share their noise */
    double information, realised;
    const double *score;   /* [weights] the gradient of log E exp(tempering x total reward) */
    const double *moments; /* [inputs][3] of the policy's inputs */
} SweepResult;

Sweeper *sweeper_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        const Policy *policy, Objective objective);

/* What a conditional sweep keeps from one iteration to the next; see reference_paths.h. On the
 * host. */
References *sweeper_references(Sweeper *sweeper);

/* Collective. The result is the same on any number of ranks and threads: on the CPU, bit for bit.
 * There is a score only if the plan samples its actions and has some tempering. */
Status sweeper_run(Sweeper *sweeper, SweepPlan plan, uint32_t round, SweepResult *result);

#endif
