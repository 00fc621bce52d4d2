#include "numerics/transforms.h"

#include "base/doubles.h"
#include "base/sorting.h"
#include "base/statistics.h"
#include "kernel/linalg/small_dense.h"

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

void transform_values(const Problem *problem, const double *unconstrained, double *value) {
    for (int i = 0; i < problem->unknowns; i++)
        value[i] = nk_constrain(problem->prior[i], unconstrained[i]);
    for (int i = 0; i < problem->array_priors.count; i++) {
        int first = problem->array_priors.prior[i].first;
        nk_apply_array_prior(&problem->array_priors, i, unconstrained + first, value + first, 1);
    }
    for (int i = 0; i < problem->joint.count; i++)
        value[problem->joint.member[i]] = nk_joint_value(&problem->joint, i, unconstrained, 1);
}

static void with_unknowns(const Problem *problem, const double *value, double *parameters) {
    copy_doubles(parameters, problem->parameters, (size_t)problem->model->params.elements.count);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_index[i]] = value[i];
}

void transform_parameters(const Problem *problem, const double *unconstrained, double *parameters) {
    double value[PROBLEM_MAX_UNKNOWNS] = {0};
    transform_values(problem, unconstrained, value);
    with_unknowns(problem, value, parameters);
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

void transform_estimands(const Problem *problem, const double *unconstrained, double *value) {
    transform_values(problem, unconstrained, value);
    if (!problem->model->derive)
        return;
    double parameters[MODEL_MAX_ELEMENTS];
    with_unknowns(problem, value, parameters);
    model_derive(problem->model, parameters, value + problem->unknowns);
}

double *transform_trace(Arena *arena, const Problem *problem, const double *trace, size_t count) {
    size_t estimands = (size_t)problem_estimands(problem);
    double *draws = ARENA_NEW(arena, double, count *estimands);
    double *value = ARENA_NEW(arena, double, estimands);
    for (size_t j = 0; j < count; j++) {
        transform_estimands(problem, NK_ROW(trace, j, problem->unknowns + 1), value);
        for (size_t i = 0; i < estimands; i++)
            NK_CELL(draws, i, count, j) = value[i];
    }
    return draws;
}

Status transform_check_derive(const Problem *problem) {
    enum { DRAWS = 256 };
    SCOPED_ARENA(arena);
    const Model *model = problem->model;
    int count = model->derived.elements.count;
    double *value = ARENA_NEW(&arena, double, problem_estimands(problem));
    double *unconstrained = ARENA_NEW(&arena, double, problem->unknowns);
    NestorStream stream = {0};
    int undefined = 0; /* the first element that has been NaN in every draw since its turn came */
    for (int draws = 0; undefined < count && draws < DRAWS; draws++) {
        transform_draw_prior(problem, &stream, unconstrained);
        transform_estimands(problem, unconstrained, value);
        for (; undefined < count && !isnan(value[problem->unknowns + undefined]); undefined++)
            draws = 0;
    }
    if (undefined < count)
        return BAD_INPUT(model_location(model, model->derive_line),
                         "d->%s is not a number at any of %d draws from the prior; DERIVE must set "
                         "it, and it starts with no value",
                         model->derived.elements.name[undefined], DRAWS);
    return STATUS_OK;
}

/* Sets variance[estimands] by the delta method, with central differences along each axis. */
static void delta_method(const Problem *problem, const double *unconstrained, const double *axis,
                         double *variance) {
    static const double STEP = 1e-3; /* in sds */
    SCOPED_ARENA(arena);
    size_t size = (size_t)problem->unknowns;
    int count = problem_estimands(problem);
    double *point = ARENA_NEW(&arena, double, size);
    double *value = ARENA_NEW(&arena, double, 2 * count);
    for (size_t k = 0; k < size; k++) {
        for (int side = 0; side < 2; side++) {
            copy_doubles(point, unconstrained, size);
            add_doubles(point, side ? STEP : -STEP, NK_ROW(axis, k, size), size);
            transform_estimands(problem, point, NK_ROW(value, side, count));
        }
        for (int i = 0; i < count; i++)
            variance[i] += pow((value[count + i] - value[i]) / (2 * STEP), 2);
    }
}

void transform_sds(const Problem *problem, const double *unconstrained, const double *axis,
                   double *sd) {
    SCOPED_ARENA(arena);
    int count = problem_estimands(problem);
    double *variance = ARENA_NEW(&arena, double, count);
    delta_method(problem, unconstrained, axis, variance);
    bool all_measured = true;
    for (int i = 0; i < problem->unknowns; i++)
        all_measured &= !isnan(sd[i]);
    for (int i = 0; i < count; i++) {
        if (i >= problem->unknowns || problem_has_joint_prior(problem, i)) {
            sd[i] = all_measured ? sqrt(variance[i]) : NAN;
            continue;
        }
        /* A coordinate's own sd is measured more closely than the axes are. */
        double axes_variance = 0;
        for (int k = 0; k < problem->unknowns; k++)
            axes_variance += pow(NK_CELL(axis, k, problem->unknowns, i), 2);
        sd[i] *= sqrt(variance[i] / axes_variance);
    }
}

double transform_share_penalty(const Problem *problem, const double *unconstrained) {
    double penalty = 0;
    for (int i = 0; i < problem->array_priors.count; i++) {
        NkArrayPrior prior = problem->array_priors.prior[i];
        if (prior.family != NK_DIRICHLET_PRIOR)
            continue;
        Sample logarithms = {unconstrained + prior.first, (size_t)prior.count, 1};
        penalty += 0.5 * prior.count * pow(sample_mean_sd(logarithms).mean, 2);
    }
    return penalty;
}

/* The inverse of nk_apply_array_prior, for unconstrained[prior.count]. Returns false unless every
 * value is given and possible. */
static bool invert_array_prior(const Problem *problem, NkArrayPrior prior, double *unconstrained) {
    const double *value = problem->parameters + problem->unknown_index[prior.first];
    const double *table = problem->array_priors.table + prior.offset;
    double found[PROBLEM_MAX_UNKNOWNS] = {NAN};
    if (prior.family == NK_MULTI_NORMAL_PRIOR) {
        for (int i = 0; i < prior.count; i++)
            found[i] = value[i] - table[i];
        nk_whiten(table + prior.count, found, prior.count);
    } else if (prior.family == NK_DIRICHLET_PRIOR) {
        double alphas = 0;
        for (int i = 0; i < prior.count; i++)
            alphas += problem->prior[prior.first + i].a;
        for (int i = 0; i < prior.count; i++)
            found[i] = log(alphas * value[i]);
    } else if (*value >= 0 && *value < prior.length) {
        int category = (int)*value;
        double below = category > 0 ? table[category - 1] : 0;
        found[0] = nk_unconstrain(problem->prior[prior.first], (below + table[category]) / 2);
    }
    if (!isfinite(nk_dot(found, found, prior.count)))
        return false;
    copy_doubles(unconstrained, found, (size_t)prior.count);
    return true;
}

int transform_given_values(const Problem *problem, double *unconstrained) {
    int given = 0;
    for (int i = 0; i < problem->array_priors.count; i++) {
        NkArrayPrior prior = problem->array_priors.prior[i];
        given += invert_array_prior(problem, prior, unconstrained + prior.first) ? prior.count : 0;
    }
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_index[i]];
        if (isnan(value) || problem_has_joint_prior(problem, i))
            continue;
        unconstrained[i] = nk_unconstrain(problem->prior[i], value);
        given++;
    }
    return given;
}
