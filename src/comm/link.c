#include "comm/link.h"

#include "comm/comm.h"
#include "comm/handle.h"

enum { CHUNK = 1 << 30 };

Link link_create(Memory *memory, size_t max_bytes) {
    return (Link){memory->backend,
                  HOST_ARRAY(memory, char, 1, memory->backend->reduce ? 0 : max_bytes)};
}

/* A failed device would not join a direct transfer, and the other ranks would wait for ever. */
static Status agree_devices_ready(const Backend *backend) {
    return comm_agree(backend->finish(backend));
}

static void reduce_through_host(const Link *link, void *device, int count, Reduction reduction) {
    const Backend *backend = link->backend;
    size_t bytes = (size_t)count * sizeof(int64_t);
    bool sum = reduction == REDUCE_SUM_INT64;
    backend->download(backend, link->staging, device, bytes);
    MPI_Allreduce(MPI_IN_PLACE, link->staging, count, sum ? MPI_INT64_T : MPI_DOUBLE,
                  sum ? MPI_SUM : MPI_MAX, comm_handle());
    backend->upload(backend, device, link->staging, bytes);
}

Status link_reduce(const Link *link, void *device, int count, Reduction reduction) {
    const Backend *backend = link->backend;
    if (!backend->reduce && comm_size() == 1)
        return STATUS_OK;
    TRY(backend->reduce ? agree_devices_ready(backend) : STATUS_OK);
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
static MPI_Request *post(Message message, char *buffer, MPI_Request *request) {
    for (size_t done = 0; done < message.bytes; done += CHUNK) {
        int bytes = message.bytes - done < CHUNK ? (int)(message.bytes - done) : CHUNK;
        if (message.is_send)
            MPI_Isend(buffer + done, bytes, MPI_BYTE, message.peer, 0, comm_handle(), request++);
        else
            MPI_Irecv(buffer + done, bytes, MPI_BYTE, message.peer, 0, comm_handle(), request++);
    }
    return request;
}

static void exchange_through_host(const Link *link, const Message *messages, int count) {
    const Backend *backend = link->backend;
    SCOPED_ARENA(arena);
    size_t chunks = 0;
    for (int i = 0; i < count; i++)
        chunks += messages[i].bytes / CHUNK + 1;
    MPI_Request *requests = ARENA_NEW(&arena, MPI_Request, chunks);
    MPI_Request *next = requests;
    char *buffer = link->staging;
    for (int i = 0; i < count; buffer += messages[i++].bytes) {
        if (messages[i].is_send)
            backend->download(backend, buffer, messages[i].device, messages[i].bytes);
        next = post(messages[i], buffer, next);
    }
    if (next > requests)
        MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
    buffer = link->staging;
    for (int i = 0; i < count; buffer += messages[i++].bytes)
        if (!messages[i].is_send)
            backend->upload(backend, messages[i].device, buffer, messages[i].bytes);
}

Status link_exchange(const Link *link, const Message *messages, int count) {
    const Backend *backend = link->backend;
    TRY(backend->exchange ? agree_devices_ready(backend) : STATUS_OK);
    Phase phase = meter_communicate();
    if (backend->exchange)
        backend->exchange(backend, messages, count);
    else
        exchange_through_host(link, messages, count);
    meter_enter(phase);
    for (int i = 0; i < count; i++)
        if (messages[i].is_send && messages[i].peer != comm_rank())
            meter_count(COUNT_PARTICLE_BYTES, (double)messages[i].bytes);
    return STATUS_OK;
}
