#include "comm/comm.h"

#include "base/context.h"
#include "comm/handle.h"
#include "comm/launcher.h"

#include <limits.h>
#include <xxhash.h>

/* The communicators are set only if there are several ranks. */
typedef struct Comm {
    int rank, ranks;
    MPI_Comm all, node;
} Comm;

static void close_comm(void *argument) {
    Comm *comm = argument;
    int finalised = 0;
    MPI_Finalized(&finalised);
    if (finalised)
        return;
    MPI_Comm_free(&comm->node);
    MPI_Comm_free(&comm->all);
}

void comm_open(Arena *arena) {
    Context *context = context_current();
    Comm *comm = context->comm = ARENA_NEW(arena, Comm, 1);
    comm->ranks = 1;
    meter_open(arena);
    if (context->setup.communicator || (context->setup.use_launcher && launcher_join())) {
        MPI_Comm given = context->setup.communicator ? MPI_Comm_f2c(*context->setup.communicator)
                                                     : MPI_COMM_WORLD;
        MPI_Comm_rank(given, &comm->rank);
        MPI_Comm_size(given, &comm->ranks);
        if (comm->ranks > 1) {
            /* A duplicate keeps the caller's messages apart, and no MPI call here is checked. */
            MPI_Comm_dup(given, &comm->all);
            MPI_Comm_set_errhandler(comm->all, MPI_ERRORS_ARE_FATAL);
            MPI_Comm_split_type(comm->all, MPI_COMM_TYPE_SHARED, comm->rank, MPI_INFO_NULL,
                                &comm->node);
            arena_defer(arena, close_comm, comm);
        }
    }
    comm_work_alone(false);
}

MPI_Comm comm_handle(void) {
    const Comm *comm = context_current()->comm;
    if (comm->ranks > 1)
        return comm->all;
    launcher_start_alone();
    return MPI_COMM_SELF;
}

void comm_work_alone(bool alone) {
    Context *context = context_current();
    context->rank = alone ? 0 : context->comm->rank;
    context->ranks = alone ? 1 : context->comm->ranks;
}

int comm_rank(void) {
    return context_current()->rank;
}

int comm_size(void) {
    return context_current()->ranks;
}

bool comm_is_root(void) {
    return comm_rank() == 0;
}

int comm_allreduce_min(int value) {
    if (comm_size() == 1)
        return value;
    Phase phase = meter_communicate();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, comm_handle());
    meter_enter(phase);
    return value;
}

bool comm_any(bool flag) {
    return comm_allreduce_min(!flag) == 0;
}

void comm_allreduce_sum(double *values, size_t count) {
    enum { CHUNK = 1 << 24 }; /* MPI allocates a temporary buffer as large as each call's */
    if (comm_size() == 1)
        return;
    Phase phase = meter_communicate();
    for (size_t done = 0; done < count; done += CHUNK)
        MPI_Allreduce(MPI_IN_PLACE, values + done,
                      count - done < CHUNK ? (int)(count - done) : CHUNK, MPI_DOUBLE, MPI_SUM,
                      comm_handle());
    meter_count(COUNT_SUM_BYTES, (double)(count * sizeof *values));
    meter_enter(phase);
}

MeterTotals comm_meter_totals(void) {
    MeterTotals all = meter_local();
    MeterTotals resumed = meter_resumed();
    if (comm_size() > 1)
        MPI_Allreduce(MPI_IN_PLACE, &all, PHASES + COUNTS, MPI_DOUBLE, MPI_SUM, comm_handle());
    for (int phase = 0; phase < PHASES; phase++)
        all.seconds[phase] = resumed.seconds[phase] + all.seconds[phase] / comm_size();
    for (int count = 0; count < COUNTS; count++)
        all.count[count] += resumed.count[count];
    return all;
}

void comm_sum_array_on_node(double *values, int count) {
    const Comm *comm = context_current()->comm;
    if (comm->ranks > 1)
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, comm->node);
}

double comm_sum_on_node(double value) {
    comm_sum_array_on_node(&value, 1);
    return value;
}

double comm_allreduce_max(double value) {
    if (comm_size() > 1)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, comm_handle());
    return value;
}

RankGroup comm_group_on_node(Bytes key) {
    const Comm *comm = context_current()->comm;
    if (comm->ranks == 1)
        return (RankGroup){1, 0};
    MPI_Comm group_comm = MPI_COMM_NULL;
    RankGroup group = {0};
    MPI_Comm_split(comm->node, (int)(XXH3_64bits(key.data, key.size) & INT_MAX), comm->rank,
                   &group_comm);
    MPI_Comm_size(group_comm, &group.count);
    MPI_Comm_rank(group_comm, &group.index);
    MPI_Comm_free(&group_comm);
    return group;
}

Status comm_agree(Status status) {
    int first_failed = comm_allreduce_min(status == STATUS_OK ? comm_size() : comm_rank());
    if (first_failed == comm_size() || comm_size() == 1)
        return status;
    struct {
        Status status;
        char message[ERROR_CAPACITY];
    } report = {status, ""};
    snprintf(report.message, sizeof report.message, "%s", error_message());
    MPI_Bcast(&report, sizeof report, MPI_BYTE, first_failed, comm_handle());
    error_replace(report.message);
    return report.status;
}

void comm_broadcast(void *data, size_t bytes) {
    for (size_t sent = 0; comm_size() > 1 && sent < bytes; sent += INT_MAX) {
        int count = bytes - sent < INT_MAX ? (int)(bytes - sent) : INT_MAX;
        MPI_Bcast((char *)data + sent, count, MPI_BYTE, 0, comm_handle());
    }
}

void comm_broadcast_bytes(Arena *arena, Bytes *bytes) {
    comm_broadcast(&bytes->size, sizeof bytes->size);
    if (!comm_is_root())
        bytes->data = ARENA_NEW(arena, char, bytes->size + 1);
    comm_broadcast((char *)bytes->data, bytes->size);
}
