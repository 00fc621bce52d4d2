/* Nested SMC: Inside-Out SMC^2 (Iqbal, Corenflos, Särkkä and Abdulsamad, 2024), the Inside-Out
 * nested particle filter (Iqbal et al., 2024), and P3O (Abdulsamad, Iqbal and Särkkä, 2025).
 *
 * Each trajectory is a simulated episode with an inner filter, which tracks its posterior and draws
 * its observations. It earns the filter's information gain, the model's REWARD averaged over the
 * filter, or both.
 *
 * With nuisance parameters or a nuisance state there are two filters. The leader knows the targets
 * and draws the observations, and the follower filters them without that knowledge. The information
 * about the targets is the follower's gain less the leader's. */
#include "smc/decide/features.h"
#include "smc/decide/objective.h"

typedef struct {
    Trajectories *trajectories;
    InnerFilter *leader;
    InnerFilter *follower; /* or NULL */
} Nested;

static void run_step(const Nested *nested, int step) {
    Trajectories *trajectories = nested->trajectories;
    trajectories->model.step = step;
    inner_filter_step(nested->leader, &trajectories->model);
    inner_filter_step(nested->follower, &trajectories->model);
    inner_filter_step(trajectories->policy_filter, &trajectories->model);
}

static void start(void *self, NkBatch batch) {
    const Nested *nested = self;
    Trajectories *trajectories = nested->trajectories;
    trajectories->model.batch = batch;
    nested->leader->args.rewards = trajectories->rewards;
    nested->leader->args.stage_reward = trajectories->plan->stage_reward;
    if (nested->follower) {
        NkInnerFilterArgs *args = &nested->follower->args;
        args->rewards = trajectories->rewards;
        args->rewards.use_model_reward = false;
        args->rewards.slew_penalty = 0;
        args->stage_reward = trajectories->plan->stage_reward;
    }
    run_step(nested, 0);
}

static void propagate(void *self, int step) {
    const Trajectories *trajectories = ((const Nested *)self)->trajectories;
    actor_act(&trajectories->actor, &trajectories->model.paths, step);
}

static void reweight(void *self, int step) {
    run_step(self, step + 1);
}

static InnerFilter *add_filter(Memory *memory, Trajectories *trajectories,
                               InnerFilterOptions options, int max_rows) {
    InnerFilter *filter = inner_filter_create(memory, trajectories->problem, options, max_rows);
    inner_filter_add_fields(filter, &trajectories->population);
    return filter;
}

FeynmanKac nested_objective(Memory *memory, Trajectories *trajectories, int max_rows) {
    const TrainSettings *settings = trajectories->settings;
    const Problem *problem = trajectories->problem;
    bool wants_information = settings->goal != GOAL_REWARD;
    /* A hidden state with no noise is a function of the unknowns, and so is not a nuisance. */
    bool nuisance_state =
        problem_hidden_size(problem) > 0 && settings->filter == INNER_FILTER_JITTERED;
    bool paired = wants_information && settings->goal != GOAL_VARIANCE &&
                  (problem_has_nuisance(problem) || nuisance_state);
    InnerFilterOptions leader = {
        settings->filter, INNER_FILTER_SLOT_LEADER,       settings->particles, settings->moves,
        paired,           paired ? -1 : wants_information};
    InnerFilterOptions follower = {settings->filter,
                                   INNER_FILTER_SLOT_FOLLOWER,
                                   settings->particles,
                                   settings->moves,
                                   false,
                                   1};
    Nested *nested = ARENA_NEW(memory->arena, Nested, 1);
    nested->trajectories = trajectories;
    nested->leader = add_filter(memory, trajectories, leader, max_rows);
    if (settings->goal == GOAL_VARIANCE) {
        Features features = features_for_variance(memory->arena, problem);
        nested->leader->args.features = features.count;
        nested->leader->args.feature = features_upload(memory, features);
    }
    nested->follower = paired ? add_filter(memory, trajectories, follower, max_rows) : NULL;
    return (FeynmanKac){nested, start, propagate, reweight};
}
