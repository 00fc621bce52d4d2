/* A thin layer over MPI. Every rank must make each call marked "collective", in the same order. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "base/error.h"
#include "base/files.h"
#include "comm/meter.h"

/* Collective. Gives the current context the ranks that its setup names, for as long as the arena.
 */
void comm_open(Arena *arena);

int comm_rank(void);
int comm_size(void);
bool comm_is_root(void);

/* With `alone`, the calls in this header act as on one rank, except for the *_on_node ones. Each
 * rank can then run collective code on a task of its own. */
void comm_work_alone(bool alone);

/* Collective. If any rank has failed, all ranks return the status and record the message of the
 * lowest such rank. Call it after any step that can fail on some ranks only. */
Status comm_agree(Status status);

/* Collective reductions. The *_on_node ones cover only the ranks that share this node. */
bool comm_any(bool flag);
int comm_allreduce_min(int value);
double comm_allreduce_max(double value);
void comm_allreduce_sum(double *values, size_t count); /* in place */
double comm_sum_on_node(double value);
void comm_sum_array_on_node(double *values, int count);

/* Collective. What the run has spent so far. Seconds are averaged over the ranks, and counts are
 * summed. */
MeterTotals comm_meter_totals(void);

/* The ranks on this node that gave the same key as this rank. */
typedef struct {
    int count;
    int index; /* of this rank within the group */
} RankGroup;

/* Collective. */
RankGroup comm_group_on_node(Bytes key);

/* Collective. Gives every rank the root's `size` bytes. */
void comm_broadcast(void *data, size_t size);

/* Collective. Like comm_broadcast, where only the root knows the size. */
void comm_broadcast_bytes(Arena *arena, Bytes *bytes);

#endif
