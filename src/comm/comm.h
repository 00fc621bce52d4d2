/* The ranks of a run. Every rank must make each call marked "collective", in the same order. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "base/error.h"
#include "base/files.h"

void comm_start(void);
void comm_finish(void);

/* For the one library that must end before MPI does. */
void comm_before_finish(void (*finish)(void));

int comm_rank(void);
int comm_size(void);
bool comm_is_root(void);

/* While it works alone, a rank is the root of a run of one, for all calls here but those on a node.
 * So ranks can each run collective code on a task of their own. */
void comm_work_alone(bool alone);

/* Collective. If any rank has failed, all return the status and hold the message of the lowest
 * such rank. Call it after any step that can fail on some ranks only. */
Status comm_agree(Status status);

/* Prints the recorded error and ends every rank. Only for where the others cannot be told. */
void comm_abort(Status status) __attribute__((noreturn));

/* Collective. */
bool comm_any(bool flag);
int comm_allreduce_min(int value);
double comm_allreduce_max(double value);
void comm_allreduce_sum(double *values, size_t count); /* in place */
double comm_sum_on_node(double value);
void comm_add_on_node(double *values, int count);

/* The ranks on this node that gave the same bytes as this one. */
typedef struct {
    int count;
    int index; /* this rank's, among them */
} Alike;

/* Collective. */
Alike comm_alike_on_node(Bytes key);

/* Collective. Gives every rank the root's `size` bytes. */
void comm_broadcast(void *data, size_t size);

/* Collective. The same, where only the root knows the size. */
void comm_broadcast_bytes(Arena *arena, Bytes *bytes);

#endif
