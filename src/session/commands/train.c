/* `train`: learns a policy, or chooses among several kinds, and then evaluates and writes it. */
#include "base/progress.h"
#include "comm/comm.h"
#include "config/defaults.h"
#include "io/checkpoint.h"
#include "io/hdf5/evaluation_file.h"
#include "io/hdf5/policy_file.h"
#include "io/hdf5/timing.h"
#include "io/output.h"
#include "session/commands/commands.h"
#include "session/design_report.h"
#include "session/evaluation_report.h"
#include "session/fixed_design.h"
#include "session/run_loop.h"
#include "session/run_reader.h"
#include "session/selection.h"

typedef struct {
    PolicySession session;
    RunLoop loop;
    Trainer *trainer; /* NULL for lookahead alone */
    Policy *policy;   /* the trainer's, or else one that only describes the problem */
    bool has_candidates;
    Candidates candidates;
    PolicyEvaluation evaluation;
} Training;

static Status write_policy(const Training *training, bool evaluated, const MeterTotals *timing) {
    const Run *run = training->session.run;
    H5Writer *writer = h5_create(run->arena, run, training->loop.output, "policy", false);
    if (training->trainer)
        checkpoint_write(writer, run, &training->trainer->resumable);
    else
        policy_write(writer, run, training->policy);
    if (training->has_candidates)
        candidates_write(writer, &training->candidates);
    timing_write(writer, timing);
    if (evaluated)
        evaluation_write_metrics(writer, "/policy", &training->evaluation);
    return h5_finish(writer, run->options->force);
}

static void warn_of_idle_ranks(const Settings *settings) {
    int islands = settings->train.trajectories / settings->islands.size;
    if (comm_size() > islands)
        progress_note("%d of the %d ranks will idle, as there are only %d islands; raise "
                      "train.trajectories to use them",
                      comm_size() - islands, comm_size(), islands);
}

static Status prepare(Run *run, Training *training) {
    RunLoop *loop = &training->loop;
    TRY(policy_session_open(run, &training->session));
    TRY(output_choose_for_root(run, "h5", &loop->output));
    checkpoint_keep_method(run, loop->output);
    /* Recognising an existing output as a shorter form of this run needs the final settings, and
     * some defaults depend on the audit. */
    bool awaits_audit = defaults_need_audit(&run->settings);
    TRY(awaits_audit ? STATUS_OK
                     : checkpoint_claim_output(run, loop->output, true, &loop->earlier_iterations));
    TRY(placement_choose(run, policy_session_training_request(&training->session)));
    TRY(policy_session_audit(&training->session));
    policy_session_count_failures(&training->session);
    return awaits_audit
               ? checkpoint_claim_output(run, loop->output, true, &loop->earlier_iterations)
               : STATUS_OK;
}

static Status train(Training *training) {
    const Run *run = training->session.run;
    Memory memory = {.arena = run->arena, .backend = run->backend};
    PolicyKind kind = settings_trained_kind(&run->settings);
    if (kind == POLICY_LOOKAHEAD) {
        training->policy = policy_create(&memory, policy_session_spec(&training->session, kind));
        return STATUS_OK;
    }
    training->trainer = policy_session_trainer(&training->session, &memory, kind);
    training->policy = training->trainer->policy;
    warn_of_idle_ranks(&run->settings);
    return run_loop_run(run, &training->trainer->resumable, true, &training->loop);
}

static Status choose_and_evaluate(Training *training) {
    const PolicySession *session = &training->session;
    Run *run = session->run;
    Candidates *candidates = &training->candidates;
    *candidates = (Candidates){.winner = training->policy->spec.kind};
    if (run->settings.train.policy_kind >= POLICY_LOOKAHEAD) {
        TRY(selection_run(session, training->trainer ? training->policy : NULL,
                          training->loop.output, candidates));
        training->has_candidates = true;
    }
    if (run->settings.train.policy_kind == POLICY_STATIC) {
        const Policy *design = training->policy;
        TRY(fixed_design_refine(session, &design));
        *candidates = (Candidates){POLICY_STATIC, POLICY_STATIC, .fixed = design};
        training->has_candidates = true;
    }
    if (candidates->winner == POLICY_LOOKAHEAD)
        defaults_for_lookahead(&run->settings);
    return policy_session_evaluate(
        session, run->arena, policy_session_winner(session, training->policy, candidates),
        (EvaluationRequest){"evaluating", run->settings.evaluate.episodes, false},
        &training->evaluation);
}

static void report_training(Summary *summary, const Training *training) {
    const Settings *settings = &training->session.run->settings;
    const Trainer *trainer = training->trainer;
    double seconds = training->loop.seconds;
    int iterations = trainer->state.iteration;
    int resumed_from = (int)lround(training->loop.resumed_from * iterations);
    summary_number(summary, "iterations", iterations);
    summary_number(summary, "trajectories", settings->train.trajectories);
    summary_number(summary, "resumed_from", resumed_from);
    summary_number(summary, "training_seconds", seconds);
    summary_number(summary, "iterations_per_second", (iterations - resumed_from) / seconds);
    summary_number(summary, "reward", trainer_latest_reward(trainer));
    summary_text(summary, "method", train_method_names[settings->train.method]);
    if (settings->train.objective != GOAL_REWARD)
        summary_text(summary, "stage_reward", stage_reward_names[trainer->state.stage_reward]);
    summary_line(summary, "Trained for %d iterations in %.1f s.", iterations - resumed_from,
                 seconds);
}

Status command_train(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    Training training = {.loop = {.label = "training"}};
    TRY(run_open(arena, options, PREFER_PRIOR, &run));
    TRY(prepare(&run, &training));
    TRY(train(&training));
    Status status = choose_and_evaluate(&training);
    if (status == STATUS_BAD_INPUT || status == STATUS_STOPPED ||
        (status != STATUS_OK && !training.trainer))
        return status;

    /* Save the policy even if its evaluation failed, so that the training is not lost. */
    const char *path = training.loop.output;
    training.policy->support = observed_support_find(arena, &run.problem);
    MeterTotals timing = comm_meter_totals();
    TRY(comm_agree(comm_is_root() ? write_policy(&training, status == STATUS_OK, &timing)
                                  : STATUS_OK));
    checkpoint_remove(&run, path);
    selection_clean_up(&run, path);
    if (status != STATUS_OK) {
        error_replace(arena_printf(arena, "%s. Training had finished, and its policy is in %s",
                                   error_message(), path));
        return status;
    }

    if (training.trainer)
        report_training(summary, &training);
    selection_report(summary, &training.candidates);
    summary_text(summary, "policy.kind", policy_kind_names[training.candidates.winner]);
    if (training.candidates.winner == POLICY_STATIC)
        design_report(summary, run.model.action.elements,
                      candidates_fixed_design(&training.candidates, training.policy), path);
    evaluation_report_heading(summary, &run);
    evaluation_report_row(summary, &run, "policy", "policy", &training.evaluation);
    evaluation_report_accuracy(summary, &run, &training.evaluation);
    policy_session_report_failures(&training.session, summary);
    summary_finish(summary, run.backend, path);
    return STATUS_OK;
}
