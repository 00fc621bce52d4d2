/* A Problem is a model together with what the run file gives it: parameter values, priors, action
 * ranges, time steps and data. It is constant while a method runs. */
#ifndef MODEL_PROBLEM_H
#define MODEL_PROBLEM_H

#include "base/memory.h"
#include "model/action_space.h"
#include "model/array_prior.h"
#include "model/joint_prior.h"
#include "model/model.h"
#include "model/time_series.h"

enum { PROBLEM_MAX_UNKNOWNS = 256, PROBLEM_MAX_SUBSTEPS = 1000000 };

/* The groups of kernels in kernel/catalogue.h, each with a flag KERNELS_GROUP. A problem compiles
 * only those that it needs. GUIDED and the later groups are CPU only. */
// clang-format off
#define PROBLEM_KERNEL_GROUPS(X) \
    X(EPISODE) X(BOUNDS) X(DESIGN) X(LINEAR) X(BELIEF) \
    X(POSTERIOR) X(DESIGN_LOOKAHEAD) X(CONTROL_LOOKAHEAD) \
    X(BOOTSTRAP) X(PER_PARTICLE) X(BACKWARD) X(KALMAN) X(ENSEMBLE) \
    X(GUIDED) X(TWISTED) X(RAO_BLACKWELL) X(NESTED) X(COUPLED) X(UNBIASED) X(RESIDUAL)
// clang-format on
#define KERNEL_GROUP_BIT(group) KERNEL_GROUP_BIT_##group,
#define KERNEL_GROUP_FLAG(group) KERNELS_##group = 1 << KERNEL_GROUP_BIT_##group,
enum { PROBLEM_KERNEL_GROUPS(KERNEL_GROUP_BIT) };
enum { PROBLEM_KERNEL_GROUPS(KERNEL_GROUP_FLAG) KERNELS_ON_GPU = KERNELS_GUIDED - 1 };

typedef struct {
    const Model *model;
    double *parameters;        /* [params elements] an unknown's entry is NaN, or its true value */
    int unknowns;              /* the number of parameter elements that have a prior */
    int *unknown_index;        /* [unknowns] increasing indices into `parameters` */
    NestorDistribution *prior; /* [unknowns] */
    int *is_target;            /* [unknowns] whether it is a design's target, or the pivot of one */
    int derived_targets;
    NkDerivedTarget derived_target[NK_MAX_DERIVED_TARGETS];
    ActionSpace actions; /* with data, only the choices are known */
    NkJointPrior joint;  /* the prior from priors_from; in host memory, like the covariates */
    JointQuality joint_quality;
    NkArrayPriors array_priors;
    NkCovariates covariates;
    const TimeSeries *series; /* the data; NULL for episodes */
    double start, interval, discount;
    bool variable_interval;       /* an action chooses the time to the next step */
    int interval_action;          /* the element of the action that chooses it */
    double max_step;              /* the largest dt of a transition */
    int substeps;                 /* transitions in the longest interval */
    bool cuts_steps;              /* transitions are cut at the times of the inputs */
    bool step_is_given;           /* by time.step */
    double tolerance;             /* of the integrator of RATE */
    bool rate_has_pulses;         /* found by the audit; see NK_HAS_PULSES */
    int64_t *failed_integrations; /* on the device: this rank's count, or NULL to keep none */
    int horizon;
    bool observe_start;
    int linear_size;   /* state elements that filter.linear declares linear */
    int *linear_index; /* [linear_size] increasing indices into the state */
    int dimensions;    /* of a PDE's grid */
    unsigned kernels;  /* the KERNELS_ groups to compile */
} Problem;

/* The number of state elements if the state is hidden, and otherwise 0. */
int problem_hidden_size(const Problem *problem);

/* The names of the hidden state's elements, followed by those of the unknowns. */
Names problem_hidden_names(Arena *arena, const Problem *problem);

Names problem_unknown_names(Arena *arena, const Problem *problem);

/* The estimands are what a fit reports: the unknowns, and then the elements of DERIVED. */
int problem_estimands(const Problem *problem);
Names problem_estimand_names(Arena *arena, const Problem *problem);

/* [state elements] 0 for a counter, and otherwise 1. Multiplying by it resets the counters. */
const double *problem_non_counter_mask(Arena *arena, const Model *model);

/* The number of state elements plus the number of observation elements. */
int problem_output_columns(const Problem *problem);

/* Whether its prior is from priors_from or is an array prior. Its value is then not the transform
 * of its own unconstrained coordinate. */
bool problem_has_joint_prior(const Problem *problem, int unknown);
bool problem_has_dirichlet_prior(const Problem *problem, int unknown);

/* A distribution whose support holds the unknown's values. */
NestorDistribution problem_support(const Problem *problem, int unknown);
bool problem_is_count(const Problem *problem, int unknown);

/* Whether some unknown is not a target. */
bool problem_has_nuisance(const Problem *problem);

/* Whether a step's observation comes from one call of a block, and so can have a density. */
bool problem_admits_density(const Problem *problem);

typedef struct {
    int particles;
    int replicas; /* of the hidden state, in each particle */
} InnerSetSize;

size_t problem_inner_set_length(const Problem *problem, InnerSetSize size);

/* The arrays of an inner particle set that is in the host's memory. */
typedef struct {
    const double *state;                 /* [replicas][hidden fields][particles] */
    const double *unconstrained, *value; /* each [unknowns][particles] */
    const double *weight;                /* [particles] */
} InnerSetView;

InnerSetView problem_view_inner_set(const Problem *problem, InnerSetSize size, const double *set);

/* The text of model_shape.h, which holds the kernels' compile-time constants. The kernels depend on
 * the model, on which parameters are unknown and on the priors' families; every number of the run
 * file is passed in at run time. */
const char *problem_shape_header(Arena *arena, const Problem *problem);

/* Returns `sizes` with its arrays allocated, for `rows` trajectories. */
NkPaths problem_create_paths(Memory *memory, NkPaths sizes, bool variable_interval, int rows);

/* Readies the paths for new episodes. */
void problem_reset_paths(const Backend *backend, const NkPaths *paths, int rows);

/* The arguments of the model's kernels, for batches of up to `rows` trajectories. The caller sets
 * the batch and the step. */
NkModelArgs problem_kernel_args(const Problem *problem, Memory *memory, int rows);

/* Workspace for inner particle sets of this size. It serves as many of `max_rows`
 * trajectories at once as fit in the back end's scratch_bytes, and at least one. */
NkScratch problem_scratch(const Problem *problem, Memory *memory, InnerSetSize size, int max_rows);

#endif
