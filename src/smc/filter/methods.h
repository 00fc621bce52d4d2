/* What differs between the filters, as a table. docs/choosing.md compares them. */
#ifndef SMC_FILTER_METHODS_H
#define SMC_FILTER_METHODS_H

#include "smc/filter/batch.h"

typedef struct {
    Kernel kernel;
    unsigned kernels;      /* needed besides KERNELS_BOOTSTRAP */
    int particles, island; /* an island size of 0 forbids islands */
    bool by_move;          /* the time series must have exactly one transition between times */
} FilterTraits;

extern const FilterTraits filter_traits[FILTER_METHODS];

bool filter_method_is_kalman(FilterMethod engine);

/* An ensemble filter shifts its members instead of weighting them, and only simulates the model. */
bool filter_method_is_ensemble(FilterMethod engine);

/* Takes the shape of a batch of bootstrap filters, and adds what the inference's method needs. */
FilterBatchShape filter_method_shape(const Inference *inference, FilterBatchShape shape);

#endif
