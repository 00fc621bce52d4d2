/* The errors of the estimated score and information. Each is relative to a scale: 1 / sd for a
 * parameter's score, and 1 / (sd_i x sd_j) for an entry of the information. Not collective. */
#ifndef SMC_FIT_SCORE_ERROR_H
#define SMC_FIT_SCORE_ERROR_H

#include "smc/fit/score.h"

/* Replicates are added until the noise meets the target. An error above the maximum gives a
 * warning. */
#define SCORE_TARGET_ERROR 0.05
#define SCORE_MAX_ERROR 0.2

typedef struct {
    double noise, total; /* the largest relative standard error, and relative total error */
    size_t worst;        /* the index of the estimate that has that total error */
    int too_wide;        /* a parameter whose width needs too much extrapolation, or -1 */
    bool should_shrink;  /* some width is too wide, or its bias outweighs the noise that it saves */
    bool collapsed;
    double log_likelihood_sd; /* of one filter */
} ScoreErrors;

/* Sets a replicate by Richardson extrapolation from pair[2][score_length]: estimates whose bias
 * grows as the square of a scale, which is twice as large in the second. */
void score_extrapolate(const Score *score, int replicate, const double *pair,
                       double log_likelihood);

/* Also sets the score's means and errors, from the replicates that are done. */
ScoreErrors score_errors(const Score *score);

/* Halves each width that should shrink. */
void score_shrink_widths(const Score *score, ScoreErrors errors);

/* Why the estimates cannot be trusted, or NULL. */
const char *score_warning(Arena *arena, const Score *score, ScoreErrors errors);

#endif
