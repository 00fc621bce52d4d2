/* What the distributions of a policy's actions share. Each of them provides
 *
 *   nk_sample_NAME(args, rows, action)      draws the levels, and stores them with their scores
 *   nk_choose_NAME(args, row, action)       stores the levels in any mode, and returns the action
 *
 * A score is a gradient of the log density. */
#ifndef NK_NETWORK_ACTION_ARGS_H
#define NK_NETWORK_ACTION_ARGS_H

#include "kernel/network/action_space.h"
#include "kernel/particles/paths.h"

typedef enum {
    NK_ACT_MEAN,    /* the policy's mean, or its likeliest option */
    NK_ACT_SAMPLED, /* the mean plus noise, as in training */
    NK_ACT_RANDOM,  /* uniform over each range, on its scale; normal if the action is unbounded */
    NK_ACT_PRBS,    /* all low or all high, by one fair coin; unordered choices are random */
    NK_ACT_GIVEN    /* the values of a fixed design */
} NkActionMode;

typedef struct {
    NkBatch batch;
    int step;
    NkPaths paths;
    NkActionMode mode;
    NkActionSpace space;
    const double *given;   /* [actions] for NK_ACT_GIVEN */
    const float *plan;     /* [levels] the open-loop part of the mean level at this step */
    const float *feedback; /* [rows][levels] the network's part of the mean level */
    const float *log_sd;   /* [levels] of the exploration noise */
    float *level;          /* [rows][levels] out */
    float *mean_score;     /* [rows][levels] out: d log density / d mean */
    float *log_sd_score;   /* [rows][levels] out: d log density / d log_sd */
    /* The remaining arrays are optional, and used only by NK_ACT_SAMPLED. */
    float *mean_penalty; /* [rows][levels] out: see nk_saturation_penalty */
    /* [rows][levels] the level to replay, or NaN; on return, the level taken. */
    float *reference_level;
    float *log_density; /* [rows][levels] out: of the level taken, up to a constant */
} NkActArgs;

NESTOR_INLINE NestorRandomBlock nk_action_random_block(const NkActArgs *args, int row, int level) {
    NestorStream stream = nk_stream(&args->batch, NK_FOR_ACTION, args->step, row);
    stream.counter.w0 = (uint32_t)level;
    return nestor_next_block(&stream);
}

NESTOR_INLINE float nk_mean_level(const NkActArgs *args, int row, int level) {
    return args->plan[level] + NK_CELL(args->feedback, row, args->space.levels, level);
}

/* A level that is uniform over [-1, 1]. */
NESTOR_INLINE double nk_uniform_level(const NkActArgs *args, int row, int level) {
    NestorRandomBlock block = nk_action_random_block(args, row, level);
    return 2 * nestor_uniform2x32(block.w0, block.w1) - 1;
}

/* The level of a random baseline. */
NESTOR_INLINE double nk_baseline_level(const NkActArgs *args, int row, NkActionRange range) {
    if (args->mode == NK_ACT_PRBS && range.kind != NK_CHOICES)
        return copysign(1, nk_uniform_level(args, row, 0));
    /* A choice must not follow the coin of the other actions. */
    return nk_uniform_level(args, row, range.first_level + (args->mode == NK_ACT_PRBS));
}

#define NK_SATURATION_LEVEL 3.0F /* in levels: about one sd of the largest noise past a bound */
#define NK_SATURATION_RATE 0.1F

/* Far beyond a bound every draw is clipped, so the score cannot bring the mean back. Returns the
 * gradient of a penalty on a mean beyond NK_SATURATION_LEVEL, in the units of a score. */
NESTOR_INLINE float nk_saturation_penalty(float mean, float sd, float limit) {
    float excess = fabsf(mean) - NK_SATURATION_LEVEL * limit;
    return excess > 0 ? copysignf(NK_SATURATION_RATE * excess / sd, -mean) : 0;
}

#endif
