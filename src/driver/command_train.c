#include "comm/comm.h"
#include "driver/checkpoint.h"
#include "driver/commands.h"
#include "driver/design_job.h"
#include "driver/output.h"
#include "driver/policy_file.h"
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

static Status train(const Job *job, Trainer *trainer, const char *checkpoint_path) {
    Checkpoints checkpoints = {job, checkpoint_path, clock_seconds() + 0.5};
    Progress progress = progress_start("training", trainer->state.iteration);
    catch_stop_signals(request_stop);
    Status status = iterate(trainer, &checkpoints, &progress);
    catch_stop_signals(SIG_DFL);
    progress_finish(&progress);
    return status;
}

static Status write_policy(const Job *job, const char *path, const Trainer *trainer,
                           const Information *information) {
    H5Writer *writer = h5_create(job->arena, job, path, "policy", false);
    policy_write(writer, job, trainer->policy);
    curve_write(writer, trainer);
    design_write_estimates(writer, "/policy", information);
    return h5_finish(writer, job->options->force);
}

static void warn_of_idle_ranks(const Settings *settings) {
    int islands = settings->train.trajectories / settings->islands.size;
    if (comm_size() > islands)
        progress_note("%d of the %d ranks will idle, as there are only %d islands; raise "
                      "train.trajectories to use them",
                      comm_size() - islands, comm_size(), islands);
}

Status command_train(Arena *arena, const Options *options) {
    Job job;
    DesignJob design;
    const char *path = NULL;
    TRY(job_open(arena, options, PREFER_PRIOR, &job));
    TRY(design_open(&job, &design));
    PolicyKind kind = (PolicyKind)job.settings.train.policy_kind;
    TRY(job_check_memory(&job,
                         fmax(design_training_bytes(&design, kind), design_auditing_bytes(&design)),
                         (const char *const[]){"time", "train", "islands", "evaluate", NULL}));
    TRY(output_claim(&job, "h5", &path));
    TRY(design_prepare(&design));

    const char *checkpoint = arena_print(arena, "%s.checkpoint", path);
    Trainer *trainer =
        design_trainer(&design, &(Memory){.arena = arena, .backend = job.backend}, kind);
    TRY(checkpoint_resume(&job, checkpoint, trainer));
    warn_of_idle_ranks(&job.settings);
    int resumed_from = trainer->state.iteration;
    double started = clock_seconds();
    TRY(train(&job, trainer, checkpoint));
    double seconds = clock_seconds() - started;

    Information information;
    TRY(design_measure(&design, arena, (Chooser){NK_ACT_MEAN, trainer->policy}, "evaluating",
                       &information));
    TRY(comm_agree(comm_is_root() ? write_policy(&job, path, trainer, &information) : STATUS_OK));
    if (comm_is_root())
        unlink(checkpoint);

    Summary summary = summary_start(arena);
    int iterations = trainer->state.iteration;
    summary_number(&summary, "iterations", iterations);
    summary_number(&summary, "resumed_from", resumed_from);
    summary_number(&summary, "training_seconds", seconds);
    summary_number(&summary, "iterations_per_second", (iterations - resumed_from) / seconds);
    summary_number(&summary, "reward", trainer_latest_reward(trainer));
    summary_text(&summary, "stage_reward", stage_reward_names[trainer->state.stage_reward]);
    summary_line(&summary, "Trained for %d iterations in %.1f s.", iterations - resumed_from,
                 seconds);
    design_summary_heading(&summary, &job);
    design_summary_row(&summary, "policy", "policy", &information);
    summary_print(&summary, options, job.backend, path);
    return STATUS_OK;
}
