/* Distributes islands over ranks, and cuts each rank's islands into batches. Ranks hold consecutive
 * islands in rank order, so the lowest rank with a fault also holds the lowest island with one. */
#ifndef COMM_ISLANDS_H
#define COMM_ISLANDS_H

#include "base/backend.h"

typedef struct {
    int size;        /* particles in an island */
    int total;       /* islands over all ranks */
    int first;       /* this rank's first island */
    int local_count; /* islands on this rank; may be 0 */
    int per_batch;   /* islands in every batch but the last */
    int batches;     /* on this rank */
    int workers;     /* workers that have at least one batch */
    int batch_rows;  /* per_batch * size */
} Islands;

/* Distributes as many islands of `size` as are needed to hold `particles`. */
Islands islands_distribute(int particles, int size, const Backend *backend);

/* Enlarges the batches, if need be, to `count` islands each. */
void islands_set_min_batch(Islands *islands, int count);

/* Describes one of this rank's batches. `base` gives the seed, the activity and the round. */
NkBatch islands_batch(const Islands *islands, int batch, NkBatch base);

/* The rank that holds an island. */
int islands_owner(const Islands *islands, int island);

/* Collective. Each rank has filled its islands' entries of all[total], and receives the rest. */
void islands_allgather(const Islands *islands, void *all, size_t entry_bytes);

/* Collective. Like islands_allgather, but only the root receives. The other ranks' arrays hold just
 * their own entries. */
void islands_gather_on_root(const Islands *islands, void *entries, size_t entry_bytes);

#endif
