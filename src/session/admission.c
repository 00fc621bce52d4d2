#include "session/admission.h"

#include "io/csv/covariate_file.h"
#include "smc/decide/objective.h"

static Status admit_objective(const Job *job) {
    const Model *model = &job->model;
    Goal goal = (Goal)job->settings.train.objective;
    bool rewards = model->block_line[NK_REWARD];
    if (!model->action.line)
        return BAD_INPUT(model_place(model, model_seen(model)->line),
                         "there is nothing to %s; declare what is chosen with ACTION(...)",
                         goal == GOAL_REWARD ? "control" : "design");
    if (rewards && job->problem.unknowns > 0 && !tree_find(job->run, "train.objective"))
        return BAD_INPUT(
            job_place(job, "train"),
            "the model has a REWARD and unknown parameters, so say what to aim for: set "
            "train.objective to reward, information or information_and_reward");
    if (!rewards && goal != GOAL_INFORMATION)
        return BAD_INPUT(job_place(job, "train.objective"),
                         "the objective %s needs a REWARD block, and %s has none; add one",
                         objective_names[goal], model->source.path);
    return STATUS_OK;
}

static Status admit_control(const Job *job) {
    if (job->settings.train.method != FILTER_BOOTSTRAP)
        return BAD_INPUT(job_place(job, "train.method"),
                         "the method %s is for information; the objective reward takes p3o",
                         method_names[job->settings.train.method]);
    if (job->settings.train.targets)
        return BAD_INPUT(job_place(job, "train.targets"),
                         "the objective reward has no use for targets; remove them, or use "
                         "information_and_reward");
    return STATUS_OK;
}

static Status admit_design_method(const Job *job) {
    const Problem *problem = &job->problem;
    FilterKind method = (FilterKind)job->settings.train.method;
    Place place = job_place(job, "train.method");
    if (method == FILTER_BOOTSTRAP)
        return BAD_INPUT(place,
                         "the method p3o is for the objective reward; leave train.method out");
    if (filter_is_linear(method) && problem_hidden_size(problem) > 0)
        return BAD_INPUT(
            place,
            "with both STATE and OBSERVE the state is hidden, and the method %s needs a "
            "seen state or none; leave train.method out",
            method_names[method]);
    for (int i = 0; filter_is_linear(method) && i < problem->unknowns; i++)
        if (!nestor_is_normal(problem->prior[i]) ||
            (method == FILTER_LINEAR && problem_is_joint(problem, i) &&
             problem->joint.mixture.count > 1))
            return BAD_INPUT(
                place, "the method %s needs normal or lognormal priors, which '%s' lacks; use smc2",
                method_names[method], job->model.params.elements.name[problem->unknown_place[i]]);
    return STATUS_OK;
}

static Status admit_likelihood(const Job *job, const char *needer) {
    if (problem_can_score(&job->problem))
        return STATUS_OK;
    if (job->problem.substeps == 1)
        return covariates_refuse_cuts(
            job, arena_print(job->arena,
                             "a seen state has no density over several steps, and %s needs one",
                             needer));
    return BAD_INPUT(
        job_place(job, "time.step"),
        "with %d transitions in an interval the seen state has no density, and %s needs "
        "one; remove time.step, or add an OBSERVE block that sees the state with noise",
        job->problem.substeps, needer);
}

static Status admit_design(const Job *job) {
    const Model *model = &job->model;
    if (!model->params.line)
        return BAD_INPUT(model_place(model, model_seen(model)->line),
                         "there is nothing to learn; declare the unknowns with PARAMS(...)");
    if (job->problem.unknowns == 0)
        return BAD_INPUT(job_place(job, tree_find(job->run, "priors") ? "priors" : "parameters"),
                         "every parameter is known, so there is nothing to learn; give the "
                         "unknown ones a prior under `priors`");
    if (job->problem.joint.count > 1 && problem_has_nuisance(&job->problem))
        return BAD_INPUT(job_place(job, "train.targets"),
                         "targets need priors that are independent, and those of priors_from are "
                         "not; remove one of the two");
    TRY(admit_likelihood(job, "experiment design"));
    return admit_design_method(job);
}

static Status admit_attention(const Job *job) {
    AttentionShape shape = job->settings.train.attention;
    if (shape.fields == 0)
        return BAD_INPUT(job_place(job, "train.policy.kind"),
                         "nothing in this model is hidden, so there is no belief to attend to; use "
                         "recurrent or feedforward");
    if (shape.width % shape.heads != 0)
        return BAD_INPUT(job_place(job, "train.policy.attention.heads"),
                         "%d heads cannot share a width of %d evenly; change one of them",
                         shape.heads, shape.width);
    return admit_likelihood(job, "a policy that reads a belief");
}

static Status admit_sweeps(const Job *job) {
    const Settings *settings = &job->settings;
    if (!settings->train.conditional && !settings->train.backward)
        return STATUS_OK;
    const char *asked = settings->train.conditional ? "a conditional sweep" : "backward sampling";
    if (settings->islands.interaction != INTERACTION_NONE)
        return BAD_INPUT(job_place(job, "islands.interaction"),
                         "%s works within each island; set islands.interaction to none", asked);
    if (settings->train.common_noise)
        return BAD_INPUT(
            job_place(job, "train.common_noise"),
            "%s needs each trajectory to have its own noise; remove train.common_noise", asked);
    if (settings->islands.resampling != NK_MULTINOMIAL)
        return BAD_INPUT(job_place(job, "islands.resampling"),
                         "%s is exact only with multinomial resampling; remove islands.resampling",
                         asked);
    return STATUS_OK;
}

Status admit_training(const Job *job) {
    TRY(admit_objective(job));
    TRY(job->settings.train.objective == GOAL_REWARD ? admit_control(job) : admit_design(job));
    TRY(job->settings.train.policy_kind == POLICY_ATTENTION ? admit_attention(job) : STATUS_OK);
    return admit_sweeps(job);
}
