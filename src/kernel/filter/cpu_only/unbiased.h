/* One iteration of two coupled chains of conditional filters with backward sampling (Lee, Singh and
 * Vihola, 2020). One chain runs a step behind the other until their paths meet, and their
 * differences until then correct the first chain's bias. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_CPU_ONLY_UNBIASED_H
#define NK_FILTER_CPU_ONLY_UNBIASED_H

#include "kernel/filter/conditional.h"
#include "kernel/filter/cpu_only/index_coupling.h"
#include "kernel/filter/cpu_only_args.h"

NESTOR_INLINE int nk_pick_coupled(const NkFilter *filter, double uniform) {
    int picked = nk_search_cdf(filter->spare, 2 * filter->set.size, uniform);
    return picked < filter->set.size ? picked : picked - filter->set.size;
}

/* Leaves running sums for nk_pick_coupled. With a count of 1, a set is coupled with itself. */
NESTOR_INLINE void nk_couple_weights(const NkFilter *pair, int count, double *const *weight,
                                     const double *scale) {
    NkFilter both[2] = {pair[0], pair[count - 1]};
    nk_split_weights(both, weight[0], scale[0], weight[count - 1], scale[count - 1]);
    for (int i = 0; i < count; i++)
        nk_cumulative_sum(pair[i].spare, 2 * pair->set.size);
}

NK_STAGE void nk_coupled_conditional_step(NkFilter *pair, int count, int time_index) {
    const NkTimeSeries *series = &pair->args->series;
    bool starts_series = series->point[time_index].substeps == 0;
    bool resampled = !starts_series && !series->point[time_index - 1].unobserved;
    double *weight[2] = {pair[0].set.weight, pair[1].set.weight};
    double scale[2] = {pair[0].set.weight_scale, pair[1].set.weight_scale};
    uint64_t seed = nk_filter_seed(pair, NK_FOR_RESAMPLING, time_index, 0);
    if (resampled)
        nk_couple_weights(pair, count, weight, scale);
    for (NkFilter *filter = pair; filter < pair + count; filter++) {
        for (int lane = 0; resampled && lane < filter->set.size; lane++) {
            NestorStream stream = nk_splitmix_stream(seed, lane);
            filter->ancestor[lane] =
                lane > 0 ? nk_pick_coupled(filter, nestor_random_uniform(&stream)) : 0;
        }
        if (resampled)
            nk_apply_ancestors(filter);
        if (starts_series)
            nk_reset_weights(filter);
        nk_conditional_step(filter, time_index, resampled);
    }
}

/* `picked` has each path's particle at the next time on entry, and at this time on return. */
NK_STAGE void nk_coupled_backward_step(const NkFilter *pair, int count, int time_index,
                                       int *picked) {
    bool last = nk_ends_series(&pair->args->series, time_index);
    double *weight[2];
    double scale[2];
    for (int i = 0; i < count; i++) {
        NkFrame frame = nk_frame(pair[i].args, pair->index, time_index);
        NkFilter past = pair[i];
        past.set.weight = frame.weight;
        past.set.state = frame.state;
        past.set.weight_scale = 1;
        weight[i] = last ? frame.weight : past.log_increment;
        double total = last ? 1 : nk_backward_weights(&past, time_index + 1);
        /* If rounding has zeroed all the backward weights, keep the path's own parent. */
        for (int lane = 0; total == 0 && lane < past.set.size; lane++)
            weight[i][lane] =
                lane == nk_frame(past.args, past.index, time_index + 1).parent[picked[i]];
        scale[i] = total > 0 ? 1 / total : 1;
    }
    nk_couple_weights(pair, count, weight, scale);
    NestorStream stream = nk_filter_stream(pair, NK_FOR_PATHS, time_index, 0);
    double uniform = nestor_random_uniform(&stream);
    for (int i = 0; i < count; i++) {
        picked[i] = nk_pick_coupled(pair + i, uniform);
        nk_gather_states(pair + i, nk_frame(pair[i].args, pair->index, time_index).state,
                         picked + i, 1);
        nk_store_path(pair + i, time_index);
    }
}

/* Adds the paths' terms to the estimates. Returns whether the paths are the same. */
NESTOR_INLINE bool nk_accumulate_estimates(const NkFilterBatchArgs *args, int index, bool coupled) {
    NkIteration iteration = args->options.unbiased;
    double span = iteration.last - iteration.first + 1;
    double average_weight =
        iteration.number >= iteration.first && iteration.number <= iteration.last ? 1 / span : 0;
    double correction_weight =
        coupled ? nestor_min(nestor_max((iteration.number - iteration.first) / span, 0), 1) : 0;
    const double *path = nk_path(args, index, 0);
    const double *partner_path = nk_path(args->partner, index, 0);
    double *sum = nk_filter_workspace(args, index);
    bool same = coupled;
    for (size_t i = 0; i < (size_t)args->series.length * NK_COLUMNS; i++, sum += NK_ESTIMATES) {
        double difference = coupled ? path[i] - partner_path[i] : 0;
        sum[NK_CENTRE] = iteration.number == 1 ? path[i] : sum[NK_CENTRE];
        double value = path[i] - sum[NK_CENTRE];
        sum[NK_FIRST_MOMENT] += average_weight * value + correction_weight * difference;
        sum[NK_SECOND_MOMENT] += average_weight * value * value +
                                 correction_weight * difference * (2 * value - difference);
        same &= i % NK_COLUMNS >= NK_N || difference == 0;
    }
    return same;
}

NESTOR_INLINE void nk_unbiased_smoother(const NkFilterBatchArgs *args, int index) {
    double *met = nk_filter_workspace(args->partner, index);
    int count = args->options.unbiased.number > 1 && *met == 0 ? 2 : 1;
    if (*met > 0 && args->options.unbiased.number > args->options.unbiased.last)
        return;
    NkFilter pair[2] = {nk_open_filter(args, index), nk_open_filter(args->partner, index)};
    int picked[2] = {0, 0};
    for (int time_index = 0;
         time_index < args->series.length && nk_is_alive(pair) && nk_is_alive(pair + 1);
         time_index++)
        nk_coupled_conditional_step(pair, count, time_index);
    nk_close_filter(pair);
    nk_close_filter(pair + 1);
    if (!nk_is_alive(pair) || !nk_is_alive(pair + 1))
        return;
    for (int time_index = args->series.length - 1; time_index >= 0; time_index--)
        nk_coupled_backward_step(pair, count, time_index, picked);
    if (nk_accumulate_estimates(args, index, *met == 0))
        *met = args->options.unbiased.number;
}

#endif
