/* Resampling between the islands of each filter, on one rank or several. */
#ifndef SMC_FILTER_ISLAND_RESAMPLER_H
#define SMC_FILTER_ISLAND_RESAMPLER_H

#include "comm/forest.h"
#include "comm/link.h"
#include "smc/filter/batch.h"

typedef struct {
    const Swarms *swarms;
    int islands; /* in one filter; the swarms are those of each filter in turn */
    Forest forest;
    Link link;
    size_t inbox, outbox; /* lengths; the inbox has room for all of this rank's particles */
    double *buffer;       /* [inbox + outbox] on the device */
    NkTransfer *transfer; /* [2 x swarms] on the device */
} Mixer;

Mixer mixer_create(Memory *memory, const Swarms *swarms, int islands, Interaction interaction);

/* The relative variance of one filter's likelihood that its islands' present weights show. */
double mixer_unevenness(const Mixer *mixer, int filter);

/* Evens out the islands of the filters that need it, after swarms_confer. Adds to variance[filters]
 * the unevenness that this removes. */
Status mixer_mix(Mixer *mixer, int row, double *variance);

#endif
