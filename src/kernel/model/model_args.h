/* The arguments of the kernels that are compiled with a model. Pointers are device memory. */
#ifndef NK_MODEL_MODEL_ARGS_H
#define NK_MODEL_MODEL_ARGS_H

#include "kernel/lanes.h"
#include "kernel/model/covariates.h"
#include "kernel/model/joint_prior.h"
#include "kernel/particles/paths.h"

#include <nestor/detail/context.h>

typedef enum { NK_INITIAL, NK_TRANSITION, NK_OBSERVE, NK_REWARD, NK_BLOCK_COUNT } NkBlock;

/* The numbers that a run file gives a model. */
typedef struct {
    const double *parameters;        /* [parameters] for an unknown, NaN or its true value */
    const NestorDistribution *prior; /* [unknowns] */
    const int *is_target;            /* [unknowns] whether information about it counts */
    const double *kept;              /* [state fields] 0 for a counter, else 1 */
    NkJoint joint;
    NkCovariates covariates;
    double start, interval;
    int substeps;        /* transitions in a fixed interval */
    double longest_step; /* of a transition */
    bool cuts_steps;     /* transitions also end at the times of the inputs */
    bool observe_start;
} NkProblem;

/* How a field of OBSERVE meets its datum. Numbers stand for truths, so that loops vectorise. */
typedef struct {
    double starts_unset; /* 1 if it does not start as the datum, so that an assignment shows */
    /* Added if the field ends as it started: -inf, or 0 if that may be an assignment, as it may in
     * the audit. */
    double if_unsampled;
    uint64_t factors;         /* those that stand for such a datum, as in NestorContext */
    uint64_t nonzero_factors; /* factors that stand for it only where their term is not 0 */
} NkFieldRule;

typedef enum {
    NK_NO_FAULT,
    NK_FAULT_FLAW, /* see NkFault.flaw */
    NK_FAULT_NOT_FINITE,
    NK_FAULT_WRITTEN_AFTER,
    NK_FAULT_SAMPLED_SOMETIMES, /* an unknown decides whether a field has noise */
    NK_FAULT_REVEALS_PARAMETER, /* a seen field is an exact function of an unknown */
    NK_FAULT_NOT_LINEAR,
    NK_FAULT_NOT_ADAPTED,        /* what is seen is not linear in a move's noise */
    NK_FAULT_NOT_MARGINAL,       /* a block is not linear in the fields that are said to be */
    NK_FAULT_NEEDS_COUNTS,       /* a state between whole numbers makes a law invalid */
    NK_FAULT_TIED,               /* a field has no noise of its own, but follows another's */
    NK_FAULT_FIXED_BY_PARAMETER, /* a hidden field is an exact function of an unknown */
    NK_FAULT_UNSAMPLED,          /* a call of OBSERVE leaves a datum with probability zero */
    NK_FAULT_NEVER_SAMPLED,      /* every call does */
    NK_FAULT_NEEDS_DATUM,        /* OBSERVE may loop or index by a field that it has not set */
    NK_FAULT_ACTION_REPLACED,    /* by a row at the same time, before TRANSITION has seen it */
    NK_FAULT_UNEXPLAINED,        /* no particle can have given a row of data */
    NK_FAULT_NO_DENSITY          /* a log density is NaN or +inf, or -inf for a value just drawn */
} NkFaultKind;

enum { NK_FAULT_PARAMETERS = 32 };

/* The first thing that went wrong in a batch. Later tasks of that batch do nothing. */
typedef struct {
    int kind; /* an NkFaultKind, which a team claims */
    NestorFlaw flaw;
    NkBlock block;
    int line;     /* 0 if only the block is known */
    int field;    /* among those that the block sets, or -1 */
    int step;     /* 0 is the start; step k follows action k. With data, the record's row */
    int particle; /* with data, from 1; else 0 */
    double time, value;
    NestorDistribution distribution;
    double parameters[NK_FAULT_PARAMETERS]; /* the first of them */
} NkFault;

/* Working space. Each array has one of the shapes below for each team. */
typedef struct {
    int teams, particles;
    double *fresh;          /* [particles] log likelihood of the data being taken in */
    double *trial_weight;   /* [particles] */
    double *trial_position; /* [unknowns][particles] */
    double *trial_value;    /* [unknowns][particles] */
    double *trial_settled;  /* [particles] */
    double *trial_fresh;    /* [particles] */
    double *log_ratio;      /* [particles] */
    double *random;         /* [unknowns + 4][particles] */
    int *ancestor;          /* [particles + 1] */
    double *residual;       /* [seen fields][particles] */
    double *gram;           /* [seen fields][seen fields] */
    double *shapes;         /* [NK_SHAPES][nk_shape_length(unknowns)] */
} NkScratch;

/* The most ellipsoids that a kernel fits at once. Each has a mean, a Cholesky factor, and a log
 * determinant. */
enum { NK_LOCAL_SHAPES = 8, NK_SHAPES = NK_LOCAL_SHAPES + 2 };

NESTOR_INLINE size_t nk_shape_length(int unknowns) {
    return (size_t)unknowns * (size_t)(unknowns + 1) + 1;
}

