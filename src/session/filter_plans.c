/* The plans of `filter` and `smooth`. */
#include "io/checkpoint.h"
#include "io/output.h"
#include "session/filter_requirements.h"
#include "session/inference_plans.h"
#include "session/step_check.h"
#include "smc/smooth/lag.h"
#include "smc/smooth/smoothers.h"

/* With MIN_ISLANDS_FOR_ERROR islands, one filter can estimate its own Monte Carlo error. */
enum { DEFAULT_REPLICATES = 8, MIN_ISLANDS_FOR_ERROR = 32, MAX_FILTERS = 1 << 24 };

/* The memory that a smoother's particle history may take, when the user gives no particle count. */
static const double DEFAULT_HISTORY_BYTES = 512e6;

static Status bind_filter_run(InferenceSession *session, const char *command, int forecast,
                              int resampling) {
    Run *run = &session->run;
    if (settings_given(&run->settings, arena_printf(run->arena, "%s.resampling", command)))
        run->settings.islands.resampling = resampling;
    TRY(inference_session_bind(session, command, PREFER_VALUE, forecast));
    TRY(inference_session_refuse_posterior(session));
    return inference_session_require_values(session);
}

/* Binds the coupled filter's second parameters: `parameters`, overridden by filter.against. */
static Status bind_against(const Run *run, const double **against) {
    const Tree *overrides = run->settings.filter.against;
    if (!overrides || overrides->kind != TREE_MAP || overrides->count == 0)
        return BAD_INPUT(run_location(run, overrides ? "filter.against" : "filter.method"),
                         "coupled filters need a second set of parameters; give those that differ, "
                         "as in `against: {sigma: 0.2}` under `filter`");
    Problem other = {.model = &run->model};
    TRY(binding_read_overridden(run->arena, run->run_file, overrides, &run->posterior, &other));
    *against = other.parameters;
    return STATUS_OK;
}

static Status size_filters(InferenceSession *session, FilterRunPlan *plan) {
    Settings *settings = &session->run.settings;
    const FilterMethod *method = session->inference->method;
    int particles = settings->filter.particles  ? settings->filter.particles
                    : method->default_particles ? method->default_particles(&session->run.problem)
                                                : method->defaults.particles;
    int max_island_size =
        settings->islands.size ? settings->islands.size : method->defaults.island_size;
    plan->islands = method->defaults.island_size > 0
                        ? (int)ceil((double)particles / round_up_to_vector(max_island_size))
                        : 1;
    plan->size = round_up_to_vector((double)particles / plan->islands);
    bool needs_replicates = inference_is_noisy(session->inference) &&
                            plan->islands < MIN_ISLANDS_FOR_ERROR &&
                            method->likelihood != LIKELIHOOD_ABSENT;
    plan->replicates = method->kind == FILTER_KALMAN ? 1
                       : settings->filter.replicates ? settings->filter.replicates
                       : needs_replicates            ? DEFAULT_REPLICATES
                                                     : 1;
    if ((double)plan->islands * plan->replicates > MAX_FILTERS)
        return BAD_INPUT(run_location(&session->run, "filter.particles"),
                         "there would be over %d islands; raise islands.size", MAX_FILTERS);
    settings->filter.particles = method->kind == FILTER_KALMAN ? 0 : plan->islands * plan->size;
    settings->filter.replicates = plan->replicates;
    settings->islands.size = plan->size;
    return STATUS_OK;
}

/* The settings that only some filters take. */
static void complete_options(InferenceSession *session, FilterRunPlan *plan) {
    const FilterMethod *method = session->inference->method;
    __typeof__(session->run.settings.filter) *filter = &session->run.settings.filter;
    if (method->defaults.inner_particles)
        session->inference->base_args.options.nested.inner_particles = filter->inner_particles =
            round_up_to_vector(filter->inner_particles ? filter->inner_particles
                                                       : method->defaults.inner_particles);
    plan->iterations = filter->iterations =
        filter->iterations ? filter->iterations : method->defaults.iterations;
    if (!method->tune)
        return;
    method->tune(&session->run.problem, filter->particles, &filter->inflation,
                 &filter->localisation);
    plan->inflation = filter->inflation;
    plan->localisation_radius = (int)ceil(filter->localisation);
}

