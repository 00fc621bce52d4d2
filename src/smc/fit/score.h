/* The score and the observed information at the run file's values. The problem must have identity
 * transforms, so that its unconstrained parameters are the values. docs/fitting.md describes the
 * methods. */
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
    /* The settings that the user left out, which the run may therefore change. */
    bool auto_method, auto_particles, auto_replicates;
} ScorePlan;

/* The changes to the plan that the run has made after looking at its replicates. */
typedef struct {
    double extra_replicates;
    double shrinks;   /* how often widths have been halved */
    double fell_back; /* 1 if finite differences have taken over from Fisher's identity */
    double finished;
} ScoreRevisions;

/* A replicate's estimates are [unknowns + 1][unknowns]: the score, and then the information. */
typedef struct {
    Resumable resumable;
    Inference *inference;
    ScorePlan plan; /* as first given; score_plan has the revised one */
    int size;
    int capacity; /* the most replicates */
    struct {
        double begun, done;
    } state;
    ScoreRevisions revisions;
    double *point;         /* [unknowns] where the derivatives are taken */
    double *sd;            /* [unknowns] the likelihood's sd in each, with the others fixed */
    double *width;         /* [unknowns] the scale of differences or perturbations */
    double *estimate;      /* [replicates][score_length] */
    double *extrapolation; /* [replicates][score_length] what Richardson extrapolation added */
    double *replicate_log_likelihood; /* [replicates] */
    bool has_jumps; /* some path's log density was discontinuous in the last batch */
    LogMean log_likelihood;

    /* Set by score_conclude. */
    double *mean, *error; /* [score_length] the error combines the standard error and the bias */
    const char *warning;  /* why the estimates cannot be trusted, or NULL */
} Score;

/* Whether the estimates have no noise. */
bool score_is_exact(ScorePlan plan, const Inference *inference);

int score_default_replicates(ScoreMethod method);

/* Fills in defaults for the sizes that are 0. */
ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference);

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan);

/* The plan as the run has revised it. */
ScorePlan score_plan(const Score *score);

/* Call after the last step. */
Status score_conclude(Arena *arena, Score *score);

/* Both fill the estimates of a range of replicates. With a counting Memory they only count. */
Status score_by_filtering(Memory *memory, Score *score, NkRange batch);
Status score_by_smoothing(Memory *memory, Score *score, NkRange batch);

static inline size_t score_length(const Score *score) {
    return (size_t)score->size * (size_t)(score->size + 1);
}

static inline double *score_estimate(const Score *score, int replicate) {
    return NK_ROW(score->estimate, replicate, score_length(score));
}

#endif
