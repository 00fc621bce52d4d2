/* A trainer's whole state between two iterations. It holds nothing about ranks or threads. */
#ifndef DRIVER_CHECKPOINT_H
#define DRIVER_CHECKPOINT_H

#include "driver/h5_write.h"
#include "smc/decide/trainer.h"

/* The group /training, which a finished policy has too. */
void curve_write(H5Writer *writer, const Trainer *trainer);

/* Root only. Replaces the checkpoint in one step. */
Status checkpoint_save(const Job *job, const char *path, const Trainer *trainer);

/* Collective. Restores the trainer if there is a checkpoint. One from another model or other
 * settings is refused, or with --force ignored. */
Status checkpoint_resume(const Job *job, const char *path, Trainer *trainer);

#endif