static void *create_filter_run(Memory *memory, Inference *inference, const void *plan) {
    return filter_run_create(memory, inference, *(const FilterRunPlan *)plan);
}

Status plan_bound_filter(InferenceSession *session, unsigned more_kernels, FilterRunPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    const FilterMethod *method = settings->filter.method
                                     ? filter_method_named(settings->filter.method)
                                 : settings->filter.against ? &filter_coupled
                                 : settings->filter.linear  ? &filter_marginal
                                                            : NULL;
    if (!settings_given(&run->settings, "islands.interaction"))
        settings->islands.interaction = INTERACTION_GLOBAL;
    *plan = (FilterRunPlan){
        SMOOTHING_NONE, .interaction = (Interaction)settings->islands.interaction,
        .levels = settings->filter.quantiles, .keeps_sample = settings->filter.keep_sample};
    if (method) {
        TRY(method->needs_linear_fields ? filter_method_bind_linear(run) : STATUS_OK);
        TRY(method->needs_against ? bind_against(run, &plan->against) : STATUS_OK);
        TRY(filter_method_require_structure(run, method, "filter.method"));
    }
    bool kalman = !method && filter_method_defaults_to_kalman(session);
    unsigned kernels = method ? method->kernel_groups : kalman ? KERNELS_KALMAN : 0;
    TRY(inference_session_start(session, kernels | more_kernels | step_check_kernels(run),
                                "filter.method"));
    TRY(filter_method_choose(session, method, kalman ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Use filter.method ekf, which approximates, or bootstrap"));
    TRY(size_filters(session, plan));
    complete_options(session, plan);
    session->inference->base_args.strict = true;
    method = session->inference->method;
    settings->filter.method =
        method->kind == FILTER_NOISELESS ? filter_bootstrap.name : method->name;
    settings->filter.resampling = settings->islands.resampling;
    session->planned =
        (PlannedMethod){create_filter_run, plan, workload_of_filter_run(session->inference, *plan)};
    return STATUS_OK;
}

Status plan_filter(InferenceSession *session, FilterRunPlan *plan) {
    const Settings *settings = &session->run.settings;
    TRY(bind_filter_run(session, "filter", settings->filter.forecast, settings->filter.resampling));
    return plan_bound_filter(session, 0, plan);
}

static void size_smoothers(const InferenceSession *session, const Smoother *method,
                           FilterRunPlan *plan) {
    const Settings *settings = &session->run.settings;
    const Problem *problem = &session->run.problem;
    bool noisy = inference_is_noisy(session->inference);
    plan->replicates = session->inference->method->kind == FILTER_KALMAN ? 1
                       : settings->smooth.replicates ? settings->smooth.replicates
                       : method->defaults.replicates ? method->defaults.replicates
                       : noisy                       ? DEFAULT_REPLICATES
                                                     : 1;
    double stored_times =
        fmin(problem->series->length,
             method->smoothing == SMOOTHING_FIXED_LAG ? settings->smooth.lag + 32 : INFINITY);
    double affordable =
        DEFAULT_HISTORY_BYTES / (stored_times * (problem->model->state.elements.count + 2) *
                                 sizeof(double) * plan->replicates);
    plan->size = round_up_to_vector(
        settings->smooth.particles ? settings->smooth.particles
        : method->defaults.particles
            ? method->defaults.particles
            : floor(
                  fmax(fmin(affordable, noisy ? filter_bootstrap.defaults.particles : 256), 256)));
}

/* Chooses the smoother's lag for a model with no transition density, or falls back to the
 * genealogy. A resumed run keeps its earlier choice. */
static Status choose_lag(InferenceSession *session, const Smoother **method) {
    Run *run = &session->run;
    int *lag = &run->settings.smooth.lag;
    if (session->plan_only || settings_given(&run->settings, "smooth.lag"))
        return STATUS_OK;
    const Tree *stored =
        checkpoint_settings(run, output_path(run->arena, run->options, run->run_path, "h5"));
    const char *text = stored ? tree_text(stored, "smooth.lag") : NULL;
    double stored_lag = 0;
    if (text && text_to_number(text, &stored_lag) && stored_lag >= 1 &&
        stored_lag <= MAX_TIME_POINTS) {
        const Smoother *earlier = smoother_named(tree_text(stored, "smooth.method"));
        *lag = (int)stored_lag;
        *method = earlier == &smoother_genealogy ? earlier : *method;
        return STATUS_OK;
    }
    int particles = run->settings.smooth.particles;
    int chosen = *lag;
    TRY(lag_choose(session->inference, particles ? particles : filter_bootstrap.defaults.particles,
                   &chosen));
    *lag = chosen > 0 ? chosen : *lag;
    *method = chosen > 0 ? *method : &smoother_genealogy;
    return STATUS_OK;
}

static Status choose_smoother(InferenceSession *session, const Smoother **method) {
    *method = session->inference->method->kind == FILTER_KALMAN            ? &smoother_rts
              : !inference_is_noisy(session->inference)                    ? &smoother_genealogy
              : inference_session_supports(session, NK_CANNOT_SCORE_MOVES) ? &smoother_backward
                                                                           : &smoother_fixed_lag;
    return (*method)->smoothing == SMOOTHING_FIXED_LAG ? choose_lag(session, method) : STATUS_OK;
}

Status plan_smooth(InferenceSession *session, FilterRunPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    const Smoother *method = smoother_named(settings->smooth.method);
    TRY(bind_filter_run(session, "smooth", settings->smooth.forecast, settings->smooth.resampling));
    bool linear = !method && filter_method_defaults_to_kalman(session);
    unsigned kernels =
        method ? method->kernel_groups : KERNELS_BACKWARD | (linear ? KERNELS_KALMAN : 0);
    TRY(inference_session_start(session, kernels | step_check_kernels(run), "smooth.method"));
    TRY(filter_method_choose(session, method ? method->filter : NULL,
                             linear ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Use smooth.method ieks, which approximates, or backward"));
    TRY(method ? STATUS_OK : choose_smoother(session, &method));
    TRY(inference_session_require_all(session, method->needs, true));
    TRY(method->single_transitions ? inference_session_split_substeps(session) : STATUS_OK);
    session->inference->base_args.strict = true;
    settings->smooth.quantiles.count *= method->smoothing != SMOOTHING_UNBIASED;
    *plan =
        (FilterRunPlan){method->smoothing,
                        .islands = 1,
                        .lag = settings->smooth.lag,
                        .metropolis_steps = method->samples_backward ? settings->smooth.moves : 0,
                        .max_passes = method->relinearises ? settings->smooth.iterations : 1,
                        .levels = settings->smooth.quantiles,
                        .iterations = settings->smooth.iterations,
                        .attach = method->attach};
    bool kalman = session->inference->method->kind == FILTER_KALMAN;
    size_smoothers(session, method, plan);
    plan->paths = settings->smooth.replicates ? settings->smooth.replicates : DEFAULT_REPLICATES;
    settings->smooth.method = method->name;
    settings->smooth.particles = kalman ? 0 : plan->size;
    settings->smooth.replicates = kalman ? plan->paths : plan->replicates;
    settings->smooth.resampling = settings->islands.resampling;
    session->planned =
        (PlannedMethod){create_filter_run, plan, workload_of_filter_run(session->inference, *plan)};
    return STATUS_OK;
}
