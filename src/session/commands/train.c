/* `train`: learns a policy, evaluates it and writes it. */
#include "base/progress.h"
#include "comm/comm.h"
#include "config/defaults.h"
#include "io/checkpoint.h"
#include "io/hdf5/evaluation_file.h"
#include "io/hdf5/timing.h"
#include "io/output.h"
#include "session/commands/commands.h"
#include "session/evaluation_report.h"
#include "session/policy_session.h"
#include "session/run_loop.h"
#include "session/run_reader.h"

static Status write_policy(const Run *run, const char *path, const Trainer *trainer,
                           const PolicyEvaluation *evaluation, const MeterTotals *timing) {
    H5Writer *writer = h5_create(run->arena, run, path, "policy", false);
    checkpoint_write(writer, run, &trainer->resumable);
    timing_write(writer, timing);
    if (evaluation)
        evaluation_write_metrics(writer, "/policy", evaluation);
    return h5_finish(writer, run->options->force);
}

static void warn_of_idle_ranks(const Settings *settings) {
    int islands = settings->train.trajectories / settings->islands.size;
    if (comm_size() > islands)
        progress_note("%d of the %d ranks will idle, as there are only %d islands; raise "
                      "train.trajectories to use them",
                      comm_size() - islands, comm_size(), islands);
}

Status command_train(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    PolicySession session;
    const char *path = NULL;
    TRY(run_open(arena, options, PREFER_PRIOR, &run));
    TRY(policy_session_open(&run, &session));
    PolicyKind kind = (PolicyKind)run.settings.train.policy_kind;
    TRY(output_choose_for_root(&run, "h5", &path));
    checkpoint_keep_method(&run, path);
    RunLoop loop = {path, .label = "training"};
    /* Recognising an existing output as a shorter form of this run needs the final settings, and
     * some defaults depend on the audit. */
    bool awaits_audit = defaults_need_audit(&run.settings);
    TRY(awaits_audit ? STATUS_OK
                     : checkpoint_claim_output(&run, path, true, &loop.earlier_iterations));
    TRY(placement_choose(&run, policy_session_training_request(&session)));
    TRY(policy_session_audit(&session));
    policy_session_count_failures(&session);
    TRY(awaits_audit ? checkpoint_claim_output(&run, path, true, &loop.earlier_iterations)
                     : STATUS_OK);

    Trainer *trainer =
        policy_session_trainer(&session, &(Memory){.arena = arena, .backend = run.backend}, kind);
    warn_of_idle_ranks(&run.settings);
    TRY(run_loop_run(&run, &trainer->resumable, true, &loop));

    PolicyEvaluation evaluation;
    Status status = policy_session_evaluate(
        &session, arena, (ActionRule){NK_ACT_MEAN, trainer->policy}, "evaluating", &evaluation);
    if (status == STATUS_BAD_INPUT || status == STATUS_STOPPED)
        return status;
    trainer->policy->support = observed_support_find(arena, &run.problem);
    MeterTotals timing = comm_meter_totals();
    /* Save the policy even if its evaluation failed, so that the training is not lost. */
    TRY(comm_agree(comm_is_root() ? write_policy(&run, path, trainer,
                                                 status == STATUS_OK ? &evaluation : NULL, &timing)
                                  : STATUS_OK));
    checkpoint_remove(&run, path);
    if (status != STATUS_OK) {
        error_replace(arena_printf(arena, "%s. Training had finished, and its policy is in %s",
                                   error_message(), path));
        return status;
    }

    int iterations = trainer->state.iteration;
    int resumed_from = (int)lround(loop.resumed_from * iterations);
    summary_number(summary, "iterations", iterations);
    summary_number(summary, "trajectories", run.settings.train.trajectories);
    summary_number(summary, "resumed_from", resumed_from);
    summary_number(summary, "training_seconds", loop.seconds);
    summary_number(summary, "iterations_per_second", (iterations - resumed_from) / loop.seconds);
    summary_number(summary, "reward", trainer_latest_reward(trainer));
    summary_text(summary, "method", train_method_names[run.settings.train.method]);
    if (run.settings.train.objective != GOAL_REWARD)
        summary_text(summary, "stage_reward", stage_reward_names[trainer->state.stage_reward]);
    summary_line(summary, "Trained for %d iterations in %.1f s.", iterations - resumed_from,
                 loop.seconds);
    evaluation_report_heading(summary, &run);
    evaluation_report_row(summary, "policy", "policy", &evaluation);
    policy_session_report_failures(&session, summary);
    summary_finish(summary, run.backend, path);
    return STATUS_OK;
}
