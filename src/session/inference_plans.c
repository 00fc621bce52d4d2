#include "session/inference_plans.h"

#include "io/hdf5/used_data.h"
#include "model/distribution.h"
#include "session/filter_needs.h"
#include "smc/fit/conjugate.h"

#include <string.h>

static const char *default_sampler(const Job *job) {
    return fit_method_names[job->model.is_pde ? FIT_IMPORTANCE : FIT_SMC2];
}

static Status check_unknowns(const Job *job, FitMethod method) {
    bool maximises = !fit_is_bayesian(method);
    const Problem *problem = &job->problem;
    if (problem->unknowns == 0 && (maximises || method == FIT_NUTS || !tree_find(job->run, "fit")))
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
        if ((maximises || method == FIT_NUTS) && nk_is_count(prior))
            return BAD_INPUT(job_place(job, "priors"),
                             "'%s' is a count, so it has no gradient to follow; use fit.method %s, "
                             "or give it a value and no prior",
                             name, default_sampler(job));
    }
    return STATUS_OK;
}

static Status check_posterior(const Job *job, FitMethod method) {
    if (job->posterior.names.count > 0 && !fit_is_bayesian(method))
        return BAD_INPUT(
            job->posterior.place,
            "fit.method %s maximises the likelihood alone, so priors_from would have no "
            "effect; use %s, or fit the two sets of data together as series",
            fit_method_names[method], default_sampler(job));
    TRY(binding_require_posterior(job->arena, job->run, &job->posterior, &job->problem));
    return used_data_require_new(job);
}

Status plan_require_priors(const Job *job, FitMethod method) {
    TRY(check_posterior(job, method));
    return check_unknowns(job, method);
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
        job->settings.fit.filter != ENGINE_EXACT
            ? "fit.filter asks for particles"
            : "this model hides a random state that is not linear and normal",
        fit_is_bayesian(method) ? "smc2" : "if2",
        study_admits(study, NK_CANNOT_LINEARISE) ? ", or set fit.filter to ekf, which approximates"
                                                 : "");
}

static bool learns_a_function(Study *study) {
    const NkFault *fault = study_proof(study)->fault;
    return fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT &&
           fault[NK_CANNOT_MOVE_PARAMETERS].kind == NK_NO_FAULT &&
           conjugacy_suits_a_function(study->job.arena, &study->job.problem);
}

static bool is_given(const Job *job, const char *key) {
    const Tree *node = tree_find(job->run, key);
    return node && node->text && strcmp(node->text, "auto") != 0;
}

Status plan_fit(Study *study, FitPlan *plan) {
    Job *job = &study->job;
    Settings *settings = &job->settings;
    FitMethod method = (FitMethod)settings->fit.method;
    bool exact =
        method == FIT_NUTS || method == FIT_IBIS || method == FIT_TEMPERED || method == FIT_DIRECT;
    TRY(study_bind(study, "fit", PREFER_BOTH,
                   fit_is_bayesian(method) ? settings->fit.forecast : 0));
    if (method == FIT_IMPORTANCE)
        return BAD_INPUT(job_place(job, "fit.method"), "importance is only for a PDE; use smc2");
    TRY(plan_require_priors(job, method));
    if (!tree_find(job->run, "fit.method") && learns_a_function(study))
        settings->fit.method = (int)(method = FIT_CONJUGATE);
    TRY(method == FIT_CONJUGATE ? conjugacy_require_candidate(&job->problem) : STATUS_OK);
    TRY(engine_require_shape(job, (Engine)settings->fit.filter, "fit.filter"));
    TRY(method == FIT_CONJUGATE
            ? study_start(study, KERNELS_RETRACING | KERNELS_RESIDUAL, "fit.method")
            : study_start(study, STUDY_ALL_KERNELS | engine_traits[settings->fit.filter].kernels,
                          "fit.filter"));
    bool kalman = !tree_find(job->run, "fit.method") && engine_defaults_to_kalman(study);
    TRY(engine_choose(study, method == FIT_CONJUGATE ? ENGINE_BOOTSTRAP : settings->fit.filter,
                      exact    ? KALMAN_UNLESS_REFUTED
                      : kalman ? KALMAN_IF_PROVED
                               : KALMAN_NEVER,
                      "Set fit.filter to ekf, which approximates, or leave it out"));
    if (kalman && study->inference->engine == ENGINE_KALMAN)
        settings->fit.filter = ENGINE_KALMAN;
    TRY(exact ? require_exact(study, method) : STATUS_OK);
    int *chains = fit_is_chain(method)                     ? &settings->fit.chains
                  : method == FIT_EM || method == FIT_SAEM ? &settings->fit.replicates
                                                           : &settings->fit.starts;
    *plan = (FitPlan){method,
                      settings->fit.particles,
                      settings->fit.inner_particles,
                      settings->fit.iterations,
                      is_given(job, "fit.warmup") ? settings->fit.warmup : -1,
                      *chains,
                      settings->fit.langevin,
                      (GibbsSweep)settings->fit.sweep,
                      isnan(settings->fit.paths) ? -1 : (int)settings->fit.paths,
                      .goes_on = settings->fit.iterations == 0 &&
                                 (settings->fit.particles == 0 || !fit_is_sampler(method)),
                      .newton_budget = settings->fit.newton_budget};
    if (fit_scores_paths(*plan, study->inference))
        TRY(require_path_density(
            study, fit_is_bayesian(method)
                       ? "fit.method smc2 would work, as would pmmh with a random walk"
                       : "fit.method if2 would work"));
    *plan = fit_complete_plan(*plan, study->inference);
    settings->fit.particles = plan->particles;
    settings->fit.iterations = plan->iterations;
    settings->fit.warmup = plan->warmup;
    settings->fit.paths = plan->paths;
    *chains = plan->chains;
    return STATUS_OK;
}

/* The score is for the parameters with priors, or else for all, and in their own units. */
static Status unknowns_in_own_units(Study *study) {
    Job *job = &study->job;
    Problem *problem = &job->problem;
    int elements = job->model.params.elements.count;
    TRY(study_require_values(study));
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
    TRY(study_refuse_posterior(study));
    TRY(unknowns_in_own_units(study));
    TRY(study_start(study, STUDY_ALL_KERNELS, "score.filter"));
    TRY(engine_choose(study, settings->score.filter,
                      method >= SCORE_FINITE_DIFFERENCES ? KALMAN_IF_PROVED : KALMAN_NEVER,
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
                                            settings->score.replicates, settings->score.lag,
                                            .free_method = settings->score.method == SCORE_METHODS},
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
