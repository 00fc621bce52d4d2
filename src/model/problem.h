/* A model with the numbers that a run file gives it. It is constant while a method runs. */
#ifndef MODEL_PROBLEM_H
#define MODEL_PROBLEM_H

#include "base/memory.h"
#include "model/joint_prior.h"
#include "model/model.h"
#include "model/time_series.h"

enum { PROBLEM_MAX_UNKNOWNS = 256, PROBLEM_MAX_SUBSTEPS = 1000000 };

/* The groups of kernels in kernel/catalogue.h that only some problems need. */
#define PROBLEM_KERNEL_GROUPS(X)                                                                   \
    X(EPISODE)                                                                                     \
    X(BOUNDS)                                                                                      \
    X(DESIGN)                                                                                      \
    X(LINEAR)                                                                                      \
    X(BELIEF)                                                                                      \
    X(BOOTSTRAP)                                                                                   \
    X(PER_PARTICLE)                                                                                \
    X(BACKWARD)                                                                                    \
    X(KALMAN)                                                                                      \
    X(ENSEMBLE) X(GUIDED) X(TWISTED) X(RAO_BLACKWELL) X(NESTED) X(COUPLED) X(UNBIASED) X(RESIDUAL)
enum {
    KERNELS_BOUNDS = 1,
    KERNELS_DESIGN = 2,
    KERNELS_LINEAR = 4,
    KERNELS_BELIEF = 8,
    KERNELS_BOOTSTRAP = 16,
    KERNELS_PER_PARTICLE = 32,
    KERNELS_BACKWARD = 64,
    KERNELS_KALMAN = 128,
    KERNELS_EPISODE = 256,
    KERNELS_ENSEMBLE = 1 << 9,
    KERNELS_GUIDED = 1 << 10, /* this and the later ones are for the CPU alone */
    KERNELS_TWISTED = 1 << 11,
    KERNELS_RAO_BLACKWELL = 1 << 12,
    KERNELS_NESTED = 1 << 13,
    KERNELS_COUPLED = 1 << 14,
    KERNELS_UNBIASED = 1 << 15,
    KERNELS_RESIDUAL = 1 << 16,
    KERNELS_OF_A_GPU = KERNELS_GUIDED - 1
};

typedef struct {
    const Model *model;
    double *parameters;        /* [params elements] for an unknown, NaN or its true value */
    int unknowns;              /* parameter elements that are drawn from a prior */
    int *unknown_place;        /* [unknowns] rising indices into `parameters` */
    NestorDistribution *prior; /* [unknowns] */
    int *is_target;            /* [unknowns] whether information about it counts */
    NkActionRange *range;      /* [action elements] */
    NkJoint joint;             /* on the host, as are the covariates */
    JointQuality joint_quality;
    NkCovariates covariates;
    const TimeSeries *record; /* NULL for episodes */
    double start, interval;
    bool timed;          /* an action chooses the interval */
    int interval_action; /* that action */
    double longest_step; /* of a transition */
    int substeps;        /* in the longest interval */
    bool cuts_steps;     /* at the times of the inputs */
    int horizon;
    bool observe_start;
    int marginals;       /* state elements that are said to be linear */
    int *marginal_place; /* [marginals] rising */
    int dimensions;      /* of a PDE's grid */
    unsigned kernels;    /* the groups to compile */
} Problem;

/* The state's elements if it is hidden, and otherwise 0. */
int problem_hidden_size(const Problem *problem);

/* The names of that state's elements, and then of the unknowns. */
Names problem_hidden_names(Arena *arena, const Problem *problem);

Names problem_unknown_names(Arena *arena, const Problem *problem);

/* [state elements] 0 for a counter, and otherwise 1. */
const double *problem_kept_fields(Arena *arena, const Model *model);

/* The fields of the state and of the observation. */
int problem_columns(const Problem *problem);

/* Whether an unknown's prior is the joint one. */
bool problem_is_joint(const Problem *problem, int unknown);

/* Whether some unknown is not a target. */
bool problem_has_nuisance(const Problem *problem);

/* Whether what is seen at a step comes from one call of a block, and so can have a density. */
bool problem_can_score(const Problem *problem);

size_t problem_inner_set_length(const Problem *problem, int particles);

/* The text of model_shape.h. The kernels depend on the model, on which parameters are unknown and
 * on the priors' families; every number of the run file is passed in at run time. */
const char *problem_shape(Arena *arena, const Problem *problem);

/* Gives `sizes` its arrays. */
NkPaths paths_create(Memory *memory, NkPaths sizes, bool timed, int rows);

/* What the model's kernels need, for batches of up to `rows` trajectories. The caller sets the
 * batch and the step. */
NkModelArgs problem_kernel_args(const Problem *problem, Memory *memory, int rows);

/* Working space for kernels with clouds of `particles`, for as many of `most_rows` trajectories at
 * once as the back end wants. */
NkScratch problem_scratch(const Problem *problem, Memory *memory, int particles, int most_rows);

#endif
