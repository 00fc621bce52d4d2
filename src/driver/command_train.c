#include "comm/comm.h"
#include "config/defaults.h"
#include "driver/commands.h"
#include "io/checkpoint.h"
#include "io/output.h"
#include "io/training_checkpoint.h"
#include "session/policy_session.h"
#include "session/progress.h"
#include "session/scores.h"
#include "session/timing.h"
#include "session/training_run.h"

static Status write_policy(const Job *job, const char *path, const Trainer *trainer,
                           const Assessment *assessment, const Reading *reading) {
    H5Writer *writer = h5_create(job->arena, job, path, "policy", false);
    checkpoint_write(writer, job, trainer);
    timing_write(writer, reading);
    if (assessment)
        scores_write(writer, "/policy", assessment);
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
    Task task;
    const char *path = NULL;
    TRY(job_open(arena, options, PREFER_PRIOR, &job));
    TRY(task_open(&job, &task));
    PolicyKind kind = (PolicyKind)job.settings.train.policy_kind;
    TrainingRun run = {0};
    TRY(output_choose_for_root(&job, "h5", &path));
    checkpoint_keep_method(&job, path);
    /* To tell whether an output is this run's, cut shorter, takes the final settings. */
    bool unsettled = defaults_await_audit(job.run, &job.settings);
    TRY(unsettled ? STATUS_OK : training_claim_output(&job, path, &run));
    TRY(placement_choose(&job, task_training_demand(&task)));
    TRY(task_audit(&task));
    TRY(unsettled ? training_claim_output(&job, path, &run) : STATUS_OK);

    Trainer *trainer = task_trainer(&task, &(Memory){.arena = arena, .backend = job.backend}, kind);
    warn_of_idle_ranks(&job.settings);
    TRY(training_run(&job, trainer, path, "training", &run));

    Assessment assessment;
    Status measured = task_assess(&task, arena, (Chooser){NK_ACT_MEAN, trainer->policy},
                                  "evaluating", &assessment);
    if (measured == STATUS_BAD_INPUT || measured == STATUS_STOPPED)
        return measured;
    Reading reading = meter_read();
    /* One bad number in the closing episodes must not cost the training. */
    TRY(comm_agree(comm_is_root()
                       ? write_policy(&job, path, trainer,
                                      measured == STATUS_OK ? &assessment : NULL, &reading)
                       : STATUS_OK));
    saver_forget(&job, path);
    if (measured != STATUS_OK) {
        error_replace(arena_print(arena, "%s. Training had finished, and its policy is in %s",
                                  error_message(), path));
        return measured;
    }

    Summary summary = summary_start(arena);
    int iterations = trainer->state.iteration;
    summary_number(&summary, "iterations", iterations);
    summary_number(&summary, "trajectories", job.settings.train.trajectories);
    summary_number(&summary, "resumed_from", run.resumed_from);
    summary_number(&summary, "training_seconds", run.seconds);
    summary_number(&summary, "iterations_per_second",
                   (iterations - run.resumed_from) / run.seconds);
    summary_number(&summary, "reward", trainer_latest_reward(trainer));
    summary_text(&summary, "method", method_names[job.settings.train.method]);
    if (job.settings.train.objective != GOAL_REWARD)
        summary_text(&summary, "stage_reward", stage_reward_names[trainer->state.stage_reward]);
    summary_line(&summary, "Trained for %d iterations in %.1f s.", iterations - run.resumed_from,
                 run.seconds);
    scores_heading(&summary, &job);
    scores_row(&summary, "policy", "policy", &assessment);
    summary_print(&summary, options, job.backend, path);
    return STATUS_OK;
}
