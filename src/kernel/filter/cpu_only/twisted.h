/* The twisted filter (Guarniero, Johansen and Lee, 2017): an auxiliary filter that looks ahead by a
 * twist, which approximates the likelihood of all the data to come. */
#ifndef NK_FILTER_CPU_ONLY_TWISTED_H
#define NK_FILTER_CPU_ONLY_TWISTED_H

#include "kernel/filter/cpu_only/guided.h"
#include "kernel/filter/density.h"

NK_DEFINE_GUIDER(by_twist, true)

/* Between times the twist is divided out of the weights, so they say nothing of how well the filter
 * does. It reports the ESS after the look-ahead instead. */
NESTOR_INLINE void nk_twisted_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    NkGuider guider = {nk_aim_by_twist, nk_move_by_twist};
    for (int row = args->first; row < args->end; row++) {
        double ess = nk_is_alive(&swarm) ? nk_guided_step(&swarm, row, guider) : 1;
        NkParticleSet shown = swarm;
        shown.standing.ess = ess;
        if (args->sketch)
            nk_sketch_head(&shown, row);
    }
    nk_close_swarm(&swarm);
}

/* Computes the regression targets for the log twist at time `first`, given the next time's twist.
 * There is one for each particle of that frame, and they overwrite its parents. */
NESTOR_INLINE void nk_twist_targets(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    int row = args->first;
    NkFrame frame = nk_frame(args, index, row);
    NkPairs pairs = {frame.state, frame.state, swarm.size, swarm.size};
    nk_fill(swarm.fresh, 0, swarm.size);
    if (!nk_ends_series(&args->record, row)) {
        nk_copy(swarm.state, frame.state, NK_N * swarm.size);
        nk_clear_counters(&swarm, row + 1);
        nk_fill(nk_more(&swarm, NK_AIM), 0, NK_N * swarm.size);
        nk_aim_by_twist(&swarm, row + 1);
    }
    if (!args->record.row[row].blank)
        nk_add_data_density(args, &swarm.parameters, row, pairs, swarm.fresh);
    nk_copy(frame.parent, swarm.fresh, swarm.size);
}

#endif
