/* The arguments of the kernels that follow data. Pointers are device memory.
 *
 * A swarm is one filter, or one island of a large filter. A team takes it through a stretch of
 * rows in one task, so that it stays in cache and the host is seldom asked. */
#ifndef NK_FILTER_BATCH_ARGS_H
#define NK_FILTER_BATCH_ARGS_H

#include "kernel/model/model_args.h"
#include "kernel/particles/offspring.h"

/* How a row is reached from the one before. */
typedef struct {
    double time;
    double dt; /* 0 if it shares the time of the row before; its one transition then does nothing */
    int substeps; /* 0 if the row opens a series, and INITIAL holds there */
    /* If not 0, each step of length dt is three transitions, divided at these shares of it. */
    float split[2];
    int first_knot, knots; /* its series' part of the covariates */
    bool restarts;         /* counters are zeroed on the way to it */
    bool blank;            /* OBSERVE has nothing to score */
} NkTimePoint;

/* All series, one after another. */
typedef struct {
    int rows;
    const NkTimePoint *row;  /* [rows] */
    const double *seen;      /* [rows][seen fields] NaN where missing */
    const double *action;    /* [rows][action fields] the latest before the row's observation */
    const NkFieldRule *rule; /* [seen fields] */
} NkTimeSeries;

typedef struct {
    double log_likelihood; /* of the rows so far; -inf once the swarm is lost */
    double ess;            /* as a share of its size */
    double scale;          /* makes the weights sum to one */
    double lost_row;       /* that no particle explained */
    double invalid;        /* 1 if some particle met a NaN or an invalid law */
} NkFilterStatus;

/* A sketch is what the host needs to summarise a swarm at one row. Its columns are the state's
 * fields and then the observation's. It holds these, then NK_MOMENTS for each column, then the
 * weights of a small sample, and then that sample column by column. */
enum { NK_SKETCH_LOG_LIKELIHOOD, NK_SKETCH_ESS, NK_SKETCH_HEAD };
enum { NK_MEAN, NK_VARIANCE, NK_OF_LOGARITHM /* 1 if those two are */, NK_MOMENTS };

NESTOR_INLINE size_t nk_sketch_length(int columns, int sample) {
    return NK_SKETCH_HEAD + (size_t)columns * NK_MOMENTS + (size_t)(columns + 1) * (size_t)sample;
}

/* The random walk of parameters that differ by particle. At each row a position becomes
 * centre + kept x (position - centre) + sd x noise. */
typedef struct {
    const double *centre; /* [swarms][unknowns] */
    const double *sd;     /* [swarms][unknowns] */
    double kept;
    double opening; /* multiplies the sd at row 0, where the particles start from the centre ... */
    bool carried;   /* ... unless they come from an earlier pass */
    int tally;      /* which block of the swarm sums this stretch's noise, or 0 for none */
} NkWalk;

/* What the audit finds out. The faults say why something cannot be done. */
enum {
    NK_CANNOT_ORDER_ACTIONS,
    NK_CANNOT_FILTER,
    NK_CANNOT_SCORE_MOVES,
    NK_CANNOT_MOVE_PARAMETERS,
    NK_CANNOT_LINEARISE,
    NK_CANNOT_SIMULATE,
    NK_CANNOT_BLEND, /* shift states by any amount */
    NK_CANNOT_DRIVE, /* make moves from normal noise */
    NK_CANNOT_DIVIDE,
    NK_CANNOT_ADAPT, /* these two are looked for only where their kernels are compiled */
    NK_CANNOT_MARGINALISE,
    NK_FINDINGS
};
enum {
    NK_HIDES_NOISE = 1,
    NK_SEES_ABNORMALLY = 2,
    NK_TRIED_UNSET = 4,     /* OBSERVE has been called without the data in its fields ... */
    NK_READS_DATA_FIRST = 8 /* ... and that made a difference */
};

/* What the audit has seen OBSERVE do with the values of one column. */
typedef struct {
    double range[2];      /* given: the least and the greatest, or NaN */
    bool nudges;          /* given: a probe takes the next double, and not the ends of that range */
    int probes;           /* given: the calls that may still be spent on it */
    bool may_be_assigned; /* given, from the code of a block that cannot be probed */
    bool sampled, assigned, left; /* by some call; `left` is neither of the others */
    bool read, unread; /* another value changed the log density; or left a finite one alone */
    int factors_if_sampled, factors_if_left;      /* the fewest in such a call */
    uint64_t beside_sample;                       /* the factors of the calls that sampled it */
    uint64_t nonzero_if_sampled, nonzero_if_left; /* factors whose term was not 0 in such a call */
    uint64_t rows_sampled, rows_left; /* a bit for each of the first 64 rows that had such a call */
} NkFieldUse;

/* How a move heeds the data that it leads to. */
typedef struct {
    bool looks_ahead;    /* particles are first weighed by what they predict */
    int aims;            /* Gauss-Newton steps before the last linearisation */
    double defence;      /* the share of moves that ignore the data, which bounds the weights */
    const double *twist; /* [rows][nk_twist_length] */
} NkGuidance;

