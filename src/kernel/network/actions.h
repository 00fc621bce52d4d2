/* Draws a policy's actions, and computes their scores (gradients of the log density). A level is an
 * action on a normalised scale, where -1 and 1 are the ends of its range. */
#ifndef NK_NETWORK_ACTIONS_H
#define NK_NETWORK_ACTIONS_H

#include "kernel/particles/paths.h"

typedef enum { NK_LINEAR_SCALE, NK_LOG_SCALE, NK_UNBOUNDED } NkActionScale;

/* The actions at levels -1 and 1. Only an unbounded action has levels beyond those. */
typedef struct {
    double low, high;
    NkActionScale scale;
} NkActionRange;

NESTOR_INLINE float nk_level_limit(NkActionRange range) {
    return range.scale == NK_UNBOUNDED ? 1e30F : 1;
}

/* Maps a level in [-1, 1] onto the range. Rounding never takes the action outside the range. */
NESTOR_INLINE double nk_action_at(NkActionRange range, double level) {
    if (range.scale == NK_UNBOUNDED)
        return level * range.high;
    double fraction = 0.5 + 0.5 * level;
    double action = range.scale == NK_LOG_SCALE
                        ? exp((1 - fraction) * log(range.low) + fraction * log(range.high))
                        : (1 - fraction) * range.low + fraction * range.high;
    if (level >= 1 || action > range.high)
        return range.high;
    return level > -1 && action > range.low ? action : range.low;
}

typedef enum {
    NK_ACT_MEAN,    /* the policy's mean */
    NK_ACT_SAMPLED, /* the mean plus noise, as in training */
    NK_ACT_RANDOM,  /* uniform over each range, on its scale; normal if the action is unbounded */
    NK_ACT_PRBS     /* all low or all high, by one fair coin */
} NkActionMode;

typedef struct {
    NkBatch batch;
    int step;
    NkPaths paths;
    NkActionMode mode;
    const NkActionRange *range; /* [actions] */
    const float *plan;          /* [actions] the open-loop part of the mean level at this step */
    const float *feedback;      /* [rows][actions] the network's part of the mean level */
    const float *log_sd;        /* [actions] of the exploration noise */
    float *level;               /* [rows][actions] out */
    float *mean_score;          /* [rows][actions] out: d log density / d mean */
    float *log_sd_score;        /* [rows][actions] out: d log density / d log_sd */
    /* The remaining arrays are optional, and used only by NK_ACT_SAMPLED. */
    float *mean_penalty; /* [rows][actions] out: see nk_saturation_penalty */
    /* [rows][actions] the level to replay, or NaN; on return, the level taken. */
    float *reference_level;
    float *log_density; /* [rows][actions] out: of the level taken, up to a constant */
} NkActArgs;

NESTOR_INLINE NestorRandomBlock nk_action_random_block(const NkActArgs *args, int row, int action) {
    NestorStream stream = nk_stream(&args->batch, NK_FOR_ACTION, args->step, row);
    stream.counter.w0 = (uint32_t)action;
    return nestor_next_block(&stream);
}

NESTOR_INLINE float nk_mean_level(const NkActArgs *args, int row, int action) {
    return args->plan[action] + NK_ROW(args->feedback, row, args->paths.action_size)[action];
}

