/* The context that all filtering, smoothing and fitting methods share. Their functions are
 * collective unless a comment says otherwise, and every rank holds the same results. */
#ifndef SMC_FILTER_INFERENCE_H
#define SMC_FILTER_INFERENCE_H

#include "autodiff/tape.h"
#include "base/doubles.h"
#include "numerics/transforms.h"

typedef struct FilterMethod FilterMethod;

/* Failures of single filters, which do not end the run. */
typedef struct {
    double invalid;   /* filters in which some particle met a NaN */
    double particles; /* that met one */
    char first_invalid[1024];
    bool is_bad_input; /* that first one */
    bool gave_up;      /* on an integration whose solution may exist */
    int latest_lost;   /* 1 + the latest time index that some filter could not explain, or 0 */
    char lost_reason[1024];
} FilterFailures;

typedef struct {
    const Backend *backend;
    const Problem *problem;
    const TimeSeries *series;
    const FilterMethod *method;  /* how the likelihood is computed */
    const AdTape *tape;          /* of the exact likelihood, or NULL */
    NkFilterBatchArgs base_args; /* the model, the time series, and the resampling options */
    double *typical_scale;       /* [unknowns] of each unconstrained parameter */
    double *round;               /* [1] the last round of random numbers used; checkpointed */
    FilterFailures failures;
    double particle_steps; /* over all ranks, since this process started */
} Inference;

/* Not collective. The method is the bootstrap filter. The caller sets `strict`, `resampling` and
 * `threshold` in base_args. */
Inference *inference_create(Memory *memory, const Problem *problem, uint32_t seed);

/* Returns an unused round, which keys fresh random numbers. */
uint32_t inference_next_round(const Inference *inference);
NestorStream inference_stream(const Inference *inference, uint32_t round, int index);

/* Whether the likelihood is a Monte Carlo estimate. */
bool inference_is_noisy(const Inference *inference);

/* A path is [times][columns]. */
size_t inference_path_length(const Inference *inference);

/* How many filters all ranks can work on at once. Results must not depend on it. */
int inference_concurrency(const Inference *inference);

/* Sets the error for when every parameter value tried had zero likelihood. `where` completes the
 * sentence "The likelihood is 0 ...". */
Status inference_fail_zero_likelihood(const Inference *inference, const char *where);

static inline int round_up_to_vector(double particles) {
    return NK_VECTOR * (int)ceil(particles / NK_VECTOR);
}

#endif
