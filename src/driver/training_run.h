/* Runs a trainer to its end, with progress, and with checkpoints beside the command's output. */
#ifndef DRIVER_TRAINING_RUN_H
#define DRIVER_TRAINING_RUN_H

#include "driver/job.h"
#include "smc/decide/trainer.h"

typedef struct {
    int resumed_from;
    double seconds;
} TrainingRun;

/* Collective. Resumes if there is a checkpoint. SIGUSR1, SIGTERM and SIGINT stop it with one. */
Status training_run(const Job *job, Trainer *trainer, const char *output, const char *label,
                    TrainingRun *run);

/* Removes the checkpoint, once the output is written. */
void training_forget(const Job *job, const char *output);

#endif
