/* Resampling between the islands of each filter, on one rank or several. */
#ifndef SMC_FILTER_ISLAND_RESAMPLER_H
#define SMC_FILTER_ISLAND_RESAMPLER_H

#include "comm/exchange.h"
#include "smc/filter/batch.h"

typedef struct {
    const FilterBatch *filters;
    int islands; /* in one filter; the batch holds the islands of each filter in turn */
    Forest forest;
    Exchange exchange;
    NkTransfer *transfer; /* [2 x all islands] on the device */
} IslandResampler;

IslandResampler island_resampler_create(Memory *memory, const FilterBatch *filters, int islands,
                                        Interaction interaction);

/* The relative variance of one filter's likelihood, estimated from its islands' current weights. */
double island_resampler_variance(const IslandResampler *resampler, int filter);

/* Resamples between the islands of each filter whose between-island ESS is low. Call it after
 * filter_batch_gather_status. Adds to variance[filters] what this removes from
 * island_resampler_variance. */
Status island_resampler_run(IslandResampler *resampler, int time_index, double *variance);

#endif
