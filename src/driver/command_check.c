#include "comm/comm.h"
#include "driver/commands.h"
#include "driver/design_job.h"
#include "smc/decide/audit.h"

static const char *const SIZES[] = {"time", "train", "islands", "evaluate", NULL};

/* Builds the kernels for another CPU, only to leave them in the cache. */
static Status fill_cache(const Job *job, const Problem *problem) {
    Target target = TARGET_BASELINE;
    Build build;
    if (!cache_folder(job->arena))
        return BAD_INPUT(NOWHERE,
                         "there is no cache to fill; set NESTOR_CACHE to a folder that only "
                         "you can write to");
    TRY(kernels_target_of(job->arena, job->options->target, &target));
    Recipe recipe = kernels_recipe(job->arena, problem, target);
    return cache_build(job->arena, &recipe, &build);
}

static Status compile_for_target(const Job *job, const Problem *problem) {
    return comm_agree(job->options->target && comm_is_root() ? fill_cache(job, problem)
                                                             : STATUS_OK);
}

static void report_fields(Summary *summary, const char *key, Names names) {
    tree_put(summary->arena, summary->object, key, tree_names(summary->arena, names));
    if (names.count > 0)
        summary_line(summary, "%-12s %s", key, names_join(summary->arena, names));
}

static void report_model(Summary *summary, const Job *job) {
    const Model *model = &job->model;
    const char **unknowns = ARENA_NEW(job->arena, const char *, job->problem.unknowns);
    for (int i = 0; i < job->problem.unknowns; i++)
        unknowns[i] = model->params.elements.name[job->problem.unknown_place[i]];
    summary_text(summary, "model", model->source.path);
    summary_line(summary, "%-12s %s", "model", model->source.path);
    report_fields(summary, "parameters", model->params.elements);
    report_fields(summary, "unknowns", (Names){job->problem.unknowns, unknowns});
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

/* `simulate` fixes the parameters that have both a value and a prior, so its kernels may differ. */
static Status check_simulation(Summary *summary, const Job *design_job) {
    Job job = *design_job;
    TRY(bind_problem(job.arena, job.run, &job.settings, PREFER_VALUE, &job.problem));
    Memory counter = job_counter(&job);
    audit_reserve(&counter, &job.problem);
    TRY(job_check_memory(&job, comm_is_root() ? counter.bytes : 0,
                         (const char *const[]){"time", NULL}));
    TRY(job_compile(&job));
    TRY(compile_for_target(&job, &job.problem));
    return report_method(summary, "simulate",
                         audit_simulation(job.backend, &job.problem, job.settings.seed));
}

static void report_design(Summary *summary, const DesignJob *design, double bytes) {
    const Job *job = design->job;
    const char *target = kernels_target_name(job->target);
    summary_flag(summary, "gaussian", design->gaussian);
    summary_flag(summary, "vectorised", job->vectorised);
    summary_text(summary, "target", target);
    summary_number(summary, "memory_bytes", bytes);
    summary_line(summary, "%-12s %s", "noise",
                 design->gaussian ? "normal, with a known sd" : "not normal with a known sd");
    summary_line(summary, "%-12s %s, for %s%s", "vectorised", job->vectorised ? "yes" : "no",
                 target, job->vectorised ? "" : " (see \"Speed\" in docs/models.md)");
    summary_line(summary, "%-12s %s of working arrays on the first rank", "memory",
                 text_of_bytes(bytes).text);
}

/* A run file that asks for design fails the check if the model does not admit it. */
static Status check_design(Summary *summary, Job *job) {
    DesignJob design;
    double bytes = 0;
    Status verdict = design_open(job, &design);
    if (verdict == STATUS_OK) {
        bytes = design_training_bytes(&design, (PolicyKind)job->settings.train.policy_kind);
        TRY(job_check_memory(job, bytes, SIZES));
        verdict = design_prepare(&design);
    }
    if (verdict != STATUS_OK && (tree_find(job->run, "train") || tree_find(job->run, "evaluate")))
        return verdict;
    TRY(report_method(summary, "train", verdict));
    TRY(report_method(summary, "evaluate", verdict));
    if (verdict != STATUS_OK)
        return STATUS_OK;
    report_design(summary, &design, bytes);
    return compile_for_target(job, &job->problem);
}

Status command_check(Arena *arena, const Options *options) {
    Job job;
    TRY(job_open(arena, options, PREFER_PRIOR, &job));
    Summary summary = summary_start(arena);
    report_model(&summary, &job);
    TRY(check_simulation(&summary, &job));
    TRY(check_design(&summary, &job));
    if (options->target)
        summary_line(&summary, "%-12s built for %s", "cache", options->target);
    summary_print(&summary, options, job.backend, NULL);
    return STATUS_OK;
}
