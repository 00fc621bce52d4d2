/* The table of filters. Each row X(name) is a choice for filter.method, and has a descriptor
 * filter_NAME in the method's own file. docs/choosing.md compares them. */
#ifndef SMC_FILTER_METHODS_H
#define SMC_FILTER_METHODS_H

#include "smc/filter/batch.h"

/* score.filter takes the first list, fit.filter the second, and filter.method the third. */
// clang-format off
#define SCORE_FILTERS(X) X(bootstrap) X(kalman) X(ekf)
#define FIT_FILTERS(X) SCORE_FILTERS(X) X(guided) X(auxiliary) X(adapted)
#define FILTER_METHODS(X) FIT_FILTERS(X) \
    X(twisted) X(marginal) X(nested) X(divide_and_conquer) X(coupled) X(enkf) X(transport)
// clang-format on

typedef enum {
    FILTER_PARTICLE,
    FILTER_NOISELESS, /* nothing hidden is random, so one particle gives the likelihood */
    FILTER_KALMAN,
    FILTER_ENSEMBLE /* shifts its members instead of weighting them, and only simulates the model */
} FilterKind;

typedef enum {
    LIKELIHOOD_UNBIASED, /* or exact */
    LIKELIHOOD_LINEARISED,
    LIKELIHOOD_OF_NORMAL_PREDICTIONS,
    LIKELIHOOD_ABSENT
} LikelihoodKind;

/* A capability that a method needs of the model. A list of them ends at the first NULL advice. */
enum { MAX_REQUIREMENTS = 4 };
typedef struct {
    int capability;     /* the NK_CANNOT_ fault that would rule it out */
    const char *advice; /* follows the fault's own explanation */
} Requirement;

#define ADVISE_BOOTSTRAP "The bootstrap filter, which is the default, does not need that"

struct FilterRun;

struct FilterMethod {
    const char *name;
    FilterKind kind;
    Kernel kernel;
    unsigned kernel_groups; /* besides KERNELS_BOOTSTRAP; it runs on a GPU if they all do */
    LikelihoodKind likelihood;
    bool looks_ahead; /* see NkGuidance */
    bool draws_paths; /* its kernel leaves a history from which exact paths can be drawn */

    /* All but the ensembles also need a density for the observations. */
    Requirement needs[MAX_REQUIREMENTS];
    bool needs_hidden_state, needs_linear_model;
    bool needs_linear_fields, needs_against; /* the settings filter.linear and filter.against */
    bool single_transitions; /* the time series must have exactly one transition between times */
    /* The most values in STATE and in OBSERVATION, or 0 for any; and the methods that take more. */
    struct {
        int state, observed;
        const char *alternatives;
    } limits;

    /* An island size of 0 forbids islands. */
    struct {
        int particles, island_size, iterations, inner_particles;
    } defaults;

    /* The rest may be NULL. */
    int (*default_particles)(const Problem *problem); /* if they depend on the model */
    /* Chooses an ensemble's inflation and localisation radius, where they are NaN. */
    void (*tune)(const Problem *problem, int members, double *inflation, double *localisation);
    /* Adds what the kernel needs to the shape of a batch of bootstrap filters. */
    void (*extend_shape)(const Inference *inference, FilterBatchShape *shape);
    /* For work on the host: sets the run's hooks, and adds its own state to the checkpoint. */
    void (*attach)(Memory *memory, struct FilterRun *filter_run);
    const FilterMethod *pilot; /* a cheaper filter with the same weights, to check for collapse */
};

#define DECLARE_FILTER(name) extern const FilterMethod filter_##name;
FILTER_METHODS(DECLARE_FILTER)

/* Not a row, since only the automatic choice gives it. */
extern const FilterMethod filter_exact;

/* Returns NULL for NULL, which is how the settings hold "auto". */
const FilterMethod *filter_method_named(const char *name);

/* Takes the shape of a batch of bootstrap filters, and adds what the inference's method needs. */
static inline FilterBatchShape filter_method_shape(const Inference *inference,
                                                   FilterBatchShape shape) {
    shape.kalman = inference->method->kind == FILTER_KALMAN;
    if (inference->method->extend_shape)
        inference->method->extend_shape(inference, &shape);
    return shape;
}

#endif
