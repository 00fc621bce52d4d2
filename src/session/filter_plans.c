/* The plans of `filter` and `smooth`. */
#include "session/filter_needs.h"
#include "session/inference_plans.h"
#include "session/run_loop.h"
#include "session/step_check.h"
#include "smc/smooth/lag.h"

#include <string.h>

/* One filter's error can be told from this many islands. */
enum { USUAL_REPLICATES = 8, TELLING_ISLANDS = 32, MOST_SWARMS = 1 << 24 };
enum {
    USUAL_INNER = 16,
    USUAL_LESSONS = 3,
    USUAL_TRAINING = 64,
    USUAL_RADIUS = 4,
    MOST_USUAL_MEMBERS = 4096
};
enum { UNBIASED_REPLICATES = 64, UNBIASED_PARTICLES = 64 };

/* What a smoother's history may take by default. */
static const double HISTORY_BYTES = 512e6;

static Status bind_tracking(Study *study, const char *command, int forecast, int resampling) {
    Job *job = &study->job;
    if (tree_find(job->run, arena_print(job->arena, "%s.resampling", command)))
        job->settings.islands.resampling = resampling;
    TRY(study_bind(study, command, PREFER_VALUE, forecast));
    TRY(study_refuse_posterior(study));
    return study_require_values(study);
}

/* The run file's parameters, but for those under filter.against. */
static Status bind_against(const Job *job, const double **against) {
    const Tree *changes = tree_find(job->run, "filter.against");
    if (!changes || changes->kind != TREE_MAP || changes->count == 0)
        return BAD_INPUT(job_place(job, changes ? "filter.against" : "filter.method"),
                         "coupled filters need a second set of parameters; give those that differ, "
                         "as in `against: {sigma: 0.2}` under `filter`");
    Tree *run = tree_new(job->arena, TREE_MAP, NULL);
    if (tree_find(job->run, "priors"))
        tree_put(job->arena, run, "priors", tree_find(job->run, "priors"));
    Tree *values = tree_new(job->arena, TREE_MAP, NULL);
    const Tree *usual = tree_find(job->run, "parameters");
    for (const Tree *item = usual ? usual->first : NULL; item; item = item->next)
        tree_put(job->arena, values, item->key, item);
    for (const Tree *item = changes->first; item; item = item->next) {
        if (names_find(job->model.params.fields, item->key) < 0 || item->kind == TREE_EMPTY)
            return BAD_INPUT(
                item->place, "'%s' must be a field of the model's PARAMS, with a value; %s",
                item->key, names_suggest(job->arena, job->model.params.fields, item->key));
        tree_put(job->arena, values, item->key, item);
    }
    tree_put(job->arena, run, "parameters", values);
    Problem other = {.model = &job->model};
    TRY(bind_parameters(job->arena, run, &job->posterior, PREFER_VALUE, &other));
    *against = other.parameters;
    return STATUS_OK;
}

static Status size_filters(Study *study, TrackingPlan *plan) {
    Settings *settings = &study->job.settings;
    Engine engine = study->inference->engine;
    EngineTraits traits = engine_traits[engine];
    if (engine == ENGINE_ENKF)
        traits.particles = (int)fmin(
            fmax(traits.particles, 4 * problem_columns(&study->job.problem)), MOST_USUAL_MEMBERS);
    int particles = settings->filter.particles ? settings->filter.particles : traits.particles;
    int most = settings->islands.size ? settings->islands.size : traits.island;
    plan->islands = traits.island > 0 ? (int)ceil((double)particles / whole_vectors(most)) : 1;
    plan->size = whole_vectors((double)particles / plan->islands);
    bool several = inference_is_noisy(study->inference) && plan->islands < TELLING_ISLANDS &&
                   engine != ENGINE_TRANSPORT;
    plan->replicates = engine_is_kalman(engine)      ? 1
                       : settings->filter.replicates ? settings->filter.replicates
                       : several                     ? USUAL_REPLICATES
                                                     : 1;
    if ((double)plan->islands * plan->replicates > MOST_SWARMS)
        return BAD_INPUT(job_place(&study->job, "filter.particles"),
                         "there would be over %d islands; raise islands.size", MOST_SWARMS);
    settings->filter.particles = engine_is_kalman(engine) ? 0 : plan->islands * plan->size;
    settings->filter.replicates = plan->replicates;
    settings->islands.size = plan->size;
    return STATUS_OK;
}

