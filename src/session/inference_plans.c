#include "session/inference_plans.h"

#include "base/context.h"
#include "io/hdf5/used_data.h"
#include "model/distribution.h"
#include "session/filter_requirements.h"

static const FitMethod *default_sampler(const Run *run) {
    return run->model.is_pde ? &fit_importance : &fit_smc2;
}

const FitMethod *plan_fit_method(const Run *run) {
    return run->settings.fit.method ? fit_method_named(run->settings.fit.method)
                                    : default_sampler(run);
}

static Status check_unknowns(const Run *run, const FitMethod *method) {
    bool continuous = method->needs & FIT_NEEDS_CONTINUOUS_UNKNOWNS;
    const Problem *problem = &run->problem;
    if (problem->unknowns == 0 && (continuous || !settings_given(&run->settings, "fit")))
        return BAD_INPUT(run_location(run, "priors"),
                         "every parameter is known, so there is nothing to fit; give the unknown "
                         "ones a prior under `priors`%s",
                         fit_is_bayesian(method)
                             ? ""
                             : ". A maximiser uses it only for its bounds and its starts");
    for (int i = 0; i < problem->unknowns; i++) {
        const char *name = run->model.params.elements.name[problem->unknown_index[i]];
        double value = problem->parameters[problem->unknown_index[i]];
        NestorDistribution prior = problem->prior[i];
        if (!isnan(value) && array_priors_find(&problem->array_priors, i) < 0 &&
            !isfinite(nk_unconstrain(prior, value)))
            return BAD_INPUT(run_location(run, "parameters"),
                             "the fit would start at %s = %s, which is not inside its prior, %s; "
                             "change it, or leave it out",
                             name, text_of_number(value).text,
                             distribution_text(run->arena, prior));
        if (continuous && problem_is_count(problem, i))
            return BAD_INPUT(run_location(run, "priors"),
                             "'%s' is a count, so it has no gradient to follow; use fit.method %s, "
                             "or give it a value and no prior",
                             name, default_sampler(run)->name);
    }
    return STATUS_OK;
}

static Status check_posterior(const Run *run, const FitMethod *method) {
    if (run->posterior.names.count > 0 && !fit_is_bayesian(method))
        return BAD_INPUT(
            run->posterior.location,
            "fit.method %s maximises the likelihood alone, so priors_from would have no "
            "effect; use %s, or fit the two sets of data together as series",
            method->name, default_sampler(run)->name);
    TRY(binding_check_posterior(run->arena, run->run_file, &run->posterior, &run->problem));
    return used_data_require_new(run);
}

Status plan_require_priors(const Run *run, const FitMethod *method) {
    TRY(check_posterior(run, method));
    return check_unknowns(run, method);
}

static Status require_path_density(InferenceSession *session, const char *advice) {
    TRY(inference_session_require_path_density(session, advice));
    return inference_session_split_substeps(session);
}

static Status require_exact(const InferenceSession *session, const FitMethod *method) {
    const Run *run = &session->run;
    if (!inference_is_noisy(session->inference))
        return STATUS_OK;
    return BAD_INPUT(run_location(run, "fit.method"),
                     "%s needs a likelihood with no noise in it, and %s; use %s%s", method->name,
                     run->settings.fit.filter
                         ? "fit.filter asks for particles"
                         : "this model hides a random state that is not linear and normal",
                     fit_is_bayesian(method) ? "smc2" : "if2",
                     inference_session_supports(session, NK_CANNOT_LINEARISE)
                         ? ", or set fit.filter to ekf, which approximates"
                         : "");
}

/* The first method that says it suits the problem, unless the model's code rules it out. */
static const FitMethod *choose_fit_method(InferenceSession *session) {
    const NkFault *fault = inference_session_proof(session)->fault;
    bool has_path_density = fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT &&
                            fault[NK_CANNOT_VARY_PARAMETERS].kind == NK_NO_FAULT;
    for (const char *const *name = fit_method_names; *name; name++) {
        const FitMethod *method = fit_method_named(*name);
        if (method->suits && (has_path_density || !(method->needs & FIT_NEEDS_PATH_DENSITY)) &&
            method->suits(session->run.arena, &session->run.problem))
            return method;
    }
    return default_sampler(&session->run);
}

/* Starts the session with the method's kernels, and chooses the filter that gives its likelihood.
 */
static Status start_fit(InferenceSession *session, const FitMethod *method) {
    Settings *settings = &session->run.settings;
    const FilterMethod *filter = filter_method_named(settings->fit.filter);
    bool exact = method->needs & FIT_NEEDS_EXACT_LIKELIHOOD;
    TRY(filter ? filter_method_require_structure(&session->run, filter, "fit.filter") : STATUS_OK);
    filter = method->filter ? method->filter : filter;
    unsigned kernels = method->kernel_groups ? method->kernel_groups : INFERENCE_ALL_KERNELS;
    TRY(inference_session_start(session, kernels | (filter ? filter->kernel_groups : 0),
                                kernels & ~KERNELS_ON_GPU ? "fit.method" : "fit.filter"));
    bool kalman = !settings->fit.method && filter_method_defaults_to_kalman(session);
    TRY(filter_method_choose(session, filter,
                             exact    ? KALMAN_UNLESS_REFUTED
                             : kalman ? KALMAN_IF_PROVED
                                      : KALMAN_NEVER,
                             "Set fit.filter to ekf, which approximates, or leave it out"));
    if (kalman && session->inference->method->kind == FILTER_KALMAN)
        settings->fit.filter = session->inference->method->name;
    return exact ? require_exact(session, method) : STATUS_OK;
}

