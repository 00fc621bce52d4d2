/* `check`: compiles and audits the model, and reports which commands and methods it supports. */
#include "comm/comm.h"
#include "session/commands/check_report.h"
#include "session/commands/commands.h"
#include "session/modules.h"
#include "session/policy_session.h"
#include "session/run_reader.h"
#include "smc/decide/audit.h"

static void report_fields(Summary *summary, const char *key, Names names) {
    tree_put(summary->arena, summary->json, key, tree_names(summary->arena, names));
    if (names.count > 0)
        summary_line(summary, "%-12s %s", key, names_join(summary->arena, names));
}

static void report_model(Summary *summary, const Run *run) {
    const Model *model = &run->model;
    report_fields(summary, "unknowns", problem_unknown_names(run->arena, &run->problem));
    report_fields(summary, "state", model->state.elements);
    report_fields(summary, "observation", model->observation.elements);
    report_fields(summary, "action", model->action.elements);
    report_fields(summary, "input", model->input.elements);
}

/* Reports whether the model keeps to the common subset of C and C++, by compiling it with NVRTC. */
static void report_portability(Summary *summary, const Run *run) {
    const GpuModule *module = NULL;
    Status status = gpu_module_load(run->arena, &module);
    status = status == STATUS_OK ? module->check_model(run->arena, &run->problem) : status;
    if (status == STATUS_FAILED)
        summary_number(summary, "portable", NAN);
    else
        summary_flag(summary, "portable", status == STATUS_OK);
    if (status != STATUS_OK)
        summary_text(summary, "portable_reason", arena_printf(run->arena, "%s", error_reason()));
    const char *answer = status == STATUS_FAILED ? "not checked: " : "no: ";
    summary_line(summary, "%-12s %s%s", "on a GPU", status == STATUS_OK ? "yes" : answer,
                 status == STATUS_OK ? "" : error_reason());
}

static void reserve_audit(Memory *counter, const void *problem) {
    audit_reserve(counter, problem);
}

/* `simulate` fixes the parameters that have both a value and a prior, and has its own kernels. */
static Status check_simulation(Summary *summary, Run *training) {
    Run run = *training;
    TRY(run_bind_episodes(&run, PREFER_VALUE));
    run.problem.kernels = KERNELS_EPISODE;
    TRY(placement_choose(&run, (ResourceRequest){.reserve = reserve_audit,
                                                 .context = &run.problem,
                                                 .sections = (const char *const[]){"time", NULL},
                                                 .quiet = true}));
    training->backend = run.backend;
    TRY(compile_for_target(summary, &run));
    return report_support(summary, "simulate",
                          audit_simulation(run.backend, &run.problem, run.settings.seed));
}

static void report_training(Summary *summary, const PolicySession *session) {
    const Run *run = session->run;
    const char *target = kernels_target_name(run->target);
    const char *objective = objective_names[run->settings.train.objective];
    const char *method = train_method_names[run->settings.train.method];
    summary_text(summary, "objective", objective);
    summary_text(summary, "method", method);
    summary_line(summary, "%-12s %s, by %s", "objective", objective, method);
    if (run->settings.train.objective != GOAL_REWARD) {
        summary_flag(summary, "gaussian", session->gaussian);
        summary_line(summary, "%-12s %s", "noise",
                     session->gaussian ? "normal, with a known sd" : "not normal with a known sd");
    }
    summary_text(summary, "target", target);
    /* With nothing hidden there are no particles to loop over. */
    if (run->problem.kernels != KERNELS_EPISODE)
        report_vectorised(summary, run);
    summary_number(summary, "memory_bytes", run->memory_bytes);
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(run->memory_bytes).text);
}

/* A refusal fails the whole check if the run file has a `train` or `evaluate` section. */
static Status check_training(Summary *summary, Run *run) {
    PolicySession session;
    Status status = policy_session_open(run, &session);
    if (status == STATUS_OK) {
        TRY(placement_choose(run, policy_session_training_request(&session)));
        status = policy_session_audit(&session);
    }
    if (status != STATUS_OK &&
        (settings_given(&run->settings, "train") || settings_given(&run->settings, "evaluate")))
        return status;
    TRY(report_support(summary, "train", status));
    TRY(report_support(summary, "evaluate", status));
    if (status != STATUS_OK)
        return STATUS_OK;
    Library library;
    if (run->backend->hardware)
        TRY(placement_cpu_kernels(run, &library));
    report_training(summary, &session);
    return compile_for_target(summary, run);
}

static Status check_pde(Run *run, Summary *summary) {
    const PdeModule *module = NULL;
    report_fields(summary, "fields", run->model.state.elements);
    TRY(pde_module_load(run->arena, &module));
    TRY(module->check(run, summary));
    summary_finish(summary, run->backend, NULL);
    return STATUS_OK;
}

Status command_check(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    TRY(run_read(arena, options, &run));
    summary_text(summary, "model", run.model.source.path);
    summary_line(summary, "%-12s %s", "model", run.model.source.path);
    report_fields(summary, "parameters", run.model.params.elements);
    if (run.model.is_pde)
        return check_pde(&run, summary);
    Run data_run = run;
    bool episodes = run_is_for_episodes(&run);
    run.problem.model = &run.model;
    TRY(episodes ? run_bind_episodes(&run, PREFER_PRIOR)
                 : binding_read_parameters(arena, run.run_file, &run.posterior, PREFER_PRIOR,
                                           &run.problem));
    report_model(summary, &run);
    TRY(episodes ? check_simulation(summary, &run) : STATUS_OK);
    TRY(episodes ? check_training(summary, &run) : STATUS_OK);
    TRY(settings_given(&run.settings, "data") ? check_data(summary, &data_run) : STATUS_OK);
    if (comm_is_root())
        report_portability(summary, &run);
    if (options->target)
        summary_line(summary, "%-12s built for %s", "cache", options->target);
    summary_finish(summary, episodes ? run.backend : data_run.backend, NULL);
    return STATUS_OK;
}