/* A cloud is one run of doubles, so that it moves with its trajectory as plain bytes. Its rows are
 * those of NkInnerSet, in order. */
NESTOR_INLINE size_t nk_inner_set_length(int hidden_fields, int unknowns, int particles) {
    return (size_t)(hidden_fields + 2 * unknowns + 2) * (size_t)particles;
}

/* Names the random numbers that one trajectory had at one step of some sweep. */
typedef struct {
    uint32_t round;
    int particle; /* its global index then */
} NkRandomKey;

/* What every model kernel is told. */
typedef struct {
    NkBatch batch;
    NkProblem problem;
    NkPaths paths;
    NkFault *fault; /* [1] */
    int step;
    int filter;        /* keeps apart the random numbers of one trajectory's filters */
    bool common_noise; /* an island's trajectories share all random numbers but their actions' */
    const NkRandomKey *cue; /* [horizon + 1][rows] or NULL */
} NkModelArgs;

typedef enum { NK_REWARD_GAUSSIAN, NK_REWARD_AVERAGED, NK_REWARD_REALISED } NkStageReward;

/* Sums along one trajectory. */
typedef struct {
    double reward;      /* what training maximises, penalties included */
    double information; /* the stage rewards alone */
    double realised;    /* the realised information, whichever stage reward is in use */
} NkRewardTotals;

/* Where a step's earnings go. */
typedef struct {
    double tempering, slew_penalty;
    bool rewarded;         /* the model's REWARD counts */
    NkRewardTotals *tally; /* [rows] added to, or NULL */
    double *log_weight;    /* [rows] gains tempering x reward, or NULL */
    double *potential;     /* [horizon][rows] gains the same, or NULL */
} NkRewardAccumulator;

/* A filter inside each trajectory. One filter leads: it draws each outcome from its prediction, and
 * earns the model's REWARD. Others follow the outcomes that are there. */
typedef struct {
    NkModelArgs model;
    NkScratch scratch;
    NkRewardAccumulator ledger;
    int particles;
    int moves;    /* the most Metropolis sweeps after a resampling */
    bool jitters; /* a resampling is followed by jitter instead */
    bool local;   /* linear_step linearises the model about a true value */
    bool leads;
    double worth; /* of a nat that this filter gains: 1, -1 or 0 */
    NkStageReward stage_reward;
    double *clouds; /* [rows][nk_inner_set_length] */
    /* [rows][parameters] if the filter is told the targets' values, which it draws. */
    double *pinned;
    /* [scratch.teams][hidden fields][particles] if a hidden state is determined, and the moves
     * replay it. Otherwise NULL. */
    double *replayed;
} NkInnerFilterArgs;

/* What audits have shown of the seen outcomes, and of a hidden state. */
enum { NK_INFORMATIVE = 1, NK_NOT_GAUSSIAN = 2, NK_RANDOM_STATE = 4 };

/* What audits of episodes or of data have shown of TRANSITION, beside their other traits; see
 * nk_probe_step. */
enum { NK_JUMPS = 1 << 8 };

/* episode_advance: one step of episodes that each have a true parameter value. */
typedef struct {
    NkModelArgs model;
    NkRewardAccumulator ledger;
    bool audit;          /* also check that the step can be scored */
    bool probes_steps;   /* also add nk_probe_step's traits, if the model has inputs */
    double *position;    /* [rows][unknowns] the truth, unconstrained */
    double *parameters;  /* [rows][2][parameters] the truth, and a rival for audits */
    double *hidden;      /* [rows][horizon + 1][state fields] if the model has OBSERVE */
    double *rival_state; /* [rows][state fields] the same, for audits */
    double *reward;      /* [rows][horizon + 1] if the model has REWARD */
    int *traits;         /* [1] */
} NkEpisodeArgs;

/* One episode's terms of the bounds on expected information. */
typedef struct {
    double lower, upper; /* importance-sampled */
    double spce, snmc;
    double log_prior; /* its posterior mean; over episodes that averages to -(prior entropy) */
} NkBounds;

/* The fewest equal transitions that are no longer than `longest`, give or take its rounding. */
NESTOR_INLINE double nk_transitions_in(double interval, double longest) {
    return nestor_max(ceil(interval / (longest * (1 + 1e-4))), 1);
}

/* episode_bounds */
typedef struct {
    NkModelArgs model;
    NkScratch scratch;
    int particles, moves, samples, contrasts;
    bool given_targets;       /* bound what the other unknowns add, and subtract it */
    const double *position;   /* as in NkEpisodeArgs */
    const double *parameters; /* as in NkEpisodeArgs */
    double *cloud;            /* [scratch.teams][nk_inner_set_length] working space */
    NkBounds *bounds;         /* [rows] */
    double *replayed;         /* as in NkInnerFilterArgs */
    /* With any other hidden state, each likelihood comes from a filter of its own. */
    int state_particles;
    const double *hidden; /* as in NkEpisodeArgs */
    NkScratch state_scratch;
    double *state_cloud; /* as `cloud` */
} NkBoundsArgs;

#endif
