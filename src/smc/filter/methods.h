/* What differs between the filters, as a table. docs/choosing.md compares them. */
#ifndef SMC_FILTER_METHODS_H
#define SMC_FILTER_METHODS_H

#include "smc/filter/batch.h"

typedef struct {
    Kernel kernel;
    unsigned kernels;      /* the groups that it needs, besides KERNELS_BOOTSTRAP */
    int particles, island; /* the defaults. With no island, a filter cannot be cut up */
    bool by_move;          /* the record must have one transition in each gap */
} FilterTraits;

extern const FilterTraits filter_traits[FILTER_METHODS];

bool filter_method_is_kalman(FilterMethod engine);

/* Its members are moved and not weighed, and it only simulates the model. */
bool filter_method_is_ensemble(FilterMethod engine);

/* Adds what the inference's engine needs to the shape of some bootstrap filters. */
FilterBatchShape filter_method_shape(const Inference *inference, FilterBatchShape shape);

#endif
