/* The parts that filters in different files have in common. */
#ifndef SMC_FILTER_SHARED_STAGES_H
#define SMC_FILTER_SHARED_STAGES_H

#include "smc/filter/filter_run.h"

/* FilterMethod.extend_shape for the guided kernel. */
void guided_extend_shape(const Inference *inference, FilterBatchShape *shape);

/* Collective. The forecast step, with which both ensemble filters start each time. */
Status ensemble_forecast(const FilterBatch *filters, int time_index);

#define ENSEMBLE_NEEDS                                                                             \
    {                                                                                              \
        { NK_CANNOT_SHIFT_STATES, "The bootstrap filter, which is the default, does not" }         \
    }

#endif
