/* Moves particles between islands, within a rank or across ranks, through a buffer on the device.
 *
 * A rank receives at most as many particles as it holds, but may hold the parents of every rank's.
 * It therefore sends in rounds, each of which ends when some rank's outbox is full. */
#ifndef COMM_EXCHANGE_H
#define COMM_EXCHANGE_H

#include "comm/forest.h"
#include "comm/islands.h"
#include "comm/link.h"

/* The buffer has a slot for each particle. The first outbox_slots are for particles that leave this
 * rank. The rest are for those that arrive or that move within it, and are not reused by a later
 * round. */
typedef struct {
    const Islands *islands;
    Link link;
    int outbox_slots, slots;
    char *buffer;
} Exchange;

/* `particle_bytes` is a multiple of 8. */
Exchange exchange_create(Memory *memory, const Islands *islands, int island_size,
                         size_t particle_bytes);

/* A flow that starts or ends on this rank. */
typedef struct {
    Flow flow;
    int index;       /* among the flows of all ranks */
    int round, slot; /* the first of its slots */
    bool from_here, to_here;
} Transfer;

typedef struct {
    int rounds; /* the same on every rank */
    int count;
    const Transfer *transfer; /* [count] in the order of the flows */
} ExchangePlan;

/* Takes flow[count], the flows of all ranks. An island's rounds never decrease along them, so
 * what comes back to it is added in the flows' order, however many ranks there are. */
ExchangePlan exchange_plan(Arena *arena, const Exchange *exchange, const Flow *flow, int count);

/* Collective. Sends one round's slots, each of `particle_bytes`: along the flows, or against them
 * if `reverse`. The caller packs the slots before, and unpacks them after. */
Status exchange_round(const Exchange *exchange, ExchangePlan plan, int round, size_t particle_bytes,
                      bool reverse);

#endif
