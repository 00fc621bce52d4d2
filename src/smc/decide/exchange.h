/* Improves a fixed design by coordinate exchange from several starts (Meyer and Nachtsheim, 1995).
 * The criterion is that of the method `fisher`, on one set of draws from the prior, so that designs
 * are compared almost without noise. */
#ifndef SMC_DECIDE_EXCHANGE_H
#define SMC_DECIDE_EXCHANGE_H

#include "smc/decide/evaluator.h"

/* Collective. Scores up to about `budget` designs, of which `start` is the first, and sets *best to
 * a static policy in `arena`. That is NULL if the model has no Fisher information, or if no design
 * is better. `training` gives the objective and the seed. */
Status exchange_run(Arena *arena, const Backend *backend, const Problem *problem,
                    const TrainSettings *training, const Policy *start, int budget,
                    EvaluatorProgress progress, void *context, const Policy **best);

#endif
