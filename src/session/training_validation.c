/* Checks that a model's declarations and the run file's training settings are compatible. */
#include "config/defaults.h"
#include "io/csv/covariate_file.h"
#include "session/policy_session.h"
#include "smc/decide/audit.h"
#include "smc/decide/objective.h"

static Status validate_objective(const Run *run) {
    const Model *model = &run->model;
    Goal goal = (Goal)run->settings.train.objective;
    bool has_reward = model->block_line[NK_REWARD];
    if (!model->action.line)
        return BAD_INPUT(model_location(model, model_observed(model)->line),
                         "there is nothing to %s; declare what is chosen with ACTION(...)",
                         goal == GOAL_REWARD ? "control" : "design");
    if (has_reward && run->problem.unknowns > 0 &&
        !settings_given(&run->settings, "train.objective"))
        return BAD_INPUT(
            run_location(run, "train"),
            "the model has a REWARD and unknown parameters, so say what to aim for: set "
            "train.objective to reward, information or information_and_reward");
    if (!has_reward && goal_has_reward(goal))
        return BAD_INPUT(run_location(run, "train.objective"),
                         "the objective %s needs a REWARD block, and %s has none; add one",
                         objective_names[goal], model->source.path);
    return STATUS_OK;
}

static Status validate_control(const Run *run) {
    if (run->settings.train.method != INNER_FILTER_BOOTSTRAP)
        return BAD_INPUT(run_location(run, "train.method"),
                         "the method %s is for information; the objective reward takes p3o",
                         train_method_names[run->settings.train.method]);
    if (run->settings.train.targets)
        return BAD_INPUT(run_location(run, "train.targets"),
                         "the objective reward has no use for targets; remove them, or use "
                         "information_and_reward");
    return STATUS_OK;
}

static Status validate_design_method(const Run *run) {
    const Problem *problem = &run->problem;
    InnerFilterKind method = (InnerFilterKind)run->settings.train.method;
    Location location = run_location(run, "train.method");
    if (method == INNER_FILTER_BOOTSTRAP)
        return BAD_INPUT(location,
                         "the method p3o is for the objective reward; leave train.method out");
    if (method == INNER_FILTER_LINEAR && problem_hidden_size(problem) > 0)
        return BAD_INPUT(
            location,
            "with both STATE and OBSERVE the state is hidden, and the method %s needs a "
            "seen state or none; leave train.method out",
            train_method_names[method]);
    if (inner_filter_is_linear(method) && run->settings.train.objective == GOAL_VARIANCE)
        return BAD_INPUT(location, "the method %s is for information; for variance use smc2",
                         train_method_names[method]);
    if (inner_filter_is_linear(method) && problem->derived_targets > 0)
        return BAD_INPUT(location, "the method %s cannot have a derived target; use smc2",
                         train_method_names[method]);
    if (method == INNER_FILTER_LOCAL && !defaults_admit_fisher(problem, &run->settings))
        return BAD_INPUT(location,
                         "the method fisher needs unknowns that are continuous; use smc2");
    for (int i = 0; method == INNER_FILTER_LINEAR && i < problem->unknowns; i++)
        if (!nestor_is_normal(problem->prior[i]) ||
            (problem_has_joint_prior(problem, i) && problem->joint.count > 0 &&
             problem->joint.mixture.count > 1))
            return BAD_INPUT(
                location,
                "the method %s needs normal or lognormal priors, which '%s' lacks; use smc2",
                train_method_names[method],
                run->model.params.elements.name[problem->unknown_index[i]]);
    return STATUS_OK;
}

static Status require_likelihood(const Run *run, const char *required_by) {
    if (problem_admits_density(&run->problem))
        return STATUS_OK;
    if (run->problem.substeps == 1)
        return covariates_refuse_cuts(
            run, arena_printf(run->arena,
                              "a seen state has no density over several steps, and %s needs one",
                              required_by));
    return BAD_INPUT(
        run_location(run, "time.step"),
        "with %d transitions in an interval the seen state has no density, and %s needs "
        "one; remove time.step, or add an OBSERVE block that sees the state with noise",
        run->problem.substeps, required_by);
}

