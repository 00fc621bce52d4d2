/* Coupled bootstrap filters at two values of the parameters, whose errors mostly cancel in the
 * difference of their log likelihoods. */
#ifndef NK_FILTER_CPU_ONLY_COUPLED_H
#define NK_FILTER_CPU_ONLY_COUPLED_H

#include "kernel/filter/cpu_only/index_coupling.h"

/* For a scalar state, resampling in sorted order keeps paired particles close even when their
 * ancestors differ. A counting sort into as many bins as particles is near enough. */
NK_STAGE void nk_resample_sorted(const NkFilter *filter, double uniform) {
    const int size = filter->set.size & -NK_VECTOR;
    const double *state = filter->set.state;
    int *bin = filter->ancestor + size;
    int *start = (int *)filter->log_increment;
    int *order = (int *)filter->spare;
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
        double scaled = (state[lane] + negated_low) * scale;
        bin[lane] = (int)(scaled < size ? scaled : 0);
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
        filter->cdf[i] = filter->set.weight[order[i]] * filter->set.weight_scale;
    nk_systematic_resample(filter->cdf, size, uniform, filter->ancestor, size);
    for (int lane = 0; lane < size; lane++)
        filter->ancestor[lane] = order[filter->ancestor[lane]];
}

NK_STAGE void nk_resample_pair(NkFilter *pair, int time_index) {
    NestorStream stream = nk_filter_stream(pair, NK_FOR_RESAMPLING, time_index, 0);
    double uniform = nestor_random_uniform(&stream);
    if (NK_N > 1)
        nk_split_weights(pair, pair[0].set.weight, pair[0].set.weight_scale, pair[1].set.weight,
                         pair[1].set.weight_scale);
    for (NkFilter *filter = pair; filter < pair + 2; filter++) {
        if (NK_N > 1)
            nk_systematic_resample(filter->spare, 2 * filter->set.size, uniform, filter->ancestor,
                                   filter->set.size);
        else
            nk_resample_sorted(filter, uniform);
        for (int lane = 0; NK_N > 1 && lane < filter->set.size; lane++)
            filter->ancestor[lane] -=
                filter->ancestor[lane] < filter->set.size ? 0 : filter->set.size;
        nk_apply_ancestors(filter);
    }
}

NESTOR_INLINE void nk_coupled_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter pair[2] = {nk_open_filter(args, index), nk_open_filter(args->partner, index)};
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (args->series.point[time_index].substeps > 0 && nk_is_alive(pair) &&
            nk_is_alive(pair + 1) && nestor_min(pair[0].ess, pair[1].ess) < args->threshold - 1e-9)
            nk_resample_pair(pair, time_index);
        for (NkFilter *filter = pair; filter < pair + 2; filter++)
            if (nk_is_alive(filter))
                nk_bootstrap_step(filter, time_index);
        nk_report_step(pair, time_index, pair->set.state);
    }
    nk_close_filter(pair);
    nk_close_filter(pair + 1);
}

#endif
