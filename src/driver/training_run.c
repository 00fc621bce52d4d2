#include "driver/training_run.h"

#include "comm/comm.h"
#include "driver/checkpoint.h"
#include "driver/progress.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t stop_requested;

static void request_stop(int signal_number) {
    (void)signal_number;
    stop_requested = 1;
}

/* A second Ctrl-C ends the program at once. */
static void catch_stop_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

typedef struct {
    const Job *job;
    const char *path;
    double due;
} Checkpoints;

/* Once a second, or less often where that would take over 1% of the time. */
static Status save_if_due(Checkpoints *checkpoints, const Trainer *trainer, bool now) {
    double started = clock_seconds();
    if (!comm_is_root() || (!now && started < checkpoints->due))
        return STATUS_OK;
    Status status = checkpoint_save(checkpoints->job, checkpoints->path, trainer);
    double finished = clock_seconds();
    checkpoints->due = finished + fmin(fmax(100 * (finished - started), 1), 600);
    return status;
}

static Status iterate(Trainer *trainer, Checkpoints *checkpoints, Progress *progress) {
    int iterations = trainer->settings->iterations;
    while (trainer->state.iteration < iterations) {
        int stage_reward = trainer->state.stage_reward;
        TRY(trainer_step(trainer));
        if (trainer->state.stage_reward != stage_reward)
            progress_note(
                "the posteriors are far from normal; switching to the averaged stage reward");
        int done = trainer->state.iteration;
        bool stop = comm_any(stop_requested);
        TRY(comm_agree(save_if_due(checkpoints, trainer, stop || done == iterations)));
        if (stop) {
            error_record((Place){checkpoints->path, 0},
                         "stopped after iteration %d of %d; run the same command to resume", done,
                         iterations);
            return STATUS_STOPPED;
        }
        progress_update(progress, done, iterations, "reward", trainer_latest_reward(trainer));
    }
    return STATUS_OK;
}

static const char *checkpoint_path(const Job *job, const char *output) {
    return arena_print(job->arena, "%s.checkpoint", output);
}

Status training_run(const Job *job, Trainer *trainer, const char *output, const char *label,
                    TrainingRun *run) {
    Checkpoints checkpoints = {job, checkpoint_path(job, output), clock_seconds() + 0.5};
    TRY(checkpoint_resume(job, checkpoints.path, trainer));
    run->resumed_from = trainer->state.iteration;
    Progress progress = progress_start(label, trainer->state.iteration);
    catch_stop_signals(request_stop);
    Status status = iterate(trainer, &checkpoints, &progress);
    catch_stop_signals(SIG_DFL);
    progress_finish(&progress);
    run->seconds = clock_seconds() - progress.started;
    return status;
}

void training_forget(const Job *job, const char *output) {
    if (comm_is_root())
        unlink(checkpoint_path(job, output));
}
