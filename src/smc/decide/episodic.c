/* The objective for control where each trajectory has one true state and one true value of the
 * unknowns. That suffices for an MDP, and is P3O (see nested.c) with a belief of one particle. */
#include "smc/decide/episodes.h"
#include "smc/decide/objective.h"

typedef struct {
    Trajectories *trajectories;
    NkEpisodeArgs args;
} Episodic;

static void run_step(Episodic *episodic, int step) {
    Trajectories *trajectories = episodic->trajectories;
    trajectories->model.step = step;
    episodic->args.model = trajectories->model;
    episodic->args.rewards = trajectories->rewards;
    launch_episode_advance(trajectories->population.backend, &episodic->args);
    inner_filter_step(trajectories->policy_filter, &trajectories->model);
}

static void start(void *self, NkBatch batch) {
    Episodic *episodic = self;
    episodic->trajectories->model.batch = batch;
    run_step(episodic, 0);
}

static void propagate(void *self, int step) {
    const Trajectories *trajectories = ((const Episodic *)self)->trajectories;
    actor_act(&trajectories->actor, &trajectories->model.paths, step);
}

static void reweight(void *self, int step) {
    run_step(self, step + 1);
}

FeynmanKac episodic_objective(Memory *memory, Trajectories *trajectories, int max_rows) {
    Episodic *episodic = ARENA_NEW(memory->arena, Episodic, 1);
    *episodic =
        (Episodic){trajectories, episode_args_create(memory, trajectories->problem, max_rows)};
    episode_args_add_fields(&episodic->args, trajectories->problem, &trajectories->population);
    return (FeynmanKac){episodic, start, propagate, reweight};
}
