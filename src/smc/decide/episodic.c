/* The objective for control where each trajectory has one true state and one true value of the
 * unknowns. That suffices for an MDP, and is P3O (see nested.c) with a belief of one particle. */
#include "smc/decide/episodes.h"
#include "smc/decide/objective.h"

typedef struct {
    Trajectories *trajectories;
    NkEpisodeArgs args;
} Episodic;

static void take_step(Episodic *episodic, int step) {
    Trajectories *own = episodic->trajectories;
    own->model.step = step;
    episodic->args.model = own->model;
    episodic->args.ledger = own->ledger;
    launch_episode_advance(own->population.backend, &episodic->args);
    inner_filter_step(own->sight, &own->model);
}

static void start(void *self, NkBatch batch) {
    Episodic *episodic = self;
    episodic->trajectories->model.batch = batch;
    take_step(episodic, 0);
}

static void move(void *self, int step) {
    const Trajectories *own = ((const Episodic *)self)->trajectories;
    actor_act(&own->actor, &own->model.paths, step);
}

static void weigh(void *self, int step) {
    take_step(self, step + 1);
}

FeynmanKac episode_objective(Memory *memory, Trajectories *trajectories, int most_rows) {
    Episodic *episodic = ARENA_NEW(memory->arena, Episodic, 1);
    *episodic = (Episodic){trajectories, episode_arrays(memory, trajectories->problem, most_rows)};
    episode_arrays_carry(&episodic->args, trajectories->problem, &trajectories->population);
    return (FeynmanKac){episodic, start, move, weigh};
}
