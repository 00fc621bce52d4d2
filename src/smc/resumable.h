/* A method as a run of steps, between which it can be saved and resumed on any number of ranks. */
#ifndef SMC_RESUMABLE_H
#define SMC_RESUMABLE_H

#include "base/box.h"
#include "base/memory.h"
#include "comm/islands.h"

enum { MAX_CHECKPOINT_FIELDS = 24 };

/* An array that a checkpoint holds. */
typedef struct {
    const char *name;
    double *values;
    size_t count;
    bool grows; /* with the iterations, so that a shorter run's is the start of it */
    /* If not NULL, `values` is on the device, and has `count` for each of this rank's swarms. */
    const Islands *islands;
    Box box;       /* if it has axes, `values` is that, and the three above do not apply */
    bool optional; /* a checkpoint may lack it */
} CheckpointField;

typedef struct {
    void *self;
    Status (*step)(void *self);
    double (*progress)(const void *self); /* 1 when there are no more steps */
    const char *restarted;                /* why the last step has begun the work again, or NULL */
    int count;
    CheckpointField kept[MAX_CHECKPOINT_FIELDS];
} Resumable;

static inline void resumable_add_field(Resumable *resumable, CheckpointField kept) {
    resumable->kept[resumable->count++] = kept;
}

/* A zeroed array on the host, which is kept. */
static inline double *resumable_array(Resumable *resumable, Memory *memory, const char *name,
                                      size_t count) {
    double *values = HOST_ARRAY(memory, double, 1, count);
    resumable_add_field(resumable, (CheckpointField){name, values, .count = count});
    return values;
}

static inline double *resumable_trace(Resumable *resumable, Memory *memory, size_t count) {
    double *values = resumable_array(resumable, memory, "trace", count);
    resumable->kept[resumable->count - 1].grows = true;
    return values;
}

/* The same for a struct of doubles. */
#define RESUMABLE_STATE(resumable, tally)                                                          \
    resumable_add_field(resumable, (CheckpointField){"tally", (double *)(tally),                   \
                                                     .count = sizeof *(tally) / (sizeof(double))})

#endif
