#include "driver/study_plans.h"

#include "model/law.h"

/* One filter's error can be told from this many islands. */
enum {
    USUAL_PARTICLES = 10000,
    USUAL_REPLICATES = 8,
    USUAL_ISLAND = 2048,
    TELLING_ISLANDS = 32,
    MOST_SWARMS = 1 << 24
};

/* What a smoother's history may take by default. */
static const double HISTORY_BYTES = 512e6;

static Status require_values(const Job *job) {
    const Problem *problem = &job->problem;
    for (int i = 0; i < problem->unknowns; i++)
        if (isnan(problem->parameters[problem->unknown_place[i]]))
            return BAD_INPUT(
                job_place(job, tree_find(job->run, "parameters") ? "parameters" : "priors"),
                "`%s` needs a value for '%s'; add one under `parameters`. `nestor fit` can find it",
                job->command, job->model.params.elements.name[problem->unknown_place[i]]);
    return STATUS_OK;
}

static Status start_tracking(Study *study, const char *command, int forecast, int resampling,
                             unsigned kernels) {
    Job *job = &study->job;
    if (tree_find(job->run, arena_print(job->arena, "%s.resampling", command)))
        job->settings.islands.resampling = resampling;
    TRY(study_bind(study, command, PREFER_VALUE, forecast));
    TRY(require_values(job));
    return study_start(study, kernels);
}

Status plan_filter(Study *study, TrackingPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    bool kalman = settings->filter.method == ENGINE_KALMAN || settings->filter.method == ENGINE_EKF;
    TRY(start_tracking(study, "filter", settings->filter.forecast, settings->filter.resampling,
                       kalman ? KERNELS_KALMAN : 0));
    TRY(study_choose_engine(study, settings->filter.method, false,
                            "Use filter.method ekf, which approximates, or bootstrap"));
    study->inference->common.strict = true;
    bool noisy = inference_is_noisy(study->inference);
    /* Without hidden noise the particles are all alike, and serve only to draw outcomes. */
    int particles = settings->filter.particles ? settings->filter.particles
                    : noisy                    ? USUAL_PARTICLES
                                               : USUAL_ISLAND / 2;
    int most = settings->islands.size ? settings->islands.size : USUAL_ISLAND;
    int islands = kalman ? 1 : (int)ceil((double)particles / whole_vectors(most));
    int replicates = kalman                               ? 1
                     : settings->filter.replicates        ? settings->filter.replicates
                     : noisy && islands < TELLING_ISLANDS ? USUAL_REPLICATES
                                                          : 1;
    if ((double)islands * replicates > MOST_SWARMS)
        return BAD_INPUT(job_place(job, "filter.particles"),
                         "there would be over %d islands; raise islands.size", MOST_SWARMS);
    if (!tree_find(job->run, "islands.interaction"))
        settings->islands.interaction = INTERACTION_GLOBAL;
    *plan = (TrackingPlan){LOOK_FILTERED,
                           replicates,
                           islands,
                           whole_vectors((double)particles / islands),
                           (Interaction)settings->islands.interaction,
                           .levels = settings->filter.quantiles};
    settings->filter.method = kalman ? settings->filter.method : ENGINE_BOOTSTRAP;
    settings->filter.particles = kalman ? 0 : islands * plan->size;
    settings->filter.replicates = replicates;
    settings->filter.resampling = settings->islands.resampling;
    settings->islands.size = plan->size;
    return STATUS_OK;
}

