#include "gpu/nccl.h"

#include "comm/comm.h"
#include "comm/meter.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT = 300, MAX_ABORT_SECONDS = 30, ROOT_LEAD_SECONDS = 5 };

static void *call_abort(void *ranks) {
    api.ncclCommAbort(ranks);
    return NULL;
}

/* ncclCommAbort can itself hang, so a thread calls it. Returns whether it ended in time. */
static bool abort_link(const Nccl *nccl) {
    pthread_t thread = 0;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (time_t)ceil(fmin(nccl->timeout, MAX_ABORT_SECONDS));
    return pthread_create(&thread, NULL, call_abort, nccl->ranks) == 0 &&
           pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

/* Every transfer has been waited for, so aborting loses nothing. ncclCommDestroy would wait for the
 * other ranks, with no deadline. */
static void close_link(void *nccl) {
    if (((Nccl *)nccl)->ranks && !abort_link(nccl))
        comm_abort(FAILED(NOWHERE,
                          "NCCL hangs on rank %d and cannot be shut down; set NESTOR_NCCL=none to "
                          "link the ranks by MPI",
                          comm_rank()));
}

typedef struct {
    double seconds, last_poll;
} Wait;

static Wait start_waiting(void) {
    return (Wait){0, clock_seconds()};
}

/* Pauses between two polls. A long gap counts for little, as the job may have been suspended. */
static bool is_overdue(Wait *wait, double timeout) {
    if (wait->seconds < 0.01)
        sched_yield();
    else
        usleep(200);
    double now = clock_seconds();
    wait->seconds += fmin(now - wait->last_poll, 0.1);
    wait->last_poll = now;
    return wait->seconds > timeout;
}

/* Polls once, after `call` has returned `result`. A failure is left with the device. While NCCL is
 * in progress its kernel may not be on the stream yet, so the stream is asked last. */
static bool is_pending(Device *device, ncclComm_t ranks, const char *call, ncclResult_t result) {
    if (!device_check_nccl(device, call, result) ||
        !NCCL(device, ncclCommGetAsyncError, ranks, &result) ||
        !device_check_nccl(device, call, result))
        return false;
    if (result == ncclInProgress)
        return true;
    CUresult stream = api.cuStreamQuery(device->stream);
    if (stream != CUDA_ERROR_NOT_READY)
        device_check_cuda(device, call, stream);
    return stream == CUDA_ERROR_NOT_READY;
}

/* Collective. At the start the ranks poll in step, so that all learn at once of one's failure. It
 * is kept from the real device, which can go on without NCCL. */
static Status await_together(const Nccl *nccl, const char *call, ncclResult_t result) {
    Device trial = *nccl->device;
    for (Wait wait = start_waiting();;) {
        bool pending = is_pending(&trial, nccl->ranks, call, result);
        if (pending && is_overdue(&wait, nccl->timeout))
            device_time_out(&trial, call, nccl->timeout);
        TRY(comm_agree(trial.failure[0]
                           ? FAILED(NOWHERE, "on rank %d, %s", comm_rank(), trial.failure)
                           : STATUS_OK));
        if (!comm_any(pending))
            return STATUS_OK;
    }
}

/* Collective. Some faults between GPUs show only when data first moves, so this ends with a sum. */
static Status connect_ranks(Nccl *nccl, void *word) {
    ncclUniqueId id = {{0}};
    ncclResult_t result = comm_is_root() ? api.ncclGetUniqueId(&id) : 0;
    TRY(comm_agree(result ? FAILED(NOWHERE, "%s (ncclGetUniqueId)", api.ncclGetErrorString(result))
                          : STATUS_OK));
    comm_share(&id, sizeof id);
    ncclConfig_t config = {sizeof config, NCCL_CONFIG_MAGIC, NCCL_CONFIG_VERSION, .blocking = 0};
    result = api.ncclCommInitRankConfig(&nccl->ranks, comm_size(), id, comm_rank(), &config);
    TRY(await_together(nccl, "ncclCommInitRankConfig", result));
    result =
        api.ncclAllReduce(word, word, 1, ncclInt64, ncclMax, nccl->ranks, nccl->device->stream);
    return await_together(nccl, "ncclAllReduce", result);
}

static bool load(void) {
    const char *file = getenv("NESTOR_NCCL");
    file = file && *file ? file : "libnccl.so.2";
    return strcmp(file, "none") != 0 && api_load_nccl(file);
}

static Status read_timeout(double *seconds) {
    const char *text = getenv("NESTOR_NCCL_TIMEOUT");
    *seconds = DEFAULT_TIMEOUT;
    if (text && *text && !(text_to_number(text, seconds) && *seconds > 0))
        return BAD_INPUT(NOWHERE,
                         "NESTOR_NCCL_TIMEOUT must be a number of seconds above 0, not '%s'", text);
    return STATUS_OK;
}

Status nccl_open(Arena *arena, Device *device, Nccl *nccl, const char **failure) {
    *nccl = (Nccl){.device = device};
    TRY(comm_agree(read_timeout(&nccl->timeout)));
    void *word = device_allocate(device, arena, sizeof(int64_t));
    /* Connect now, so that failures come where MPI can take over, and the buffers are counted. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    if (comm_any(device->card.sharers > 1 || !word) || comm_any(!load()))
        return STATUS_OK;
    arena_defer(arena, close_link, nccl);
    if (connect_ranks(nccl, word) == STATUS_OK)
        return STATUS_OK;
    *failure = arena_print(arena, "%s", error_reason());
    close_link(nccl);
    nccl->ranks = NULL;
    return STATUS_OK;
}

/* After a failure the other ranks may be inside NCCL, and the network may be down, so no message is
 * tried. When all ranks hang, the root times out first and speaks for them. */
static void await_transfer(const Nccl *nccl, const char *call, ncclResult_t result) {
    Device *device = nccl->device;
    double timeout = nccl->timeout + (comm_is_root() ? 0 : ROOT_LEAD_SECONDS);
    for (Wait wait = start_waiting(); is_pending(device, nccl->ranks, call, result);)
        if (is_overdue(&wait, timeout))
            device_time_out(device, call, timeout);
    if (!device->failure[0])
        return;
    abort_link(nccl);
    comm_abort(device_status(device));
}

void nccl_reduce(const Nccl *nccl, void *memory, int count, Reduction reduction) {
    bool sum = reduction == SUM_OF_INT64;
    await_transfer(nccl, "ncclAllReduce",
                   api.ncclAllReduce(memory, memory, (size_t)count, sum ? ncclInt64 : ncclFloat64,
                                     sum ? ncclSum : ncclMax, nccl->ranks, nccl->device->stream));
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
    await_transfer(nccl, "ncclGroupEnd", api.ncclGroupEnd());
}
