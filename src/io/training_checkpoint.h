/* A trainer's whole state between two iterations. It holds nothing about ranks or threads. */
#ifndef IO_TRAINING_CHECKPOINT_H
#define IO_TRAINING_CHECKPOINT_H

#include "io/hdf5/h5_write.h"
#include "smc/decide/trainer.h"

/* The policy and the rest of the state. A finished policy has both too, so that it can go on. */
void checkpoint_write(H5Writer *writer, const Run *run, const Trainer *trainer);

/* Collective. Replaces the checkpoint in one step. */
Status checkpoint_save(const Run *run, const char *path, const Trainer *trainer);

/* Collective. Restores the trainer if there is a checkpoint. One from another model or other
 * settings is refused, or with --force ignored. Without --force, train.iterations may have been
 * raised. */
Status checkpoint_resume(const Run *run, const char *path, Trainer *trainer);

/* Collective. If `path` is a finished policy of this very run, but with fewer iterations, how many
 * it had. Otherwise 0. */
int checkpoint_shorter_run(const Run *run, const char *path);

/* Collective. Restores the trainer from such a policy. */
Status checkpoint_continue(const Run *run, const char *path, Trainer *trainer);

/* Collective. A run that has begun with npf goes on with it, whatever the audit would choose. */
void checkpoint_keep_method(const Run *run, const char *output);

#endif
