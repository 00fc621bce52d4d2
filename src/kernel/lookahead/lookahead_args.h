/* The arguments of the kernels that choose actions by lookahead from a belief. docs/lookahead.md
 * describes the methods. */
#ifndef NK_LOOKAHEAD_LOOKAHEAD_ARGS_H
#define NK_LOOKAHEAD_LOOKAHEAD_ARGS_H

#include "kernel/model/model_args.h"

/* How an observation fits the belief. */
typedef struct {
    int unmeasured; /* a field that has a value, and that no particle would have set; or -1 */
    int unexplained, outlier;
} NkObservationCheck;

/* The arguments of posterior_step, which keeps the belief. */
typedef struct {
    NkInnerFilterArgs filter;
    double *spare_sets;        /* [scratch.teams][nk_inner_set_length] for a restart */
    NkObservationCheck *check; /* [rows] out */
} NkPosteriorArgs;

/* What design and control share. A plan is the next `depth` actions, each on the scale of a
 * policy's levels, where an action with options takes one level. */
typedef struct {
    NkModelArgs model; /* model.step is the last observation, and the index of the next action */
    NkActionSpace space;
    double *sets; /* [rows][nk_inner_set_length] the beliefs; NULL if nothing is hidden */
    int particles, replicas;
    int depth;
    double *plan; /* [rows][depth][actions] the best plan, which is kept for the next step */
    double slew_penalty;
} NkLookahead;

typedef enum {
    NK_SEEK_INFORMATION, /* about all the unknowns */
    NK_SEEK_DETERMINANT, /* information about the features, as if they were normal */
    NK_SEEK_VARIANCE     /* the fall in the sum of the features' variances */
} NkCriterion;

/* The arguments of design_lookahead. A sample of the belief simulates some outcomes of a plan, and
 * scores each under all of its particles. */
typedef struct {
    NkLookahead lookahead;
    NkCriterion criterion;
    NkCriterion reported; /* for `information` */
    bool use_model_reward;
    int features;
    const NkFeature *feature; /* [features] */
    int candidates;           /* plans to try; with 0, the action in the paths stays */
    int population;           /* plans that the search keeps */
    int outcomes;
    /* The size of the sample, as a multiple of `outcomes`. It is the second where a single field
     * has few values, since they then cost little. */
    int sample, sample_if_few;
    int sample_replicas; /* hidden states for each particle of the sample */
    double *information; /* [rows] out: what the next action is expected to give; or NULL */

    /* The rest is workspace. Each array has one part of the stated shape for each team, and `lanes`
     * is scratch.particles. */
    NkScratch scratch;
    double *samples;       /* [2][nk_inner_set_length(lanes)] as drawn, and as a plan moves it */
    float *log_likelihood; /* [outcomes + 3][lanes] */
    double *workspace;     /* [nk_design_workspace_length] */
} NkDesignLookaheadArgs;

/* The sizes that lay out NkDesignLookaheadArgs.workspace. */
typedef struct {
    size_t lanes, outcomes, observed, features, population, plan;
} NkDesignSizes;

NESTOR_INLINE size_t nk_design_workspace_length(NkDesignSizes size) {
    return (2 * size.observed + 1) * size.lanes + (size.observed + 4) * size.outcomes +
           size.features * (size.lanes + 2 * size.features + 1) +
           (size.population + 2) * (size.plan + 1);
}

/* The arguments of control_lookahead. */
typedef struct {
    NkLookahead lookahead;
    int plans;                /* perturbed at once; a multiple of NK_VECTOR */
    int rounds, first_rounds; /* of importance sampling: at each step, and at the first */
    int scenarios;            /* draws from the belief, under each of which every plan runs */
    int teams;
    double *workspace; /* [teams][nk_control_workspace_length] */
    int *ancestor;     /* [teams][scenarios + 1] */
    /* Both are NULL if the plans have no feedback. feedback.h lays them out. */
    double *feedback; /* [rows][nk_feedback_length] kept for the next step */
    double *riccati;  /* [teams][nk_riccati_length] workspace */
} NkControlLookaheadArgs;

NESTOR_INLINE size_t nk_feedback_length(int depth, int actions, int fields) {
    return (size_t)depth * (size_t)((1 + actions) * fields);
}

NESTOR_INLINE size_t nk_riccati_length(int depth, int actions, int fields) {
    return (size_t)(fields + actions) *
           ((size_t)(depth + 2) * (size_t)fields + (size_t)actions + 1);
}

NESTOR_INLINE size_t nk_control_workspace_length(int plans, int depth, int actions, int fields) {
    return (size_t)plans * ((2 * (size_t)depth + 1) * (size_t)actions + (size_t)fields + 6);
}

#endif
