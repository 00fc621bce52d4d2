/* The arguments of the filtering and smoothing kernels. Pointers are device memory.
 *
 * A "filter" here is a whole filter, or one island of a large one. A team takes it through a block
 * of times in one task, so that it stays in cache and seldom waits for the host. A "move" is one
 * call of INITIAL or TRANSITION. The "observed fields" are the observation's, or the state's in a
 * model without OBSERVE. The "columns" are the state's fields and then the observation's. */
#ifndef NK_FILTER_BATCH_ARGS_H
#define NK_FILTER_BATCH_ARGS_H

#include "kernel/model/model_args.h"
#include "kernel/particles/resampling_schemes.h"

/* One time of a series, and the moves that lead to it from the previous time. */
typedef struct {
    double time;
    double dt;    /* 0 if the time equals the previous one; TRANSITION is then skipped */
    int substeps; /* 0 at the start of a series, where INITIAL gives the state */
    /* If not 0, each step of length dt is three transitions, split at these fractions of it. */
    float split[2];
    int first_knot, knots; /* the range of covariate knots that belongs to its series */
    bool resets_counters;  /* counters are zeroed before the first sub-step */
    bool impulse;          /* and then IMPULSE runs, with the action */
    bool unobserved;       /* OBSERVE has nothing to score */
} NkTimePoint;

/* The data: all series, concatenated. */
typedef struct {
    int length;
    const NkTimePoint *point;  /* [times] */
    const double *observation; /* [times][observed fields] NaN where missing */
    const double *action;      /* [times][action fields] the latest before the observation */
    const NkFieldRule *rule;   /* [observed fields] */
} NkTimeSeries;

typedef struct {
    double log_likelihood; /* of the data so far; -inf once the filter is lost (all weights zero) */
    double ess;            /* as a fraction of the particles */
    union {
        double weight_scale; /* normalises a particle filter's weights */
        double max_change;   /* the farthest, in sds, that a Kalman smoother's pass moved a mean */
    };
    double lost_at; /* if lost: the time index that no particle explained */
    /* The particles that met a NaN or an invalid distribution in the last launch, plus
     * NK_INVALID_EARLIER if any did before. */
    double invalid;
} NkFilterStatus;

#define NK_INVALID_EARLIER 0.5

/* A step summary describes one filter at one time, for the host. It holds this header, then
 * NK_MOMENTS values for each column, then the weights of a small sample, and then that sample
 * column by column. */
enum { NK_SUMMARY_LOG_LIKELIHOOD, NK_SUMMARY_ESS, NK_SUMMARY_HEADER };
enum { NK_MEAN, NK_VARIANCE, NK_IS_LOG_SCALE /* 1 if they are the logarithm's */, NK_MOMENTS };

NESTOR_INLINE size_t nk_summary_length(int columns, int sample_size) {
    return NK_SUMMARY_HEADER + (size_t)columns * NK_MOMENTS +
           (size_t)(columns + 1) * (size_t)sample_size;
}

/* The random walk of parameters that differ by particle. At each time an unconstrained parameter x
 * becomes centre + persistence * (x - centre) + sd * noise. */
typedef struct {
    const double *centre; /* [filters][unknowns] */
    const double *sd;     /* [filters][unknowns] */
    double persistence;
    double initial_scale; /* multiplies the sd at time index 0 */
    bool warm_start;      /* particles start where an earlier pass left them, not at the centre */
    int noise_sum; /* if k > 0, the k-th further group of [unknowns] rows sums this block's noise */
} NkRandomWalk;

/* Indices into the audit's faults. Each fault says why the model lacks one capability. */
enum {
    NK_CANNOT_ORDER_ACTIONS,
    NK_CANNOT_FILTER,
    NK_CANNOT_SCORE_MOVES,
    NK_CANNOT_VARY_PARAMETERS,
    NK_CANNOT_LINEARISE,
    NK_CANNOT_SIMULATE,
    NK_CANNOT_SHIFT_STATES,   /* by any real amount, as an ensemble update does */
    NK_CANNOT_REPARAMETERISE, /* write each move as a function of normal noise */
    NK_CANNOT_DRAW_FIELDS,    /* one at a time, from their listed distributions */
    NK_CANNOT_DIVIDE_CONQUER,
    NK_CANNOT_ADAPT, /* this and the next are checked only if their kernels are compiled */
    NK_CANNOT_RAO_BLACKWELLISE,
    NK_CAPABILITY_COUNT
};

/* How the audit has found OBSERVE to treat one observed field. The host sets the inputs. A probe
 * calls OBSERVE again with another value in the field. */
typedef struct {
    double range[2];      /* input: the minimum and maximum in the data, or NaN */
    bool nudges;          /* input: a probe takes the next double, not the ends of the range */
    int probe_budget;     /* input: the probes that may still be made */
    bool may_be_assigned; /* input: from the code, for a block that cannot be probed */
    bool may_be_read; /* input: from the code, since probes may all fall where a density is flat */
    bool sampled, assigned, untouched;                    /* by some call */
    bool read;                                            /* a probe changed the log density */
    int min_factors_if_sampled, min_factors_if_untouched; /* counts of `factor` calls */
    uint64_t factors_with_sample; /* bit set: the factors of the calls that sampled the field */
    uint64_t nonzero_if_sampled, nonzero_if_untouched; /* bit sets: factors with a non-zero term */
    uint64_t times_sampled, times_untouched;           /* bit sets over the first 64 times */
} NkFieldUse;

/* The options of a guided proposal. */
typedef struct {
    bool looks_ahead;          /* particles are first reweighted by their predictive likelihood */
    int gauss_newton_steps;    /* before the final linearisation */
    double defensive_fraction; /* of the proposals ignore the data, which bounds the weights */
    const double *twist;       /* [times][nk_twist_length] */
} NkGuidance;