static Status validate_design(const Run *run) {
    const Model *model = &run->model;
    if (!model->params.line)
        return BAD_INPUT(model_location(model, model_observed(model)->line),
                         "there is nothing to learn; declare the unknowns with PARAMS(...)");
    if (run->problem.unknowns == 0)
        return BAD_INPUT(
            run_location(run, settings_given(&run->settings, "priors") ? "priors" : "parameters"),
            "every parameter is known, so there is nothing to learn; give the "
            "unknown ones a prior under `priors`");
    if (run->problem.joint.count > 1 && problem_has_nuisance(&run->problem))
        return BAD_INPUT(run_location(run, "train.targets"),
                         "targets need priors that are independent, and those of priors_from are "
                         "not; remove one of the two");
    for (int i = 0; i < run->problem.array_priors.count; i++) {
        NkArrayPrior prior = run->problem.array_priors.prior[i];
        for (int j = prior.first + 1; j < prior.first + prior.count; j++)
            if (run->problem.is_target[j] != run->problem.is_target[prior.first])
                return BAD_INPUT(run_location(run, "train.targets"),
                                 "'%s' shares its prior with the rest of its array, so all of them "
                                 "must be targets, or none",
                                 run->model.params.elements.name[run->problem.unknown_index[j]]);
    }
    TRY(require_likelihood(run, "experiment design"));
    return validate_design_method(run);
}

static Status validate_attention(const Run *run) {
    AttentionShape shape = run->settings.train.attention;
    if (shape.fields == 0)
        return BAD_INPUT(run_location(run, "train.policy.kind"),
                         "nothing in this model is hidden, so there is no belief to attend to; use "
                         "recurrent or feedforward");
    if (shape.width % shape.heads != 0)
        return BAD_INPUT(run_location(run, "train.policy.attention.heads"),
                         "%d heads cannot share a width of %d evenly; change one of them",
                         shape.heads, shape.width);
    return require_likelihood(run, "a policy that reads a belief");
}

static Status validate_sweeps(const Run *run) {
    const Settings *settings = &run->settings;
    if (!settings->train.conditional && !settings->train.backward)
        return STATUS_OK;
    const char *feature = settings->train.conditional ? "a conditional sweep" : "backward sampling";
    if (settings->islands.interaction != INTERACTION_NONE)
        return BAD_INPUT(run_location(run, "islands.interaction"),
                         "%s works within each island; set islands.interaction to none", feature);
    if (settings->train.common_noise)
        return BAD_INPUT(
            run_location(run, "train.common_noise"),
            "%s needs each trajectory to have its own noise; remove train.common_noise", feature);
    if (settings->islands.resampling != NK_MULTINOMIAL)
        return BAD_INPUT(run_location(run, "islands.resampling"),
                         "%s is exact only with multinomial resampling; remove islands.resampling",
                         feature);
    return STATUS_OK;
}

void policy_session_add_lookahead_kernels(const PolicySession *session) {
    Run *run = session->run;
    run->problem.kernels |= lookahead_kernels(&run->problem, (Goal)run->settings.train.objective);
}

Status policy_session_admit_lookahead(const PolicySession *session) {
    const Run *run = session->run;
    int traits = 0;
    if (problem_hidden_size(&run->problem) + run->problem.unknowns == 0)
        return STATUS_OK;
    TRY(require_likelihood(run, "lookahead"));
    return audit_density(run->backend, &run->problem, run->settings.seed, &traits);
}

Status policy_session_open(Run *run, PolicySession *session) {
    *session = (PolicySession){.run = run};
    TRY(validate_objective(run));
    TRY(run->settings.train.objective == GOAL_REWARD ? validate_control(run)
                                                     : validate_design(run));
    TRY(run->settings.train.policy_kind == POLICY_ATTENTION ? validate_attention(run) : STATUS_OK);
    if (run->settings.train.policy_kind >= POLICY_LOOKAHEAD)
        policy_session_add_lookahead_kernels(session);
    session->needs_lookahead = run->settings.train.policy_kind == POLICY_LOOKAHEAD;
    return validate_sweeps(run);
}