static void *create_fit(Memory *memory, Inference *inference, const void *plan) {
    return fit_create(memory, inference, *(const FitPlan *)plan);
}

Status plan_fit(InferenceSession *session, FitPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    const FitMethod *method = plan_fit_method(run);
    TRY(inference_session_bind(session, "fit", PREFER_BOTH,
                               fit_is_bayesian(method) ? settings->fit.forecast : 0));
    if (!method->create)
        return BAD_INPUT(run_location(run, "fit.method"), "%s is only for a PDE; use %s",
                         method->name, fit_smc2.name);
    TRY(plan_require_priors(run, method));
    TRY(transform_check_derive(&run->problem));
    method = settings->fit.method ? method : choose_fit_method(session);
    TRY(method->require ? method->require(&run->problem) : STATUS_OK);
    TRY(start_fit(session, method));
    int *chains = method->kind == FIT_MCMC   ? &settings->fit.chains
                  : method->pools_replicates ? &settings->fit.replicates
                                             : &settings->fit.starts;
    *plan = (FitPlan){method,
                      settings->fit.particles,
                      settings->fit.inner_particles,
                      settings->fit.iterations,
                      settings->fit.warmup,
                      *chains,
                      settings->fit.langevin,
                      (GibbsSweep)settings->fit.sweep,
                      isnan(settings->fit.paths) ? -1 : (int)settings->fit.paths,
                      .until_converged =
                          settings->fit.iterations == 0 &&
                          (settings->fit.particles == 0 || method->kind != FIT_SMC_SAMPLER),
                      .newton_budget = settings->fit.newton_budget};
    if (method->needs & FIT_NEEDS_PATH_DENSITY ||
        (method->scores_paths && method->scores_paths(plan, session->inference)))
        TRY(require_path_density(
            session, fit_is_bayesian(method)
                         ? "fit.method smc2 would work, as would pmmh with a random walk"
                         : "fit.method if2 would work"));
    *plan = fit_complete_plan(*plan, session->inference);
    settings->fit.method = method->name;
    settings->fit.particles = plan->particles;
    settings->fit.iterations = plan->iterations;
    settings->fit.warmup = plan->warmup;
    settings->fit.paths = plan->paths;
    *chains = plan->chains;
    session->planned =
        (PlannedMethod){create_fit, plan, workload_of_fit(session->inference, *plan)};
    return STATUS_OK;
}

Status plan_vary_parameters(InferenceSession *session) {
    Run *run = &session->run;
    Problem *problem = &run->problem;
    int elements = run->model.params.elements.count;
    TRY(inference_session_require_values(session));
    if (elements == 0 || (problem->unknowns == 0 && elements > PROBLEM_MAX_UNKNOWNS))
        return BAD_INPUT(run_location(run, "priors"),
                         "a %s is for 1 to %d parameters; declare them with PARAMS(...), and "
                         "give priors to those that it is wanted for",
                         context_current()->command, PROBLEM_MAX_UNKNOWNS);
    for (int i = 0; problem->unknowns == 0 && i < elements; i++)
        problem->unknown_index[i] = i;
    problem->unknowns = problem->unknowns ? problem->unknowns : elements;
    problem->joint.count = problem->array_priors.count = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_index[i]];
        problem->prior[i] = nestor_distribution_normal(value, value == 0 ? 0.1 : 0.1 * fabs(value));
    }
    return STATUS_OK;
}

static void *create_score(Memory *memory, Inference *inference, const void *plan) {
    return score_create(memory, inference, *(const ScorePlan *)plan);
}

Status plan_score(InferenceSession *session, ScorePlan *plan) {
    Settings *settings = &session->run.settings;
    const ScoreMethod *method = score_method_named(settings->score.method);
    TRY(inference_session_bind(session, "score", PREFER_BOTH, 0));
    TRY(inference_session_refuse_posterior(session));
    TRY(plan_vary_parameters(session));
    TRY(inference_session_start(session, INFERENCE_ALL_KERNELS, "score.filter"));
    bool may_be_exact = !method || method->takes_exact_likelihood;
    TRY(filter_method_choose(session, filter_method_named(settings->score.filter),
                             may_be_exact ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Set score.filter to ekf, which approximates, or leave it out"));
    bool has_path_density = inference_session_supports(session, NK_CANNOT_SCORE_MOVES) &&
                            inference_session_supports(session, NK_CANNOT_VARY_PARAMETERS);
    if (!method)
        method = inference_is_noisy(session->inference) && has_path_density
                     ? &score_fisher
                     : &score_finite_differences;
    TRY(method->needs_path_density
            ? require_path_density(
                  session, "The other methods of `score`, such as finite_differences, would work")
            : STATUS_OK);
    *plan = score_complete_plan((ScorePlan){method, settings->score.particles,
                                            settings->score.replicates, settings->score.lag,
                                            .auto_method = !settings->score.method},
                                session->inference);
    settings->score.method = method->name;
    settings->score.particles = plan->particles;
    settings->score.replicates = plan->replicates;
    session->planned =
        (PlannedMethod){create_score, plan, workload_of_score(session->inference, *plan)};
    return STATUS_OK;
}
