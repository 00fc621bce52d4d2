/* What differs between the filters, as a table. docs/choosing.md compares them. */
#ifndef SMC_FILTER_METHODS_H
#define SMC_FILTER_METHODS_H

#include "smc/filter/batch.h"

typedef struct {
    Kernel kernel;
    unsigned kernels;      /* the groups that it needs, besides KERNELS_SWARM */
    int particles, island; /* the defaults. With no island, a filter cannot be cut up */
    bool by_move;          /* the record must have one transition in each gap */
} EngineTraits;

extern const EngineTraits engine_traits[ENGINES];

bool engine_is_kalman(Engine engine);

/* Its members are moved and not weighed, and it only simulates the model. */
bool engine_is_ensemble(Engine engine);

/* Adds what the inference's engine needs to the shape of some bootstrap filters. */
SwarmShape engine_shape(const Inference *inference, SwarmShape shape);

#endif
