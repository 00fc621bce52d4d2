/* Particle smoothers that go back over a filter's history: the genealogy and fixed-lag smoothers
 * (Kitagawa, 1996), and backward sampling (Godsill, Doucet and West, 2004). */
#ifndef NK_FILTER_BACKWARD_H
#define NK_FILTER_BACKWARD_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/density.h"

/* Sets picked[count] to independent draws from set->cdf. The binary searches advance together,
 * since one alone would wait on its loads. */
NK_STAGE void nk_draw_indices(const NkParticleSet *set, uint64_t seed, int *picked, int count) {
    const double *cdf = set->cdf;
    double *target = set->spare;
    double total = cdf[set->size - 1];
    NK_MODEL_LANES (lane, count) {
        NestorStream stream = nk_splitmix_stream(seed, lane);
        target[lane] = total * nestor_random_uniform(&stream);
        picked[lane] = 0;
    }
    for (int span = set->size; span > 1; span -= span / 2) {
        NK_SCALAR_LANES (lane, count) {
            picked[lane] += span / 2 & -(cdf[picked[lane] + span / 2 - 1] < target[lane]);
        }
    }
}

NESTOR_INLINE void nk_gather_states(const NkParticleSet *set, const double *state, const int *index,
                                    int count) {
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_gather_row(NK_ROW(set->gathered, i, set->size), NK_ROW(state, i, set->size), index,
                      count);
}

/* For each path, the log density of its state at time_index + 1, given particle parent[path] at
 * time_index. */
NESTOR_INLINE void nk_score_parents(const NkParticleSet *set, int time_index, const int *parent,
                                    double *log_density) {
    const NkFilterBatchArgs *args = set->args;
    NkStatePairs pairs = {set->gathered, nk_frame(args, set->index, time_index + 1).state,
                          set->size, args->paths};
    nk_gather_states(set, nk_frame(args, set->index, time_index).state, parent, args->paths);
    nk_fill(log_density, 0, args->paths);
    nk_add_move_density(args, &set->parameters, time_index + 1, pairs, log_density);
}

/* Metropolis steps from each path's current parent, with proposals drawn by weight. They leave the
 * backward kernel invariant, at a cost that is linear in the particles (Bunch and Godsill,
 * 2013). */
NK_STAGE void nk_metropolis_parents(const NkParticleSet *set, int time_index) {
    int count = set->args->paths;
    int *proposal = set->ancestor + set->size;
    nk_score_parents(set, time_index, set->ancestor, set->log_increment);
    for (int step = 1; step <= set->args->options.backward.metropolis_steps; step++) {
        uint64_t seed = nk_filter_seed(set, NK_FOR_MOVES, time_index, step);
        nk_draw_indices(set, nk_filter_seed(set, NK_FOR_PATHS, time_index, step), proposal, count);
        nk_score_parents(set, time_index, proposal, set->spare);
        NK_MODEL_LANES (lane, count) {
            NestorStream stream = nk_splitmix_stream(seed, lane);
            double log_ratio = set->spare[lane] - set->log_increment[lane];
            bool accepted =
                nestor_random_uniform(&stream) < nestor_exp_weight(log_ratio > 0 ? 0 : log_ratio);
            set->log_increment[lane] = accepted ? set->spare[lane] : set->log_increment[lane];
            set->ancestor[lane] = accepted ? proposal[lane] : set->ancestor[lane];
        }
    }
}

/* Extends the paths back to a time. Their states and parents overwrite the first particles of that
 * time's frame. */
NK_STAGE void nk_backward_step(const NkParticleSet *set, int time_index) {
    const NkFilterBatchArgs *args = set->args;
    NkFrame frame = nk_frame(args, set->index, time_index);
    bool last = nk_ends_series(&args->series, time_index);
    if (last || args->options.backward.metropolis_steps > 0) {
        nk_sync();
        nk_copy(set->cdf, frame.weight, set->size);
        nk_cumulative_sum(set->cdf, set->size);
    }
    if (last) {
        nk_draw_indices(set, nk_filter_seed(set, NK_FOR_PATHS, time_index, 0), set->ancestor,
                        args->paths);
    } else {
        const double *parent = nk_frame(args, set->index, time_index + 1).parent;
        NK_LANES (lane, args->paths) {
            set->ancestor[lane] = (int)parent[lane];
        }
        if (args->options.backward.metropolis_steps > 0)
            nk_metropolis_parents(set, time_index);
    }
    nk_gather_states(set, frame.state, set->ancestor, args->paths);
    nk_gather_row(set->spare, frame.parent, set->ancestor, args->paths);
    nk_sync();
    nk_copy(frame.parent, set->spare, args->paths);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, set->size), NK_ROW(set->gathered, i, set->size),
                args->paths);
}

/* Stores the first path's state at a time, and an observation simulated from it. */
NESTOR_INLINE void nk_store_path(const NkParticleSet *set, int time_index) {
    double *path = nk_path(set->args, set->index, time_index);
    for (int i = 0; nk_is_leader() && i < NK_STATE_SIZE; i++)
        path[i] = *NK_ROW(set->gathered, i, set->size);
    nk_simulate_observations(set, time_index, path, path + NK_STATE_SIZE, 1);
}

/* Summarises the ancestors, at this time, of the particles `lag` times later or at the end of the
 * series. The filter must have come that far. */
NK_STAGE void nk_summarise_lagged(const NkParticleSet *set, int time_index) {
    const NkFilterBatchArgs *args = set->args;
    int later = time_index;
    while (later < time_index + args->options.backward.lag && !nk_ends_series(&args->series, later))
        later++;
    const double *weight = nk_frame(args, set->index, later).weight;
    NK_LANES (lane, set->size) {
        set->ancestor[lane] = lane;
    }
    for (; later > time_index; later--) {
        const double *parent = nk_frame(args, set->index, later).parent;
        NK_SCALAR_LANES (lane, set->size) {
            set->ancestor[lane] = (int)parent[set->ancestor[lane]];
        }
    }
    nk_gather_states(set, nk_frame(args, set->index, time_index).state, set->ancestor, set->size);
    nk_summarise(set, time_index, set->gathered, weight, 1, false);
}

/* Without a lag, the blocks of times must come in reverse order. */
NESTOR_INLINE void nk_backward_pass(const NkFilterBatchArgs *args, int index) {
    NkParticleSet set = nk_particle_set(args, index);
    for (int time_index = args->end - 1; time_index >= args->first && nk_is_alive(&set);
         time_index--) {
        if (args->options.backward.lag > 0) {
            nk_summarise_lagged(&set, time_index);
            continue;
        }
        nk_backward_step(&set, time_index);
        if (args->path)
            nk_store_path(&set, time_index);
        if (args->summary) {
            nk_fill(set.log_increment, 1, set.size);
            nk_summarise(&set, time_index, set.gathered, set.log_increment, 1.0 / set.size, true);
        }
    }
}

#endif
