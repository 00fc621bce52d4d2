/* Saves a Resumable at OUTPUT.checkpoint, and restores it from there or from a finished result that
 * the run extends. A run on episodes is saved as a policy file, and any other as its checkpoint
 * fields. All functions but checkpoint_path and checkpoint_remove are collective.
 *
 * An `extensible` run may go on from a stored one that had fewer iterations. */
#ifndef IO_CHECKPOINT_H
#define IO_CHECKPOINT_H

#include "io/hdf5/h5_write.h"
#include "smc/resumable.h"

const char *checkpoint_path(const Run *run, const char *output);

/* The settings in the output's checkpoint. NULL if it cannot be read, and with --force. */
const Tree *checkpoint_settings(const Run *run, const char *output);

/* Call before the method is chosen and the steps are cut, so that the run that is stored at the
 * output keeps the defaults that it began with. */
void checkpoint_keep_method(Run *run, const char *output);

/* Refuses an existing output, unless this run extends it. *earlier_iterations is then its number of
 * iterations, and otherwise 0. The run's settings must be complete. */
Status checkpoint_claim_output(const Run *run, const char *output, bool extensible,
                               int *earlier_iterations);

/* Restores the Resumable, if there is anything to restore it from. A damaged checkpoint, or one of
 * another run, is refused, or with --force ignored. A result that the run extends is renamed to
 * OUTPUT.after-ITERATIONS. */
Status checkpoint_resume(const Run *run, const Resumable *resumable, const char *output,
                         bool extensible, int earlier_iterations);

/* Replaces the checkpoint atomically. */
Status checkpoint_save(const Run *run, const Resumable *resumable, const char *output);

/* Writes the Resumable's state into a result, so that a later run can extend it. It is collective
 * only if the writer is shared, which it must be except for a policy. */
void checkpoint_write(H5Writer *writer, const Run *run, const Resumable *resumable);

/* Removes the checkpoint, and any drafts of it that a killed run has left. */
void checkpoint_remove(const Run *run, const char *output);

#endif
