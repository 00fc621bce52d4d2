/* What every method on data works with. A method's calls are collective unless they say otherwise,
 * and every rank holds the same results. */
#ifndef SMC_FILTER_INFERENCE_H
#define SMC_FILTER_INFERENCE_H

#include "autodiff/tape.h"
#include "base/doubles.h"
#include "numerics/transforms.h"

/* Where a likelihood comes from. */
typedef enum {
    FILTER_BOOTSTRAP,
    FILTER_KALMAN,
    FILTER_EKF,
    FILTER_EXACT,
    FILTER_GUIDED,
    FILTER_AUXILIARY,
    FILTER_ADAPTED,
    FILTER_TWISTED, /* this and the later ones serve `filter` alone */
    FILTER_RAO_BLACKWELL,
    FILTER_NESTED,
    FILTER_DIVIDE_CONQUER,
    FILTER_COUPLED,
    FILTER_ENKF,
    FILTER_TRANSPORT,
    FILTER_METHODS
} FilterMethod;

/* What has gone wrong without ending the run. */
typedef struct {
    double invalid; /* filters in which some particle met a NaN */
    char first_invalid[1024];
    int furthest_lost; /* 1 + the latest row that some filter could not explain, or 0 */
    char why_lost[1024];
} Setbacks;

typedef struct {
    const Backend *backend;
    const Problem *problem;
    const TimeSeries *record;
    FilterMethod method;
    const AdTape *tape;       /* of the exact likelihood, or NULL */
    NkFilterBatchArgs common; /* the model, the record, and how to resample */
    double *unit;             /* see position_units */
    double *round;            /* [1] counts the uses of random numbers; a course keeps it */
    Setbacks setbacks;
    double particle_steps; /* by all ranks, in this process */
} Inference;

/* Not collective. The caller sets the engine, and common's strict, resampling and threshold. */
Inference *inference_create(Memory *memory, const Problem *problem, uint32_t seed);

/* Names random numbers that have not been used. */
uint32_t inference_next_round(const Inference *inference);
NestorStream inference_stream(const Inference *inference, uint32_t round, int index);

bool inference_is_noisy(const Inference *inference);

/* A path is [rows][columns]. */
size_t inference_path_length(const Inference *inference);

/* How many filters all ranks can work on at once. Results must not depend on it. */
int inference_width(const Inference *inference);

/* An error for when no parameter value has had a likelihood. */
Status inference_hopeless(const Inference *inference, const char *what);

static inline int whole_vectors(double particles) {
    return NK_VECTOR * (int)ceil(particles / NK_VECTOR);
}

#endif
