/* The part of `check` for a run file with data. */
#include "driver/verdicts.h"
#include "session/filter_needs.h"
#include "session/inference_plans.h"
#include "smc/fit/conjugate.h"

#include <string.h>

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
        Study study = {*job, .findings = audited->findings, .audited = true};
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

/* Why the model does not meet each need of some methods, or NULL if it does. */
typedef struct {
    const char *density, *slopes, *linear, *exact, *moves, *paths, *conjugate;
    const char *engine[ENGINES];
} Refusals;

static Status note_refusal(const Study *study, Status verdict, const char **refusal) {
    if (verdict == STATUS_BAD_INPUT)
        *refusal = arena_print(study->job.arena, "%s", error_message());
    return verdict == STATUS_BAD_INPUT ? STATUS_OK : verdict;
}

static Status gather_refusals(const Study *study, Refusals *no) {
    TRY(note_refusal(study, study_require_density(study), &no->density));
    TRY(note_refusal(study, study_require(study, NK_CANNOT_LINEARISE, NULL), &no->slopes));
    TRY(note_refusal(study,
                     findings_require_linear(study->inference, &study->findings, &study->proof),
                     &no->linear));
    no->exact = no->density || !study_hides_noise(study) ? no->density : no->linear;
    no->moves = no->density;
    TRY(no->moves
            ? STATUS_OK
            : note_refusal(study, study_require(study, NK_CANNOT_SCORE_MOVES, NULL), &no->moves));
    no->paths = no->moves;
    TRY(no->paths ? STATUS_OK
                  : note_refusal(study, study_require(study, NK_CANNOT_MOVE_PARAMETERS, NULL),
                                 &no->paths));
    no->conjugate = no->paths;
    TRY(no->conjugate ? STATUS_OK
                      : note_refusal(study, conjugacy_require_candidate(&study->job.problem),
                                     &no->conjugate));
    for (Engine engine = ENGINE_GUIDED; engine < ENGINES; engine++) {
        Status verdict = engine_require_shape(&study->job, engine, "filter.method");
        TRY(note_refusal(study,
                         verdict == STATUS_OK ? engine_require_findings(study, engine) : verdict,
                         &no->engine[engine]));
    }
    return STATUS_OK;
}

typedef struct {
    const char *name, *refusal;
} Method;

/* Joins the names of the methods that have this refusal, and crosses them off. */
static const char *take_alike(Summary *summary, Method *methods, int count, const char *refusal) {
    const char *names = "";
    for (Method *method = methods; method < methods + count; method++) {
        if (!method->name ||
            strcmp(method->refusal ? method->refusal : "", refusal ? refusal : "") != 0)
            continue;
        record_method(summary, method->name, refusal);
        names = arena_print(summary->arena, "%s%s%s", names, names[0] ? ", " : "", method->name);
        method->name = NULL;
    }
    return names;
}

static void report_choices(Summary *summary, const char *key, Method *methods, int count) {
    const char *admitted = take_alike(summary, methods, count, NULL);
    summary_line(summary, "\n%s\n  %-10s %s", key, "yes", admitted[0] ? admitted : "none");
    for (int i = 0; i < count; i++)
        if (methods[i].name)
            summary_line(summary, "  %-10s %s: %s", "no",
                         take_alike(summary, methods, count, methods[i].refusal),
                         methods[i].refusal);
}

#define REPORT_CHOICES(summary, key, methods)                                                      \
    report_choices(summary, key, methods, (int)(sizeof(methods) / sizeof(Method)))

static Status check_methods(Summary *summary, const Study *study) {
    enum { PLAIN_FILTERS = 3 };
    Refusals no = {0};
    TRY(gather_refusals(study, &no));
    Method filters[PLAIN_FILTERS + ENGINES - ENGINE_GUIDED] = {
        {"bootstrap", no.density}, {"kalman", no.linear}, {"ekf", no.slopes}};
    for (int engine = ENGINE_GUIDED; engine < ENGINES; engine++)
        filters[PLAIN_FILTERS + engine - ENGINE_GUIDED] =
            (Method){filter_names[engine], no.engine[engine]};
    Method smoothers[] = {{"genealogy", no.density}, {"fixed_lag", no.density},
                          {"backward", no.moves},    {"unbiased", no.moves},
                          {"rts", no.linear},        {"ieks", no.slopes}};
    Method fits[] = {{"smc2", no.density},        {"ibis", no.exact},   {"tempered", no.exact},
                     {"nuts", no.exact},          {"pmmh", no.density}, {"pgas", no.paths},
                     {"conjugate", no.conjugate}, {"if2", no.density},  {"em", no.paths},
                     {"saem", no.paths},          {"direct", no.exact}};
    Method scores[] = {{"finite_differences", no.density},
                       {"fisher", no.paths},
                       {"iterated_filtering", no.density},
                       {"iterated_smoothing", no.density}};
    REPORT_CHOICES(summary, "filter.method", filters);
    REPORT_CHOICES(summary, "smooth.method", smoothers);
    REPORT_CHOICES(summary, "fit.method", fits);
    REPORT_CHOICES(summary, "score.method", scores);
    summary_line(summary, "%s", "");
    return STATUS_OK;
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
    study_describe_data(&study, summary, 12);
    TRY(check_commands(summary, job, &study));
    TRY(check_methods(summary, &study));
    Library library;
    TRY(study.job.backend->hardware ? placement_cpu_kernels(&study.job, &library) : STATUS_OK);
    if (!job_is_for_episodes(job))
        report_vectorised(summary, &study.job);
    job->backend = study.job.backend;
    return STATUS_OK;
}
