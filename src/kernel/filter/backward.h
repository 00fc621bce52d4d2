/* Particle smoothers that go back over a filter's history: the genealogy and fixed-lag smoothers
 * (Kitagawa, 1996), and backward sampling (Godsill, Doucet and West, 2004). */
#ifndef NK_FILTER_BACKWARD_H
#define NK_FILTER_BACKWARD_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/density.h"

/* Sets picked[count] to independent draws from filter->cdf. The binary searches advance together,
 * since one alone would wait on its loads. */
NK_STAGE void nk_draw_indices(const NkFilter *filter, uint64_t seed, int *picked, int count) {
    const double *cdf = filter->cdf;
    double *target = filter->spare;
    double total = cdf[filter->set.size - 1];
    NK_MODEL_LANES (lane, count) {
        NestorStream stream = nk_splitmix_stream(seed, lane);
        target[lane] = total * nestor_random_uniform(&stream);
        picked[lane] = 0;
    }
    for (int span = filter->set.size; span > 1; span -= span / 2) {
        NK_SCALAR_LANES (lane, count) {
            picked[lane] += span / 2 & -(cdf[picked[lane] + span / 2 - 1] < target[lane]);
        }
    }
}

NESTOR_INLINE void nk_gather_states(const NkFilter *filter, const double *state, const int *index,
                                    int count) {
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_gather_row(NK_ROW(filter->gathered, i, filter->set.size),
                      NK_ROW(state, i, filter->set.size), index, count);
}

/* For each path, the log density of its state at time_index + 1, given particle parent[path] at
 * time_index. */
NESTOR_INLINE void nk_score_parents(const NkFilter *filter, int time_index, const int *parent,
                                    double *log_density) {
    const NkFilterBatchArgs *args = filter->args;
    NkStatePairs pairs = {filter->gathered, nk_frame(args, filter->index, time_index + 1).state,
                          filter->set.size, args->paths};
    nk_gather_states(filter, nk_frame(args, filter->index, time_index).state, parent, args->paths);
    nk_fill(log_density, 0, args->paths);
    nk_add_move_density(args, &filter->parameters, time_index + 1, pairs, log_density);
}

/* Metropolis steps from each path's current parent, with proposals drawn by weight. They leave the
 * backward kernel invariant, at a cost that is linear in the particles (Bunch and Godsill,
 * 2013). */
NK_STAGE void nk_metropolis_parents(const NkFilter *filter, int time_index) {
    int count = filter->args->paths;
    int *proposal = filter->ancestor + filter->set.size;
    nk_score_parents(filter, time_index, filter->ancestor, filter->log_increment);
    for (int step = 1; step <= filter->args->options.backward.metropolis_steps; step++) {
        uint64_t seed = nk_filter_seed(filter, NK_FOR_MOVES, time_index, step);
        nk_draw_indices(filter, nk_filter_seed(filter, NK_FOR_PATHS, time_index, step), proposal,
                        count);
        nk_score_parents(filter, time_index, proposal, filter->spare);
        NK_MODEL_LANES (lane, count) {
            NestorStream stream = nk_splitmix_stream(seed, lane);
            double log_ratio = filter->spare[lane] - filter->log_increment[lane];
            bool accepted =
                nestor_random_uniform(&stream) < nestor_exp_weight(log_ratio > 0 ? 0 : log_ratio);
            filter->log_increment[lane] =
                accepted ? filter->spare[lane] : filter->log_increment[lane];
            filter->ancestor[lane] = accepted ? proposal[lane] : filter->ancestor[lane];
        }
    }
}

/* Extends the paths back to a time. Their states and parents overwrite the first particles of that
 * time's frame. */
NK_STAGE void nk_backward_step(const NkFilter *filter, int time_index) {
    const NkFilterBatchArgs *args = filter->args;
    NkFrame frame = nk_frame(args, filter->index, time_index);
    bool last = nk_ends_series(&args->series, time_index);
    if (last || args->options.backward.metropolis_steps > 0) {
        nk_sync();
        nk_copy(filter->cdf, frame.weight, filter->set.size);
        nk_cumulative_sum(filter->cdf, filter->set.size);
    }
    if (last) {
        nk_draw_indices(filter, nk_filter_seed(filter, NK_FOR_PATHS, time_index, 0),
                        filter->ancestor, args->paths);
    } else {
        const double *parent = nk_frame(args, filter->index, time_index + 1).parent;
        NK_LANES (lane, args->paths) {
            filter->ancestor[lane] = (int)parent[lane];
        }
        if (args->options.backward.metropolis_steps > 0)
            nk_metropolis_parents(filter, time_index);
    }
    nk_gather_states(filter, frame.state, filter->ancestor, args->paths);
    nk_gather_row(filter->spare, frame.parent, filter->ancestor, args->paths);
    nk_sync();
    nk_copy(frame.parent, filter->spare, args->paths);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, filter->set.size),
                NK_ROW(filter->gathered, i, filter->set.size), args->paths);
}

/* Stores the first path's state at a time, and an observation simulated from it. */
NESTOR_INLINE void nk_store_path(const NkFilter *filter, int time_index) {
    double *path = nk_path(filter->args, filter->index, time_index);
    for (int i = 0; nk_is_leader() && i < NK_STATE_SIZE; i++)
        path[i] = *NK_ROW(filter->gathered, i, filter->set.size);
    nk_simulate_observations(filter, time_index, path, path + NK_STATE_SIZE, 1);
}

/* Summarises the ancestors, at this time, of the particles `lag` times later or at the end of the
 * series. The filter must have come that far. */
NK_STAGE void nk_summarise_lagged(const NkFilter *filter, int time_index) {
    const NkFilterBatchArgs *args = filter->args;
    int later = time_index;
    while (later < time_index + args->options.backward.lag && !nk_ends_series(&args->series, later))
        later++;
    const double *weight = nk_frame(args, filter->index, later).weight;
    NK_LANES (lane, filter->set.size) {
        filter->ancestor[lane] = lane;
    }
    for (; later > time_index; later--) {
        const double *parent = nk_frame(args, filter->index, later).parent;
        NK_SCALAR_LANES (lane, filter->set.size) {
            filter->ancestor[lane] = (int)parent[filter->ancestor[lane]];
        }
    }
    nk_gather_states(filter, nk_frame(args, filter->index, time_index).state, filter->ancestor,
                     filter->set.size);
    nk_summarise(filter, time_index, filter->gathered, weight, 1, false);
}

/* Without a lag, the blocks of times must come in reverse order. */
NESTOR_INLINE void nk_backward_pass(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_load_filter(args, index);
    for (int time_index = args->end - 1; time_index >= args->first && nk_is_alive(&filter);
         time_index--) {
        if (args->options.backward.lag > 0) {
            nk_summarise_lagged(&filter, time_index);
            continue;
        }
        nk_backward_step(&filter, time_index);
        if (args->path)
            nk_store_path(&filter, time_index);
        if (args->summary) {
            nk_fill(filter.log_increment, 1, filter.set.size);
            nk_summarise(&filter, time_index, filter.gathered, filter.log_increment,
                         1.0 / filter.set.size, true);
        }
    }
}

#endif
