/* One SMC sweep of every island under a policy, and its estimate of the score (the policy
 * gradient). */
#ifndef SMC_DECIDE_SWEEP_H
#define SMC_DECIDE_SWEEP_H

#include "smc/decide/reference_paths.h"

typedef struct Sweeper Sweeper;

/* Means over the trajectories at the end of a sweep. They are unbiased for the policy only if no
 * island resampled. The arrays are on the host, and last until the next sweep. */
typedef struct {
    int trajectories;
    double reward, reward_sd;
    /* The reward's sd within islands under common noise, and otherwise reward_sd. */
    double effective_sd;
    /* Mean totals of the stage reward and of the realised information. */
    double information, realised;
    const double *score;   /* [weights] the gradient of log E exp(tempering x total reward) */
    const double *moments; /* [inputs][3] of the policy's inputs */
} SweepResult;

Sweeper *sweeper_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        const Policy *policy, Objective objective);

/* The reference paths that conditional sweeps keep between iterations, on the host. */
ReferencePaths *sweeper_reference_paths(Sweeper *sweeper);

/* Collective. The result is the same on any number of ranks and threads: on the CPU, bit for bit.
 * The score is zero unless the plan samples its actions and has a positive tempering. */
Status sweeper_run(Sweeper *sweeper, SweepPlan plan, uint32_t round, SweepResult *result);

#endif