/* What has been proved of a linear model. */
typedef struct {
    bool affine; /* its blocks may be called at any state, however far out */
    /* Whether the Jacobians of TRANSITION, or of OBSERVE, depend only on the parameters and dt. */
    bool invariant_transition, invariant_observation;
} NkLinearity;

/* The unbiased smoother's current iteration. Its estimate averages iterations `first` to `last`. */
typedef struct {
    int number, first, last;
} NkIteration;

/* The arguments that belong to one method. A kernel reads only its own. */
typedef struct {
    struct {
        int *traits;     /* [1] */
        NkFieldUse *use; /* [observed fields] */
    } audit;
    struct {
        NkLinearity linearity;
        bool tests_linearity; /* a block that departs from its linearisation is a fault */
        bool relinearises;    /* about the points that the last smoothing pass left */
        double damping;       /* of the updates to those points */
    } kalman;
    struct {
        int lag;              /* if above 0, the pass is a fixed-lag smoother */
        int metropolis_steps; /* for each path's parent; 0 follows the genealogy */
    } backward;
    struct {
        bool ancestor_sampling; /* for the reference path */
    } conditional;
    struct {
        bool by_distributions; /* OBSERVE's means and sds are read, instead of simulated */
    } ensemble;
    struct {
        int inner_particles; /* in the sampler that is nested in each particle */
    } nested;
    NkGuidance guidance;
    NkRandomWalk walk;
    NkIteration unbiased;
} NkFilterOptions;

/* Arrays indexed by filter start at the launch's first filter. model.batch.rows counts filters. */
typedef struct NkFilterBatchArgs {
    NkModelArgs model;
    NkTimeSeries series;
    int first, end; /* the block of times; at time index 0 a filter starts afresh */
    int size;       /* particles in a filter, a multiple of NK_VECTOR; 0 for a Kalman filter */
    bool strict;    /* a NaN stops the filter; otherwise it only zeroes that particle's weight */
    NkResampling resampling;
    double threshold;
    const double *parameters; /* [filters][parameter_sets][parameters] */
    const NkRandomKey *key;   /* [filters] */
    size_t memory_length;
    double *memory;         /* [filters][memory_length] weights, state fields, extra rows */
    NkFilterStatus *status; /* [filters] */
    NkFault *fault;         /* [filters], or for the audit [NK_CAPABILITY_COUNT] */
    int teams;
    size_t scratch_length;
    double *scratch; /* [teams][scratch_length] */

    double *summary; /* [filters][block_length][nk_summary_length] or NULL */
    int block_length, sample_size;

    double *history; /* [filters][depth][frame_length] a ring of the latest times, or NULL */
    int depth;
    size_t frame_length;
    int paths;           /* drawn by backward_pass, over the first particles of the history */
    double *path;        /* [filters][times][columns] each filter's first path, or NULL */
    int parameter_sets;  /* for each filter */
    double *log_density; /* [filters][parameter_sets][paths] from path_density */

    size_t workspace_length;
    double *workspace; /* [filters][workspace_length] the host shares it; methods lay it out */
    const struct NkFilterBatchArgs *partner; /* the filters that these are coupled with */
    NkFilterOptions options;
} NkFilterBatchArgs;

/* Each particle's first normals in a move come from a buffer, which is filled two at a time before
 * the model's loop. */
enum { NK_MAX_BUFFERED_NORMALS = 64 };

NESTOR_INLINE size_t nk_particle_scratch_length(int fields, int unknowns, int size) {
    return (size_t)(4 + fields + unknowns +
                    (fields < NK_MAX_BUFFERED_NORMALS ? fields : NK_MAX_BUFFERED_NORMALS)) *
               (size_t)size +
           NK_VECTOR;
}

/* A normal distribution is stored as its mean, and then the lower triangle of a factor of its
 * covariance, by columns. */
NESTOR_INLINE size_t nk_normal_length(int size) {
    return (size_t)size * (size_t)(size + 3) / 2;
}

/* A frame of a Kalman filter's history holds the joint distribution of two states, and then the
 * point to linearise about. */
NESTOR_INLINE size_t nk_kalman_frame_length(int fields) {
    return nk_normal_length(2 * fields) + (size_t)fields;
}

/* How many Kalman filters a CPU runs side by side. Several large ones would not fit in cache. */
#define NK_KALMAN_LANES(fields, observed) ((fields) <= 128 && (observed) <= 256 ? 8 : 1)

NESTOR_INLINE size_t nk_kalman_scratch_length(int fields, int observed) {
    size_t lanes = NK_KALMAN_LANES(fields, observed);
    return lanes * (size_t)(14 * fields + 2 * observed) * (size_t)fields + NK_VECTOR;
}

/* The rows of a filter's memory, not counting the weights. */
NESTOR_INLINE int nk_particle_rows(size_t memory_length, int size) {
    return (int)(memory_length / (size_t)size) - 1;
}

/* `count` particles that are drawn from one island, and become particles `first` onwards of another
 * island or of the same one. */
typedef struct {
    int from, to; /* indices among this rank's filters */
    int first, count;
    NkRandomKey key;
    size_t offset;         /* of [nk_particle_rows][count] in the buffer */
    double log_likelihood; /* of the receiver afterwards */
} NkTransfer;

typedef struct {
    NkModelArgs model;
    int count;
    const NkTransfer *transfer; /* [count] */
    double *buffer;
    int size, time_index; /* the rest are as in NkFilterBatchArgs, for all this rank's filters */
    size_t memory_length;
    double *memory;
    NkFilterStatus *status;
    NkFault *fault;
    int teams;
    size_t scratch_length;
    double *scratch;
} NkTransferArgs;

#endif
