/* The part of `check` for a run file with data. */
#include "session/commands/check_report.h"
#include "session/filter_requirements.h"
#include "session/inference_plans.h"
#include "smc/fit/conjugacy.h"

#include <string.h>

typedef union {
    FilterRunPlan filter_run;
    FitPlan fit;
    ScorePlan score;
} AnyPlan;

static Status plan_command(InferenceSession *session, int command, AnyPlan *plan) {
    static const MethodConstructor constructors[] = {create_filter_run, create_filter_run,
                                                     create_fit, create_score};
    TRY(command == 0   ? plan_filter(session, &plan->filter_run)
        : command == 1 ? plan_smooth(session, &plan->filter_run)
        : command == 2 ? plan_fit(session, &plan->fit)
                       : plan_score(session, &plan->score));
    return inference_session_create(session, constructors[command], plan, NULL);
}

/* A command's refusal fails the whole check if the run file has a section for that command. */
static Status check_commands(Summary *summary, const Run *run, const InferenceSession *audited) {
    static const char *const names[] = {"filter", "smooth", "fit", "score"};
    for (int command = 0; command < 4; command++) {
        InferenceSession session = {*run, .capabilities = audited->capabilities, .plan_only = true};
        session.run.backend = audited->run.backend;
        AnyPlan plan;
        Status status = plan_command(&session, command, &plan);
        TRY(tree_find(run->run_file, names[command]) ? status : STATUS_OK);
        TRY(report_support(summary, names[command], status));
        if (status != STATUS_OK)
            continue;
        summary_number(summary, arena_printf(run->arena, "methods.%s.memory_bytes", names[command]),
                       session.run.memory_bytes);
        summary_line(summary, "%-12s %s of working arrays on the first rank", "",
                     text_of_bytes(session.run.memory_bytes).text);
        TRY(compile_for_target(summary, &session.run));
    }
    return STATUS_OK;
}

/* For each requirement of a method, why the model does not meet it, or NULL if it does. */
typedef struct {
    const char *density, *linearisation, *linear, *exact, *transition_density, *path_density,
        *conjugate;
    const char *method[FILTER_METHODS];
} Refusals;

static Status save_refusal(const InferenceSession *session, Status status, const char **refusal) {
    if (status == STATUS_BAD_INPUT)
        *refusal = arena_printf(session->run.arena, "%s", error_message());
    return status == STATUS_BAD_INPUT ? STATUS_OK : status;
}

static Status gather_refusals(const InferenceSession *session, Refusals *refusals) {
    TRY(save_refusal(session, inference_session_require_density(session), &refusals->density));
    TRY(save_refusal(session, inference_session_require(session, NK_CANNOT_LINEARISE, NULL),
                     &refusals->linearisation));
    TRY(save_refusal(
        session,
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof),
        &refusals->linear));
    refusals->exact = refusals->density || !inference_session_has_latent_noise(session)
                          ? refusals->density
                          : refusals->linear;
    refusals->transition_density = refusals->density;
    TRY(refusals->transition_density
            ? STATUS_OK
            : save_refusal(session, inference_session_require(session, NK_CANNOT_SCORE_MOVES, NULL),
                           &refusals->transition_density));
    refusals->path_density = refusals->transition_density;
    TRY(refusals->path_density
            ? STATUS_OK
            : save_refusal(session,
                           inference_session_require(session, NK_CANNOT_VARY_PARAMETERS, NULL),
                           &refusals->path_density));
    refusals->conjugate = refusals->path_density;
    TRY(refusals->conjugate
            ? STATUS_OK
            : save_refusal(session, conjugacy_require_candidate(&session->run.problem),
                           &refusals->conjugate));
    for (FilterMethod method = FILTER_GUIDED; method < FILTER_METHODS; method++) {
        Status status = filter_method_require_structure(&session->run, method, "filter.method");
        TRY(save_refusal(session,
                         status == STATUS_OK ? filter_method_require_capabilities(session, method)
                                             : status,
                         &refusals->method[method]));
    }
    return STATUS_OK;
}

typedef struct {
    const char *name, *refusal;
} MethodSupport;

/* Records the methods that have this refusal, returns their names joined, and clears those
 * entries. */
