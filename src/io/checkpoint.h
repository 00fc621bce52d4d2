/* What all checkpoints share: where they are, when they are due, and whether one is this run's. */
#ifndef IO_CHECKPOINT_H
#define IO_CHECKPOINT_H

#include "comm/meter.h"
#include "io/hdf5/h5_read.h"

typedef struct {
    const char *path;
    double due, started;
    Phase phase; /* that the save interrupts */
} Saver;

Saver saver_start(const Run *run, const char *output);

/* Collective. Whether to save: once a second, or less often where that would take over 1% of the
 * time. If so, saver_finish must follow the save. */
bool saver_begin(Saver *saver, bool now);
void saver_finish(Saver *saver);

/* Removes the checkpoint, and drafts of it that a killed run has left, once the output is written.
 */
void saver_forget(const Run *run, const char *output);

/* The settings that a file holds. */
Status saved_settings(const Run *run, const char *path, H5Reader *reader, Tree **stored);

/* Refuses a file whose model, data or `sections` of the settings (which end with NULL) differ. */
Status saved_require_same(const Run *run, const char *path, H5Reader *reader, const Tree *stored,
                          const char *const *sections);

/* Collective. A finished run of so many iterations that is to go on is kept under another name.
 * The first refuses if that is taken. */
Status saved_claim_earlier(const Run *run, const char *output, int iterations);
Status saved_keep_earlier(const Run *run, const char *output, int iterations, const char *what);

#define SAVED_ADVICE "delete it, or start again with --force"

#endif