NESTOR_INLINE float nk_action_noise(const NkActArgs *args, int row, int action) {
    NestorRandomBlock block = nk_action_random_block(args, row, action);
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

#define NK_SATURATION_LEVEL 3.0F /* in levels: about one sd of the largest noise past a bound */
#define NK_SATURATION_RATE 0.1F

/* Far beyond a bound every draw is clipped, so the score cannot bring the mean back. Returns the
 * gradient of a penalty on a mean beyond NK_SATURATION_LEVEL, in the units of a score. */
NESTOR_INLINE float nk_saturation_penalty(float mean, float sd, float limit) {
    float excess = fabsf(mean) - NK_SATURATION_LEVEL * limit;
    return excess > 0 ? copysignf(NK_SATURATION_RATE * excess / sd, -mean) : 0;
}

NESTOR_INLINE void nk_sample_levels(const NkActArgs *args, NkRange rows, int action) {
    float sd = expf(args->log_sd[action]);
    float limit = nk_level_limit(args->range[action]);
    size_t actions = (size_t)args->paths.action_size;
    NK_LANES (lane, rows.count) {
        int row = rows.first + lane;
        float mean = nk_mean_level(args, row, action);
        float z = nk_action_noise(args, row, action);
        nk_clip_and_score(args, row * actions + action, nk_level_draw(mean, sd, z, mean + sd * z),
                          limit);
    }
    NK_LANES (lane, args->mean_penalty ? rows.count : 0) {
        int row = rows.first + lane;
        args->mean_penalty[row * actions + action] =
            nk_saturation_penalty(nk_mean_level(args, row, action), sd, limit);
    }
    NK_SCALAR_LANES (lane, args->reference_level ? rows.count : 0) {
        size_t index = (rows.first + lane) * actions + action;
        float mean = nk_mean_level(args, rows.first + lane, action);
        float given = args->reference_level[index];
        float level = given == given ? given : args->level[index];
        args->reference_level[index] = level;
        args->log_density[index] = nk_clip_and_score(
            args, index, nk_level_draw(mean, sd, (level - mean) / sd, level), limit);
    }
}

NESTOR_INLINE double nk_level(const NkActArgs *args, int row, int action) {
    float limit = nk_level_limit(args->range[action]);
    if (args->mode == NK_ACT_SAMPLED)
        return NK_ROW(args->level, row, args->paths.action_size)[action];
    if (args->mode == NK_ACT_MEAN)
        return nestor_min(nestor_max(nk_mean_level(args, row, action), -limit), limit);
    if (args->mode == NK_ACT_RANDOM && args->range[action].scale == NK_UNBOUNDED)
        return nk_action_noise(args, row, action);
    NestorRandomBlock block =
        nk_action_random_block(args, row, args->mode == NK_ACT_PRBS ? 0 : action);
    double level = 2 * nestor_uniform2x32(block.w0, block.w1) - 1;
    return args->mode == NK_ACT_PRBS ? copysign(1, level) : level;
}

NESTOR_INLINE void nk_act(const NkActArgs *args, int task) {
    const NkPaths *paths = &args->paths;
    int action = task % paths->action_size;
    NkRange rows = nk_chunk(task / paths->action_size, args->batch.rows);
    if (args->mode == NK_ACT_SAMPLED)
        nk_sample_levels(args, rows, action);
    NK_SCALAR_LANES (lane, rows.count) {
        int row = rows.first + lane;
        double level = nk_level(args, row, action);
        double value = nk_action_at(args->range[action], level);
        NK_ROW(args->level, row, paths->action_size)[action] = (float)level;
        nk_action(paths, row, args->step)[action] = value;
        if (paths->elapsed && action == paths->interval_action)
            *nk_elapsed(paths, row, args->step + 1) = *nk_elapsed(paths, row, args->step) + value;
    }
}

/* The arguments of action_gradient, which multiplies each action's scores by its credit to give
 * terms of the gradient. The penalty is multiplied by |credit|, so it stays in proportion to the
 * scores under any tempering. */
typedef struct {
    int steps, rows, action_size;
    const float *credit;       /* [steps][rows] */
    float *mean_score;         /* [steps][rows][actions] */
    float *log_sd_score;       /* [steps][rows][actions] */
    const float *mean_penalty; /* [steps][rows][actions] */
} NkActionGradientArgs;

NESTOR_INLINE void nk_action_gradient(const NkActionGradientArgs *args, int step) {
    const float *credit = NK_ROW(args->credit, step, args->rows);
    size_t first = (size_t)step * (size_t)args->rows;
    NK_SCALAR_LANES (row, args->rows) {
        for (int i = 0; i < args->action_size; i++) {
            size_t index = (first + row) * args->action_size + i;
            args->mean_score[index] = credit[row] * args->mean_score[index] +
                                      fabsf(credit[row]) * args->mean_penalty[index];
            args->log_sd_score[index] *= credit[row];
        }
    }
}

#endif
