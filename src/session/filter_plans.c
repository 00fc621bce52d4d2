/* The plans of `filter` and `smooth`. */
#include "session/filter_requirements.h"
#include "session/inference_plans.h"
#include "session/run_loop.h"
#include "session/step_check.h"
#include "smc/smooth/lag.h"

#include <string.h>

/* With MIN_ISLANDS_FOR_ERROR islands, one filter can estimate its own Monte Carlo error. */
enum { DEFAULT_REPLICATES = 8, MIN_ISLANDS_FOR_ERROR = 32, MAX_FILTERS = 1 << 24 };
enum {
    DEFAULT_INNER_PARTICLES = 16,
    DEFAULT_TWIST_ITERATIONS = 3,
    DEFAULT_TRANSPORT_ITERATIONS = 64,
    DEFAULT_LOCALISATION = 4,
    MAX_DEFAULT_MEMBERS = 4096
};
enum { UNBIASED_REPLICATES = 64, UNBIASED_PARTICLES = 64 };

/* The memory that a smoother's particle history may take, when the user gives no particle count. */
static const double DEFAULT_HISTORY_BYTES = 512e6;

static Status bind_filter_run(InferenceSession *session, const char *command, int forecast,
                              int resampling) {
    Run *run = &session->run;
    if (tree_find(run->run_file, arena_printf(run->arena, "%s.resampling", command)))
        run->settings.islands.resampling = resampling;
    TRY(inference_session_bind(session, command, PREFER_VALUE, forecast));
    TRY(inference_session_refuse_posterior(session));
    return inference_session_require_values(session);
}

/* Binds the coupled filter's second parameters: `parameters`, overridden by filter.against. */
static Status bind_against(const Run *run, const double **against) {
    const Tree *overrides = tree_find(run->run_file, "filter.against");
    if (!overrides || overrides->kind != TREE_MAP || overrides->count == 0)
        return BAD_INPUT(run_location(run, overrides ? "filter.against" : "filter.method"),
                         "coupled filters need a second set of parameters; give those that differ, "
                         "as in `against: {sigma: 0.2}` under `filter`");
    Tree *run_file = tree_new(run->arena, TREE_MAP, NULL);
    if (tree_find(run->run_file, "priors"))
        tree_put(run->arena, run_file, "priors", tree_find(run->run_file, "priors"));
    Tree *values = tree_new(run->arena, TREE_MAP, NULL);
    const Tree *base_values = tree_find(run->run_file, "parameters");
    for (const Tree *item = base_values ? base_values->first : NULL; item; item = item->next)
        tree_put(run->arena, values, item->key, item);
    for (const Tree *item = overrides->first; item; item = item->next) {
        if (names_find(run->model.params.fields, item->key) < 0 || item->kind == TREE_EMPTY)
            return BAD_INPUT(
                item->location, "'%s' must be a field of the model's PARAMS, with a value; %s",
                item->key, names_suggest(run->arena, run->model.params.fields, item->key));
        tree_put(run->arena, values, item->key, item);
    }
    tree_put(run->arena, run_file, "parameters", values);
    Problem other = {.model = &run->model};
    TRY(binding_read_parameters(run->arena, run_file, &run->posterior, PREFER_VALUE, &other));
    *against = other.parameters;
    return STATUS_OK;
}

static Status size_filters(InferenceSession *session, FilterRunPlan *plan) {
    Settings *settings = &session->run.settings;
    FilterMethod method = session->inference->method;
    FilterTraits traits = filter_traits[method];
    if (method == FILTER_ENKF)
        traits.default_particles = (int)fmin(
            fmax(traits.default_particles, 4 * problem_output_columns(&session->run.problem)),
            MAX_DEFAULT_MEMBERS);
    int particles =
        settings->filter.particles ? settings->filter.particles : traits.default_particles;
    int max_island_size =
        settings->islands.size ? settings->islands.size : traits.default_island_size;
    plan->islands = traits.default_island_size > 0
                        ? (int)ceil((double)particles / round_up_to_vector(max_island_size))
                        : 1;
    plan->size = round_up_to_vector((double)particles / plan->islands);
    bool needs_replicates = inference_is_noisy(session->inference) &&
                            plan->islands < MIN_ISLANDS_FOR_ERROR && method != FILTER_TRANSPORT;
    plan->replicates = filter_method_is_kalman(method) ? 1
                       : settings->filter.replicates   ? settings->filter.replicates
                       : needs_replicates              ? DEFAULT_REPLICATES
                                                       : 1;
    if ((double)plan->islands * plan->replicates > MAX_FILTERS)
        return BAD_INPUT(run_location(&session->run, "filter.particles"),
                         "there would be over %d islands; raise islands.size", MAX_FILTERS);
    settings->filter.particles = filter_method_is_kalman(method) ? 0 : plan->islands * plan->size;
    settings->filter.replicates = plan->replicates;
    settings->islands.size = plan->size;
    return STATUS_OK;
}

