/* The part of `check` for a run file with data. */
#include "driver/verdicts.h"
#include "session/filter_needs.h"
#include "session/inference_plans.h"
#include "smc/fit/conjugate.h"

#include <string.h>

typedef union {
    FilterRunPlan filter_run;
    FitPlan fit;
    ScorePlan score;
} AnyPlan;

static Status plan_command(InferenceSession *session, int command, AnyPlan *plan) {
    static const Creator creators[] = {create_tracking, create_tracking, create_fit, create_score};
    TRY(command == 0   ? plan_filter(session, &plan->filter_run)
        : command == 1 ? plan_smooth(session, &plan->filter_run)
        : command == 2 ? plan_fit(session, &plan->fit)
                       : plan_score(session, &plan->score));
    return inference_session_create(session, creators[command], plan, NULL);
}

/* A command's refusal fails the whole check if the run file has a section for that command. */
static Status check_commands(Summary *summary, const Run *run, const InferenceSession *audited) {
    static const char *const names[] = {"filter", "smooth", "fit", "score"};
    for (int command = 0; command < 4; command++) {
        InferenceSession session = {*run, .capabilities = audited->capabilities, .audited = true};
        session.run.backend = audited->run.backend;
        AnyPlan plan;
        Status verdict = plan_command(&session, command, &plan);
        TRY(tree_find(run->run_file, names[command]) ? verdict : STATUS_OK);
        TRY(report_method(summary, names[command], verdict));
        if (verdict != STATUS_OK)
            continue;
        summary_number(summary, arena_print(run->arena, "methods.%s.memory_bytes", names[command]),
                       session.run.bytes);
        summary_line(summary, "%-12s %s of working arrays on the first rank", "",
                     text_of_bytes(session.run.bytes).text);
        TRY(compile_for_target(summary, &session.run));
    }
    return STATUS_OK;
}

/* For each requirement of a method, why the model does not meet it, or NULL if it does. */
typedef struct {
    const char *density, *slopes, *linear, *exact, *moves, *paths, *conjugate;
    const char *method[FILTER_METHODS];
} Refusals;

static Status note_refusal(const InferenceSession *session, Status verdict, const char **refusal) {
    if (verdict == STATUS_BAD_INPUT)
        *refusal = arena_print(session->run.arena, "%s", error_message());
    return verdict == STATUS_BAD_INPUT ? STATUS_OK : verdict;
}

static Status gather_refusals(const InferenceSession *session, Refusals *no) {
    TRY(note_refusal(session, inference_session_require_density(session), &no->density));
    TRY(note_refusal(session, inference_session_require(session, NK_CANNOT_LINEARISE, NULL),
                     &no->slopes));
    TRY(note_refusal(
        session,
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof),
        &no->linear));
    no->exact = no->density || !inference_session_hides_noise(session) ? no->density : no->linear;
    no->moves = no->density;
    TRY(no->moves
            ? STATUS_OK
            : note_refusal(session, inference_session_require(session, NK_CANNOT_SCORE_MOVES, NULL),
                           &no->moves));
    no->paths = no->moves;
    TRY(no->paths
            ? STATUS_OK
            : note_refusal(session,
                           inference_session_require(session, NK_CANNOT_MOVE_PARAMETERS, NULL),
                           &no->paths));
    no->conjugate = no->paths;
    TRY(no->conjugate ? STATUS_OK
                      : note_refusal(session, conjugacy_require_candidate(&session->run.problem),
                                     &no->conjugate));
    for (FilterMethod engine = FILTER_GUIDED; engine < FILTER_METHODS; engine++) {
        Status verdict = filter_method_require_shape(&session->run, engine, "filter.method");
        TRY(note_refusal(session,
                         verdict == STATUS_OK ? filter_method_require_findings(session, engine)
                                              : verdict,
                         &no->method[engine]));
    }
    return STATUS_OK;
}

typedef struct {
    const char *name, *refusal;
} Method;

/* Records the methods that have this refusal, returns their names joined, and clears those
 * entries. */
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

static Status check_methods(Summary *summary, const InferenceSession *session) {
    enum { PLAIN_FILTERS = 3 };
    Refusals no = {0};
    TRY(gather_refusals(session, &no));
    Method filters[PLAIN_FILTERS + FILTER_METHODS - FILTER_GUIDED] = {
        {"bootstrap", no.density}, {"kalman", no.linear}, {"ekf", no.slopes}};
    for (int engine = FILTER_GUIDED; engine < FILTER_METHODS; engine++)
        filters[PLAIN_FILTERS + engine - FILTER_GUIDED] =
            (Method){filter_names[engine], no.method[engine]};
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
    Status verdict = audit_data(&session);
    /* A run file for episodes may name data that do not exist yet, so only report the failure. */
    if (verdict != STATUS_OK)
        return run_is_for_episodes(run) ? report_method(summary, "data", verdict) : verdict;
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
