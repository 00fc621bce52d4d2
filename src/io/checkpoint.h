/* What all checkpoints share: their path, when one is due, and whether one belongs to this run. */
#ifndef IO_CHECKPOINT_H
#define IO_CHECKPOINT_H

#include "comm/meter.h"
#include "io/hdf5/h5_read.h"

typedef struct {
    const char *path;
    double due, started;
    Phase phase; /* the timing phase that the save interrupts */
} Checkpointer;

Checkpointer checkpointer_create(const Run *run, const char *output);

/* Collective. Returns whether to save a checkpoint now: with `force` always, and otherwise once a
 * second, or less often where saving would take over 1% of the time. If it returns true,
 * checkpoint_end must follow the save. */
bool checkpoint_begin(Checkpointer *checkpointer, bool force);
void checkpoint_end(Checkpointer *checkpointer);

/* Removes the checkpoint, and any drafts of it that a killed run has left. */
void checkpoint_remove(const Run *run, const char *output);

/* Parses the settings that are stored in a checkpoint or a result. */
Status checkpoint_read_settings(const Run *run, const char *path, H5Reader *reader, Tree **stored);

/* Refuses a file whose model, data or `sections` of the settings differ from the run's. The list of
 * sections ends with NULL. */
Status checkpoint_require_same_run(const Run *run, const char *path, H5Reader *reader,
                                   const Tree *stored, const char *const *sections);

/* Collective. Before a finished run is continued, its result is renamed to a backup,
 * OUTPUT.after-ITERATIONS. checkpoint_claim_backup refuses if that name is taken. */
Status checkpoint_claim_backup(const Run *run, const char *output, int iterations);
/* Collective. Renames the result. `what` is the noun for it in messages. */
Status checkpoint_make_backup(const Run *run, const char *output, int iterations, const char *what);

#define CHECKPOINT_ADVICE "delete it, or start again with --force"

#endif
