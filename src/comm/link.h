/* Moves device memory between ranks: directly where the back end can, and otherwise by MPI through
 * the host. */
#ifndef COMM_LINK_H
#define COMM_LINK_H

#include "base/memory.h"

typedef struct {
    const Backend *backend;
    char *staging; /* on the host */
} Link;

/* `max_bytes` bounds what this rank sends and receives, together, in one call. */
Link link_create(Memory *memory, size_t max_bytes);

/* Collective. An in-place all-reduce of device[count]. */
Status link_reduce(const Link *link, void *device, int count, Reduction reduction);

/* Collective. Each send must meet a receive of the same size. Messages between two ranks are
 * matched in order. */
Status link_exchange(const Link *link, const Message *messages, int count);

#endif
