/* The distribution of a scalar action: a normal level, clipped to its limits. See action_args.h. */
#ifndef NK_NETWORK_NORMAL_ACTIONS_H
#define NK_NETWORK_NORMAL_ACTIONS_H

#include "kernel/network/action_args.h"

NESTOR_INLINE float nk_action_noise(const NkActArgs *args, int row, int level) {
    NestorRandomBlock block = nk_action_random_block(args, row, level);
    return sqrtf(-2 * logf((float)nestor_uniform32(block.w0))) *
           cosf((float)(int32_t)block.w1 * (float)(M_PI * 0x1p-31));
}

/* A normal draw: level = mean + sd z. */
typedef struct {
    float mean, sd, z, level;
} NkLevelDraw;

NESTOR_INLINE NkLevelDraw nk_level_draw(float mean, float sd, float z, float level) {
    NkLevelDraw draw = {mean, sd, z, level};
    return draw;
}

/* Clips a level to its limits, so that the bounds themselves can be chosen, and stores it with its
 * scores. All draws beyond a bound are one action, whose score is that of the whole tail (the
 * clipped action policy gradient of Fujita and Maeda, 2018). Returns the log density. */
NESTOR_INLINE float nk_clip_and_score(const NkActArgs *args, size_t index, NkLevelDraw draw,
                                      float limit) {
    float side = copysignf(1, draw.level);
    bool clipped = fabsf(draw.level) >= limit;
    float bound_z = clipped ? (limit - side * draw.mean) / draw.sd : 0;
    bound_z = bound_z > -8 ? bound_z : -8;
    float capped_z = bound_z < 10 ? bound_z : 10;
    float hazard = 0.79788456F * expf(-0.5F * capped_z * capped_z) / erfcf(0.70710678F * capped_z) +
                   bound_z - capped_z;
    args->level[index] = clipped ? side * limit : draw.level;
    args->mean_score[index] = (clipped ? side * hazard : draw.z) / draw.sd;
    args->log_sd_score[index] = clipped ? bound_z * hazard : draw.z * draw.z - 1;
    return clipped ? -0.5F * bound_z * bound_z - logf(hazard) : -0.5F * draw.z * draw.z;
}

NESTOR_INLINE void nk_sample_normal(const NkActArgs *args, NkRange rows, int action) {
    int slot = args->space.range[action].first_level;
    float sd = expf(args->log_sd[slot]);
    float limit = nk_level_limit(args->space.range[action]);
    size_t levels = (size_t)args->space.levels;
    NK_LANES (lane, rows.count) {
        int row = rows.first + lane;
        float mean = nk_mean_level(args, row, slot);
        float z = nk_action_noise(args, row, slot);
        nk_clip_and_score(args, row * levels + slot, nk_level_draw(mean, sd, z, mean + sd * z),
                          limit);
    }
    NK_LANES (lane, args->mean_penalty ? rows.count : 0) {
        int row = rows.first + lane;
        args->mean_penalty[row * levels + slot] =
            nk_saturation_penalty(nk_mean_level(args, row, slot), sd, limit);
    }
    NK_SCALAR_LANES (lane, args->reference_level ? rows.count : 0) {
        size_t index = (rows.first + lane) * levels + slot;
        float mean = nk_mean_level(args, rows.first + lane, slot);
        float given = args->reference_level[index];
        float level = given == given ? given : args->level[index];
        args->reference_level[index] = level;
        args->log_density[index] = nk_clip_and_score(
            args, index, nk_level_draw(mean, sd, (level - mean) / sd, level), limit);
    }
}

NESTOR_INLINE double nk_choose_normal(const NkActArgs *args, int row, int action) {
    NkActionRange range = args->space.range[action];
    float limit = nk_level_limit(range);
    float *stored = &NK_CELL(args->level, row, args->space.levels, range.first_level);
    double level = 0;
    if (args->mode == NK_ACT_SAMPLED)
        level = *stored;
    else if (args->mode == NK_ACT_MEAN)
        level = nestor_min(nestor_max(nk_mean_level(args, row, range.first_level), -limit), limit);
    else if (args->mode == NK_ACT_RANDOM && range.scale == NK_UNBOUNDED)
        level = nk_action_noise(args, row, range.first_level);
    else
        level = nk_baseline_level(args, row, range);
    *stored = (float)level;
    return nk_action_at(&args->space, action, level);
}

#endif
