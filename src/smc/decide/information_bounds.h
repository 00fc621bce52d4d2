/* Sizes and launches the kernel that bounds each episode's information gain. */
#ifndef SMC_DECIDE_INFORMATION_BOUNDS_H
#define SMC_DECIDE_INFORMATION_BOUNDS_H

#include "smc/decide/evaluator.h"

typedef struct {
    int samples, particles;
    double tolerance; /* on the gap between the bounds, in nats */
} SampleSizes;

/* Unless the user sets the sizes, a pilot tries each level in turn until the bounds are close. */
enum { SIZE_LEVELS = 4 };

SampleSizes bounds_sizes_at(const Problem *problem, const EvaluatorSettings *settings, int level);

/* The steps at which the information curve is estimated. */
NkCuts bounds_cuts(const Problem *problem, const EvaluatorSettings *settings);

/* One worker's arrays, which suit every level of sizes. */
typedef struct {
    const Backend *backend;
    const Problem *problem;
    const NkEpisodeArgs *episodes;
    int estimands;
    NkBoundsArgs args;
} InformationBounds;

InformationBounds bounds_create(Memory *memory, const Problem *problem,
                                const EvaluatorSettings *settings, const NkEpisodeArgs *episodes,
                                int rows, int estimands);

/* Fills terms[rows] and estimates[rows][estimands], on the host, for the latest batch. */
void bounds_compute(const InformationBounds *bounds, SampleSizes sizes, NkBounds *terms,
                    NkEstimate *estimates);

/* Fills terms[rows], laid out as NkCuts describes. */
void bounds_compute_cuts(const InformationBounds *bounds, SampleSizes sizes, NkCuts cuts,
                         NkBounds *terms);

#endif