static const char *group_by_refusal(Summary *summary, MethodSupport *methods, int count,
                                    const char *refusal) {
    const char *names = "";
    for (MethodSupport *method = methods; method < methods + count; method++) {
        if (!method->name ||
            strcmp(method->refusal ? method->refusal : "", refusal ? refusal : "") != 0)
            continue;
        record_support(summary, method->name, refusal);
        names = arena_printf(summary->arena, "%s%s%s", names, names[0] ? ", " : "", method->name);
        method->name = NULL;
    }
    return names;
}

static void report_choices(Summary *summary, const char *key, MethodSupport *methods, int count) {
    const char *supported = group_by_refusal(summary, methods, count, NULL);
    summary_line(summary, "\n%s\n  %-10s %s", key, "yes", supported[0] ? supported : "none");
    for (int i = 0; i < count; i++)
        if (methods[i].name)
            summary_line(summary, "  %-10s %s: %s", "no",
                         group_by_refusal(summary, methods, count, methods[i].refusal),
                         methods[i].refusal);
}

#define REPORT_CHOICES(summary, key, methods)                                                      \
    report_choices(summary, key, methods, (int)(sizeof(methods) / sizeof(MethodSupport)))

static Status check_methods(Summary *summary, const InferenceSession *session) {
    enum { BASIC_FILTERS = 3 };
    Refusals refusals = {0};
    TRY(gather_refusals(session, &refusals));
    MethodSupport filters[BASIC_FILTERS + FILTER_METHODS - FILTER_GUIDED] = {
        {"bootstrap", refusals.density},
        {"kalman", refusals.linear},
        {"ekf", refusals.linearisation}};
    for (int method = FILTER_GUIDED; method < FILTER_METHODS; method++)
        filters[BASIC_FILTERS + method - FILTER_GUIDED] =
            (MethodSupport){filter_names[method], refusals.method[method]};
    MethodSupport smoothers[] = {{"genealogy", refusals.density},
                                 {"fixed_lag", refusals.density},
                                 {"backward", refusals.transition_density},
                                 {"unbiased", refusals.transition_density},
                                 {"rts", refusals.linear},
                                 {"ieks", refusals.linearisation}};
    MethodSupport fits[] = {{"smc2", refusals.density},        {"ibis", refusals.exact},
                            {"tempered", refusals.exact},      {"nuts", refusals.exact},
                            {"pmmh", refusals.density},        {"pgas", refusals.path_density},
                            {"conjugate", refusals.conjugate}, {"if2", refusals.density},
                            {"em", refusals.path_density},     {"saem", refusals.path_density},
                            {"direct", refusals.exact}};
    MethodSupport scores[] = {{"finite_differences", refusals.density},
                              {"fisher", refusals.path_density},
                              {"iterated_filtering", refusals.density},
                              {"iterated_smoothing", refusals.density}};
    REPORT_CHOICES(summary, "filter.method", filters);
    REPORT_CHOICES(summary, "smooth.method", smoothers);
    REPORT_CHOICES(summary, "fit.method", fits);
    REPORT_CHOICES(summary, "score.method", scores);
    summary_line(summary, "%s", "");
    return STATUS_OK;
}

static Status audit_data(InferenceSession *session) {
    TRY(inference_session_bind(session, "fit", PREFER_BOTH, 0));
    TRY(filter_method_bind_linear(&session->run));
    TRY(inference_session_start(session, INFERENCE_ALL_KERNELS, NULL));
    return filter_method_is_ensemble((FilterMethod)session->run.settings.filter.method)
               ? STATUS_OK
               : inference_session_require_density(session);
}

Status check_data(Summary *summary, Run *run) {
    InferenceSession session = {.run = *run};
    Status status = audit_data(&session);
    /* A run file for episodes may name data that do not exist yet, so only report the failure. */
    if (status != STATUS_OK)
        return run_is_for_episodes(run) ? report_support(summary, "data", status) : status;
    inference_session_describe_data(&session, summary, 12);
    TRY(check_commands(summary, run, &session));
    TRY(check_methods(summary, &session));
    Library library;
    TRY(session.run.backend->hardware ? placement_cpu_kernels(&session.run, &library) : STATUS_OK);
    if (!run_is_for_episodes(run))
        report_vectorised(summary, &session.run);
    run->backend = session.run.backend;
    return STATUS_OK;
}
