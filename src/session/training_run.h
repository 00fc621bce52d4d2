/* Runs a trainer to its end, showing progress and saving checkpoints beside the output. */
#ifndef SESSION_TRAINING_RUN_H
#define SESSION_TRAINING_RUN_H

#include "session/run.h"
#include "smc/decide/trainer.h"

typedef struct {
    /* If this run extends a finished one at the output path, that run's iterations; otherwise 0. */
    int earlier_iterations;
    int resumed_from;
    double seconds;
} TrainingRun;

/* Collective. Refuses an existing output, unless it is the same run with fewer iterations. */
Status training_claim_output(const Run *run, const char *output, TrainingRun *loop);

/* Collective. `loop` is zeroed, or set by training_claim_output. Resumes from a checkpoint if there
 * is one. If it is interrupted, it saves one and stops. */
Status training_run(const Run *run, Trainer *trainer, const char *output, const char *label,
                    TrainingRun *loop);

#endif