/* What has been proved of a linear model. */
typedef struct {
    bool affine; /* its blocks may be called at any state, however far out */
    /* And the Jacobians of TRANSITION, or of OBSERVE, depend only on the parameters and dt. */
    bool invariant_move, invariant_observation;
} NkLinearity;

/* Of a pair of conditional filters. The estimate is a mean over iterations `first` to `last`. */
typedef struct {
    int number, first, last;
} NkIteration;

/* Arrays by swarm start at this batch's first. The batch's rows are swarms. */
typedef struct NkFilterBatchArgs {
    NkModelArgs model;
    NkTimeSeries record;
    int first, end; /* the stretch of rows. Row 0 starts afresh */
    int size;       /* particles in a swarm, a multiple of NK_VECTOR */
    bool strict;    /* a NaN stops the swarm. Otherwise its particle just loses its weight */
    NkResampling resampling;
    double threshold;
    const double *parameters; /* [swarms][probes][parameters] */
    const NkRandomKey *cue;   /* [swarms] names the random numbers */
    size_t length;
    double *memory;           /* [swarms][length] the weights, the state's fields, and any more */
    NkFilterStatus *standing; /* [swarms] */
    NkFault *fault;           /* [swarms], or for the audit [NK_FINDINGS] */
    int *traits;              /* [1] for the audit */
    NkFieldUse *use;          /* [seen fields] for the audit */
    int teams;
    size_t scratch_length;
    double *scratch; /* [teams][scratch_length] */

    double *sketch; /* [swarms][stretch][nk_sketch_length] or NULL */
    int stretch, sample;

    double *history; /* [swarms][depth][frame] the last rows, or NULL */
    int depth;
    size_t frame;
    int lag;         /* if above 0, backward_pass is a fixed-lag smoother */
    int paths;       /* that backward_pass draws; they replace the history's first particles */
    int moves;       /* Metropolis steps for each path's parent; 0 follows the genealogy */
    double *path;    /* [swarms][rows][columns] the first of those, or NULL */
    bool renews;     /* conditional_filter draws new ancestors for that path */
    int probes;      /* parameter vectors for each swarm */
    double *density; /* [swarms][probes][paths] out */

    NkWalk walk;
    /* For the Kalman filter. */
    NkLinearity linearity;
    bool tests_linearity; /* a block that leaves its tangent is a fault */
    bool relinearises;    /* about the points that the last smoothing pass has left */
    double damping;       /* of those points' moves */

    bool by_distributions; /* an ensemble reads OBSERVE's laws, and does not simulate it */
    int inner;             /* particles in a sampler that is nested in each particle */

    size_t memo_length;
    double *memo; /* [swarms][memo_length] between a kernel and the host; each method lays it out */
    NkGuidance guidance;
    const struct NkFilterBatchArgs *partner; /* the swarms that these are coupled with */
    NkIteration iteration;
} NkFilterBatchArgs;

/* A swarm's first normals for each particle are made in pairs, ahead of the model's loop. */
enum { NK_MAX_STOCKED = 64 };

NESTOR_INLINE size_t nk_swarm_scratch_length(int fields, int unknowns, int size) {
    return (size_t)(4 + fields + unknowns + (fields < NK_MAX_STOCKED ? fields : NK_MAX_STOCKED)) *
               (size_t)size +
           NK_VECTOR;
}

/* A normal distribution is stored as its mean, and then the lower triangle of a factor of its
 * covariance, by columns. */
NESTOR_INLINE size_t nk_normal_length(int size) {
    return (size_t)size * (size_t)(size + 3) / 2;
}

/* A row of a Kalman filter's history: two states' joint distribution, and the point to linearise
 * about. */
NESTOR_INLINE size_t nk_kalman_frame(int fields) {
    return nk_normal_length(2 * fields) + (size_t)fields;
}

/* On the CPU, so many Kalman filters run side by side. A wide one would leave the cache. */
#define NK_KALMAN_LANES(fields, observed) ((fields) <= 128 && (observed) <= 256 ? 8 : 1)

NESTOR_INLINE size_t nk_kalman_scratch_length(int fields, int observed) {
    size_t lanes = NK_KALMAN_LANES(fields, observed);
    return lanes * (size_t)(14 * fields + 2 * observed) * (size_t)fields + NK_VECTOR;
}

/* All of a swarm's rows but its weights. */
NESTOR_INLINE int nk_carried_rows(size_t length, int size) {
    return (int)(length / (size_t)size) - 1;
}

/* `count` particles on their way from one swarm to rows of another, or of the same. */
typedef struct {
    int from, to; /* among this rank's swarms */
    int first, count;
    NkRandomKey cue;
    size_t place;          /* of [carried rows][count] in the buffer */
    double log_likelihood; /* of the receiver afterwards */
} NkTransfer;

typedef struct {
    NkModelArgs model;
    int count;
    const NkTransfer *transfer; /* [count] */
    double *buffer;
    int size, row; /* the rest are as in NkFilterBatchArgs, for all of this rank's swarms */
    size_t length;
    double *memory;
    NkFilterStatus *standing;
    NkFault *fault;
    int teams;
    size_t scratch_length;
    double *scratch;
} NkTransferArgs;

#endif
