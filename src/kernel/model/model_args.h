/* The arguments of the kernels that are compiled with a model. All pointers are to device
 * memory. */
#ifndef NK_MODEL_MODEL_ARGS_H
#define NK_MODEL_MODEL_ARGS_H

#include "kernel/lanes.h"
#include "kernel/model/array_prior.h"
#include "kernel/model/covariates.h"
#include "kernel/model/joint_prior.h"
#include "kernel/network/action_space.h"
#include "kernel/ode/integration_args.h"
#include "kernel/particles/paths.h"

#include <nestor/detail/context.h>

typedef enum {
    NK_INITIAL,
    NK_TRANSITION,
    NK_OBSERVE,
    NK_REWARD,
    NK_IMPULSE,
    NK_RATE,
    NK_DONE,
    NK_BLOCK_COUNT
} NkBlock;

enum { NK_MAX_DERIVED_TARGETS = 8 };

/* An element of DERIVED that a design seeks to learn; see kernel/model/derived_targets.h. */
typedef struct {
    int element;
    int pivot, parameter; /* the unknown for which it is solved, and that unknown's element */
    double scale;         /* of the pivot's unconstrained coordinate */
    /* A target that is always positive is solved on the scale asinh(value / floor), on which a
     * product of powers is linear. For any other the floor is 0. */
    double floor;
    double sd; /* of its prior on that scale, roughly */
} NkDerivedTarget;

/* The settings that a run file gives to a model. */
typedef struct {
    const double *parameters;        /* [parameters] for an unknown, NaN or its true value */
    const NestorDistribution *prior; /* [unknowns] */
    const int *is_target; /* [unknowns] whether information about the unknown is rewarded */
    const NkDerivedTarget *derived_target; /* [NK_DERIVED_TARGETS] */
    /* [state fields] 0 for a counter, which is reset at each step; else 1. */
    const double *carry_over;
    NkJointPrior joint;
    NkArrayPriors array_priors;
    NkCovariates covariates;
    NkIntegration integration;
    double start, interval, discount;
    int substeps;    /* transitions in a fixed interval */
    double max_step; /* the longest transition */
    bool cuts_steps; /* transitions also end at the covariates' knots */
    bool observe_start;
} NkProblem;

/* How one field of OBSERVE is matched with its datum. Doubles stand for booleans, so that loops
 * vectorise. */
typedef struct {
    /* 1 if the field starts unset, not as the datum, so that an assignment shows. */
    double starts_unset;
    /* The log probability that is added if the block leaves the field unchanged: -inf, or 0 if the
     * block may have assigned the datum's own value, as is assumed during the audit. */
    double if_unsampled;
    uint64_t factors;         /* bits of the factors that account for an unsampled datum */
    uint64_t nonzero_factors; /* bits of the factors that do so only where their term is not 0 */
} NkFieldRule;

typedef enum {
    NK_NO_FAULT,
    NK_FAULT_FLAW, /* see NkFault.flaw */
    NK_FAULT_NOT_FINITE,
    /* RATE failed. `field` is an NkIntegrationStatus, and `value` the time that was reached. */
    NK_FAULT_NOT_INTEGRATED,
    NK_FAULT_WRITTEN_AFTER,
    NK_FAULT_SAMPLED_SOMETIMES, /* an unknown decides whether a field has noise */
    NK_FAULT_REVEALS_PARAMETER, /* an observed field is an exact function of an unknown */
    NK_FAULT_NOT_LINEAR,
    NK_FAULT_NO_FISHER_INFORMATION,
    NK_FAULT_NOT_ADAPTED,              /* the observation is not linear in the transition's noise */
    NK_FAULT_NOT_CONDITIONALLY_LINEAR, /* a block is not linear in the Rao-Blackwellised fields */
    NK_FAULT_NEEDS_COUNTS,             /* a non-integer state makes a distribution invalid */
    NK_FAULT_SHARED_NOISE,       /* a field has no noise of its own, but depends on another's */
    NK_FAULT_FIXED_BY_PARAMETER, /* a hidden field is an exact function of an unknown */
    NK_FAULT_UNSAMPLED,     /* a call of OBSERVE leaves a datum unsampled, with probability zero */
    NK_FAULT_NEVER_SAMPLED, /* every call of OBSERVE leaves a datum unsampled */
    NK_FAULT_NEEDS_DATUM,   /* OBSERVE may loop or index by a field that it has not set */
    NK_FAULT_MOVING_LIMITS, /* a censoring limit depends on an unknown or on the hidden state */
    NK_FAULT_BEYOND_LIMIT,  /* a datum lies beyond its censoring limit, and not at it */
    NK_FAULT_CATEGORICAL,
    /* An action is overwritten at a tied time, before TRANSITION reads it. */
    NK_FAULT_ACTION_REPLACED,
    NK_FAULT_UNEXPLAINED, /* an observation is impossible under every particle */
    NK_FAULT_NO_DENSITY   /* a log density is NaN or +inf, or -inf for a value just drawn */
} NkFaultKind;

enum { NK_FAULT_PARAMETERS = 32 };

