#include "comm/link.h"

#include "comm/comm.h"
#include "comm/meter.h"

#include <mpi.h>

enum { PIECE = 1 << 30 };

Link link_create(Memory *memory, size_t most_bytes) {
    return (Link){memory->backend,
                  HOST_ARRAY(memory, char, 1, memory->backend->reduce ? 0 : most_bytes)};
}

/* A failed device would not join a direct transfer, and the other ranks would wait for ever. */
static Status all_ready(const Backend *backend) {
    return comm_agree(backend->finish(backend));
}

static void reduce_through_host(const Link *link, void *device, int count, Reduction reduction) {
    const Backend *backend = link->backend;
    size_t bytes = (size_t)count * sizeof(int64_t);
    bool sum = reduction == SUM_OF_INT64;
    backend->download(backend, link->staging, device, bytes);
    MPI_Allreduce(MPI_IN_PLACE, link->staging, count, sum ? MPI_INT64_T : MPI_DOUBLE,
                  sum ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
    backend->upload(backend, device, link->staging, bytes);
}

Status link_reduce(const Link *link, void *device, int count, Reduction reduction) {
    const Backend *backend = link->backend;
    if (!backend->reduce && comm_size() == 1)
        return STATUS_OK;
    TRY(backend->reduce ? all_ready(backend) : STATUS_OK);
    Phase phase = meter_communicate();
    if (backend->reduce)
        backend->reduce(backend, device, count, reduction);
    else
        reduce_through_host(link, device, count, reduction);
    meter_enter(phase);
    meter_count(COUNT_SUM_BYTES, (double)count * sizeof(int64_t));
    return STATUS_OK;
}

/* MPI counts are ints, so a large message is posted in chunks. Returns the next free request. */
static MPI_Request *post(Message parcel, char *place, MPI_Request *request) {
    for (size_t done = 0; done < parcel.bytes; done += PIECE) {
        int bytes = parcel.bytes - done < PIECE ? (int)(parcel.bytes - done) : PIECE;
        if (parcel.sent)
            MPI_Isend(place + done, bytes, MPI_BYTE, parcel.peer, 0, MPI_COMM_WORLD, request++);
        else
            MPI_Irecv(place + done, bytes, MPI_BYTE, parcel.peer, 0, MPI_COMM_WORLD, request++);
    }
    return request;
}

static void exchange_through_host(const Link *link, const Message *parcels, int count) {
    const Backend *backend = link->backend;
    Arena arena = {0};
    size_t pieces = 0;
    for (int i = 0; i < count; i++)
        pieces += parcels[i].bytes / PIECE + 1;
    MPI_Request *requests = ARENA_NEW(&arena, MPI_Request, pieces);
    MPI_Request *next = requests;
    char *place = link->staging;
    for (int i = 0; i < count; place += parcels[i++].bytes) {
        if (parcels[i].sent)
            backend->download(backend, place, parcels[i].device, parcels[i].bytes);
        next = post(parcels[i], place, next);
    }
    MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
    place = link->staging;
    for (int i = 0; i < count; place += parcels[i++].bytes)
        if (!parcels[i].sent)
            backend->upload(backend, parcels[i].device, place, parcels[i].bytes);
    arena_release(&arena);
}

Status link_exchange(const Link *link, const Message *parcels, int count) {
    const Backend *backend = link->backend;
    TRY(backend->exchange ? all_ready(backend) : STATUS_OK);
    Phase phase = meter_communicate();
    if (backend->exchange)
        backend->exchange(backend, parcels, count);
    else
        exchange_through_host(link, parcels, count);
    meter_enter(phase);
    for (int i = 0; i < count; i++)
        if (parcels[i].sent && parcels[i].peer != comm_rank())
            meter_count(COUNT_PARTICLE_BYTES, (double)parcels[i].bytes);
    return STATUS_OK;
}
