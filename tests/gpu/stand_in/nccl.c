/* Stands in for a non-blocking NCCL, using the program's own MPI. A call is in progress for a few
 * polls before its work reaches the stream, and the stream is then busy until the transfers have
 * ended. */
#include "stand_in.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 16, MAX_IN_GROUP = 64, POLLS_IN_PROGRESS = 2, SYSTEM_ERROR = 2, START = -1 };

/* MPI may move data during any of its calls, so it gets a copy on the host. */
typedef struct {
    void *device, *host;
    size_t bytes;
    bool received;
} Transfer;

/* The communicator. A process has only one at a time. */
static struct ncclComm {
    MPI_Comm world;
    int rank;
    long operations;    /* the number called so far; START during initialisation */
    int polls_left;     /* until the last call is no longer in progress */
    ncclResult_t state; /* the result once the polls are over */
    bool stalled;       /* the stream holds an operation that will never end */
    CUstream stream;
    int task_count, transfer_count;
    StreamTask task[MAX_IN_GROUP]; /* not on the stream yet */
    Transfer transfer[MAX_IN_GROUP];
    MPI_Request request[MAX_IN_GROUP];
} link_state;

static int group_depth;

static bool has_fault(int rank, const char *kind) {
    const char *fault = getenv("STAND_IN_NCCL_FAULT");
    return rank == 1 && fault && strstr(fault, kind) &&
           (double)link_state.operations >= env_number("STAND_IN_NCCL_AFTER", START);
}

/* Submits the pending tasks, and returns the NCCL call's result. An injected fault drops them. */
static ncclResult_t submit(ncclComm_t ranks) {
    bool refused = has_fault(ranks->rank, "refuse");
    bool failed = has_fault(ranks->rank, "error");
    ranks->stalled = failed || has_fault(ranks->rank, "hang");
    ranks->state = failed ? SYSTEM_ERROR : 0;
    ranks->task_count = refused || ranks->stalled ? 0 : ranks->task_count;
    ranks->polls_left = POLLS_IN_PROGRESS;
    ranks->operations++;
    return refused ? SYSTEM_ERROR : ncclInProgress;
}

const char *ncclGetErrorString(ncclResult_t error) {
    return error ? "unhandled system error" : "no error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    pid_t process = getpid();
    memset(id, 1, sizeof *id);
    memcpy(id, &process, sizeof process);
    return 0;
}

static void finalise_mpi(void) {
    MPI_Finalize();
}

/* A program of one rank has not started MPI, which the real NCCL does not need. */
static void ensure_mpi(void) {
    int started = 0;
    MPI_Initialized(&started);
    if (started)
        return;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", true);
    setenv("OMPI_MCA_orte_create_session_dirs", "0", true);
    setenv("OMPI_MCA_pml", "ob1", true);
    setenv("OMPI_MCA_btl", "self", true);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &started);
    atexit(finalise_mpi);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *ranks, int count, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    struct {
        ncclUniqueId id;
        int gpu, rank;
    } all[MAX_RANKS], own = {id, counts.gpu, rank};
    int size = 0;
    ensure_mpi();
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    REQUIRE(count == size && size <= MAX_RANKS && counts.gpu >= 0 && id.internal[127] == 1);
    REQUIRE(config->magic == NCCL_CONFIG_MAGIC && config->blocking == 0 && counts.links == 0);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (int i = 0; i < size; i++) {
        REQUIRE(all[i].rank == i && memcmp(&all[i].id, &id, sizeof id) == 0);
        REQUIRE(i == rank || all[i].gpu != counts.gpu);
    }
    link_state = (struct ncclComm){.rank = rank, .operations = START};
    MPI_Comm_dup(MPI_COMM_WORLD, &link_state.world);
    /* A fault on rank 1 keeps every rank's initialisation from ending. */
    bool stuck = has_fault(1, "");
    ncclResult_t result = submit(&link_state);
    link_state.state = stuck && !link_state.state ? ncclInProgress : link_state.state;
    *ranks = result == ncclInProgress ? &link_state : NULL;
    counts.links += *ranks != NULL;
    return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t ranks, ncclResult_t *state) {
    REQUIRE(ranks && counts.links == 1 && group_depth == 0);
    *state = ranks->polls_left > 0 ? ncclInProgress : ranks->state;
    if (ranks->polls_left > 0 && --ranks->polls_left > 0)
        return 0;
    for (int i = 0; i < ranks->task_count; i++)
        stream_add(ranks->stream, ranks->task[i]);
    ranks->task_count = 0;
    return 0;
}

