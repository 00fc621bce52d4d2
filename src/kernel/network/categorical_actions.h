/* The distribution of a categorical action: a softmax of its options' mean levels, whose
 * temperature follows the exploration noise. The level of the option taken is 1, and the others are
 * -1. See action_args.h. */
#ifndef NK_NETWORK_CATEGORICAL_ACTIONS_H
#define NK_NETWORK_CATEGORICAL_ACTIONS_H

#include "kernel/network/action_args.h"

/* The temperature, as a multiple of the noise's sd. */
#define NK_TEMPERATURE 0.5F

NESTOR_INLINE int nk_likeliest_option(const NkActArgs *args, int row, NkActionRange range) {
    int best = 0;
    for (int i = 1; i < range.options; i++)
        if (nk_mean_level(args, row, range.first_level + i) >
            nk_mean_level(args, row, range.first_level + best))
            best = i;
    return best;
}

/* The option that `levels` marks as taken, or -1 if they are NaN. */
NESTOR_INLINE int nk_marked_option(const float *levels, NkActionRange range) {
    int option = range.options - 1;
    while (option >= 0 && !(levels[option] > 0))
        option--;
    return option;
}

NESTOR_INLINE void nk_mark_option(float *levels, NkActionRange range, int option) {
    for (int i = 0; i < range.options; i++)
        levels[i] = i == option ? 1 : -1;
}

NESTOR_INLINE void nk_sample_option(const NkActArgs *args, int row, NkActionRange range) {
    size_t first = (size_t)row * (size_t)args->space.levels + (size_t)range.first_level;
    float sd = expf(args->log_sd[range.first_level]);
    float inverse = 1 / (NK_TEMPERATURE * sd);
    float peak =
        nk_mean_level(args, row, range.first_level + nk_likeliest_option(args, row, range));
    float *weight = args->mean_score + first;
    float total = 0;
    float mean_logit = 0;
    for (int i = 0; i < range.options; i++) {
        float logit = (nk_mean_level(args, row, range.first_level + i) - peak) * inverse;
        total += weight[i] = expf(logit);
        mean_logit += weight[i] * logit;
    }
    int option =
        args->reference_level ? nk_marked_option(args->reference_level + first, range) : -1;
    double left = total * (0.5 + 0.5 * nk_uniform_level(args, row, range.first_level));
    for (int i = 0; option < 0; i++) {
        left -= weight[i];
        option = left < 0 || i + 1 == range.options ? i : -1;
    }
    float logit = (nk_mean_level(args, row, range.first_level + option) - peak) * inverse;
    nk_mark_option(args->level + first, range, option);
    for (int i = 0; i < range.options; i++) {
        weight[i] = ((i == option ? 1.0F : 0.0F) - weight[i] / total) * inverse;
        /* Every option has a copy of the noise. With equal scores, the copies stay equal. */
        args->log_sd_score[first + i] = mean_logit / total - logit;
        if (args->mean_penalty)
            args->mean_penalty[first + i] =
                nk_saturation_penalty(nk_mean_level(args, row, range.first_level + i), sd, 1);
        if (args->reference_level) {
            args->reference_level[first + i] = args->level[first + i];
            args->log_density[first + i] = i == option ? logit - logf(total) : 0;
        }
    }
}

NESTOR_INLINE void nk_sample_categorical(const NkActArgs *args, NkRange rows, int action) {
    NK_SCALAR_LANES (lane, rows.count) {
        nk_sample_option(args, rows.first + lane, args->space.range[action]);
    }
}

NESTOR_INLINE double nk_choose_categorical(const NkActArgs *args, int row, int action) {
    NkActionRange range = args->space.range[action];
    float *levels = &NK_CELL(args->level, row, args->space.levels, range.first_level);
    int option = args->mode == NK_ACT_SAMPLED ? nk_marked_option(levels, range)
                 : args->mode == NK_ACT_MEAN
                     ? nk_likeliest_option(args, row, range)
                     : nk_option_at(range, nk_baseline_level(args, row, range));
    nk_mark_option(levels, range, option);
    return args->space.option[range.first_option + option];
}

#endif
