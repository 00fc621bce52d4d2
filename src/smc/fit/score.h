/* The slope and the curvature of the log likelihood at the run file's values. The problem's
 * positions must be the values themselves. docs/fitting.md describes the methods. */
#ifndef SMC_FIT_SCORE_H
#define SMC_FIT_SCORE_H

#include "smc/filter/likelihood.h"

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
    /* Which of those the user has left to the program, which may then change them. */
    bool free_method, free_particles, free_replicates;
} ScorePlan;

/* What the reviews of the replicates have changed. */
typedef struct {
    double extra_replicates;
    double shrinks;   /* of the widths */
    double fell_back; /* 1 if finite differences have taken over from Fisher's identity */
    double finished;
} ScoreRevisions;

/* A replicate's estimates are [unknowns + 1][unknowns]: the score, and then the information. */
typedef struct {
    Resumable resumable;
    Inference *inference;
    ScorePlan plan; /* see score_plan */
    int size;
    int capacity; /* the most replicates */
    struct {
        double begun, done;
    } tally;
    ScoreRevisions revisions;
    double *position;      /* [unknowns] */
    double *sd;            /* [unknowns] that the likelihood gives each, with the others fixed */
    double *width;         /* [unknowns] the scale of differences or perturbations */
    double *estimate;      /* [replicates] estimates */
    double *extrapolation; /* [replicates] the part of each that Richardson's extrapolation added */
    double *replicate_log_likelihood; /* [replicates] */
    bool rough;                       /* some path's log density jumps, in the last wave */
    LogMean log_likelihood;

    /* Set by score_conclude. */
    double *mean, *error; /* estimates. The error is the standard error and the bias together */
    const char *doubt;    /* why they cannot be trusted, or NULL */
} Score;

/* Whether the estimates have no noise. */
bool score_is_exact(ScorePlan plan, const Inference *inference);

/* Fills in the sizes that are 0. */
ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference);

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan);

/* The plan as the run has revised it. */
ScorePlan score_plan(const Score *score);

/* After the course. */
Status score_conclude(Arena *arena, Score *score);

/* These fill the estimates of some replicates. With a counting Memory they only count. */
Status score_by_filtering(Memory *memory, Score *score, NkRange wave);
Status score_by_smoothing(Memory *memory, Score *score, NkRange wave);

/* Sets a replicate from pair[2] estimates whose bias grows as the square of a scale, which in the
 * second is twice that in the first. */
void score_extrapolate(const Score *score, int replicate, const double *pair,
                       double log_likelihood);

static inline size_t score_length(const Score *score) {
    return (size_t)score->size * (size_t)(score->size + 1);
}

static inline double *score_estimate(const Score *score, int replicate) {
    return NK_ROW(score->estimate, replicate, score_length(score));
}

#endif
