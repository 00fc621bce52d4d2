/* Records GPU operations, and defers them until a result is needed.
 *
 * Kernels read their arguments from device memory, so two sweeps are the same list of operations
 * even though their seeds and settings differ. A list that occurs a second time is captured as a
 * CUDA graph. From then on it costs one copy of the arguments and one launch. */
#ifndef GPU_QUEUE_H
#define GPU_QUEUE_H

#include "base/backend.h"
#include "gpu/device.h"

typedef struct Queue Queue;

/* A kernel and its launch geometry. kernel/catalogue.h explains tasks and teams. */
typedef struct {
    CUfunction function;
    int tasks, teams, team_size;
} Launch;

Queue *queue_create(Arena *arena, Device *device);

void queue_zero(Queue *queue, void *memory, size_t bytes);
void queue_multiply(Queue *queue, const Product *product);
void queue_launch(Queue *queue, Launch launch, const void *args, size_t args_bytes);

/* Runs all the recorded operations, waits for them, and empties the queue. */
void queue_flush(Queue *queue);

#endif