/* An ensemble's sampling error shrinks its spread by about 1 / members at each row, and links
 * fields that have nothing to do with each other unless it has many members for each. */
static void tune_ensemble(Settings *settings, const Problem *problem, TrackingPlan *plan) {
    double members = settings->filter.particles;
    if (isnan(settings->filter.localisation))
        settings->filter.localisation = members < 2 * problem_columns(problem) ? USUAL_RADIUS : 0;
    if (isnan(settings->filter.inflation))
        settings->filter.inflation = 1 + (settings->filter.localisation > 0 ? 1 : 0.5) / members;
    plan->inflation = settings->filter.inflation;
    plan->radius = (int)ceil(settings->filter.localisation);
}

Status plan_filter(Study *study, TrackingPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    Engine engine = settings->filter.method != ENGINE_EXACT ? (Engine)settings->filter.method
                    : tree_find(job->run, "filter.against") ? ENGINE_COUPLED
                    : settings->filter.linear               ? ENGINE_MARGINAL
                                                            : ENGINE_EXACT;
    unsigned kernels = engine_traits[engine].kernels;
    if (!tree_find(job->run, "islands.interaction"))
        settings->islands.interaction = INTERACTION_GLOBAL;
    *plan = (TrackingPlan){LOOK_FILTERED, .interaction = (Interaction)settings->islands.interaction,
                           .levels = settings->filter.quantiles,
                           .keeps_sample = settings->filter.keep_sample};
    TRY(bind_tracking(study, "filter", settings->filter.forecast, settings->filter.resampling));
    TRY(engine == ENGINE_MARGINAL ? engine_bind_linear(job) : STATUS_OK);
    TRY(engine == ENGINE_COUPLED ? bind_against(job, &plan->against) : STATUS_OK);
    TRY(engine_require_shape(job, engine, "filter.method"));
    bool kalman = engine == ENGINE_EXACT && engine_defaults_to_kalman(study);
    TRY(study_start(study, kernels | (kalman ? KERNELS_KALMAN : 0) | step_check_kernels(job),
                    "filter.method"));
    TRY(engine_choose(study, (int)engine, kalman ? KALMAN_IF_PROVED : KALMAN_NEVER,
                      "Use filter.method ekf, which approximates, or bootstrap"));
    TRY(size_filters(study, plan));
    study->inference->common.strict = true;
    if (kernels & KERNELS_NESTED)
        study->inference->common.inner = settings->filter.inner_particles = whole_vectors(
            settings->filter.inner_particles ? settings->filter.inner_particles : USUAL_INNER);
    if (settings->filter.iterations == 0)
        settings->filter.iterations = engine == ENGINE_TWISTED     ? USUAL_LESSONS
                                      : engine == ENGINE_TRANSPORT ? USUAL_TRAINING
                                                                   : 0;
    plan->iterations = settings->filter.iterations;
    if (engine == ENGINE_ENKF)
        tune_ensemble(settings, &job->problem, plan);
    engine = study->inference->engine;
    settings->filter.method = (int)(engine == ENGINE_EXACT ? ENGINE_BOOTSTRAP : engine);
    settings->filter.resampling = settings->islands.resampling;
    return STATUS_OK;
}

static void size_smoothers(const Study *study, Smoother method, TrackingPlan *plan) {
    const Settings *settings = &study->job.settings;
    const Problem *problem = &study->job.problem;
    bool noisy = inference_is_noisy(study->inference);
    bool unbiased = method == SMOOTHER_UNBIASED;
    plan->replicates = engine_is_kalman(study->inference->engine) ? 1
                       : settings->smooth.replicates              ? settings->smooth.replicates
                       : unbiased                                 ? UNBIASED_REPLICATES
                       : noisy                                    ? USUAL_REPLICATES
                                                                  : 1;
    double depth = fmin(problem->record->rows,
                        method == SMOOTHER_FIXED_LAG ? settings->smooth.lag + 32 : INFINITY);
    double affordable = HISTORY_BYTES / (depth * (problem->model->state.elements.count + 2) *
                                         sizeof(double) * plan->replicates);
    plan->size = whole_vectors(
        settings->smooth.particles ? settings->smooth.particles
        : unbiased
            ? UNBIASED_PARTICLES
            : floor(fmax(fmin(affordable, noisy ? engine_traits[ENGINE_BOOTSTRAP].particles : 256),
                         256)));
}

