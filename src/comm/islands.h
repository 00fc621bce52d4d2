/* Deals islands out to ranks, and cuts a rank's share into batches. Ranks hold consecutive islands
 * in rank order, so the lowest rank with a fault also holds the lowest island with one. */
#ifndef COMM_ISLANDS_H
#define COMM_ISLANDS_H

#include "base/backend.h"

typedef struct {
    int size;       /* particles in an island */
    int total;      /* islands over all ranks */
    int first;      /* this rank's first island */
    int owned;      /* may be 0 */
    int per_batch;  /* islands in every batch but the last */
    int batches;    /* on this rank */
    int workers;    /* that have a batch to work on */
    int batch_rows; /* per_batch * size */
} Islands;

/* Enough islands for `particles`. */
Islands islands_deal(int particles, int size, const Backend *backend);

/* Makes the batches hold at least so many islands. */
void islands_batch_by(Islands *islands, int count);

/* `base` gives the seed, the activity and the round. */
NkBatch islands_batch(const Islands *islands, int batch, NkBatch base);

/* The rank that holds an island. */
int islands_owner(const Islands *islands, int island);

/* Collective. Each rank has filled its own entries of all[total], and gets the others. */
void islands_gather(const Islands *islands, void *all, size_t entry_bytes);

/* Collective. The same for the root alone. The other ranks' arrays hold just their own entries. */
void islands_gather_on_root(const Islands *islands, void *entries, size_t entry_bytes);

#endif
