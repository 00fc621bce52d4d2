#include "numerics/transforms.h"

#include "base/doubles.h"
#include "base/sorting.h"

/* The prior's sd in unconstrained coordinates, from its interquartile range. On a log or logit
 * scale it is capped at 1. */
static double prior_scale(NestorDistribution prior) {
    enum { DRAWS = 101 };
    double draws[DRAWS];
    NestorStream stream = {0};
    for (int i = 0; i < DRAWS; i++)
        draws[i] = nk_draw_unconstrained(prior, &stream);
    sort_doubles(draws, DRAWS);
    double sd = (draws[3 * DRAWS / 4] - draws[DRAWS / 4]) / 1.35;
    return nk_has_real_support(prior) ? sd : fmin(sd, 1);
}

double *transform_scales(Arena *arena, const Problem *problem) {
    double *scale = ARENA_NEW(arena, double, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++)
        scale[i] = prior_scale(problem->prior[i]);
    return scale;
}

double transform_value(const Problem *problem, const double *unconstrained, int unknown) {
    for (int i = 0; i < problem->joint.count; i++)
        if (problem->joint.member[i] == unknown)
            return nk_joint_value(&problem->joint, i, unconstrained, 1);
    return nk_constrain(problem->prior[unknown], unconstrained[unknown]);
}

void transform_parameters(const Problem *problem, const double *unconstrained, double *parameters) {
    copy_doubles(parameters, problem->parameters, (size_t)problem->model->params.elements.count);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_index[i]] = transform_value(problem, unconstrained, i);
}

double transform_log_prior(const Problem *problem, const double *unconstrained) {
    double sum = 0;
    for (int i = 0; i < problem->unknowns; i++)
        sum += nk_log_prior(problem->prior[i], unconstrained[i],
                            nk_constrain(problem->prior[i], unconstrained[i]));
    if (problem->joint.count > 0)
        nk_joint_add_log_ratio(&problem->joint, unconstrained, 1, &sum, 1);
    return isnan(sum) ? -INFINITY : sum;
}

void transform_draw_prior(const Problem *problem, NestorStream *stream, double *unconstrained) {
    for (int i = 0; i < problem->unknowns; i++)
        unconstrained[i] = nk_draw_unconstrained(problem->prior[i], stream);
    if (problem->joint.count > 0)
        nk_joint_draw(&problem->joint, stream, unconstrained, 1);
}

void transform_estimates(const Problem *problem, const double *unconstrained, const double *scale,
                         double *value, double *sd) {
    for (int i = 0; i < problem->unknowns; i++) {
        double step = 1e-6 * scale[i];
        value[i] = transform_value(problem, unconstrained, i);
        sd[i] *=
            problem_has_joint_prior(problem, i)
                ? NAN
                : fabs(nk_constrain(problem->prior[i], unconstrained[i] + step) - value[i]) / step;
    }
}

int transform_given_values(const Problem *problem, double *unconstrained) {
    int given = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_index[i]];
        if (isnan(value) || problem_has_joint_prior(problem, i))
            continue;
        unconstrained[i] = nk_unconstrain(problem->prior[i], value);
        given++;
    }
    return given;
}
