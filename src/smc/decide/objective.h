/* What the trainer needs of a way to score trajectories. */
#ifndef SMC_DECIDE_OBJECTIVE_H
#define SMC_DECIDE_OBJECTIVE_H

#include "comm/forest.h"
#include "smc/decide/inner_filter.h"
#include "smc/islands/smc.h"

typedef enum { GOAL_INFORMATION, GOAL_REWARD, GOAL_BOTH } Goal;

typedef struct {
    Goal goal;
    InnerFilterKind filter;
    int iterations, trajectories, particles, moves;
    int island_size;
    Interaction interaction;
    NkResampling resampling;
    double threshold; /* of the relative ESS */
    double tempering; /* NaN: automatic */
    double slew_penalty;
    double learning_rate;
    double first_noise, last_noise; /* of the actions; 0 if it is to be learnt */
    NkStageReward stage_reward;     /* the one to start with */
    bool watch_stage_reward;        /* drop the Gaussian one if it proves loose */
    bool common_noise;              /* see NkModelArgs */
    bool conditional;               /* Markovian score climbing */
    bool backward;                  /* paths are drawn by backward sampling, not traced */
    uint32_t seed;
} TrainSettings;

/* What changes from one sweep to the next. */
typedef struct {
    NkActing acting;
    double tempering;
    double threshold;
    NkStageReward stage_reward;
} SweepPlan;

/* One worker's trajectories. */
typedef struct {
    const Problem *problem;
    const TrainSettings *settings;
    const SweepPlan *plan;
    Population population;
    NkModelArgs model;
    Actor actor;
    InnerFilter *sight;         /* the policy's own, or NULL */
    NkRewardAccumulator ledger; /* as the plan has it */
} Trajectories;

/* Clears the tallies and the policy's memory, before a sweep of own->model.batch. */
static inline void trajectories_reset(Trajectories *own) {
    const Backend *backend = own->population.backend;
    backend->zero(backend, own->ledger.tally,
                  (size_t)own->model.batch.rows * sizeof(NkRewardTotals));
    actor_start(&own->actor, own->model.batch, own->plan->acting);
}

/* Makes the Feynman-Kac model whose potentials are exp(tempering x reward). Its moves call the
 * actor and extend the paths, and it keeps the tallies. It has the population carry what else
 * belongs to a trajectory. */
typedef FeynmanKac (*Objective)(Memory *memory, Trajectories *trajectories, int most_rows);

/* A filter inside each trajectory draws its outcomes: Inside-Out SMC^2 and its kin, and P3O. */
FeynmanKac nested_objective(Memory *memory, Trajectories *trajectories, int most_rows);

/* Each trajectory is an episode, and earns its own REWARD. This needs no density at all. */
FeynmanKac episode_objective(Memory *memory, Trajectories *trajectories, int most_rows);

#endif
