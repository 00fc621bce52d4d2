#include "gpu/nccl.h"

#include "base/context.h"
#include "comm/comm.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char ADVICE[] = "set NESTOR_NCCL=none to link the ranks by MPI";

enum { DEFAULT_TIMEOUT = 300, MAX_ABORT_SECONDS = 30 };

static void *call_abort(void *communicator) {
    api.ncclCommAbort(communicator);
    return NULL;
}

/* ncclCommAbort can itself hang, so a thread calls it. Returns whether it ended in time. */
static bool abort_link(const Nccl *nccl) {
    pthread_t thread = 0;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (time_t)ceil(fmin(nccl->timeout, MAX_ABORT_SECONDS));
    return pthread_create(&thread, NULL, call_abort, nccl->communicator) == 0 &&
           pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

/* Every transfer has been waited for, so aborting loses nothing. ncclCommDestroy would wait for the
 * other ranks, with no deadline. */
static void close_link(void *nccl) {
    if (abort_link(nccl))
        return;
    error_record(NOWHERE, "NCCL hangs on rank %d and cannot be shut down; %s", comm_rank(), ADVICE);
    context_abandon();
}

typedef struct {
    double seconds, last_poll;
} Wait;

/* Pauses between two polls, and returns whether the wait has passed `timeout`. A long gap counts
 * for at most 0.1 s, as the job may have been suspended. */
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

/* Polls once, after `call` has returned `result`, and records any failure in the device. While NCCL
 * is in progress its kernel may not be on the stream yet, so the stream is queried last. */
static bool is_pending(Device *device, ncclComm_t communicator, const char *call,
                       ncclResult_t result) {
    if (!device_check_nccl(device, call, result) ||
        !NCCL(device, ncclCommGetAsyncError, communicator, &result) ||
        !device_check_nccl(device, call, result))
        return false;
    if (result == ncclInProgress)
        return true;
    CUresult stream = api.cuStreamQuery(device->stream);
    if (stream != CUDA_ERROR_NOT_READY)
        device_check_cuda(device, call, stream);
    return stream == CUDA_ERROR_NOT_READY;
}

/* Returns when the call's work has ended, or else ends the run. */
static void await(const Nccl *nccl, const char *call, ncclResult_t result) {
    Device *device = nccl->device;
    for (Wait wait = {0, clock_seconds()}; is_pending(device, nccl->communicator, call, result);)
        if (is_overdue(&wait, nccl->timeout))
            device_record_timeout(device, call, nccl->timeout);
    if (!device->failure[0])
        return;
    if (nccl->communicator)
        abort_link(nccl);
    if (nccl->started)
        (void)device_status(device);
    else
        error_record(NOWHERE, "NCCL could not start on rank %d: %s; %s", comm_rank(),
                     device->failure, ADVICE);
    /* The other ranks may be inside NCCL, so comm_agree cannot be used. */
    context_abandon();
}

/* Collective. Some faults between GPUs show only when data first moves, so this ends with an
 * all-reduce. */
static void connect_ranks(Nccl *nccl, void *scratch) {
    ncclUniqueId id = {{0}};
    ncclResult_t result = comm_is_root() ? api.ncclGetUniqueId(&id) : 0;
    if (result)
        await(nccl, "ncclGetUniqueId", result);
    comm_broadcast(&id, sizeof id);
    ncclConfig_t config = {sizeof config, NCCL_CONFIG_MAGIC, NCCL_CONFIG_VERSION, .blocking = 0};
    result = api.ncclCommInitRankConfig(&nccl->communicator, comm_size(), id, comm_rank(), &config);
    await(nccl, "ncclCommInitRankConfig", result);
    nccl_reduce(nccl, scratch, 1, REDUCE_SUM_INT64);
    nccl->started = true;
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

Status nccl_open(Arena *arena, Device *device, Nccl *nccl) {
    *nccl = (Nccl){.device = device};
    TRY(comm_agree(read_timeout(&nccl->timeout)));
    /* Connect eagerly, so that failures come before any work, and free_bytes accounts for NCCL's
     * buffers. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    if (comm_any(device->card.sharing_ranks > 1) || comm_any(!load()))
        return STATUS_OK;
    void *scratch = device_allocate(device, arena, sizeof(int64_t));
    TRY(comm_agree(device_status(device)));
    connect_ranks(nccl, scratch);
    arena_defer(arena, close_link, nccl);
    return STATUS_OK;
}

void nccl_reduce(const Nccl *nccl, void *memory, int count, Reduction reduction) {
    bool sum = reduction == REDUCE_SUM_INT64;
    await(nccl, "ncclAllReduce",
          api.ncclAllReduce(memory, memory, (size_t)count, sum ? ncclInt64 : ncclFloat64,
                            sum ? ncclSum : ncclMax, nccl->communicator, nccl->device->stream));
}

/* Outside a group, two ranks that each send first would wait for each other. */
void nccl_exchange(const Nccl *nccl, const Message *messages, int count) {
    Device *device = nccl->device;
    device_check_nccl(device, "ncclGroupStart", api.ncclGroupStart());
    for (const Message *message = messages; message < messages + count; message++) {
        if (message->is_send)
            NCCL(device, ncclSend, message->device, message->bytes, ncclUint8, message->peer,
                 nccl->communicator, device->stream);
        else
            NCCL(device, ncclRecv, message->device, message->bytes, ncclUint8, message->peer,
                 nccl->communicator, device->stream);
    }
    await(nccl, "ncclGroupEnd", api.ncclGroupEnd());
}
