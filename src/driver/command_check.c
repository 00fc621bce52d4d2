#include "comm/comm.h"
#include "driver/commands.h"
#include "driver/gpu_module.h"
#include "driver/summary.h"
#include "driver/task.h"
#include "smc/decide/audit.h"

#include <stdlib.h>
#include <string.h>

static Status build_for_gpu(const Job *job, Build *build) {
    const char *digits = job->options->target + strlen("sm_");
    size_t length = strspn(digits, "0123456789");
    if (length < 2 || length > 3 || digits[length])
        return BAD_INPUT(NOWHERE, "there is no GPU architecture '%s'; write it as sm_80 or sm_90",
                         job->options->target);
    const GpuModule *module = NULL;
    TRY(gpu_module_load(job->arena, &module));
    return module->compile(job->arena, &job->problem, (int)strtol(digits, NULL, 10), build);
}

/* Builds the kernels for other hardware, only to leave them in the cache. */
static Status fill_cache(Summary *summary, const Job *job) {
    Target target = TARGET_BASELINE;
    Build build;
    if (!cache_folder(job->arena))
        return BAD_INPUT(NOWHERE,
                         "there is no cache to fill; set NESTOR_CACHE to a folder that only "
                         "you can write to");
    if (starts_with(job->options->target, "sm_")) {
        TRY(build_for_gpu(job, &build));
        summary_number(summary, "spilled_bytes", build.spilled < 0 ? NAN : (double)build.spilled);
        return STATUS_OK;
    }
    TRY(kernels_target_of(job->arena, job->options->target, &target));
    Recipe recipe = kernels_recipe(job->arena, &job->problem, target);
    return cache_build(job->arena, &recipe, &build);
}

static Status compile_for_target(Summary *summary, const Job *job) {
    return comm_agree(job->options->target && comm_is_root() ? fill_cache(summary, job)
                                                             : STATUS_OK);
}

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
}

/* A refusal is a finding. Any other failure is passed on. */
static Status report_method(Summary *summary, const char *method, Status verdict) {
    if (verdict != STATUS_OK && verdict != STATUS_BAD_INPUT)
        return verdict;
    Arena *arena = summary->arena;
    summary_flag(summary, arena_print(arena, "methods.%s.admitted", method), verdict == STATUS_OK);
    if (verdict != STATUS_OK)
        summary_text(summary, arena_print(arena, "methods.%s.reason", method),
                     arena_print(arena, "%s", error_message()));
    summary_line(summary, "%-12s %s%s", method, verdict == STATUS_OK ? "yes" : "no: ",
                 verdict == STATUS_OK ? "" : error_message());
    return STATUS_OK;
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
    if (job->problem.kernels) {
        summary_flag(summary, "vectorised", job->vectorised);
        summary_line(summary, "%-12s %s, for %s%s", "vectorised", job->vectorised ? "yes" : "no",
                     target, job->vectorised ? "" : " (see \"Speed\" in docs/models.md)");
    }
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

Status command_check(Arena *arena, const Options *options) {
    Job job;
    TRY(job_open(arena, options, PREFER_PRIOR, &job));
    Summary summary = summary_start(arena);
    report_model(&summary, &job);
    TRY(check_simulation(&summary, &job));
    TRY(check_training(&summary, &job));
    if (comm_is_root())
        report_portability(&summary, &job);
    if (options->target)
        summary_line(&summary, "%-12s built for %s", "cache", options->target);
    summary_print(&summary, options, job.backend, NULL);
    return STATUS_OK;
}
