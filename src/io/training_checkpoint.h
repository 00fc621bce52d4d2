/* Saves and restores a trainer's whole state between two iterations. The state does not depend on
 * the number of ranks or threads. */
#ifndef IO_TRAINING_CHECKPOINT_H
#define IO_TRAINING_CHECKPOINT_H

#include "io/hdf5/h5_write.h"
#include "smc/decide/trainer.h"

/* Writes the policy and the trainer's state. A finished policy file holds both too, so that its
 * training can be continued. */
void training_checkpoint_write(H5Writer *writer, const Run *run, const Trainer *trainer);

/* Collective. Replaces the checkpoint atomically. */
Status training_checkpoint_save(const Run *run, const char *path, const Trainer *trainer);

/* Collective. Restores the trainer if there is a checkpoint. A checkpoint of another model or other
 * settings is refused, or with --force ignored. Without --force, train.iterations may have been
 * raised. */
Status training_checkpoint_resume(const Run *run, const char *path, Trainer *trainer);

/* Collective. If `path` is a finished policy of this same run but with fewer iterations, returns
 * their number. Otherwise returns 0. */
int training_checkpoint_iterations(const Run *run, const char *path);

/* Collective. Restores the trainer from a finished policy with fewer iterations. */
Status training_checkpoint_continue(const Run *run, const char *path, Trainer *trainer);

/* Collective. If the checkpoint or policy at `output` was trained with train.method npf, sets that
 * method in the run file, so that the audit cannot choose another. */
void training_checkpoint_keep_method(const Run *run, const char *output);

#endif
