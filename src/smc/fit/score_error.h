/* The errors of a score and of its information. Each is judged against its scale: the score's is
 * one over the parameter's sd, and the information's is the product of two of those. Not
 * collective. */
#ifndef SMC_FIT_SCORE_ERROR_H
#define SMC_FIT_SCORE_ERROR_H

#include "smc/fit/score.h"

/* Replicates are added until the first is met. Beyond the second, the result is in doubt. */
#define SCORE_WANTED_ERROR 0.05
#define SCORE_MAX_ERROR 0.2

typedef struct {
    double noise, total; /* the greatest standard error, and error, over its scale */
    size_t worst;        /* the estimate that has that error */
    int too_wide;        /* a parameter whose width calls for too much extrapolation, or -1 */
    bool should_shrink;  /* that, or some width's bias outweighs the noise that it saves */
    bool collapsed;
    double log_likelihood_sd; /* of one filter */
} ScoreErrors;

/* Also sets the score's means and errors, from the replicates that are done. */
ScoreErrors score_errors(const Score *score);

/* Halves each width that should shrink. */
void score_shrink_widths(const Score *score, ScoreErrors errors);

/* Why the estimates cannot be trusted, or NULL. */
const char *score_doubt(Arena *arena, const Score *score, ScoreErrors errors);

#endif