/* Transfers that are under way are left to MPI, with their buffers. */
ncclResult_t ncclCommAbort(ncclComm_t ranks) {
    REQUIRE(ranks && counts.links == 1);
    while (has_fault(ranks->rank, "stuck"))
        pause();
    counts.links--;
    return 0;
}

bool nccl_is_busy(void) {
    ncclComm_t ranks = &link_state;
    int done = 1;
    if (counts.links == 0)
        return false;
    if (ranks->transfer_count > 0)
        // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): earlier tasks made the requests
        MPI_Testall(ranks->transfer_count, ranks->request, &done, MPI_STATUSES_IGNORE);
    for (; done && ranks->transfer_count > 0; ranks->transfer_count--) {
        Transfer transfer = ranks->transfer[ranks->transfer_count - 1];
        memory_expose(true);
        if (transfer.received)
            memcpy(transfer.device, transfer.host, transfer.bytes);
        memory_expose(false);
        free(transfer.host);
    }
    return !done || ranks->stalled;
}

/* Returns a host copy of the buffer, and sets *request to the MPI request to use for it. */
static void *begin_transfer(void *device, size_t bytes, bool received, MPI_Request **request) {
    void *host = malloc(bytes + 1);
    REQUIRE(host && link_state.transfer_count < MAX_IN_GROUP);
    *request = &link_state.request[link_state.transfer_count];
    link_state.transfer[link_state.transfer_count++] = (Transfer){device, host, bytes, received};
    return memcpy(host, device, bytes);
}

static void add_task(ncclComm_t ranks, CUstream stream, StreamTask task) {
    REQUIRE(ranks && counts.links == 1 && ranks->polls_left == 0 && ranks->state == 0);
    REQUIRE(ranks->task_count < MAX_IN_GROUP);
    ranks->stream = stream;
    ranks->task[ranks->task_count++] = task;
}

static bool run_reduction(const StreamTask *task) {
    MPI_Request *request = NULL;
    void *host = begin_transfer(task->memory[0], task->number[0] * sizeof(int64_t), true, &request);
    counts.reductions++;
    MPI_Iallreduce(MPI_IN_PLACE, host, (int)task->number[0],
                   task->number[1] == ncclInt64 ? MPI_INT64_T : MPI_DOUBLE,
                   task->number[2] == ncclSum ? MPI_SUM : MPI_MAX, link_state.world, request);
    return true;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t rule, ncclComm_t ranks, CUstream stream) {
    REQUIRE(group_depth == 0 && from == to && memory_is_live(to, count * sizeof(int64_t)));
    REQUIRE((type == ncclInt64 || type == ncclFloat64) && (rule == ncclSum || rule == ncclMax));
    add_task(ranks, stream, (StreamTask){run_reduction, {to}, {count, type, rule}});
    return submit(ranks);
}

static bool run_transfer(const StreamTask *task) {
    int bytes = (int)task->number[0];
    int peer = (int)task->number[1];
    bool sent = task->number[2];
    MPI_Request *request = NULL;
    void *host = begin_transfer(task->memory[0], task->number[0], !sent, &request);
    counts.sends += sent;
    if (sent)
        MPI_Isend(host, bytes, MPI_BYTE, peer, 1, link_state.world, request);
    else
        MPI_Irecv(host, bytes, MPI_BYTE, peer, 1, link_state.world, request);
    return true;
}

static ncclResult_t add_transfer(StreamTask task, ncclDataType_t type, ncclComm_t ranks,
                                 CUstream stream) {
    REQUIRE(group_depth > 0 && type == ncclUint8 && memory_is_live(task.memory[0], task.number[0]));
    add_task(ranks, stream, task);
    return 0;
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t ranks, CUstream stream) {
    return add_transfer((StreamTask){run_transfer, {(void *)from}, {count, peer, true}}, type,
                        ranks, stream);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t ranks,
                      CUstream stream) {
    return add_transfer((StreamTask){run_transfer, {to}, {count, peer, false}}, type, ranks,
                        stream);
}

ncclResult_t ncclGroupStart(void) {
    group_depth++;
    return 0;
}

ncclResult_t ncclGroupEnd(void) {
    REQUIRE(group_depth-- > 0);
    return link_state.task_count > 0 ? submit(&link_state) : 0;
}