Status plan_smooth(Study *study, TrackingPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    Smoother method = (Smoother)settings->smooth.method;
    bool kalman = method == SMOOTHER_RTS || method == SMOOTHER_IEKS;
    TRY(start_tracking(study, "smooth", settings->smooth.forecast, settings->smooth.resampling,
                       kalman ? KERNELS_KALMAN : KERNELS_RETRACING));
    TRY(study_choose_engine(study,
                            !kalman                  ? ENGINE_EXACT
                            : method == SMOOTHER_RTS ? ENGINE_KALMAN
                                                     : ENGINE_EKF,
                            false, "Use smooth.method ieks, which approximates, or backward"));
    bool noisy = inference_is_noisy(study->inference);
    if (method == SMOOTHER_AUTO)
        method = !noisy                                       ? SMOOTHER_GENEALOGY
                 : study_admits(study, NK_CANNOT_SCORE_MOVES) ? SMOOTHER_BACKWARD
                                                              : SMOOTHER_FIXED_LAG;
    TRY(method == SMOOTHER_BACKWARD
            ? study_require(study, NK_CANNOT_SCORE_MOVES,
                            "smooth.method fixed_lag and genealogy need none")
            : STATUS_OK);
    TRY(method == SMOOTHER_BACKWARD || kalman ? study_split_moves(study) : STATUS_OK);
    study->inference->common.strict = true;
    int replicates = kalman                        ? 1
                     : settings->smooth.replicates ? settings->smooth.replicates
                     : noisy                       ? USUAL_REPLICATES
                                                   : 1;
    double depth = fmin(job->problem.record->rows,
                        method == SMOOTHER_FIXED_LAG ? settings->smooth.lag + 32 : INFINITY);
    double affordable = HISTORY_BYTES / (depth * (job->model.state.elements.count + 2) *
                                         sizeof(double) * replicates);
    int particles = settings->smooth.particles
                        ? settings->smooth.particles
                        : (int)fmax(fmin(affordable, noisy ? USUAL_PARTICLES : 256), 256);
    *plan = (TrackingPlan){method == SMOOTHER_FIXED_LAG ? LOOK_LAGGED : LOOK_WHOLE,
                           replicates,
                           1,
                           whole_vectors(particles),
                           INTERACTION_NONE,
                           settings->smooth.lag,
                           method == SMOOTHER_BACKWARD ? settings->smooth.moves : 0,
                           method == SMOOTHER_IEKS ? settings->smooth.iterations : 1,
                           settings->smooth.quantiles};
    settings->smooth.method = (int)method;
    settings->smooth.particles = kalman ? 0 : plan->size;
    settings->smooth.replicates = replicates;
    settings->smooth.resampling = settings->islands.resampling;
    return STATUS_OK;
}

static Status check_unknowns(const Job *job, bool maximises) {
    const Problem *problem = &job->problem;
    if (problem->unknowns == 0 && (maximises || !tree_find(job->run, "fit")))
        return BAD_INPUT(job_place(job, "priors"),
                         "every parameter is known, so there is nothing to fit; give the unknown "
                         "ones a prior under `priors`%s",
                         maximises ? ". A maximiser uses it only for its bounds and its starts"
                                   : "");
    for (int i = 0; i < problem->unknowns; i++) {
        const char *name = job->model.params.elements.name[problem->unknown_place[i]];
        double value = problem->parameters[problem->unknown_place[i]];
        NestorLaw prior = problem->prior[i];
        if (!isnan(value) && !isfinite(nk_unconstrain(prior, value)))
            return BAD_INPUT(job_place(job, "parameters"),
                             "the fit would start at %s = %s, which is not inside its prior, %s; "
                             "change it, or leave it out",
                             name, text_of_number(value).text, law_text(job->arena, prior));
        if (maximises && nk_is_count(prior))
            return BAD_INPUT(job_place(job, "priors"),
                             "'%s' is a count, so it has no slope to climb; use fit.method smc2, "
                             "or give it a value and no prior",
                             name);
    }
    return STATUS_OK;
}

static Status require_path_density(Study *study, const char *advice) {
    TRY(study_require(study, NK_CANNOT_SCORE_MOVES, advice));
    TRY(study_require(study, NK_CANNOT_MOVE_PARAMETERS, advice));
    return study_split_moves(study);
}

static Status require_exact(const Study *study, FitMethod method) {
    const Job *job = &study->job;
    if (!inference_is_noisy(study->inference))
        return STATUS_OK;
    return BAD_INPUT(
        job_place(job, "fit.method"), "%s needs a likelihood with no noise in it, and %s; use %s%s",
        fit_method_names[method],
        job->settings.fit.filter == ENGINE_BOOTSTRAP
            ? "fit.filter is bootstrap"
            : "this model hides a random state that is not linear and normal",
        method == FIT_IBIS ? "smc2" : "if2",
        study_admits(study, NK_CANNOT_LINEARISE) ? ", or set fit.filter to ekf, which approximates"
                                                 : "");
}

