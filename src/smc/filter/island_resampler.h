/* Resampling between the islands of each filter, on one rank or several. */
#ifndef SMC_FILTER_ISLAND_RESAMPLER_H
#define SMC_FILTER_ISLAND_RESAMPLER_H

#include "comm/forest.h"
#include "comm/link.h"
#include "smc/filter/batch.h"

typedef struct {
    const FilterBatch *filters;
    int islands; /* in one filter; the swarms are those of each filter in turn */
    Forest forest;
    Link link;
    size_t inbox, outbox; /* lengths; the inbox has room for all of this rank's particles */
    double *buffer;       /* [inbox + outbox] on the device */
    NkTransfer *transfer; /* [2 x swarms] on the device */
} IslandResampler;

IslandResampler island_resampler_create(Memory *memory, const FilterBatch *filters, int islands,
                                        Interaction interaction);

/* The relative variance of one filter's likelihood that its islands' present weights show. */
double island_resampler_unevenness(const IslandResampler *resampler, int filter);

/* Evens out the islands of the filters that need it, after filter_batch_gather_status. Adds to
 * variance[filters] the unevenness that this removes. */
Status island_resampler_mix(IslandResampler *resampler, int row, double *variance);

#endif
