/* The methods that need work on the host as well as a kernel. Each attach function sets
 * filter_run->hooks, and adds any state of the method's to the checkpoint. */
#ifndef SMC_FILTER_HOOKS_H
#define SMC_FILTER_HOOKS_H

#include "smc/filter/filter_run.h"

void twisted_attach(Memory *memory, FilterRun *filter_run);
void coupled_attach(Memory *memory, FilterRun *filter_run);
void unbiased_attach(Memory *memory, FilterRun *filter_run);
void enkf_attach(Memory *memory, FilterRun *filter_run);
void transport_attach(Memory *memory, FilterRun *filter_run);

/* Collective. The forecast step, with which both ensemble filters start each time. */
Status ensemble_forecast(const FilterBatch *filters, int time_index);

#endif
