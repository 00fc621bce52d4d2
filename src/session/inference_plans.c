#include "session/inference_plans.h"

#include "base/context.h"
#include "io/hdf5/used_data.h"
#include "model/distribution.h"
#include "session/filter_requirements.h"
#include "smc/fit/conjugacy.h"

#include <string.h>

static const char *default_sampler(const Run *run) {
    return fit_method_names[run->model.is_pde ? FIT_IMPORTANCE : FIT_SMC2];
}

static Status check_unknowns(const Run *run, FitMethod method) {
    bool maximises = !fit_is_bayesian(method);
    const Problem *problem = &run->problem;
    if (problem->unknowns == 0 &&
        (maximises || method == FIT_NUTS || !tree_find(run->run_file, "fit")))
        return BAD_INPUT(run_location(run, "priors"),
                         "every parameter is known, so there is nothing to fit; give the unknown "
                         "ones a prior under `priors`%s",
                         maximises ? ". A maximiser uses it only for its bounds and its starts"
                                   : "");
    for (int i = 0; i < problem->unknowns; i++) {
        const char *name = run->model.params.elements.name[problem->unknown_index[i]];
        double value = problem->parameters[problem->unknown_index[i]];
        NestorDistribution prior = problem->prior[i];
        if (!isnan(value) && !isfinite(nk_unconstrain(prior, value)))
            return BAD_INPUT(run_location(run, "parameters"),
                             "the fit would start at %s = %s, which is not inside its prior, %s; "
                             "change it, or leave it out",
                             name, text_of_number(value).text,
                             distribution_text(run->arena, prior));
        if ((maximises || method == FIT_NUTS) && nk_is_count(prior))
            return BAD_INPUT(run_location(run, "priors"),
                             "'%s' is a count, so it has no gradient to follow; use fit.method %s, "
                             "or give it a value and no prior",
                             name, default_sampler(run));
    }
    return STATUS_OK;
}

static Status check_posterior(const Run *run, FitMethod method) {
    if (run->posterior.names.count > 0 && !fit_is_bayesian(method))
        return BAD_INPUT(
            run->posterior.location,
            "fit.method %s maximises the likelihood alone, so priors_from would have no "
            "effect; use %s, or fit the two sets of data together as series",
            fit_method_names[method], default_sampler(run));
    TRY(binding_check_posterior(run->arena, run->run_file, &run->posterior, &run->problem));
    return used_data_require_new(run);
}

Status plan_require_priors(const Run *run, FitMethod method) {
    TRY(check_posterior(run, method));
    return check_unknowns(run, method);
}

static Status require_path_density(InferenceSession *session, const char *advice) {
    TRY(inference_session_require(session, NK_CANNOT_SCORE_MOVES, advice));
    TRY(inference_session_require(session, NK_CANNOT_VARY_PARAMETERS, advice));
    return inference_session_split_substeps(session);
}

static Status require_exact(const InferenceSession *session, FitMethod method) {
    const Run *run = &session->run;
    if (!inference_is_noisy(session->inference))
        return STATUS_OK;
    return BAD_INPUT(run_location(run, "fit.method"),
                     "%s needs a likelihood with no noise in it, and %s; use %s%s",
                     fit_method_names[method],
                     run->settings.fit.filter != FILTER_EXACT
                         ? "fit.filter asks for particles"
                         : "this model hides a random state that is not linear and normal",
                     fit_is_bayesian(method) ? "smc2" : "if2",
                     inference_session_supports(session, NK_CANNOT_LINEARISE)
                         ? ", or set fit.filter to ekf, which approximates"
                         : "");
}

/* Whether the unknowns include a Gaussian process that the conjugate Gibbs sampler can learn. */
static bool defaults_to_conjugate(InferenceSession *session) {
    const NkFault *fault = inference_session_proof(session)->fault;
    return fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT &&
           fault[NK_CANNOT_VARY_PARAMETERS].kind == NK_NO_FAULT &&
           conjugacy_suits_gp(session->run.arena, &session->run.problem);
}

static bool is_given(const Run *run, const char *key) {
    const Tree *node = tree_find(run->run_file, key);
    return node && node->text && strcmp(node->text, "auto") != 0;
}

