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
#include "smc/decide/objective.h"

typedef struct {
    Trajectories *trajectories;
    InnerFilter *leader;
    InnerFilter *follower; /* or NULL */
} Nested;

static void take_step(const Nested *nested, int step) {
    Trajectories *own = nested->trajectories;
    own->model.step = step;
    inner_filter_step(nested->leader, &own->model);
    inner_filter_step(nested->follower, &own->model);
    inner_filter_step(own->sight, &own->model);
}

static void start(void *self, NkBatch batch) {
    const Nested *nested = self;
    Trajectories *own = nested->trajectories;
    own->model.batch = batch;
    nested->leader->args.ledger = own->ledger;
    nested->leader->args.stage_reward = own->plan->stage_reward;
    if (nested->follower) {
        NkInnerFilterArgs *args = &nested->follower->args;
        args->ledger = own->ledger;
        args->ledger.rewarded = false;
        args->ledger.slew_penalty = 0;
        args->stage_reward = own->plan->stage_reward;
    }
    take_step(nested, 0);
}

static void move(void *self, int step) {
    const Trajectories *own = ((const Nested *)self)->trajectories;
    actor_act(&own->actor, &own->model.paths, step);
}

static void weigh(void *self, int step) {
    take_step(self, step + 1);
}

static InnerFilter *add_filter(Memory *memory, Trajectories *own, InnerFilterRole role,
                               int most_rows) {
    InnerFilter *filter = inner_filter_create(memory, own->problem, role, most_rows);
    inner_filter_carry(filter, &own->population);
    return filter;
}

FeynmanKac nested_objective(Memory *memory, Trajectories *trajectories, int most_rows) {
    const TrainSettings *settings = trajectories->settings;
    const Problem *problem = trajectories->problem;
    bool informed = settings->goal != GOAL_REWARD;
    /* Under IBIS a hidden state is a function of the unknowns, and so is not a nuisance. */
    bool nuisance_state = problem_hidden_size(problem) > 0 && settings->filter != INNER_FILTER_IBIS;
    bool paired = informed && (problem_has_nuisance(problem) || nuisance_state);
    InnerFilterRole leader = {
        settings->filter, INNER_FILTER_SLOT_LEADER, settings->particles, settings->moves,
        paired,           paired ? -1 : informed};
    InnerFilterRole follower = {settings->filter,
                                INNER_FILTER_SLOT_FOLLOWER,
                                settings->particles,
                                settings->moves,
                                false,
                                1};
    Nested *nested = ARENA_NEW(memory->arena, Nested, 1);
    nested->trajectories = trajectories;
    nested->leader = add_filter(memory, trajectories, leader, most_rows);
    nested->follower = paired ? add_filter(memory, trajectories, follower, most_rows) : NULL;
    return (FeynmanKac){nested, start, move, weigh};
}
