/* The direct link between the ranks' GPUs.
 *
 * An NCCL operation that meets a network error may never complete. So the communicator is
 * non-blocking, and its start and each transfer are polled with a deadline. The caller first has
 * all ranks finish their kernels and meet by MPI, so that the deadline covers the transfer alone.
 */
#ifndef GPU_NCCL_H
#define GPU_NCCL_H

#include "base/backend.h"
#include "gpu/device.h"

typedef struct {
    Device *device;
    ncclComm_t communicator; /* NULL if NCCL is not in use */
    double timeout;          /* in seconds */
    bool started;            /* the all-reduce that tests the connection has succeeded */
} Nccl;

/* Collective. No rank gets a communicator if any rank shares its GPU or lacks NCCL. If NCCL fails
 * to start, or passes the deadline, this ends every rank. */
Status nccl_open(Arena *arena, Device *device, Nccl *nccl);

/* Both calls wait for their transfer, and end every rank if it fails or passes the deadline. */
void nccl_reduce(const Nccl *nccl, void *memory, int count, Reduction reduction);
void nccl_exchange(const Nccl *nccl, const Message *messages, int count);

#endif
