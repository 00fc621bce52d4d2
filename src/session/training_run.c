#include "session/training_run.h"

#include "base/progress.h"
#include "comm/interruption.h"
#include "io/checkpoint.h"
#include "io/output.h"
#include "io/training_checkpoint.h"

/* Collective. */
static Status save_if_due(const Run *run, Checkpointer *checkpointer, const Trainer *trainer,
                          bool force) {
    if (!checkpoint_begin(checkpointer, force))
        return STATUS_OK;
    Status status = training_checkpoint_save(run, checkpointer->path, trainer);
    checkpoint_end(checkpointer);
    return status;
}

static Status iterate(const Run *run, Trainer *trainer, Checkpointer *checkpointer,
                      Progress *progress) {
    int iterations = trainer->settings->iterations;
    while (trainer->state.iteration < iterations) {
        int stage_reward = trainer->state.stage_reward;
        TRY(trainer_step(trainer));
        if (trainer->state.stage_reward != stage_reward)
            progress_note(
                "the posteriors are far from normal; switching to the averaged stage reward");
        int done = trainer->state.iteration;
        bool stop = interruption_requested();
        TRY(save_if_due(run, checkpointer, trainer, stop || done == iterations));
        if (stop) {
            error_record((Location){checkpointer->path, 0},
                         "stopped after iteration %d of %d; run the same command to resume", done,
                         iterations);
            return STATUS_STOPPED;
        }
        progress_update(progress, done, iterations, "reward", trainer_latest_reward(trainer));
    }
    return STATUS_OK;
}

Status training_claim_output(const Run *run, const char *output, TrainingRun *loop) {
    if (output_require_absent(run, output) == STATUS_OK)
        return STATUS_OK;
    loop->earlier_iterations = training_checkpoint_iterations(run, output);
    return loop->earlier_iterations ? checkpoint_claim_backup(run, output, loop->earlier_iterations)
                                    : output_require_absent(run, output);
}

Status training_run(const Run *run, Trainer *trainer, const char *output, const char *label,
                    TrainingRun *loop) {
    Checkpointer checkpointer = checkpointer_create(run, output);
    TRY(loop->earlier_iterations ? training_checkpoint_continue(run, output, trainer) : STATUS_OK);
    TRY(training_checkpoint_resume(run, checkpointer.path, trainer));
    /* Checkpoint before moving the earlier result, so that a resumable file always exists. */
    TRY(loop->earlier_iterations ? save_if_due(run, &checkpointer, trainer, true) : STATUS_OK);
    TRY(loop->earlier_iterations
            ? checkpoint_make_backup(run, output, loop->earlier_iterations, "policy")
            : STATUS_OK);
    loop->resumed_from = trainer->state.iteration;
    if (loop->resumed_from > 0)
        progress_note("resuming from iteration %d of %d", loop->resumed_from,
                      trainer->settings->iterations);
    Progress progress = progress_start(label, trainer->state.iteration);
    interruption_set_resumable(true);
    Phase phase = meter_enter(PHASE_TRAIN);
    Status status = iterate(run, trainer, &checkpointer, &progress);
    meter_enter(phase);
    interruption_set_resumable(false);
    progress_finish(&progress);
    loop->seconds = clock_seconds() - progress.started;
    return status;
}
