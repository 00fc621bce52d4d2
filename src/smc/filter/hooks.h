/* The methods that need more of the host than a kernel does. Each sets tracking->rider, and has the
 * course keep its state. */
#ifndef SMC_FILTER_HOOKS_H
#define SMC_FILTER_HOOKS_H

#include "smc/filter/filter_run.h"

void twisted_mount(Memory *memory, FilterRun *filter_run);
void coupled_mount(Memory *memory, FilterRun *filter_run);
void unbiased_mount(Memory *memory, FilterRun *filter_run);
void enkf_mount(Memory *memory, FilterRun *filter_run);
void transport_mount(Memory *memory, FilterRun *filter_run);

/* Collective. The two ensemble filters start each row with this. */
Status ensemble_forecast(const FilterBatch *filters, int row);

#endif
