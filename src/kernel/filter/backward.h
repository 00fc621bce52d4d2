/* Particle smoothers that go back over a filter's history: the genealogy and fixed-lag smoothers
 * (Kitagawa, 1996), and backward sampling (Godsill, Doucet and West, 2004). */
#ifndef NK_FILTER_BACKWARD_H
#define NK_FILTER_BACKWARD_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/density.h"

/* Sets picked[count] to independent draws from set->cdf. The binary searches advance together,
 * since one alone would wait on its loads. */
NK_STAGE void nk_pick_each(const NkParticleSet *swarm, uint64_t seed, int *picked, int count) {
    const double *reach = swarm->reach;
    double *target = swarm->spare;
    double total = reach[swarm->size - 1];
    NK_MODEL_LANES (lane, count) {
        NestorStream stream = nk_quick_stream(seed, lane);
        target[lane] = total * nestor_random_unit(&stream);
        picked[lane] = 0;
    }
    for (int span = swarm->size; span > 1; span -= span / 2) {
        NK_SHARE (lane, count) {
            picked[lane] += span / 2 & -(reach[picked[lane] + span / 2 - 1] < target[lane]);
        }
    }
}

NESTOR_INLINE void nk_gather_states(const NkParticleSet *swarm, const double *state,
                                    const int *index, int count) {
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_gather_row(NK_ROW(swarm->gathered, i, swarm->size), NK_ROW(state, i, swarm->size), index,
                      count);
}

/* For each path, the log density of its state at time_index + 1, given particle parent[path] at
 * time_index. */
NESTOR_INLINE void nk_score_parents(const NkParticleSet *swarm, int row, const int *parent,
                                    double *log_density) {
    const NkFilterBatchArgs *args = swarm->args;
    NkPairs pairs = {swarm->gathered, nk_frame(args, swarm->index, row + 1).state, swarm->size,
                     args->paths};
    nk_gather_states(swarm, nk_frame(args, swarm->index, row).state, parent, args->paths);
    nk_fill(log_density, 0, args->paths);
    nk_add_move_density(args, &swarm->parameters, row + 1, pairs, log_density);
}

/* Metropolis steps from each path's current parent, with proposals drawn by weight. They leave the
 * backward kernel invariant, at a cost that is linear in the particles (Bunch and Godsill,
 * 2013). */
NK_STAGE void nk_move_parents(const NkParticleSet *swarm, int row) {
    int count = swarm->args->paths;
    int *trial = swarm->ancestor + swarm->size;
    nk_score_parents(swarm, row, swarm->ancestor, swarm->fresh);
    for (int move = 1; move <= swarm->args->moves; move++) {
        uint64_t seed = nk_swarm_seed(swarm, NK_FOR_MOVES, row, move);
        nk_pick_each(swarm, nk_swarm_seed(swarm, NK_FOR_PATHS, row, move), trial, count);
        nk_score_parents(swarm, row, trial, swarm->spare);
        NK_MODEL_LANES (lane, count) {
            NestorStream stream = nk_quick_stream(seed, lane);
            double rise = swarm->spare[lane] - swarm->fresh[lane];
            bool taken = nestor_random_unit(&stream) < nestor_exp_weight(rise > 0 ? 0 : rise);
            swarm->fresh[lane] = taken ? swarm->spare[lane] : swarm->fresh[lane];
            swarm->ancestor[lane] = taken ? trial[lane] : swarm->ancestor[lane];
        }
    }
}

/* Extends the paths back to a time. Their states and parents overwrite the first particles of that
 * time's frame. */
NK_STAGE void nk_step_back(const NkParticleSet *swarm, int row) {
    const NkFilterBatchArgs *args = swarm->args;
    NkFrame frame = nk_frame(args, swarm->index, row);
    bool last = nk_ends_series(&args->record, row);
    if (last || args->moves > 0) {
        nk_sync();
        nk_copy(swarm->reach, frame.weight, swarm->size);
        nk_accumulate(swarm->reach, swarm->size);
    }
    if (last) {
        nk_pick_each(swarm, nk_swarm_seed(swarm, NK_FOR_PATHS, row, 0), swarm->ancestor,
                     args->paths);
    } else {
        const double *parent = nk_frame(args, swarm->index, row + 1).parent;
        NK_LANES (lane, args->paths) {
            swarm->ancestor[lane] = (int)parent[lane];
        }
        if (args->moves > 0)
            nk_move_parents(swarm, row);
    }
    nk_gather_states(swarm, frame.state, swarm->ancestor, args->paths);
    nk_gather_row(swarm->spare, frame.parent, swarm->ancestor, args->paths);
    nk_sync();
    nk_copy(frame.parent, swarm->spare, args->paths);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, swarm->size), NK_ROW(swarm->gathered, i, swarm->size),
                args->paths);
}

/* Stores the first path's state at a time, and an observation simulated from it. */
NESTOR_INLINE void nk_keep_path(const NkParticleSet *swarm, int row) {
    double *path = nk_path(swarm->args, swarm->index, row);
    for (int i = 0; nk_leads() && i < NK_STATE_SIZE; i++)
        path[i] = *NK_ROW(swarm->gathered, i, swarm->size);
    nk_simulate_outcomes(swarm, row, path, path + NK_STATE_SIZE, 1);
}

/* Summarises the ancestors, at this time, of the particles `lag` times later or at the end of the
 * series. The filter must have come that far. */
NK_STAGE void nk_sketch_lagged(const NkParticleSet *swarm, int row) {
    const NkFilterBatchArgs *args = swarm->args;
    int later = row;
    while (later < row + args->lag && !nk_ends_series(&args->record, later))
        later++;
    const double *weight = nk_frame(args, swarm->index, later).weight;
    NK_LANES (lane, swarm->size) {
        swarm->ancestor[lane] = lane;
    }
    for (; later > row; later--) {
        const double *parent = nk_frame(args, swarm->index, later).parent;
        NK_SHARE (lane, swarm->size) {
            swarm->ancestor[lane] = (int)parent[swarm->ancestor[lane]];
        }
    }
    nk_gather_states(swarm, nk_frame(args, swarm->index, row).state, swarm->ancestor, swarm->size);
    nk_sketch(swarm, row, swarm->gathered, weight, 1, false);
}

/* Without a lag, the blocks of times must come in reverse order. */
NESTOR_INLINE void nk_backward_pass(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    for (int row = args->end - 1; row >= args->first && nk_is_alive(&swarm); row--) {
        if (args->lag > 0) {
            nk_sketch_lagged(&swarm, row);
            continue;
        }
        nk_step_back(&swarm, row);
        if (args->path)
            nk_keep_path(&swarm, row);
        if (args->sketch) {
            nk_fill(swarm.fresh, 1, swarm.size);
            nk_sketch(&swarm, row, swarm.gathered, swarm.fresh, 1.0 / swarm.size, true);
        }
    }
}

#endif