/* Default inflation and localisation for the ensemble Kalman filter. Sampling error shrinks the
 * ensemble's spread by about 1 / members at each time, and creates spurious correlations unless
 * there are many members per field. */
static void tune_ensemble(Settings *settings, const Problem *problem, FilterRunPlan *plan) {
    double members = settings->filter.particles;
    if (isnan(settings->filter.localisation))
        settings->filter.localisation =
            members < 2 * problem_output_columns(problem) ? DEFAULT_LOCALISATION : 0;
    if (isnan(settings->filter.inflation))
        settings->filter.inflation = 1 + (settings->filter.localisation > 0 ? 1 : 0.5) / members;
    plan->inflation = settings->filter.inflation;
    plan->localisation_radius = (int)ceil(settings->filter.localisation);
}

Status plan_bound_filter(InferenceSession *session, unsigned more_kernels, FilterRunPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    FilterMethod method = settings->filter.method != FILTER_EXACT
                              ? (FilterMethod)settings->filter.method
                          : tree_find(run->run_file, "filter.against") ? FILTER_COUPLED
                          : settings->filter.linear                    ? FILTER_RAO_BLACKWELL
                                                                       : FILTER_EXACT;
    unsigned kernels = filter_traits[method].kernel_groups;
    if (!tree_find(run->run_file, "islands.interaction"))
        settings->islands.interaction = INTERACTION_GLOBAL;
    *plan = (FilterRunPlan){
        SMOOTHING_NONE, .interaction = (Interaction)settings->islands.interaction,
        .levels = settings->filter.quantiles, .keeps_sample = settings->filter.keep_sample};
    TRY(method == FILTER_RAO_BLACKWELL ? filter_method_bind_linear(run) : STATUS_OK);
    TRY(method == FILTER_COUPLED ? bind_against(run, &plan->against) : STATUS_OK);
    TRY(filter_method_require_structure(run, method, "filter.method"));
    bool kalman = method == FILTER_EXACT && filter_method_defaults_to_kalman(session);
    TRY(inference_session_start(
        session, kernels | more_kernels | (kalman ? KERNELS_KALMAN : 0) | step_check_kernels(run),
        "filter.method"));
    TRY(filter_method_choose(session, (int)method, kalman ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Use filter.method ekf, which approximates, or bootstrap"));
    TRY(size_filters(session, plan));
    session->inference->base_args.strict = true;
    if (kernels & KERNELS_NESTED)
        session->inference->base_args.inner_particles = settings->filter.inner_particles =
            round_up_to_vector(settings->filter.inner_particles ? settings->filter.inner_particles
                                                                : DEFAULT_INNER_PARTICLES);
    if (settings->filter.iterations == 0)
        settings->filter.iterations = method == FILTER_TWISTED     ? DEFAULT_TWIST_ITERATIONS
                                      : method == FILTER_TRANSPORT ? DEFAULT_TRANSPORT_ITERATIONS
                                                                   : 0;
    plan->iterations = settings->filter.iterations;
    if (method == FILTER_ENKF)
        tune_ensemble(settings, &run->problem, plan);
    method = session->inference->method;
    settings->filter.method = (int)(method == FILTER_EXACT ? FILTER_BOOTSTRAP : method);
    settings->filter.resampling = settings->islands.resampling;
    return STATUS_OK;
}

Status plan_filter(InferenceSession *session, FilterRunPlan *plan) {
    const Settings *settings = &session->run.settings;
    TRY(bind_filter_run(session, "filter", settings->filter.forecast, settings->filter.resampling));
    return plan_bound_filter(session, 0, plan);
}

static void size_smoothers(const InferenceSession *session, Smoother method, FilterRunPlan *plan) {
    const Settings *settings = &session->run.settings;
    const Problem *problem = &session->run.problem;
    bool noisy = inference_is_noisy(session->inference);
    bool unbiased = method == SMOOTHER_UNBIASED;
    plan->replicates = filter_method_is_kalman(session->inference->method) ? 1
                       : settings->smooth.replicates ? settings->smooth.replicates
                       : unbiased                    ? UNBIASED_REPLICATES
                       : noisy                       ? DEFAULT_REPLICATES
                                                     : 1;
    double stored_times = fmin(problem->series->length,
                               method == SMOOTHER_FIXED_LAG ? settings->smooth.lag + 32 : INFINITY);
    double affordable =
        DEFAULT_HISTORY_BYTES / (stored_times * (problem->model->state.elements.count + 2) *
                                 sizeof(double) * plan->replicates);
    plan->size = round_up_to_vector(
        settings->smooth.particles ? settings->smooth.particles
        : unbiased
            ? UNBIASED_PARTICLES
            : floor(fmax(
                  fmin(affordable, noisy ? filter_traits[FILTER_BOOTSTRAP].default_particles : 256),
                  256)));
}

/* Chooses the smoother's lag for a model with no transition density, or falls back to the
 * genealogy. A resumed run keeps its earlier choice. */
static Status choose_lag(InferenceSession *session, Smoother *method) {
    Run *run = &session->run;
    int *lag = &run->settings.smooth.lag;
    const char *stored = run_loop_stored_setting(run, "smooth.lag");
    double stored_lag = 0;
    if (session->plan_only || tree_find(run->run_file, "smooth.lag"))
        return STATUS_OK;
    if (stored && text_to_number(stored, &stored_lag) && stored_lag >= 1 &&
        stored_lag <= MAX_TIME_POINTS) {
        const char *name = run_loop_stored_setting(run, "smooth.method");
        *lag = (int)stored_lag;
        *method = name && strcmp(name, "genealogy") == 0 ? SMOOTHER_GENEALOGY : *method;
        return STATUS_OK;
    }
    int particles = run->settings.smooth.particles;
    int chosen = *lag;
    TRY(lag_choose(session->inference,
                   particles ? particles : filter_traits[FILTER_BOOTSTRAP].default_particles,
                   &chosen));
    *lag = chosen > 0 ? chosen : *lag;
    *method = chosen > 0 ? *method : SMOOTHER_GENEALOGY;
    return STATUS_OK;
}

Status plan_smooth(InferenceSession *session, FilterRunPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    Smoother method = (Smoother)settings->smooth.method;
    bool kalman = method == SMOOTHER_RTS || method == SMOOTHER_IEKS;
    bool unbiased = method == SMOOTHER_UNBIASED;
    TRY(bind_filter_run(session, "smooth", settings->smooth.forecast, settings->smooth.resampling));
    bool linear = method == SMOOTHER_AUTO && filter_method_defaults_to_kalman(session);
    TRY(inference_session_start(session,
                                kalman
                                    ? KERNELS_KALMAN
                                    : KERNELS_BACKWARD | (unbiased ? KERNELS_UNBIASED : 0) |
                                          (linear ? KERNELS_KALMAN : 0) | step_check_kernels(run),
                                "smooth.method"));
    TRY(filter_method_choose(session,
                             !kalman                  ? FILTER_EXACT
                             : method == SMOOTHER_RTS ? FILTER_KALMAN
                                                      : FILTER_EKF,
                             linear ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Use smooth.method ieks, which approximates, or backward"));
    kalman = filter_method_is_kalman(session->inference->method);
    if (method == SMOOTHER_AUTO)
        method = kalman                                                       ? SMOOTHER_RTS
                 : !inference_is_noisy(session->inference)                    ? SMOOTHER_GENEALOGY
                 : inference_session_supports(session, NK_CANNOT_SCORE_MOVES) ? SMOOTHER_BACKWARD
                                                                              : SMOOTHER_FIXED_LAG;
    if (settings->smooth.method == SMOOTHER_AUTO && method == SMOOTHER_FIXED_LAG)
        TRY(choose_lag(session, &method));
    bool backward = method == SMOOTHER_BACKWARD || unbiased;
    TRY(backward ? inference_session_require(session, NK_CANNOT_SCORE_MOVES,
                                             "smooth.method fixed_lag and genealogy need none")
                 : STATUS_OK);
    TRY(backward || method == SMOOTHER_IEKS ? inference_session_split_substeps(session)
                                            : STATUS_OK);
    session->inference->base_args.strict = true;
    settings->smooth.quantiles.count *= !unbiased;
    *plan = (FilterRunPlan){unbiased                       ? SMOOTHING_UNBIASED
                            : method == SMOOTHER_FIXED_LAG ? SMOOTHING_FIXED_LAG
                                                           : SMOOTHING_FIXED_INTERVAL,
                            .islands = 1,
                            .lag = settings->smooth.lag,
                            .metropolis_steps = backward ? settings->smooth.moves : 0,
                            .max_passes = method == SMOOTHER_IEKS ? settings->smooth.iterations : 1,
                            .levels = settings->smooth.quantiles,
                            .iterations = settings->smooth.iterations};
    size_smoothers(session, method, plan);
    plan->paths = settings->smooth.replicates ? settings->smooth.replicates : DEFAULT_REPLICATES;
    settings->smooth.method = (int)method;
    settings->smooth.particles = kalman ? 0 : plan->size;
    settings->smooth.replicates = kalman ? plan->paths : plan->replicates;
    settings->smooth.resampling = settings->islands.resampling;
    return STATUS_OK;
}
