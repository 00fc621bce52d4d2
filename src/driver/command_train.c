/* `train`: learns a policy, evaluates it and writes it. */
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

static Status write_policy(const Run *run, const char *path, const Trainer *trainer,
                           const Assessment *assessment, const Reading *reading) {
    H5Writer *writer = h5_create(run->arena, run, path, "policy", false);
    checkpoint_write(writer, run, trainer);
    timing_write(writer, reading);
    if (assessment)
        scores_write(writer, "/policy", assessment);
    return h5_finish(writer, run->options->force);
}

static void warn_of_idle_ranks(const Settings *settings) {
    int islands = settings->train.trajectories / settings->islands.size;
    if (comm_size() > islands)
        progress_note("%d of the %d ranks will idle, as there are only %d islands; raise "
                      "train.trajectories to use them",
                      comm_size() - islands, comm_size(), islands);
}

Status command_train(Arena *arena, const Options *options) {
    Run run;
    PolicySession task;
    const char *path = NULL;
    TRY(run_open(arena, options, PREFER_PRIOR, &run));
    TRY(policy_session_open(&run, &task));
    PolicyKind kind = (PolicyKind)run.settings.train.policy_kind;
    TrainingRun loop = {0};
    TRY(output_choose_for_root(&run, "h5", &path));
    checkpoint_keep_method(&run, path);
    /* Recognising an existing output as a shorter form of this run needs the final settings, and
     * some defaults depend on the audit. */
    bool unsettled = defaults_await_audit(run.run_file, &run.settings);
    TRY(unsettled ? STATUS_OK : training_claim_output(&run, path, &loop));
    TRY(placement_choose(&run, policy_session_training_demand(&task)));
    TRY(policy_session_audit(&task));
    TRY(unsettled ? training_claim_output(&run, path, &loop) : STATUS_OK);

    Trainer *trainer =
        policy_session_trainer(&task, &(Memory){.arena = arena, .backend = run.backend}, kind);
    warn_of_idle_ranks(&run.settings);
    TRY(training_run(&run, trainer, path, "training", &loop));

    Assessment assessment;
    Status measured = policy_session_assess(&task, arena, (Chooser){NK_ACT_MEAN, trainer->policy},
                                            "evaluating", &assessment);
    if (measured == STATUS_BAD_INPUT || measured == STATUS_STOPPED)
        return measured;
    Reading reading = meter_read();
    /* Save the policy even if its evaluation failed, so that the training is not lost. */
    TRY(comm_agree(comm_is_root()
                       ? write_policy(&run, path, trainer,
                                      measured == STATUS_OK ? &assessment : NULL, &reading)
                       : STATUS_OK));
    saver_forget(&run, path);
    if (measured != STATUS_OK) {
        error_replace(arena_print(arena, "%s. Training had finished, and its policy is in %s",
                                  error_message(), path));
        return measured;
    }

    Summary summary = summary_start(arena);
    int iterations = trainer->state.iteration;
    summary_number(&summary, "iterations", iterations);
    summary_number(&summary, "trajectories", run.settings.train.trajectories);
    summary_number(&summary, "resumed_from", loop.resumed_from);
    summary_number(&summary, "training_seconds", loop.seconds);
    summary_number(&summary, "iterations_per_second",
                   (iterations - loop.resumed_from) / loop.seconds);
    summary_number(&summary, "reward", trainer_latest_reward(trainer));
    summary_text(&summary, "method", method_names[run.settings.train.method]);
    if (run.settings.train.objective != GOAL_REWARD)
        summary_text(&summary, "stage_reward", stage_reward_names[trainer->state.stage_reward]);
    summary_line(&summary, "Trained for %d iterations in %.1f s.", iterations - loop.resumed_from,
                 loop.seconds);
    scores_heading(&summary, &run);
    scores_row(&summary, "policy", "policy", &assessment);
    summary_print(&summary, options, run.backend, path);
    return STATUS_OK;
}
