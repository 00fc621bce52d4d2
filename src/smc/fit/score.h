/* The score and the observed information at the run file's values. The problem must have identity
 * transforms, so that its unconstrained parameters are the values. Each row X(name) of
 * SCORE_METHODS is a choice for score.method, and has a descriptor score_NAME beside its code.
 * docs/fitting.md describes them. */
#ifndef SMC_FIT_SCORE_H
#define SMC_FIT_SCORE_H

#include "smc/filter/likelihood.h"

#define SCORE_METHODS(X) X(fisher) X(iterated_filtering) X(iterated_smoothing) X(finite_differences)

struct Score;

typedef struct {
    const char *name;
    /* Fills the estimates of a range of replicates. With a counting Memory it only counts. */
    Status (*estimate)(Memory *memory, struct Score *score, NkRange batch);
    int particles, replicates; /* the defaults */
    bool needs_path_density;
    bool takes_exact_likelihood; /* and then has no noise */
    /* If it perturbs the parameters: their sd, as a multiple of the likelihood's, for this many
     * times. Otherwise NULL. */
    double (*perturbation)(int times);
    const char *advice; /* if its estimates are too rough; NULL to advise more effort */
} ScoreMethod;

#define DECLARE_SCORE_METHOD(name) extern const ScoreMethod score_##name;
SCORE_METHODS(DECLARE_SCORE_METHOD)

/* Returns NULL for NULL, which is how the settings hold "auto". */
const ScoreMethod *score_method_named(const char *name);

typedef struct {
    const ScoreMethod *method;
    int particles, replicates, lag;
    /* The settings that the user left out, which the run may therefore change. */
    bool auto_method, auto_particles, auto_replicates;
    const ScoreMethod *fallback; /* takes over if an automatic method fails */
} ScorePlan;

/* The changes to the plan that the run has made after looking at its replicates. */
typedef struct {
    double extra_replicates;
    double shrinks;   /* how often widths have been halved */
    double fell_back; /* 1 if finite differences have taken over from Fisher's identity */
    double finished;
} ScoreRevisions;

/* A replicate's estimates are [unknowns + 1][unknowns]: the score, and then the information. */
typedef struct Score {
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
static inline bool score_is_exact(ScorePlan plan, const Inference *inference) {
    return plan.method->takes_exact_likelihood && !inference_is_noisy(inference);
}

/* Fills in defaults for the sizes that are 0. */
ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference);

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan);

/* The plan as the run has revised it. */
static inline ScorePlan score_plan(const Score *score) {
    ScorePlan plan = score->plan;
    plan.replicates += (int)score->revisions.extra_replicates;
    if (score->revisions.fell_back > 0) {
        plan.method = plan.fallback;
        plan.particles = plan.auto_particles ? plan.method->particles : plan.particles;
    }
    return plan;
}

/* Call after the last step. */
Status score_conclude(Arena *arena, Score *score);

static inline size_t score_length(const Score *score) {
    return (size_t)score->size * (size_t)(score->size + 1);
}

static inline double *score_estimate(const Score *score, int replicate) {
    return NK_ROW(score->estimate, replicate, score_length(score));
}

#endif
