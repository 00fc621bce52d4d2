/* What differs between the filters, as a table. docs/choosing.md compares them. */
#ifndef SMC_FILTER_METHODS_H
#define SMC_FILTER_METHODS_H

#include "smc/filter/batch.h"

typedef struct {
    Kernel kernel;
    unsigned kernel_groups;                     /* needed besides KERNELS_BOOTSTRAP */
    int default_particles, default_island_size; /* an island size of 0 forbids islands */
    bool single_transitions; /* the time series must have exactly one transition between times */
} FilterTraits;

extern const FilterTraits filter_traits[FILTER_METHODS];

bool filter_method_is_kalman(FilterMethod method);

/* An ensemble filter shifts its members instead of weighting them, and only simulates the model. */
bool filter_method_is_ensemble(FilterMethod method);

/* Takes the shape of a batch of bootstrap filters, and adds what the inference's method needs. */
FilterBatchShape filter_method_shape(const Inference *inference, FilterBatchShape shape);

#endif
