/* One iteration of two coupled chains of conditional filters with backward sampling (Lee, Singh and
 * Vihola, 2020). One chain runs a step behind the other until their paths meet, and their
 * differences until then correct the first chain's bias. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_CPU_ONLY_UNBIASED_H
#define NK_FILTER_CPU_ONLY_UNBIASED_H

#include "kernel/filter/conditional.h"
#include "kernel/filter/cpu_only/pair.h"
#include "kernel/filter/cpu_only_args.h"

NESTOR_INLINE int nk_pick_of_pair(const NkParticleSet *swarm, double unit) {
    int picked = nk_search(swarm->spare, 2 * swarm->size, unit);
    return picked < swarm->size ? picked : picked - swarm->size;
}

/* Leaves running sums for nk_pick_coupled. With a count of 1, a set is coupled with itself. */
NESTOR_INLINE void nk_couple_weights(const NkParticleSet *pair, int count, double *const *weight,
                                     const double *scale) {
    NkParticleSet both[2] = {pair[0], pair[count - 1]};
    nk_split_weights(both, weight[0], scale[0], weight[count - 1], scale[count - 1]);
    for (int i = 0; i < count; i++)
        nk_accumulate(pair[i].spare, 2 * pair->size);
}

NK_STAGE void nk_filter_around_paths(NkParticleSet *pair, int count, int row) {
    const NkTimeSeries *record = &pair->args->record;
    bool opens = record->row[row].substeps == 0;
    bool resampled = !opens && !record->row[row - 1].blank;
    double *weight[2] = {pair[0].weight, pair[1].weight};
    double scale[2] = {pair[0].standing.scale, pair[1].standing.scale};
    uint64_t seed = nk_swarm_seed(pair, NK_FOR_RESAMPLING, row, 0);
    if (resampled)
        nk_couple_weights(pair, count, weight, scale);
    for (NkParticleSet *swarm = pair; swarm < pair + count; swarm++) {
        for (int lane = 0; resampled && lane < swarm->size; lane++) {
            NestorStream stream = nk_quick_stream(seed, lane);
            swarm->ancestor[lane] =
                lane > 0 ? nk_pick_of_pair(swarm, nestor_random_unit(&stream)) : 0;
        }
        if (resampled)
            nk_inherit_swarm(swarm);
        if (opens)
            nk_even_weights(swarm);
        nk_carry_around_path(swarm, row, resampled);
    }
}

/* `picked` has each path's particle at the next time on entry, and at this time on return. */
NK_STAGE void nk_step_paths_back(const NkParticleSet *pair, int count, int row, int *picked) {
    bool last = nk_ends_series(&pair->args->record, row);
    double *weight[2];
    double scale[2];
    for (int i = 0; i < count; i++) {
        NkFrame frame = nk_frame(pair[i].args, pair->index, row);
        NkParticleSet then = pair[i];
        then.weight = frame.weight;
        then.state = frame.state;
        then.standing.scale = 1;
        weight[i] = last ? frame.weight : then.fresh;
        double total = last ? 1 : nk_parent_odds(&then, row + 1);
        /* If rounding has zeroed all the backward weights, keep the path's own parent. */
        for (int lane = 0; total == 0 && lane < then.size; lane++)
            weight[i][lane] = lane == nk_frame(then.args, then.index, row + 1).parent[picked[i]];
        scale[i] = total > 0 ? 1 / total : 1;
    }
    nk_couple_weights(pair, count, weight, scale);
    NestorStream stream = nk_swarm_stream(pair, NK_FOR_PATHS, row, 0);
    double unit = nestor_random_unit(&stream);
    for (int i = 0; i < count; i++) {
        picked[i] = nk_pick_of_pair(pair + i, unit);
        nk_gather_states(pair + i, nk_frame(pair[i].args, pair->index, row).state, picked + i, 1);
        nk_keep_path(pair + i, row);
    }
}

/* Adds the paths' terms to the estimates. Returns whether the paths are the same. */
NESTOR_INLINE bool nk_tally_paths(const NkFilterBatchArgs *args, int index, bool coupled) {
    NkIteration at = args->iteration;
    double span = at.last - at.first + 1;
    double share = at.number >= at.first && at.number <= at.last ? 1 / span : 0;
    double mend = coupled ? nestor_min(nestor_max((at.number - at.first) / span, 0), 1) : 0;
    const double *own = nk_path(args, index, 0);
    const double *other = nk_path(args->partner, index, 0);
    double *sum = nk_memo(args, index);
    bool same = coupled;
    for (size_t i = 0; i < (size_t)args->record.rows * NK_COLUMNS; i++, sum += NK_ESTIMATES) {
        double gap = coupled ? own[i] - other[i] : 0;
        sum[NK_CENTRE] = at.number == 1 ? own[i] : sum[NK_CENTRE];
        double value = own[i] - sum[NK_CENTRE];
        sum[NK_FIRST_MOMENT] += share * value + mend * gap;
        sum[NK_SECOND_MOMENT] += share * value * value + mend * gap * (2 * value - gap);
        same &= i % NK_COLUMNS >= NK_N || gap == 0;
    }
    return same;
}

NESTOR_INLINE void nk_unbiased_smoother(const NkFilterBatchArgs *args, int index) {
    double *met = nk_memo(args->partner, index);
    int count = args->iteration.number > 1 && *met == 0 ? 2 : 1;
    if (*met > 0 && args->iteration.number > args->iteration.last)
        return;
    NkParticleSet pair[2] = {nk_open_swarm(args, index), nk_open_swarm(args->partner, index)};
    int picked[2] = {0, 0};
    for (int row = 0; row < args->record.rows && nk_is_alive(pair) && nk_is_alive(pair + 1); row++)
        nk_filter_around_paths(pair, count, row);
    nk_close_swarm(pair);
    nk_close_swarm(pair + 1);
    if (!nk_is_alive(pair) || !nk_is_alive(pair + 1))
        return;
    for (int row = args->record.rows - 1; row >= 0; row--)
        nk_step_paths_back(pair, count, row, picked);
    if (nk_tally_paths(args, index, *met == 0))
        *met = args->iteration.number;
}

#endif
