#include "comm/comm.h"
#include "driver/commands.h"
#include "driver/verdicts.h"
#include "session/modules.h"
#include "session/policy_session.h"
#include "session/summary.h"
#include "smc/decide/audit.h"

static void report_fields(Summary *summary, const char *key, Names names) {
    tree_put(summary->arena, summary->object, key, tree_names(summary->arena, names));
    if (names.count > 0)
        summary_line(summary, "%-12s %s", key, names_join(summary->arena, names));
}

static void report_model(Summary *summary, const Job *job) {
    const Model *model = &job->model;
    summary_text(summary, "model", model->source.path);
    summary_line(summary, "%-12s %s", "model", model->source.path);
    report_fields(summary, "parameters", model->params.elements);
    report_fields(summary, "unknowns", problem_unknown_names(job->arena, &job->problem));
    report_fields(summary, "state", model->state.elements);
    report_fields(summary, "observation", model->observation.elements);
    report_fields(summary, "action", model->action.elements);
    report_fields(summary, "input", model->input.elements);
}

/* Whether the model keeps to what C and C++ share. Only NVRTC can say. */
static void report_portability(Summary *summary, const Job *job) {
    const GpuModule *module = NULL;
    Status verdict = gpu_module_load(job->arena, &module);
    verdict = verdict == STATUS_OK ? module->vet(job->arena, &job->problem) : verdict;
    if (verdict == STATUS_FAILED)
        summary_number(summary, "portable", NAN);
    else
        summary_flag(summary, "portable", verdict == STATUS_OK);
    if (verdict != STATUS_OK)
        summary_text(summary, "portable_reason", arena_print(job->arena, "%s", error_reason()));
    const char *answer = verdict == STATUS_FAILED ? "not checked: " : "no: ";
    summary_line(summary, "%-12s %s%s", "on a GPU", verdict == STATUS_OK ? "yes" : answer,
                 verdict == STATUS_OK ? "" : error_reason());
}

static void reserve_audit(Memory *counter, const void *problem) {
    audit_reserve(counter, problem);
}

/* `simulate` fixes the parameters that have both a value and a prior, so its kernels may differ. */
static Status check_simulation(Summary *summary, Job *trained_job) {
    Job job = *trained_job;
    TRY(job_bind_episodes(&job, PREFER_VALUE));
    TRY(placement_choose(&job, (Demand){.reserve = reserve_audit,
                                        .context = &job.problem,
                                        .sections = (const char *const[]){"time", NULL},
                                        .quiet = true}));
    trained_job->backend = job.backend;
    TRY(compile_for_target(summary, &job));
    return report_method(summary, "simulate",
                         audit_simulation(job.backend, &job.problem, job.settings.seed));
}

static void report_training(Summary *summary, const Task *task) {
    const Job *job = task->job;
    const char *target = kernels_target_name(job->target);
    const char *objective = objective_names[job->settings.train.objective];
    const char *method = method_names[job->settings.train.method];
    summary_text(summary, "objective", objective);
    summary_text(summary, "method", method);
    summary_line(summary, "%-12s %s, by %s", "objective", objective, method);
    if (job->settings.train.objective != GOAL_REWARD) {
        summary_flag(summary, "gaussian", task->gaussian);
        summary_line(summary, "%-12s %s", "noise",
                     task->gaussian ? "normal, with a known sd" : "not normal with a known sd");
    }
    summary_text(summary, "target", target);
    /* With nothing hidden there are no particles to loop over. */
    if (job->problem.kernels != KERNELS_EPISODE)
        report_vectorised(summary, job);
    summary_number(summary, "memory_bytes", job->bytes);
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(job->bytes).text);
}

/* A run file that asks for training fails the check if the model does not admit it. */
static Status check_training(Summary *summary, Job *job) {
    Task task;
    Status verdict = task_open(job, &task);
    if (verdict == STATUS_OK) {
        TRY(placement_choose(job, task_training_demand(&task)));
        verdict = task_audit(&task);
    }
    if (verdict != STATUS_OK && (tree_find(job->run, "train") || tree_find(job->run, "evaluate")))
        return verdict;
    TRY(report_method(summary, "train", verdict));
    TRY(report_method(summary, "evaluate", verdict));
    if (verdict != STATUS_OK)
        return STATUS_OK;
    Library library;
    if (job->backend->hardware)
        TRY(placement_cpu_kernels(job, &library));
    report_training(summary, &task);
    return compile_for_target(summary, job);
}

static Status check_pde(Job *job) {
    const PdeModule *module = NULL;
    Summary summary = summary_start(job->arena);
    summary_text(&summary, "model", job->model.source.path);
    summary_line(&summary, "%-12s %s", "model", job->model.source.path);
    report_fields(&summary, "parameters", job->model.params.elements);
    report_fields(&summary, "fields", job->model.state.elements);
    TRY(pde_module_load(job->arena, &module));
    TRY(module->check(job, &summary));
    summary_print(&summary, job->options, job->backend, NULL);
    return STATUS_OK;
}

Status command_check(Arena *arena, const Options *options) {
    Job job;
    TRY(job_read(arena, options, &job));
    if (job.model.is_pde)
        return check_pde(&job);
    Job on_data = job;
    bool episodes = job_is_for_episodes(&job);
    Summary summary = summary_start(arena);
    job.problem.model = &job.model;
    TRY(episodes ? job_bind_episodes(&job, PREFER_PRIOR)
                 : bind_parameters(arena, job.run, &job.posterior, PREFER_PRIOR, &job.problem));
    report_model(&summary, &job);
    TRY(episodes ? check_simulation(&summary, &job) : STATUS_OK);
    TRY(episodes ? check_training(&summary, &job) : STATUS_OK);
    TRY(tree_find(job.run, "data") ? check_data(&summary, &on_data) : STATUS_OK);
    if (comm_is_root())
        report_portability(&summary, &job);
    if (options->target)
        summary_line(&summary, "%-12s built for %s", "cache", options->target);
    summary_print(&summary, options, episodes ? job.backend : on_data.backend, NULL);
    return STATUS_OK;
}