Status plan_fit(InferenceSession *session, FitPlan *plan) {
    Run *run = &session->run;
    Settings *settings = &run->settings;
    FitMethod method = (FitMethod)settings->fit.method;
    bool exact =
        method == FIT_NUTS || method == FIT_IBIS || method == FIT_TEMPERED || method == FIT_DIRECT;
    TRY(inference_session_bind(session, "fit", PREFER_BOTH,
                               fit_is_bayesian(method) ? settings->fit.forecast : 0));
    if (method == FIT_IMPORTANCE)
        return BAD_INPUT(run_location(run, "fit.method"), "importance is only for a PDE; use smc2");
    TRY(plan_require_priors(run, method));
    if (!tree_find(run->run_file, "fit.method") && defaults_to_conjugate(session))
        settings->fit.method = (int)(method = FIT_CONJUGATE);
    TRY(method == FIT_CONJUGATE ? conjugacy_require_candidate(&run->problem) : STATUS_OK);
    TRY(filter_method_require_structure(run, (FilterMethod)settings->fit.filter, "fit.filter"));
    TRY(method == FIT_CONJUGATE
            ? inference_session_start(session, KERNELS_BACKWARD | KERNELS_RESIDUAL, "fit.method")
            : inference_session_start(session,
                                      INFERENCE_ALL_KERNELS |
                                          filter_traits[settings->fit.filter].kernel_groups,
                                      "fit.filter"));
    bool kalman =
        !tree_find(run->run_file, "fit.method") && filter_method_defaults_to_kalman(session);
    TRY(filter_method_choose(session,
                             method == FIT_CONJUGATE ? FILTER_BOOTSTRAP : settings->fit.filter,
                             exact    ? KALMAN_UNLESS_REFUTED
                             : kalman ? KALMAN_IF_PROVED
                                      : KALMAN_NEVER,
                             "Set fit.filter to ekf, which approximates, or leave it out"));
    if (kalman && session->inference->method == FILTER_KALMAN)
        settings->fit.filter = FILTER_KALMAN;
    TRY(exact ? require_exact(session, method) : STATUS_OK);
    int *chains = fit_is_mcmc(method)                      ? &settings->fit.chains
                  : method == FIT_EM || method == FIT_SAEM ? &settings->fit.replicates
                                                           : &settings->fit.starts;
    *plan =
        (FitPlan){method,
                  settings->fit.particles,
                  settings->fit.inner_particles,
                  settings->fit.iterations,
                  is_given(run, "fit.warmup") ? settings->fit.warmup : -1,
                  *chains,
                  settings->fit.langevin,
                  (GibbsSweep)settings->fit.sweep,
                  isnan(settings->fit.paths) ? -1 : (int)settings->fit.paths,
                  .until_converged = settings->fit.iterations == 0 &&
                                     (settings->fit.particles == 0 || !fit_is_smc_sampler(method)),
                  .newton_budget = settings->fit.newton_budget};
    if (fit_needs_path_density(*plan, session->inference))
        TRY(require_path_density(
            session, fit_is_bayesian(method)
                         ? "fit.method smc2 would work, as would pmmh with a random walk"
                         : "fit.method if2 would work"));
    *plan = fit_complete_plan(*plan, session->inference);
    settings->fit.particles = plan->particles;
    settings->fit.iterations = plan->iterations;
    settings->fit.warmup = plan->warmup;
    settings->fit.paths = plan->paths;
    *chains = plan->chains;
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
    problem->joint.count = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_index[i]];
        problem->prior[i] = nestor_distribution_normal(value, value == 0 ? 0.1 : 0.1 * fabs(value));
    }
    return STATUS_OK;
}

Status plan_score(InferenceSession *session, ScorePlan *plan) {
    Settings *settings = &session->run.settings;
    ScoreMethod method = (ScoreMethod)settings->score.method;
    TRY(inference_session_bind(session, "score", PREFER_BOTH, 0));
    TRY(inference_session_refuse_posterior(session));
    TRY(plan_vary_parameters(session));
    TRY(inference_session_start(session, INFERENCE_ALL_KERNELS, "score.filter"));
    TRY(filter_method_choose(session, settings->score.filter,
                             method >= SCORE_FINITE_DIFFERENCES ? KALMAN_IF_PROVED : KALMAN_NEVER,
                             "Set score.filter to ekf, which approximates, or leave it out"));
    bool has_path_density = inference_session_supports(session, NK_CANNOT_SCORE_MOVES) &&
                            inference_session_supports(session, NK_CANNOT_VARY_PARAMETERS);
    if (method == SCORE_METHODS)
        method = inference_is_noisy(session->inference) && has_path_density
                     ? SCORE_FISHER
                     : SCORE_FINITE_DIFFERENCES;
    TRY(method == SCORE_FISHER
            ? require_path_density(
                  session, "The other methods of `score`, such as finite_differences, would work")
            : STATUS_OK);
    *plan = score_complete_plan((ScorePlan){method, settings->score.particles,
                                            settings->score.replicates, settings->score.lag,
                                            .auto_method = settings->score.method == SCORE_METHODS},
                                session->inference);
    settings->score.method = (int)method;
    settings->score.particles = plan->particles;
    settings->score.replicates = plan->replicates;
    return STATUS_OK;
}

void *create_filter_run(Memory *memory, Inference *inference, const void *plan) {
    return filter_run_create(memory, inference, *(const FilterRunPlan *)plan);
}

void *create_fit(Memory *memory, Inference *inference, const void *plan) {
    return fit_create(memory, inference, *(const FitPlan *)plan);
}

void *create_score(Memory *memory, Inference *inference, const void *plan) {
    return score_create(memory, inference, *(const ScorePlan *)plan);
}
