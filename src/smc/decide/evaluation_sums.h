/* The sums over episodes that an evaluation keeps, and the estimates that follow from them. They
 * are one array of doubles, so that batches and ranks can be added exactly. */
#ifndef SMC_DECIDE_EVALUATION_SUMS_H
#define SMC_DECIDE_EVALUATION_SUMS_H

#include "smc/decide/evaluator.h"

typedef struct {
    NkCuts cuts;
    int estimands;
} SumsLayout;

size_t evaluation_sums_length(SumsLayout layout);

typedef struct {
    int rows;
    const NkBounds *terms;       /* [rows] */
    const NkBounds *cut_terms;   /* [rows] as NkCuts describes */
    const double *returns;       /* [rows] */
    const NkEstimate *estimates; /* [rows][estimands] */
} BatchResults;

/* Sets sums[evaluation_sums_length] to those of one batch. */
void evaluation_sum_batch(SumsLayout layout, const BatchResults *batch, double *sums);

/* The sum over episodes of the upper bound less the lower. */
double evaluation_total_gap(const double *sums);

/* Sets the estimates in `result`, whose `particles` must be set, and accuracy[estimands]. */
void evaluation_estimate(const Problem *problem, const EvaluatorSettings *settings,
                         SumsLayout layout, const double *sums, PolicyEvaluation *result,
                         Accuracy *accuracy);

#endif
