/* The kernels that draw a policy's actions, and turn their scores into terms of its gradient. */
#ifndef NK_NETWORK_ACTIONS_H
#define NK_NETWORK_ACTIONS_H

#include "kernel/network/categorical_actions.h"
#include "kernel/network/normal_actions.h"

/* An action after the end of an episode changes nothing, so its scores would only add noise. */
NESTOR_INLINE void nk_clear_scores(const NkActArgs *args, int row, NkActionRange range) {
    size_t first = (size_t)row * (size_t)args->space.levels + (size_t)range.first_level;
    for (size_t i = first; i < first + (size_t)nk_level_count(range); i++) {
        args->mean_score[i] = args->log_sd_score[i] = 0;
        if (args->mean_penalty)
            args->mean_penalty[i] = 0;
    }
}

NESTOR_INLINE double nk_choose(const NkActArgs *args, int row, int action) {
    if (args->mode == NK_ACT_GIVEN)
        return args->given[action];
    return nk_is_categorical(args->space.range[action]) ? nk_choose_categorical(args, row, action)
                                                        : nk_choose_normal(args, row, action);
}

NESTOR_INLINE void nk_act(const NkActArgs *args, int task) {
    const NkPaths *paths = &args->paths;
    int action = task % paths->action_size;
    NkRange rows = nk_chunk(task / paths->action_size, args->batch.rows);
    NkActionRange range = args->space.range[action];
    bool categorical = nk_is_categorical(range);
    if (args->mode == NK_ACT_SAMPLED && categorical)
        nk_sample_categorical(args, rows, action);
    else if (args->mode == NK_ACT_SAMPLED)
        nk_sample_normal(args, rows, action);
    NK_SCALAR_LANES (lane, rows.count) {
        int row = rows.first + lane;
        double value = nk_choose(args, row, action);
        nk_action(paths, row, args->step)[action] = value;
        if (paths->elapsed && action == paths->interval_action)
            *nk_elapsed(paths, row, args->step + 1) = *nk_elapsed(paths, row, args->step) + value;
        if (args->step >= nk_last_step(paths, row))
            nk_clear_scores(args, row, range);
    }
}

/* The arguments of action_gradient, which multiplies each action's scores by its credit to give
 * terms of the gradient. The penalty is multiplied by |credit|, so it stays in proportion to the
 * scores under any tempering. */
typedef struct {
    int steps, rows, levels;
    const float *credit;       /* [steps][rows] */
    float *mean_score;         /* [steps][rows][levels] */
    float *log_sd_score;       /* [steps][rows][levels] */
    const float *mean_penalty; /* [steps][rows][levels] */
} NkActionGradientArgs;

NESTOR_INLINE void nk_action_gradient(const NkActionGradientArgs *args, int step) {
    const float *credit = NK_ROW(args->credit, step, args->rows);
    size_t first = (size_t)step * (size_t)args->rows;
    NK_SCALAR_LANES (row, args->rows) {
        for (int i = 0; i < args->levels; i++) {
            size_t index = (first + row) * args->levels + i;
            args->mean_score[index] = credit[row] * args->mean_score[index] +
                                      fabsf(credit[row]) * args->mean_penalty[index];
            args->log_sd_score[index] *= credit[row];
        }
    }
}

#endif