/* The first fault in a batch. Once there is one, the batch's remaining tasks do nothing. */
typedef struct {
    int kind; /* an NkFaultKind, set by nk_claim */
    NestorFlaw flaw;
    NkBlock block;
    int line;     /* 0 if only the block is known */
    int field;    /* among those that the block sets, or -1 */
    int step;     /* 0 is the start, and step k follows action k; with data, the time index */
    int particle; /* with data, numbered from 1; otherwise 0 */
    double time, value;
    NestorDistribution distribution;
    double parameters[NK_FAULT_PARAMETERS]; /* the model's first parameters */
} NkFault;

/* The workspace of the inner particle sets. Each array holds one part of the stated shape for each
 * team. */
typedef struct {
    int teams, particles;
    double *log_increment;          /* [particles] log-likelihood of the new observations */
    double *new_weight;             /* [particles] */
    double *proposed_unconstrained; /* [unknowns][particles] */
    double *proposed_value;         /* [unknowns][particles] */
    double *proposed_log_posterior; /* [particles] */
    double *proposed_log_increment; /* [particles] */
    double *log_ratio;  /* [particles] log of the proposal ratio in a Metropolis-Hastings move */
    double *random;     /* [unknowns + 4][particles] */
    int *ancestor;      /* [particles + 1] */
    double *residual;   /* [observed fields][particles] */
    double *gram;       /* [observed fields][observed fields] */
    double *ellipsoids; /* [NK_ELLIPSOIDS][nk_ellipsoid_length(unknowns)] */
    /* The hidden states in each particle. With more than one, a particle is a filter of its own. */
    int replicas;
    double *replica_weight; /* [replicas][particles] if there are several */
    double *replica_state;  /* [replicas][hidden fields][particles] likewise */
} NkScratch;

/* NK_ELLIPSOIDS is the most that a kernel fits at once. Each has a mean, a Cholesky factor and a
 * log determinant. */
enum { NK_LOCAL_ELLIPSOIDS = 8, NK_ELLIPSOIDS = NK_LOCAL_ELLIPSOIDS + 2 };

NESTOR_INLINE size_t nk_ellipsoid_length(int unknowns) {
    return (size_t)unknowns * (size_t)(unknowns + 1) + 1;
}

/* The number of doubles in an inner particle set. It holds the arrays of an NkParticleSet
 * contiguously and in order, so that it moves with its trajectory as plain bytes. */
NESTOR_INLINE size_t nk_inner_set_length(int hidden_fields, int unknowns, int particles) {
    return (size_t)(hidden_fields + 2 * unknowns + 2) * (size_t)particles;
}

/* Identifies the random numbers that one trajectory used at one step of some sweep. */
typedef struct {
    uint32_t round;
    int particle; /* its global index at that step */
} NkRandomKey;

/* The arguments common to all kernels that are compiled with a model. */
typedef struct {
    NkBatch batch;
    NkProblem problem;
    NkPaths paths;
    NkFault *fault; /* [1] */
    int step;
    int filter;        /* gives each of a trajectory's inner filters its own random numbers */
    bool common_noise; /* an island's trajectories share all random numbers except for actions */
    const NkRandomKey *key; /* [horizon + 1][rows] the random numbers to replay, or NULL */
} NkModelArgs;

typedef enum { NK_REWARD_GAUSSIAN, NK_REWARD_AVERAGED, NK_REWARD_REALISED } NkStageReward;

/* Sums along one trajectory. */
typedef struct {
    double reward;      /* what training maximises, penalties included */
    double information; /* the stage rewards alone */
    double realised;    /* the realised information, whichever stage reward is in use */
} NkRewardTotals;

/* Where a step's reward is added. */
typedef struct {
    double tempering, slew_penalty;
    const NkActionRange *range; /* [actions] for the slew penalty */
    bool use_model_reward;
    NkRewardTotals *totals; /* [rows] added to, or NULL */
    double *log_weight;     /* [rows] tempering x reward is added; or NULL */
    double *log_potential;  /* [horizon][rows] tempering x reward is added; or NULL */
} NkRewardAccumulator;

/* A function of a particle whose posterior covariance a design seeks to shrink. */
typedef enum { NK_VALUE, NK_UNCONSTRAINED, NK_LOGARITHM, NK_INDICATOR } NkFeatureKind;
typedef struct {
    NkFeatureKind kind;
    int source;      /* an unknown, or the number of unknowns plus an element of DERIVED */
    double argument; /* NK_VALUE: the sd of its prior. NK_INDICATOR: the category */
} NkFeature;

/* The arguments of an inner filter, which runs inside each trajectory. One filter of a trajectory
 * draws each observation from its predictive distribution, and earns the model's REWARD. Any others
 * condition on those observations. */
