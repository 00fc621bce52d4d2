/* The slope and the curvature of the log likelihood at the run file's values. The problem's
 * positions must be the values themselves. docs/fitting.md describes the methods. */
#ifndef SMC_INFER_SCORE_H
#define SMC_INFER_SCORE_H

#include "smc/infer/likelihood.h"

typedef enum {
    SCORE_FISHER,
    SCORE_ITERATED_FILTERING,
    SCORE_ITERATED_SMOOTHING,
    SCORE_FINITE_DIFFERENCES,
    SCORE_METHODS
} ScoreMethod;

typedef struct {
    ScoreMethod method;
    int particles, replicates, lag;
} ScorePlan;

typedef struct {
    Course course;
    Inference *inference;
    ScorePlan plan;
    int size;
    struct {
        double begun, done;
    } tally;
    double *position,
        *width;           /* [unknowns] the second is the scale of differences or perturbations */
    double *estimate;     /* [replicates][unknowns + 1][unknowns] the score, then the information */
    double *mean, *error; /* [unknowns + 1][unknowns] over the replicates, once concluded */
    LogMean log_likelihood;
} Score;

/* Fills in the sizes that are 0. */
ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference);

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan);

/* After the course. */
Status score_conclude(const Score *score);

/* These fill the estimates of some replicates. With a counting Memory they only count. */
Status score_by_filtering(Memory *memory, const Score *score, NkRun wave);
Status score_by_smoothing(Memory *memory, const Score *score, NkRun wave);

static inline double *score_estimate(const Score *score, int replicate) {
    return NK_ROW(score->estimate, replicate, score->size * (score->size + 1));
}

#endif