Status plan_fit(Study *study, FitPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    FitMethod method = (FitMethod)settings->fit.method;
    bool exact = method == FIT_IBIS || method == FIT_DIRECT;
    TRY(study_bind(study, "fit", PREFER_BOTH,
                   fit_is_bayesian(method) ? settings->fit.forecast : 0));
    TRY(check_unknowns(job, !fit_is_bayesian(method)));
    TRY(study_start(study, STUDY_ALL_KERNELS));
    TRY(study_choose_engine(study, settings->fit.filter, exact,
                            "Set fit.filter to ekf, which approximates, or leave it out"));
    TRY(exact ? require_exact(study, method) : STATUS_OK);
    int *chains = fit_is_chain(method)                     ? &settings->fit.chains
                  : method == FIT_EM || method == FIT_SAEM ? &settings->fit.replicates
                                                           : &settings->fit.starts;
    *plan = (FitPlan){method,
                      settings->fit.particles,
                      settings->fit.inner_particles,
                      settings->fit.iterations,
                      settings->fit.warmup,
                      *chains,
                      settings->fit.langevin,
                      (GibbsSweep)settings->fit.sweep,
                      isnan(settings->fit.paths) ? -1 : (int)settings->fit.paths};
    if (fit_scores_paths(*plan, study->inference->engine))
        TRY(require_path_density(
            study, fit_is_bayesian(method)
                       ? "fit.method smc2 would work, as would pmmh with a random walk"
                       : "fit.method if2 would work"));
    *plan = fit_complete_plan(*plan, study->inference);
    settings->fit.particles = plan->particles;
    settings->fit.iterations = plan->iterations;
    settings->fit.paths = plan->paths;
    *chains = plan->chains;
    return STATUS_OK;
}

/* The score is for the parameters with priors, or else for all, and in their own units. */
static Status unknowns_in_own_units(Job *job) {
    Problem *problem = &job->problem;
    int elements = job->model.params.elements.count;
    TRY(require_values(job));
    if (elements == 0 || (problem->unknowns == 0 && elements > PROBLEM_MOST_UNKNOWNS))
        return BAD_INPUT(job_place(job, "priors"),
                         "a score is for 1 to %d parameters; declare them with PARAMS(...), and "
                         "give priors to those that it is wanted for",
                         PROBLEM_MOST_UNKNOWNS);
    for (int i = 0; problem->unknowns == 0 && i < elements; i++)
        problem->unknown_place[i] = i;
    problem->unknowns = problem->unknowns ? problem->unknowns : elements;
    problem->joint.count = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_place[i]];
        problem->prior[i] = nestor_law_normal(value, value == 0 ? 0.1 : 0.1 * fabs(value));
    }
    return STATUS_OK;
}

Status plan_score(Study *study, ScorePlan *plan) {
    Settings *settings = &study->job.settings;
    ScoreMethod method = (ScoreMethod)settings->score.method;
    TRY(study_bind(study, "score", PREFER_BOTH, 0));
    TRY(unknowns_in_own_units(&study->job));
    TRY(study_start(study, STUDY_ALL_KERNELS));
    TRY(study_choose_engine(study, settings->score.filter, method >= SCORE_FINITE_DIFFERENCES,
                            "Set score.filter to ekf, which approximates, or leave it out"));
    bool dense = study_admits(study, NK_CANNOT_SCORE_MOVES) &&
                 study_admits(study, NK_CANNOT_MOVE_PARAMETERS);
    if (method == SCORE_METHODS)
        method =
            inference_is_noisy(study->inference) && dense ? SCORE_FISHER : SCORE_FINITE_DIFFERENCES;
    TRY(method == SCORE_FISHER
            ? require_path_density(
                  study, "The other methods of `score`, such as finite_differences, would work")
            : STATUS_OK);
    *plan = score_complete_plan((ScorePlan){method, settings->score.particles,
                                            settings->score.replicates, settings->score.lag},
                                study->inference);
    settings->score.method = (int)method;
    settings->score.particles = plan->particles;
    settings->score.replicates = plan->replicates;
    return STATUS_OK;
}

void *create_tracking(Memory *memory, Inference *inference, const void *plan) {
    return tracking_create(memory, inference, *(const TrackingPlan *)plan);
}

void *create_fit(Memory *memory, Inference *inference, const void *plan) {
    return fit_create(memory, inference, *(const FitPlan *)plan);
}

void *create_score(Memory *memory, Inference *inference, const void *plan) {
    return score_create(memory, inference, *(const ScorePlan *)plan);
}
