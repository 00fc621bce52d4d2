/* The likelihood of a trajectory's outcomes under many parameter values: the hot loop.
 * `check` reports a model as vectorised if the loop in this file is. */
#ifndef NK_SCORE_H
#define NK_SCORE_H

#include "kernel/blocks.h"

/* Parameter particles, stored field by field. */
typedef struct {
    const double *value; /* [unknowns][stride] */
    int stride, count;
} NkParticles;

typedef struct {
    double field[NK_AT_LEAST_ONE(NK_SEEN_SIZE)];
} NkOutcome;

/* Adds the log density of `seen` to log_density[count]. If `residual`[seen fields][stride] is
 * given, it receives the standard normal behind each normal field, and 0 for the others.
 * Whatever does not depend on the unknowns is a local constant, which the compiler hoists. */
NESTOR_INLINE void nk_score_block(NkBlock block, NkParameters known, NkScene scene,
                                  const double *seen, NkParticles particles, double *log_density,
                                  double *residual) {
    NkOutcome given;
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        given.field[i] = seen[i];
    NK_MODEL_LANES (lane, particles.count & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, particles.value, particles.stride, lane);
        NkOutcome out;
        NkOutcome noise = {{0}};
        NestorContext context = {NESTOR_SCORE,
                                 NK_SEEN_SIZE,
                                 out.field,
                                 given.field,
                                 residual ? noise.field : NULL,
                                 NULL,
                                 NULL,
                                 log_density[lane]};
        nk_call_block(block, &context, &scene, &parameters);
        log_density[lane] = context.log_density;
#pragma GCC unroll 64
        for (int i = 0; i < (residual ? NK_SEEN_SIZE : 0); i++)
            NK_ROW(residual, i, particles.stride)[lane] = noise.field[i];
    }
}

#define NK_HOT static __attribute__((noinline, flatten, nonnull, unused))

/* Scores seen[last - first + 1][seen fields] as the outcomes of steps [first, last], from 1. */
NK_HOT void nk_score_outcomes(const NkModelArgs *shared, int row, int first, int last,
                              const double *seen, NkParticles particles, double *log_density) {
    /* Copies, so that what no step changes, such as log(sd), is computed once. */
    const NkModelArgs args = *shared;
    const NkParameters known = nk_known_parameters(&args.problem);
    NkBlock block = nk_outcome_block(1);
    for (int step = first > 1 ? first : 1; step <= last; step++) {
        NkScene scene = nk_scene(&args, row, step, block, nk_seen(&args.paths, row, step - 1));
        nk_score_block(block, known, scene, NK_ROW(seen, step - first, NK_SEEN_SIZE), particles,
                       log_density, NULL);
    }
}

NK_HOT void nk_score_with_residuals(const NkModelArgs *args, int row, int step,
                                    NkParticles particles, double *log_density, double *residual) {
    NkBlock block = nk_outcome_block(1);
    NkScene scene = nk_scene(args, row, step, block, nk_seen(&args->paths, row, step - 1));
    nk_score_block(block, nk_known_parameters(&args->problem), scene,
                   nk_seen(&args->paths, row, step), particles, log_density, residual);
}

/* The first step at which anything is seen. */
enum { NK_FIRST_SEEN = NK_HAS_OBSERVE ? 1 : 0 };

/* Adds the log likelihood of the trajectory's steps [first, last]. */
NK_HOT void nk_score_steps(const NkModelArgs *args, int row, int first, int last,
                           NkParticles particles, double *log_density) {
    if (NK_HAS_INITIAL && first == 0 && last >= 0)
        nk_score_block(NK_INITIAL, nk_known_parameters(&args->problem),
                       nk_outcome_scene(args, row, 0), nk_seen(&args->paths, row, 0), particles,
                       log_density, NULL);
    nk_score_outcomes(args, row, first, last, nk_seen(&args->paths, row, first), particles,
                      log_density);
}

#endif
