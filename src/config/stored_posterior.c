#include "config/stored_posterior.h"

static const double MAX_EXTRAPOLATED_FRACTION = 0.25;

void posterior_as_prior(Arena *arena, const StoredPosterior *posterior, Problem *problem) {
    int count = problem->joint.count;
    size_t draws = posterior->draws;
    NestorDistribution *support = ARENA_NEW(arena, NestorDistribution, count);
    SCOPED_ARENA(scratch);
    double *value = ARENA_NEW(&scratch, double, draws *(size_t)count);
    Names unknowns = problem_unknown_names(&scratch, problem);
    for (int i = 0; i < count; i++) {
        int column = names_find(posterior->names, unknowns.name[problem->joint.member[i]]);
        support[i] = posterior->support[column];
        for (size_t j = 0; j < draws; j++)
            NK_CELL(value, i, draws, j) =
                NK_CELL(posterior->value, j, posterior->names.count, column);
    }
    problem->joint.support = support;
    problem->joint_quality = joint_prior_fit(arena, value, draws, &problem->joint);
}

const char *posterior_warning(const Problem *problem) {
    return problem->joint.count == 0 || problem->joint_quality.fits
               ? NULL
               : "the prior that was made from the draws of priors_from does not follow them "
                 "closely";
}

void stored_posterior_widen_evidence_error(Arena *arena, const StoredPosterior *posterior,
                                           Fit *fit) {
    const Problem *problem = fit->inference->problem;
    if (problem->joint.count == 0)
        return;
    JointEffect effect =
        joint_prior_effect(&problem->joint, problem->joint_quality, fit->trace,
                           (size_t)fit->draws * (size_t)fit->chains, (size_t)problem->unknowns + 1);
    fit->log_evidence.standard_error =
        hypot(fit->log_evidence.standard_error, effect.log_evidence_error);
    const char *warning = posterior->converged ? posterior_warning(problem)
                                               : "the fit in priors_from had not converged";
    if (!warning && effect.extrapolated > MAX_EXTRAPOLATED_FRACTION)
        warning =
            arena_printf(arena,
                         "%.0f%% of the posterior lies beyond the draws of priors_from, where "
                         "its prior is a guess",
                         100 * effect.extrapolated);
    if (warning && !fit->warning)
        fit->warning =
            arena_printf(arena, "%s; fit the two sets of data together, as series", warning);
}