/* For a model whose moves have no density. An unfinished run keeps the choice that it made. */
static Status choose_lag(Study *study, Smoother *method) {
    Job *job = &study->job;
    int *lag = &job->settings.smooth.lag;
    const char *stored = course_stored_setting(job, "smooth.lag");
    double number = 0;
    if (study->audited || tree_find(job->run, "smooth.lag"))
        return STATUS_OK;
    if (stored && text_to_number(stored, &number) && number >= 1 && number <= RECORD_MOST_ROWS) {
        const char *name = course_stored_setting(job, "smooth.method");
        *lag = (int)number;
        *method = name && strcmp(name, "genealogy") == 0 ? SMOOTHER_GENEALOGY : *method;
        return STATUS_OK;
    }
    int particles = job->settings.smooth.particles;
    int chosen = *lag;
    TRY(lag_choose(study->inference,
                   particles ? particles : engine_traits[ENGINE_BOOTSTRAP].particles, &chosen));
    *lag = chosen > 0 ? chosen : *lag;
    *method = chosen > 0 ? *method : SMOOTHER_GENEALOGY;
    return STATUS_OK;
}

Status plan_smooth(Study *study, TrackingPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    Smoother method = (Smoother)settings->smooth.method;
    bool kalman = method == SMOOTHER_RTS || method == SMOOTHER_IEKS;
    bool unbiased = method == SMOOTHER_UNBIASED;
    TRY(bind_tracking(study, "smooth", settings->smooth.forecast, settings->smooth.resampling));
    bool linear = method == SMOOTHER_AUTO && engine_defaults_to_kalman(study);
    TRY(study_start(study,
                    kalman ? KERNELS_KALMAN
                           : KERNELS_RETRACING | (unbiased ? KERNELS_UNBIASED : 0) |
                                 (linear ? KERNELS_KALMAN : 0) | step_check_kernels(job),
                    "smooth.method"));
    TRY(engine_choose(study,
                      !kalman                  ? ENGINE_EXACT
                      : method == SMOOTHER_RTS ? ENGINE_KALMAN
                                               : ENGINE_EKF,
                      linear ? KALMAN_IF_PROVED : KALMAN_NEVER,
                      "Use smooth.method ieks, which approximates, or backward"));
    kalman = engine_is_kalman(study->inference->engine);
    if (method == SMOOTHER_AUTO)
        method = kalman                                       ? SMOOTHER_RTS
                 : !inference_is_noisy(study->inference)      ? SMOOTHER_GENEALOGY
                 : study_admits(study, NK_CANNOT_SCORE_MOVES) ? SMOOTHER_BACKWARD
                                                              : SMOOTHER_FIXED_LAG;
    if (settings->smooth.method == SMOOTHER_AUTO && method == SMOOTHER_FIXED_LAG)
        TRY(choose_lag(study, &method));
    bool backward = method == SMOOTHER_BACKWARD || unbiased;
    TRY(backward ? study_require(study, NK_CANNOT_SCORE_MOVES,
                                 "smooth.method fixed_lag and genealogy need none")
                 : STATUS_OK);
    TRY(backward || method == SMOOTHER_IEKS ? study_split_moves(study) : STATUS_OK);
    study->inference->common.strict = true;
    settings->smooth.quantiles.count *= !unbiased;
    *plan = (TrackingPlan){unbiased                       ? LOOK_UNBIASED
                           : method == SMOOTHER_FIXED_LAG ? LOOK_LAGGED
                                                          : LOOK_WHOLE,
                           .islands = 1,
                           .lag = settings->smooth.lag,
                           .moves = backward ? settings->smooth.moves : 0,
                           .passes = method == SMOOTHER_IEKS ? settings->smooth.iterations : 1,
                           .levels = settings->smooth.quantiles,
                           .iterations = settings->smooth.iterations};
    size_smoothers(study, method, plan);
    plan->paths = settings->smooth.replicates ? settings->smooth.replicates : USUAL_REPLICATES;
    settings->smooth.method = (int)method;
    settings->smooth.particles = kalman ? 0 : plan->size;
    settings->smooth.replicates = kalman ? plan->paths : plan->replicates;
    settings->smooth.resampling = settings->islands.resampling;
    return STATUS_OK;
}
