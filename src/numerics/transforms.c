#include "numerics/transforms.h"

#include "base/doubles.h"
#include "base/sorting.h"

/* The prior's sd in unconstrained coordinates, from its interquartile range. On a log or logit
 * scale it is capped at 1. */
static double unit_of(NestorDistribution prior) {
    enum { DRAWS = 101 };
    double draws[DRAWS];
    NestorStream stream = {0};
    for (int i = 0; i < DRAWS; i++)
        draws[i] = nk_draw_position(prior, &stream);
    sort_doubles(draws, DRAWS);
    double spread = (draws[3 * DRAWS / 4] - draws[DRAWS / 4]) / 1.35;
    return nk_on_whole_line(prior) ? spread : fmin(spread, 1);
}

double *position_units(Arena *arena, const Problem *problem) {
    double *unit = ARENA_NEW(arena, double, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++)
        unit[i] = unit_of(problem->prior[i]);
    return unit;
}

double position_value(const Problem *problem, const double *position, int unknown) {
    for (int i = 0; i < problem->joint.count; i++)
        if (problem->joint.member[i] == unknown)
            return nk_joint_value(&problem->joint, i, position, 1);
    return nk_constrain(problem->prior[unknown], position[unknown]);
}

void position_parameters(const Problem *problem, const double *position, double *parameters) {
    copy_doubles(parameters, problem->parameters, (size_t)problem->model->params.elements.count);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_place[i]] = position_value(problem, position, i);
}

double position_log_prior(const Problem *problem, const double *position) {
    double sum = 0;
    for (int i = 0; i < problem->unknowns; i++)
        sum += nk_log_prior(problem->prior[i], position[i],
                            nk_constrain(problem->prior[i], position[i]));
    if (problem->joint.count > 0)
        nk_joint_add_log_ratio(&problem->joint, position, 1, &sum, 1);
    return isnan(sum) ? -INFINITY : sum;
}

void position_draw(const Problem *problem, NestorStream *stream, double *position) {
    for (int i = 0; i < problem->unknowns; i++)
        position[i] = nk_draw_position(problem->prior[i], stream);
    if (problem->joint.count > 0)
        nk_joint_draw(&problem->joint, stream, position, 1);
}

void position_estimates(const Problem *problem, const double *position, const double *unit,
                        double *value, double *sd) {
    for (int i = 0; i < problem->unknowns; i++) {
        double nudge = 1e-6 * unit[i];
        value[i] = position_value(problem, position, i);
        sd[i] *=
            problem_is_joint(problem, i)
                ? NAN
                : fabs(nk_constrain(problem->prior[i], position[i] + nudge) - value[i]) / nudge;
    }
}

int position_take_values(const Problem *problem, double *position) {
    int taken = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_place[i]];
        if (isnan(value) || problem_is_joint(problem, i))
            continue;
        position[i] = nk_unconstrain(problem->prior[i], value);
        taken++;
    }
    return taken;
}
