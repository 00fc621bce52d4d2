/* The part of `check` for a run file with data. */
#include "driver/engine_needs.h"
#include "driver/study_plans.h"
#include "driver/verdicts.h"
#include "smc/infer/conjugate.h"

typedef union {
    TrackingPlan tracking;
    FitPlan fit;
    ScorePlan score;
} AnyPlan;

static Status plan_command(Study *study, int command, AnyPlan *plan) {
    static const Creator creators[] = {create_tracking, create_tracking, create_fit, create_score};
    TRY(command == 0   ? plan_filter(study, &plan->tracking)
        : command == 1 ? plan_smooth(study, &plan->tracking)
        : command == 2 ? plan_fit(study, &plan->fit)
                       : plan_score(study, &plan->score));
    return study_create(study, creators[command], plan, NULL);
}

/* A run file that has a command's section fails the check if that command would. */
static Status check_commands(Summary *summary, const Job *job, const Study *audited) {
    static const char *const names[] = {"filter", "smooth", "fit", "score"};
    for (int command = 0; command < 4; command++) {
        Study study = {*job, NULL, audited->findings, true};
        study.job.backend = audited->job.backend;
        AnyPlan plan;
        Status verdict = plan_command(&study, command, &plan);
        TRY(tree_find(job->run, names[command]) ? verdict : STATUS_OK);
        TRY(report_method(summary, names[command], verdict));
        if (verdict != STATUS_OK)
            continue;
        summary_number(summary, arena_print(job->arena, "methods.%s.memory_bytes", names[command]),
                       study.job.bytes);
        summary_line(summary, "%-12s %s of working arrays on the first rank", "",
                     text_of_bytes(study.job.bytes).text);
        TRY(compile_for_target(summary, &study.job));
    }
    return STATUS_OK;
}

/* The message of the verdict must still be the last. */
static Status report_methods(Summary *summary, const char *const *names, Status verdict) {
    TRY(report_method(summary, names[0], verdict));
    const char *key = arena_print(summary->arena, "methods.%s", names[0]);
    for (names++; *names; names++) {
        tree_put(summary->arena, summary->object, arena_print(summary->arena, "methods.%s", *names),
                 tree_find(summary->object, key));
        summary_line(summary, "%-12s %s", *names,
                     verdict == STATUS_OK ? "yes" : "no, for the same reason");
    }
    return STATUS_OK;
}

#define METHODS(...) ((const char *const[]){__VA_ARGS__, NULL})

static Status check_engines(Summary *summary, const Study *study) {
    for (Engine engine = ENGINE_GUIDED; engine < ENGINES; engine++) {
        Status verdict = engine_require_shape(&study->job, engine, "filter.method");
        TRY(report_method(summary, filter_names[engine],
                          verdict == STATUS_OK ? engine_require_findings(study, engine) : verdict));
    }
    return STATUS_OK;
}

static Status check_methods(Summary *summary, const Study *study) {
    Status verdict = study_require_density(study);
    TRY(report_method(summary, "bootstrap", verdict));
    TRY(report_methods(summary, METHODS("ekf", "ieks"),
                       study_require(study, NK_CANNOT_LINEARISE, NULL)));
    Status linear = findings_require_linear(study->inference, &study->findings);
    TRY(report_methods(summary, METHODS("kalman", "rts"), linear));
    TRY(report_methods(summary, METHODS("ibis", "tempered", "direct"),
                       verdict != STATUS_OK       ? study_require_density(study)
                       : study_hides_noise(study) ? linear
                                                  : STATUS_OK));
    verdict = verdict == STATUS_OK ? study_require(study, NK_CANNOT_SCORE_MOVES, NULL) : verdict;
    TRY(report_methods(summary, METHODS("backward", "unbiased"), verdict));
    verdict =
        verdict == STATUS_OK ? study_require(study, NK_CANNOT_MOVE_PARAMETERS, NULL) : verdict;
    TRY(report_methods(summary, METHODS("pgas", "em", "saem", "fisher"), verdict));
    TRY(report_method(summary, "conjugate",
                      verdict == STATUS_OK ? conjugacy_require_candidate(&study->job.problem)
                                           : verdict));
    return check_engines(summary, study);
}

static Status audit_data(Study *study) {
    TRY(study_bind(study, "fit", PREFER_BOTH, 0));
    TRY(engine_bind_linear(&study->job));
    TRY(study_start(study, STUDY_ALL_KERNELS, NULL));
    return engine_is_ensemble((Engine)study->job.settings.filter.method)
               ? STATUS_OK
               : study_require_density(study);
}

Status check_data(Summary *summary, Job *job) {
    Study study = {.job = *job};
    Status verdict = audit_data(&study);
    /* An experiment that is still being designed has no data yet. */
    if (verdict != STATUS_OK)
        return job_is_for_episodes(job) ? report_method(summary, "data", verdict) : verdict;
    summary_number(summary, "rows", record_data_rows(study.job.problem.record));
    summary_line(summary, "%-12s %d rows of %s", "data", record_data_rows(study.job.problem.record),
                 study.job.problem.record->path);
    TRY(check_commands(summary, job, &study));
    TRY(check_methods(summary, &study));
    Library library;
    TRY(study.job.backend->hardware ? placement_cpu_kernels(&study.job, &library) : STATUS_OK);
    if (!job_is_for_episodes(job))
        report_vectorised(summary, &study.job);
    job->backend = study.job.backend;
    return STATUS_OK;
}
