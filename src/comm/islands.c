#include "comm/islands.h"

#include "comm/comm.h"
#include "comm/handle.h"

#include <sys/param.h>

static int first_of_rank(int total, int rank) {
    return rank * (total / comm_size()) + MIN(rank, total % comm_size());
}

Islands islands_distribute(int particles, int size, const Backend *backend) {
    Islands islands = {.size = size, .total = (particles + size - 1) / size};
    islands.first = first_of_rank(islands.total, comm_rank());
    islands.local_count = first_of_rank(islands.total, comm_rank() + 1) - islands.first;
    int per_batch = MIN(backend->rows_per_batch / size, islands.local_count);
    islands.workers = backend->workers;
    islands_set_min_batch(&islands, MAX(per_batch, 1));
    return islands;
}

void islands_set_min_batch(Islands *islands, int count) {
    islands->per_batch = MAX(count, islands->per_batch);
    islands->batches = (islands->local_count + islands->per_batch - 1) / islands->per_batch;
    islands->workers = MIN(islands->workers, islands->batches);
    islands->batch_rows = islands->per_batch * islands->size;
}

NkBatch islands_batch(const Islands *islands, int batch, NkBatch base) {
    int skipped = batch * islands->per_batch;
    base.first = (islands->first + skipped) * islands->size;
    base.rows = MIN(islands->per_batch, islands->local_count - skipped) * islands->size;
    base.island_size = islands->size;
    return base;
}

int islands_owner(const Islands *islands, int island) {
    int per_rank = islands->total / comm_size();
    int extra = islands->total % comm_size();
    return island < extra * (per_rank + 1) ? island / (per_rank + 1) : (island - extra) / per_rank;
}

static void gather(const Islands *islands, void *all, size_t entry_bytes, bool to_all_ranks) {
    if (comm_size() == 1 || entry_bytes == 0)
        return;
    SCOPED_ARENA(arena);
    int *counts = ARENA_NEW(&arena, int, comm_size());
    int *first = ARENA_NEW(&arena, int, comm_size());
    for (int rank = 0; rank < comm_size(); rank++) {
        first[rank] = first_of_rank(islands->total, rank);
        counts[rank] = first_of_rank(islands->total, rank + 1) - first[rank];
    }
    MPI_Datatype entry = MPI_DATATYPE_NULL;
    MPI_Type_contiguous((int)entry_bytes, MPI_BYTE, &entry);
    MPI_Type_commit(&entry);
    Phase phase = meter_communicate();
    if (to_all_ranks)
        MPI_Allgatherv(MPI_IN_PLACE, 0, entry, all, counts, first, entry, comm_handle());
    else
        MPI_Gatherv(comm_is_root() ? MPI_IN_PLACE : all, islands->local_count, entry, all, counts,
                    first, entry, 0, comm_handle());
    meter_enter(phase);
    meter_count(COUNT_SUM_BYTES, (double)entry_bytes * islands->local_count);
    MPI_Type_free(&entry);
}

void islands_allgather(const Islands *islands, void *all, size_t entry_bytes) {
    gather(islands, all, entry_bytes, true);
}

void islands_gather_on_root(const Islands *islands, void *entries, size_t entry_bytes) {
    gather(islands, entries, entry_bytes, false);
}
