/* An algorithm as a sequence of steps, between which it can be checkpointed and resumed on any
 * number of ranks. */
#ifndef SMC_RESUMABLE_H
#define SMC_RESUMABLE_H

#include "base/box.h"
#include "base/context.h"
#include "base/memory.h"
#include "comm/islands.h"

enum { MAX_CHECKPOINT_FIELDS = 24 };

/* An array that a checkpoint holds. */
typedef struct {
    const char *name;
    double *values;
    size_t count;
    /* If not NULL, `values` is on the device, and has `count` for each of this rank's filters. */
    const Islands *islands;
    Box box;       /* if it has axes, it describes `values`; count, grows and islands are unused */
    bool grows;    /* a shorter run's array, or an older release's, is a prefix of it */
    bool optional; /* older checkpoints lack it, and it then keeps its initial values */
} CheckpointField;

typedef struct {
    void *self;
    Status (*step)(void *self);
    double (*progress)(const void *self); /* 1 when there are no more steps */
    const char *restart_reason;           /* why the last step started over, or NULL */
    /* If not 0, the number of steps, and messages count them as iterations. */
    int iterations;
    /* If not NULL, a figure of merit that is shown beside the progress. */
    const char *metric_name;
    double (*metric)(const void *self);
    int field_count;
    CheckpointField field[MAX_CHECKPOINT_FIELDS];
} Resumable;

static inline void resumable_add_field(Resumable *resumable, CheckpointField field) {
    if (resumable->field_count == MAX_CHECKPOINT_FIELDS) {
        error_record(NOWHERE, "a checkpoint has no room for '%s'; this is a bug in Nestor",
                     field.name);
        context_abandon();
    }
    resumable->field[resumable->field_count++] = field;
}

/* Allocates a zeroed array on the host, and adds it to the checkpoint. */
static inline double *resumable_array(Resumable *resumable, Memory *memory, const char *name,
                                      size_t count) {
    double *values = HOST_ARRAY(memory, double, 1, count);
    resumable_add_field(resumable, (CheckpointField){name, values, .count = count});
    return values;
}

/* Allocates the checkpointed array that grows with the iterations. */
static inline double *resumable_trace(Resumable *resumable, Memory *memory, size_t count) {
    double *values = resumable_array(resumable, memory, "trace", count);
    resumable->field[resumable->field_count - 1].grows = true;
    return values;
}

/* Adds a struct that holds only doubles to the checkpoint. */
#define RESUMABLE_STATE(resumable, state)                                                          \
    resumable_add_field(resumable, (CheckpointField){"tally", (double *)(state),                   \
                                                     .count = sizeof *(state) / (sizeof(double))})

#endif
