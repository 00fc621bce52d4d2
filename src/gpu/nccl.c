#include "gpu/nccl.h"

#include "comm/comm.h"

#include <stdlib.h>
#include <string.h>

/* Destroying waits for unfinished transfers, which after a failure may never end. */
static void close_link(void *resource) {
    const Nccl *nccl = resource;
    (nccl->device->failure[0] ? api.ncclCommAbort : api.ncclCommDestroy)(nccl->ranks);
}

static bool load(void) {
    const char *file = getenv("NESTOR_NCCL");
    file = file && *file ? file : "libnccl.so.2";
    return strcmp(file, "none") != 0 && api_load_nccl(file);
}

/* Collective. Some faults between GPUs show only when data first moves. If one rank's call has
 * failed, the others must not wait for theirs. */
static bool try_sum(const Nccl *nccl, void *word) {
    CUstream stream = nccl->device->stream;
    return !comm_any(api.ncclAllReduce(word, word, 1, ncclInt64, ncclMax, nccl->ranks, stream)) &&
           !comm_any(api.cuStreamSynchronize(stream));
}

bool nccl_open(Arena *arena, Device *device, Nccl *nccl) {
    ncclUniqueId id = {{0}};
    *nccl = (Nccl){device, NULL};
    void *word = device_allocate(device, arena, sizeof(int64_t));
    /* Connect now, so that failures come where MPI can take over, and the buffers are counted. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    if (comm_any(device->card.sharers > 1 || !word) || comm_any(!load()) ||
        comm_any(comm_is_root() && api.ncclGetUniqueId(&id)))
        return false;
    comm_share(&id, sizeof id);
    bool joined = !api.ncclCommInitRank(&nccl->ranks, comm_size(), id, comm_rank());
    if (comm_any(!joined) || !try_sum(nccl, word)) {
        if (joined)
            api.ncclCommAbort(nccl->ranks);
        return false;
    }
    arena_defer(arena, close_link, nccl);
    return true;
}

/* After a failure here, the other ranks may be waiting inside NCCL, where no word can reach them.
 */
static void wait_for_transfer(Device *device) {
    if (!CUDA(device, cuStreamSynchronize, device->stream) && comm_size() > 1)
        comm_abort(device_status(device));
}

void nccl_reduce(const Nccl *nccl, void *memory, int count, Reduction reduction) {
    Device *device = nccl->device;
    bool sum = reduction == SUM_OF_INT64;
    NCCL(device, ncclAllReduce, memory, memory, (size_t)count, sum ? ncclInt64 : ncclFloat64,
         sum ? ncclSum : ncclMax, nccl->ranks, device->stream);
    wait_for_transfer(device);
}

/* Outside a group, two ranks that each send first would wait for each other. */
void nccl_exchange(const Nccl *nccl, const Parcel *parcels, int count) {
    Device *device = nccl->device;
    device_check_nccl(device, "ncclGroupStart", api.ncclGroupStart());
    for (const Parcel *parcel = parcels; parcel < parcels + count; parcel++) {
        if (parcel->sent)
            NCCL(device, ncclSend, parcel->device, parcel->bytes, ncclUint8, parcel->peer,
                 nccl->ranks, device->stream);
        else
            NCCL(device, ncclRecv, parcel->device, parcel->bytes, ncclUint8, parcel->peer,
                 nccl->ranks, device->stream);
    }
    device_check_nccl(device, "ncclGroupEnd", api.ncclGroupEnd());
    wait_for_transfer(device);
}
