/* The part of `check` for a run file with data. */
#include "session/commands/check_report.h"
#include "session/filter_requirements.h"
#include "session/inference_plans.h"
#include "smc/smooth/smoothers.h"

#include <string.h>

typedef union {
    FilterRunPlan filter_run;
    FitPlan fit;
    ScorePlan score;
} AnyPlan;

static Status plan_command(InferenceSession *session, int command, AnyPlan *plan) {
    TRY(command == 0   ? plan_filter(session, &plan->filter_run)
        : command == 1 ? plan_smooth(session, &plan->filter_run)
        : command == 2 ? plan_fit(session, &plan->fit)
                       : plan_score(session, &plan->score));
    return inference_session_create(session, NULL);
}

/* A command's refusal fails the whole check if the run file has a section for that command. */
static Status check_commands(Summary *summary, const Run *run, const InferenceSession *audited) {
    static const char *const names[] = {"filter", "smooth", "fit", "score"};
    for (int command = 0; command < 4; command++) {
        InferenceSession session = {*run, .capabilities = audited->capabilities, .plan_only = true};
        session.run.backend = audited->run.backend;
        AnyPlan plan;
        Status status = plan_command(&session, command, &plan);
        TRY(settings_given(&run->settings, names[command]) ? status : STATUS_OK);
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

/* Each of these checks what one method needs of the model, but for linearity, which may take a run
 * of the Kalman filter. It sets *linear if the method needs that too. */
typedef Status (*MethodCheck)(const InferenceSession *session, const char *name, bool *linear);

/* A Kalman filter's refusal has no advice, so that it is listed with those of the same cause. */
static Status check_filter(const InferenceSession *session, const char *name, bool *linear) {
    const FilterMethod *method = filter_method_named(name);
    *linear = method->needs_linear_model;
    TRY(filter_method_require_structure(&session->run, method, "filter.method"));
    return filter_method_require_capabilities(session, method, method->kind != FILTER_KALMAN);
}

static Status check_smoother(const InferenceSession *session, const char *name, bool *linear) {
    const Smoother *method = smoother_named(name);
    TRY(check_filter(session, (method->filter ? method->filter : &filter_bootstrap)->name, linear));
    return inference_session_require_all(session, method->needs, false);
}

static Status check_fit(const InferenceSession *session, const char *name, bool *linear) {
    const FitMethod *method = fit_method_named(name);
    *linear =
        method->needs & FIT_NEEDS_EXACT_LIKELIHOOD && inference_session_has_latent_noise(session);
    TRY(inference_session_require_density(session));
    if (method->needs & FIT_NEEDS_PATH_DENSITY)
        TRY(inference_session_require_path_density(session, NULL));
    return method->require ? method->require(&session->run.problem) : STATUS_OK;
}

static Status check_score(const InferenceSession *session, const char *name, bool *linear) {
    *linear = false;
    TRY(inference_session_require_density(session));
    return score_method_named(name)->needs_path_density
               ? inference_session_require_path_density(session, NULL)
               : STATUS_OK;
}

static Status save_refusal(Arena *arena, Status status, const char **refusal) {
    if (status == STATUS_BAD_INPUT)
        *refusal = arena_printf(arena, "%s", error_message());
    return status == STATUS_BAD_INPUT ? STATUS_OK : status;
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

static bool is_method_on_data(const char *choice) {
    const FitMethod *fit = fit_method_named(choice);
    return fit ? fit->create != NULL : strcmp(choice, "auto") != 0;
}

static Status check_methods(Summary *summary, const InferenceSession *session) {
    static const struct {
        const char *key;
        const char *const *choices;
        MethodCheck check;
    } keys[] = {{"filter.method", filter_names, check_filter},
                {"smooth.method", smoother_names, check_smoother},
                {"fit.method", fit_method_names, check_fit},
                {"score.method", score_method_names, check_score}};
    Arena *arena = session->run.arena;
    const char *nonlinear = NULL;
    TRY(save_refusal(
        arena,
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof),
        &nonlinear));
    for (size_t key = 0; key < sizeof keys / sizeof *keys; key++) {
        Names choices = names_until_null(keys[key].choices);
        MethodSupport *methods = ARENA_NEW(arena, MethodSupport, choices.count);
        for (int i = 0; i < choices.count; i++) {
            if (!is_method_on_data(choices.name[i]))
                continue;
            bool linear = false;
            Status status = keys[key].check(session, choices.name[i], &linear);
            methods[i] = (MethodSupport){choices.name[i], linear ? nonlinear : NULL};
            TRY(save_refusal(arena, status, &methods[i].refusal));
        }
        report_choices(summary, keys[key].key, methods, choices.count);
    }
    summary_line(summary, "%s", "");
    return STATUS_OK;
}

static Status audit_data(InferenceSession *session) {
    TRY(inference_session_bind(session, "fit", PREFER_BOTH, 0));
    TRY(filter_method_bind_linear(&session->run));
    TRY(inference_session_start(session, INFERENCE_ALL_KERNELS, NULL));
    const FilterMethod *filter = filter_method_named(session->run.settings.filter.method);
    return filter && filter->kind == FILTER_ENSEMBLE ? STATUS_OK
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
