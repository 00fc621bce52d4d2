#include "numerics/pivots.h"

#include "base/doubles.h"
#include "base/sorting.h"
#include "kernel/model/derived_targets.h"
#include "numerics/transforms.h"

/* A pivot may fail at a few of the draws, as it does where the target has rounded to its limit. */
enum { DRAWS = 512, ALLOWED_FAILURES = 2 };

typedef struct {
    Problem *problem;
    double *unconstrained; /* [DRAWS][unknowns] from the prior */
    double *parameters;    /* [DRAWS][params elements] */
    NkPivotEquations equations;
} PivotSearch;

static PivotSearch create_search(Arena *arena, Problem *problem) {
    const Model *model = problem->model;
    size_t size = (size_t)model->params.elements.count;
    PivotSearch search = {problem,
                          ARENA_NEW(arena, double, DRAWS *(size_t)problem->unknowns),
                          ARENA_NEW(arena, double, DRAWS *size),
                          {problem->derived_targets + 1, problem->derived_target, problem->prior,
                           model->derive, ARENA_NEW(arena, double, size),
                           ARENA_NEW(arena, double, model->derived.elements.count)}};
    NestorStream stream = {0};
    for (int i = 0; i < DRAWS; i++) {
        double *draw = NK_ROW(search.unconstrained, i, problem->unknowns);
        transform_draw_prior(problem, &stream, draw);
        transform_parameters(problem, draw, NK_ROW(search.parameters, i, size));
    }
    return search;
}

/* Sets the target's floor and sd from its prior. Returns false if it is not always finite. */
static bool measure_scale(const PivotSearch *search, NkDerivedTarget *target) {
    const Model *model = search->problem->model;
    double value[DRAWS];
    for (int i = 0; i < DRAWS; i++) {
        model_derive(model, NK_ROW(search->parameters, i, model->params.elements.count),
                     search->equations.derived);
        value[i] = search->equations.derived[target->element];
        if (!isfinite(value[i]))
            return false;
    }
    sort_doubles(value, DRAWS);
    double low = value[DRAWS / 4];
    double high = value[3 * DRAWS / 4];
    target->floor = fmax(1e-6 * value[0], 0);
    target->sd = target->floor > 0 ? log(high / low) : high - low;
    return true;
}

/* Tries to recover each draw's pivots from its targets, starting at those of the next draw. Returns
 * the mean of log |det Jacobian|, or -inf if that fails. */
static double try_pivots(const PivotSearch *search) {
    const Problem *problem = search->problem;
    const NkPivotEquations *equations = &search->equations;
    size_t size = (size_t)problem->model->params.elements.count;
    double sum = 0;
    for (int draw = 0, failures = 0; draw < DRAWS; draw++) {
        const double *truth = NK_ROW(search->unconstrained, draw, problem->unknowns);
        const double *start = NK_ROW(search->unconstrained, (draw + 1) % DRAWS, problem->unknowns);
        double wanted[NK_MAX_DERIVED_TARGETS] = {0};
        double point[NK_MAX_DERIVED_TARGETS] = {0};
        copy_doubles(equations->parameters, NK_ROW(search->parameters, draw, size), size);
        nk_scaled_targets(equations, wanted);
        for (int i = 0; i < equations->count; i++)
            point[i] = start[equations->target[i].pivot] / equations->target[i].scale;
        double log_determinant = nk_solve_pivots(equations, wanted, point);
        bool recovered = isfinite(log_determinant);
        for (int i = 0; i < equations->count; i++)
            recovered &= fabs(point[i] - truth[equations->target[i].pivot] /
                                             equations->target[i].scale) < 1e-3;
        sum += recovered ? log_determinant : 0;
        failures += !recovered;
        if (failures > ALLOWED_FAILURES)
            return -INFINITY;
    }
    return sum / DRAWS;
}

/* The pivot with the most influence on the target leaves the other unknowns the most even weights.
 * Returns false if none will do. */
static bool choose_pivot(Arena *arena, const PivotSearch *search, NkDerivedTarget *target) {
    const Problem *problem = search->problem;
    const double *scale = transform_scales(arena, problem);
    NkDerivedTarget best = *target;
    double best_influence = -INFINITY;
    for (int i = 0; i < problem->unknowns; i++) {
        if (problem->is_target[i] || problem_is_count(problem, i) ||
            problem_has_joint_prior(problem, i))
            continue;
        target->pivot = i;
        target->parameter = problem->unknown_index[i];
        target->scale = scale[i];
        double influence = try_pivots(search);
        best = influence > best_influence ? *target : best;
        best_influence = fmax(influence, best_influence);
    }
    *target = best;
    return best_influence > -INFINITY;
}

Status pivots_add_target(Problem *problem, int element, Location location) {
    SCOPED_ARENA(arena);
    const char *name = problem->model->derived.elements.name[element];
    for (int i = 0; i < problem->derived_targets; i++)
        if (problem->derived_target[i].element == element)
            return STATUS_OK;
    if (problem->derived_targets == NK_MAX_DERIVED_TARGETS)
        return BAD_INPUT(location, "at most %d derived values may be targets",
                         NK_MAX_DERIVED_TARGETS);
    PivotSearch search = create_search(&arena, problem);
    NkDerivedTarget *target = &problem->derived_target[problem->derived_targets];
    *target = (NkDerivedTarget){.element = element};
    if (!measure_scale(&search, target))
        return BAD_INPUT(location,
                         "the target '%s' is not finite at some draws from the prior; see DERIVE, "
                         "on line %d of the model",
                         name, problem->model->derive_line);
    if (!choose_pivot(&arena, &search, target))
        return BAD_INPUT(location,
                         "the target '%s' must be strictly monotonic in some unknown that is "
                         "continuous, has a prior of its own, and is not fixed by the other "
                         "targets; none is",
                         name);
    problem->is_target[target->pivot] = true;
    problem->derived_targets++;
    return STATUS_OK;
}
