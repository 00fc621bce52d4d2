/* The settings of training, and its objectives: Feynman-Kac models that reward trajectories. */
#ifndef SMC_DECIDE_OBJECTIVE_H
#define SMC_DECIDE_OBJECTIVE_H

#include "comm/forest.h"
#include "smc/decide/inner_filter.h"
#include "smc/islands/smc.h"

typedef enum { GOAL_INFORMATION, GOAL_REWARD, GOAL_BOTH, GOAL_VARIANCE } Goal;

static inline bool goal_has_reward(Goal goal) {
    return goal == GOAL_REWARD || goal == GOAL_BOTH;
}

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
    double initial_noise, final_noise; /* sd of the action noise; 0 if it is to be learnt */
    NkStageReward stage_reward;        /* at the start of training */
    bool check_stage_reward;           /* leave NK_REWARD_GAUSSIAN if its bound proves loose */
    bool common_noise;                 /* see NkModelArgs */
    bool conditional;                  /* Markovian score climbing */
    bool backward;                     /* paths come from backward sampling, not ancestor tracing */
    uint32_t seed;
} TrainSettings;

/* The settings that change from one sweep to the next. */
typedef struct {
    NkActionMode mode;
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
    InnerFilter *policy_filter;  /* NULL unless the policy reads a belief */
    NkRewardAccumulator rewards; /* its tempering comes from `plan` */
} Trajectories;

/* Clears the reward totals and the policy's recurrent state, before a sweep of
 * trajectories->model.batch. */
static inline void trajectories_reset(Trajectories *trajectories) {
    const Backend *backend = trajectories->population.backend;
    backend->zero(backend, trajectories->rewards.totals,
                  (size_t)trajectories->model.batch.rows * sizeof(NkRewardTotals));
    problem_reset_paths(backend, &trajectories->model.paths, trajectories->model.batch.rows);
    actor_start(&trajectories->actor, trajectories->model.batch, trajectories->plan->mode);
}

/* Creates the Feynman-Kac model whose potentials are exp(tempering x reward). Its stages call the
 * actor, extend the paths and accumulate the rewards. Any further state that it keeps for each
 * trajectory is added to the population as particle fields. */
typedef FeynmanKac (*Objective)(Memory *memory, Trajectories *trajectories, int max_rows);

/* An inner filter in each trajectory draws its observations: Inside-Out SMC^2, its variants, and
 * P3O. */
FeynmanKac nested_objective(Memory *memory, Trajectories *trajectories, int max_rows);

/* Each trajectory is one episode, and earns its own REWARD. The model needs no density. */
FeynmanKac episodic_objective(Memory *memory, Trajectories *trajectories, int max_rows);

#endif
