/* Coupled bootstrap filters at two values of the parameters, whose errors mostly cancel in the
 * difference of their log likelihoods. */
#ifndef NK_FILTER_CPU_ONLY_COUPLED_H
#define NK_FILTER_CPU_ONLY_COUPLED_H

#include "kernel/filter/cpu_only/pair.h"

/* For a scalar state, resampling in sorted order keeps paired particles close even when their
 * ancestors differ. A counting sort into as many bins as particles is near enough. */
NK_STAGE void nk_choose_in_order(const NkParticleSet *swarm, double unit) {
    const int size = swarm->size & -NK_VECTOR;
    const double *state = swarm->state;
    int *bin = swarm->ancestor + size;
    int *start = (int *)swarm->fresh;
    int *order = (int *)swarm->spare;
    double high = -INFINITY;
    double negated_low = -INFINITY;
    NK_LANES_MAX (lane, size, high) {
        high = state[lane] > high ? state[lane] : high;
    }
    NK_LANES_MAX (lane, size, negated_low) {
        negated_low = -state[lane] > negated_low ? -state[lane] : negated_low;
    }
    double scale = (size - 1) / (high + negated_low);
    NK_LANES (lane, size) {
        double place = (state[lane] + negated_low) * scale;
        bin[lane] = (int)(place < size ? place : 0);
        start[lane + 1] = 0;
    }
    start[0] = 0;
    for (int lane = 0; lane < size; lane++)
        start[bin[lane] + 1]++;
    for (int i = 1; i < size; i++)
        start[i] += start[i - 1];
    for (int lane = 0; lane < size; lane++)
        order[start[bin[lane]]++] = lane;
    for (int i = 0; i < size; i++)
        swarm->reach[i] = swarm->weight[order[i]] * swarm->standing.scale;
    nk_resample(swarm->reach, size, unit, swarm->ancestor, size);
    for (int lane = 0; lane < size; lane++)
        swarm->ancestor[lane] = order[swarm->ancestor[lane]];
}

NK_STAGE void nk_resample_pair(NkParticleSet *pair, int row) {
    NestorStream stream = nk_swarm_stream(pair, NK_FOR_RESAMPLING, row, 0);
    double unit = nestor_random_unit(&stream);
    if (NK_N > 1)
        nk_split_weights(pair, pair[0].weight, pair[0].standing.scale, pair[1].weight,
                         pair[1].standing.scale);
    for (NkParticleSet *swarm = pair; swarm < pair + 2; swarm++) {
        if (NK_N > 1)
            nk_resample(swarm->spare, 2 * swarm->size, unit, swarm->ancestor, swarm->size);
        else
            nk_choose_in_order(swarm, unit);
        for (int lane = 0; NK_N > 1 && lane < swarm->size; lane++)
            swarm->ancestor[lane] -= swarm->ancestor[lane] < swarm->size ? 0 : swarm->size;
        nk_inherit_swarm(swarm);
    }
}

NESTOR_INLINE void nk_coupled_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet pair[2] = {nk_open_swarm(args, index), nk_open_swarm(args->partner, index)};
    for (int row = args->first; row < args->end; row++) {
        if (args->record.row[row].substeps > 0 && nk_is_alive(pair) && nk_is_alive(pair + 1) &&
            nestor_min(pair[0].standing.ess, pair[1].standing.ess) < args->threshold - 1e-9)
            nk_resample_pair(pair, row);
        for (NkParticleSet *swarm = pair; swarm < pair + 2; swarm++)
            if (nk_is_alive(swarm))
                nk_bootstrap_step(swarm, row);
        nk_report_row(pair, row, pair->state);
    }
    nk_close_swarm(pair);
    nk_close_swarm(pair + 1);
}

#endif
