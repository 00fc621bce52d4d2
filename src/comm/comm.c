#include "comm/comm.h"

#include "comm/launcher.h"
#include "comm/meter.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

static int rank;
static int size = 1;
static int world_size = 1;
static MPI_Comm communicator; /* MPI_COMM_WORLD, or MPI_COMM_SELF under comm_work_alone */
static MPI_Comm node;
static void (*finish_library)(void);

void comm_start(void) {
    launcher_prepare();
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    comm_work_alone(false);
    world_size = size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
}

void comm_work_alone(bool alone) {
    communicator = alone ? MPI_COMM_SELF : MPI_COMM_WORLD;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
}

void comm_at_finish(void (*finish)(void)) {
    finish_library = finish;
}

void comm_finish(void) {
    if (finish_library)
        finish_library();
    MPI_Comm_free(&node);
    MPI_Finalize();
}

int comm_rank(void) {
    return rank;
}

int comm_size(void) {
    return size;
}

bool comm_is_root(void) {
    return rank == 0;
}

int comm_allreduce_min(int value) {
    Phase phase = meter_communicate();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, communicator);
    meter_enter(phase);
    return value;
}

bool comm_any(bool flag) {
    return comm_allreduce_min(!flag) == 0;
}

void comm_allreduce_sum(double *values, size_t count) {
    enum { CHUNK = 1 << 24 }; /* MPI allocates a temporary buffer as large as each call's */
    if (size == 1)
        return;
    Phase phase = meter_communicate();
    for (size_t done = 0; done < count; done += CHUNK)
        MPI_Allreduce(MPI_IN_PLACE, values + done,
                      count - done < CHUNK ? (int)(count - done) : CHUNK, MPI_DOUBLE, MPI_SUM,
                      communicator);
    meter_count(COUNT_SUM_BYTES, (double)(count * sizeof *values));
    meter_enter(phase);
}

void comm_sum_array_on_node(double *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, node);
}

double comm_sum_on_node(double value) {
    comm_sum_array_on_node(&value, 1);
    return value;
}

double comm_allreduce_max(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, communicator);
    return value;
}

RankGroup comm_group_on_node(Bytes key) {
    MPI_Comm group_comm = MPI_COMM_NULL;
    RankGroup group = {0};
    MPI_Comm_split(node, (int)(XXH3_64bits(key.data, key.size) & INT_MAX), rank, &group_comm);
    MPI_Comm_size(group_comm, &group.count);
    MPI_Comm_rank(group_comm, &group.index);
    MPI_Comm_free(&group_comm);
    return group;
}

Status comm_agree(Status status) {
    int first_failed = comm_allreduce_min(status == STATUS_OK ? size : rank);
    if (first_failed == size)
        return status;
    struct {
        Status status;
        char message[ERROR_CAPACITY];
    } report = {status, ""};
    snprintf(report.message, sizeof report.message, "%s", error_message());
    MPI_Bcast(&report, sizeof report, MPI_BYTE, first_failed, communicator);
    error_replace(report.message);
    return report.status;
}

void comm_abort(Status status) {
    fprintf(stderr, "%s\n", error_message());
    if (world_size > 1)
        MPI_Abort(MPI_COMM_WORLD, (int)status);
    _Exit((int)status);
}

void comm_broadcast(void *data, size_t bytes) {
    for (size_t sent = 0; sent < bytes; sent += INT_MAX) {
        int count = bytes - sent < INT_MAX ? (int)(bytes - sent) : INT_MAX;
        MPI_Bcast((char *)data + sent, count, MPI_BYTE, 0, communicator);
    }
}

void comm_broadcast_bytes(Arena *arena, Bytes *bytes) {
    comm_broadcast(&bytes->size, sizeof bytes->size);
    if (!comm_is_root())
        bytes->data = ARENA_NEW(arena, char, bytes->size + 1);
    comm_broadcast((char *)bytes->data, bytes->size);
}