typedef struct {
    NkModelArgs model;
    NkScratch scratch;
    NkRewardAccumulator rewards;
    int particles;
    int moves;    /* the maximum number of Metropolis sweeps after resampling */
    bool jitters; /* resampling is followed by jitter instead of Metropolis sweeps */
    bool local;   /* linear_step takes the Fisher information at a true value */
    bool draws_observations;
    double information_weight; /* the reward for each nat that this filter gains: 1, -1 or 0 */
    NkStageReward stage_reward;
    double *sets; /* [rows][nk_inner_set_length] */
    /* [rows][parameters] the targets' values, if this filter draws them and treats them as known.
     * Otherwise NULL. */
    double *known_targets;
    /* [scratch.teams][scratch.replicas][hidden fields][particles] if the moves replay the hidden
     * state. Otherwise NULL. */
    double *replay_state;
    /* If there are features, the fall in their mean variance is rewarded instead of information. */
    int features;
    const NkFeature *feature; /* [features] */
} NkInnerFilterArgs;

/* The traits of a model that the audit sets, as bit flags. */
enum {
    NK_HAS_LATENT_NOISE = 1,
    NK_JUMPS = 2,        /* TRANSITION changes the state even as dt tends to 0 */
    NK_HAS_PULSES = 256, /* long steps of the integrator pass over part of RATE */
    /* From episodes: */
    NK_INFORMATIVE = 4,          /* an unknown changes the distribution of an observation */
    NK_NOT_GAUSSIAN = 8,         /* and not only the mean of a normal one */
    NK_INFORMATIVE_ENDING = 128, /* an unknown or the hidden state changes the result of DONE */
    /* From data: */
    NK_NON_NORMAL_OBSERVATION = 16,
    NK_TRIED_UNSET = 32,     /* OBSERVE has been called without the data in its fields */
    NK_READS_DATA_FIRST = 64 /* calling OBSERVE without the data changed its result */
};

/* The arguments of episode_advance: one step of episodes that each have true parameter values. */
typedef struct {
    NkModelArgs model;
    NkRewardAccumulator rewards;
    bool audit;            /* also check that the step can be scored */
    bool probes_steps;     /* also set the traits from nk_probe_step and nk_probe_rate */
    double *unconstrained; /* [rows][unknowns] the true unknowns */
    double *parameters; /* [rows][2][parameters] the true values, and an alternative for audits */
    double *hidden;     /* [rows][horizon + 1][state fields] if the model has OBSERVE */
    double *alternative_state; /* [rows][state fields] the hidden state under the alternative */
    double *reward;            /* [rows][horizon + 1] if the model has REWARD */
    int *traits;               /* [1] */
} NkEpisodeArgs;

/* One episode's terms of the bounds on the expected information gain. */
typedef struct {
    double lower, upper; /* importance-sampled */
    double spce, snmc;
    double log_prior;   /* its posterior mean, whose average over episodes is -(prior entropy) */
    double variational; /* a lower bound that needs no likelihood, only the proposal */
} NkBounds;

/* One episode's estimate of an unknown or a derived quantity, by its posterior mean. */
typedef struct {
    double squared_error, sd;
    double covered; /* 1 if the central 95% interval holds the truth, and otherwise 0 */
} NkEstimate;

/* Weighted sums of importance samples' deviations from the truth. */
typedef struct {
    double first, second; /* moments */
    double below, above;
} NkDeviations;

/* The fewest equal transitions that cover the interval and are no longer than `max_step`, allowing
 * for its rounding. */
NESTOR_INLINE double nk_transitions_in(double interval, double max_step) {
    return nestor_max(ceil(interval / (max_step * (1 + 1e-4))), 1);
}

enum { NK_MAX_CUTS = 8 };

/* The steps at which episodes are cut short, to bound the information gained by then. One episode
 * in `stride` is cut, and takes a task for each step, starting at its own. */
typedef struct {
    int count, stride; /* count <= stride */
    int step[NK_MAX_CUTS];
} NkCuts;

/* The arguments of episode_bounds. */
typedef struct {
    NkModelArgs model;
    NkScratch scratch;
    int particles, moves, samples, contrasts;
    int runs;           /* the fewest samplers whose particles are pooled to fit the proposal */
    bool given_targets; /* bound the information given the targets, and subtract it */
    NkCuts cuts;        /* if there are none, each task bounds its own episode, whole */
    const double *unconstrained; /* as in NkEpisodeArgs */
    const double *parameters;    /* as in NkEpisodeArgs */
    double *set;                 /* [scratch.teams][2][nk_inner_set_length] workspace */
    NkBounds *bounds;            /* [tasks] */
    NkEstimate *estimates;       /* [rows][NK_ESTIMATED] or NULL */
    NkDeviations *deviations;    /* [scratch.teams][NK_ESTIMATED] workspace */
    double *replay_state;        /* as in NkInnerFilterArgs */
    /* If the hidden state is random, a separate particle filter estimates each likelihood. */
    int state_particles;
    const double *hidden; /* as in NkEpisodeArgs */
    NkScratch state_scratch;
    double *state_set; /* [scratch.teams][nk_inner_set_length] workspace */
} NkBoundsArgs;

/* The one filter that scores the truth for the upper bounds has this many times the particles. */
enum { NK_TRUTH_FILTER_FACTOR = 16 };

#endif
