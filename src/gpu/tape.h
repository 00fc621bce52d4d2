/* Records GPU operations, and defers them until a result is needed.
 *
 * Kernels read their arguments from device memory, so two sweeps are the same list of operations
 * even though their seeds and settings differ. A list that occurs a second time is captured as a
 * CUDA graph. From then on it costs one copy of the arguments and one launch. */
#ifndef GPU_TAPE_H
#define GPU_TAPE_H

#include "base/backend.h"
#include "gpu/device.h"

typedef struct Tape Tape;

/* A kernel and its launch geometry. kernel/catalogue.h explains tasks and teams. */
typedef struct {
    CUfunction function;
    int tasks, teams, team_size;
} Launch;

Tape *tape_create(Arena *arena, Device *device);

void tape_zero(Tape *tape, void *memory, size_t bytes);
void tape_multiply(Tape *tape, const Product *product);
void tape_launch(Tape *tape, Launch launch, const void *args, size_t args_bytes);

/* Runs all the recorded operations, waits for them, and empties the tape. */
void tape_flush(Tape *tape);

#endif
