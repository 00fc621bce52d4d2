/* Runs a trainer to its end, with progress, and with checkpoints beside the command's output. */
#ifndef SESSION_TRAINING_RUN_H
#define SESSION_TRAINING_RUN_H

#include "session/run.h"
#include "smc/decide/trainer.h"

typedef struct {
    int continued; /* the iterations of a finished run at the output, which this one extends */
    int resumed_from;
    double seconds;
} TrainingRun;

/* Collective. output_claim for a policy, except that a shorter run's is no obstacle. */
Status training_claim_output(const Run *run, const char *output, TrainingRun *loop);

/* Collective. `run` is zero, or from training_claim_output. Resumes if there is a checkpoint.
 * SIGUSR1, SIGTERM and SIGINT stop it with one. */
Status training_run(const Run *run, Trainer *trainer, const char *output, const char *label,
                    TrainingRun *loop);

#endif
