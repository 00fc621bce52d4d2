#include "comm/islands.h"

#include "comm/comm.h"
#include "comm/meter.h"

#include <mpi.h>

static int least(int a, int b) {
    return a < b ? a : b;
}

static int first_of_rank(int total, int rank) {
    return rank * (total / comm_size()) + least(rank, total % comm_size());
}

Islands islands_deal(int particles, int size, const Backend *backend) {
    Islands islands = {.size = size, .total = (particles + size - 1) / size};
    islands.first = first_of_rank(islands.total, comm_rank());
    islands.owned = first_of_rank(islands.total, comm_rank() + 1) - islands.first;
    int fitting = least(backend->rows_per_batch / size, islands.owned);
    islands.workers = backend->workers;
    islands_batch_by(&islands, fitting > 0 ? fitting : 1);
    return islands;
}

void islands_batch_by(Islands *islands, int count) {
    islands->per_batch = count > islands->per_batch ? count : islands->per_batch;
    islands->batches = (islands->owned + islands->per_batch - 1) / islands->per_batch;
    islands->workers = least(islands->workers, islands->batches);
    islands->batch_rows = islands->per_batch * islands->size;
}

NkBatch islands_batch(const Islands *islands, int batch, NkBatch base) {
    int skipped = batch * islands->per_batch;
    base.first = (islands->first + skipped) * islands->size;
    base.rows = least(islands->per_batch, islands->owned - skipped) * islands->size;
    base.island_size = islands->size;
    return base;
}

int islands_owner(const Islands *islands, int island) {
    int share = islands->total / comm_size();
    int extra = islands->total % comm_size();
    return island < extra * (share + 1) ? island / (share + 1) : (island - extra) / share;
}

static void gather(const Islands *islands, void *all, size_t entry_bytes, bool for_all) {
    if (comm_size() == 1 || entry_bytes == 0)
        return;
    Arena arena = {0};
    int *owned = ARENA_NEW(&arena, int, comm_size());
    int *first = ARENA_NEW(&arena, int, comm_size());
    for (int rank = 0; rank < comm_size(); rank++) {
        first[rank] = first_of_rank(islands->total, rank);
        owned[rank] = first_of_rank(islands->total, rank + 1) - first[rank];
    }
    MPI_Datatype entry = MPI_DATATYPE_NULL;
    MPI_Type_contiguous((int)entry_bytes, MPI_BYTE, &entry);
    MPI_Type_commit(&entry);
    Phase phase = meter_communicate();
    if (for_all)
        MPI_Allgatherv(MPI_IN_PLACE, 0, entry, all, owned, first, entry, MPI_COMM_WORLD);
    else
        MPI_Gatherv(comm_is_root() ? MPI_IN_PLACE : all, islands->owned, entry, all, owned, first,
                    entry, 0, MPI_COMM_WORLD);
    meter_enter(phase);
    meter_count(COUNT_SUM_BYTES, (double)entry_bytes * islands->owned);
    MPI_Type_free(&entry);
    arena_release(&arena);
}

void islands_gather(const Islands *islands, void *all, size_t entry_bytes) {
    gather(islands, all, entry_bytes, true);
}

void islands_gather_on_root(const Islands *islands, void *entries, size_t entry_bytes) {
    gather(islands, entries, entry_bytes, false);
}
