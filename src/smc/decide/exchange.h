/* Improves a fixed design by coordinate exchange from several starts (Meyer and Nachtsheim, 1995).
 * The criterion is that of the method `fisher`, on one set of draws from the prior, so that designs
 * are compared almost without noise. */
#ifndef SMC_DECIDE_EXCHANGE_H
#define SMC_DECIDE_EXCHANGE_H

#include "smc/decide/evaluator.h"

typedef struct {
    const Policy *start; /* static */
    Goal goal;
    double slew_penalty;
    uint32_t seed;
    int budget; /* about the most designs to score */
    EvaluatorProgress progress;
    void *context; /* for `progress` */
} ExchangeSettings;

/* Collective. Sets *best to a static policy in `arena`, or to NULL if the model has no Fisher
 * information or no design is better than the start. */
Status exchange_run(Arena *arena, const Backend *backend, const Problem *problem,
                    const ExchangeSettings *settings, const Policy **best);

#endif
