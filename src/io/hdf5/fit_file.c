#include "io/hdf5/fit_file.h"

#include "comm/comm.h"
#include "io/hdf5/h5_group.h"
#include "io/hdf5/states_file.h"
#include "io/hdf5/used_data.h"
#include "model/distribution.h"

#include <string.h>

int fit_estimate_columns(const Fit *fit, EstimateColumn column[ESTIMATE_COLUMNS]) {
    const FitMethod *method = fit->plan.method;
    bool is_mcmc = method->kind == FIT_MCMC;
    const EstimateColumn all[ESTIMATE_COLUMNS] = {
        {"estimate", fit_is_bayesian(method) ? "mean" : "maximiser", 12, 6, false, fit->estimate},
        {"sd", "sd", 12, 4, false, fit->sd},
        {"low", "2.5%", 12, 5, false, fit->low},
        {"high", "97.5%", 12, 5, false, fit->high},
        {"rhat", "R-hat", 8, 3, true, is_mcmc ? fit->rhat : NULL},
        {"ess", "ESS", 8, 0, true, is_mcmc || method->kind == FIT_SMC_SAMPLER ? fit->ess : NULL}};
    int count = 0;
    for (int i = 0; i < ESTIMATE_COLUMNS; i++)
        if (all[i].value)
            column[count++] = all[i];
    return count;
}

static void write_estimates(H5Writer *writer, Arena *arena, const Fit *fit) {
    H5Group group = {writer, arena, "/estimates"};
    EstimateColumn columns[ESTIMATE_COLUMNS];
    int count = fit_estimate_columns(fit, columns);
    h5_label_axis(writer, "/estimates/parameter",
                  problem_estimand_names(arena, fit->inference->problem));
    for (int i = 0; i < count; i++)
        h5_doubles(group, columns[i].key, AXES("parameter"), columns[i].value);
}

/* Starts a group that has the axes `chain` and `draw`. */
static H5Group draws_group(H5Writer *writer, Arena *arena, const char *path, const Fit *fit) {
    H5Group group = {writer, arena, path};
    h5_index_axis(writer, h5_path(group, "chain"), 0, 1, (size_t)fit->chains);
    h5_index_axis(writer, h5_path(group, "draw"), 0, 1, (size_t)fit->draws);
    return group;
}

/* Some of a group's elements, whose draws are the columns of `value` from `first_column` on. */
typedef struct {
    const FieldGroup *fields;
    int count;
    const int *element;  /* [count] increasing */
    const double *value; /* [chains][draws][columns] */
    int first_column, columns;
} ElementDraws;

/* Writes a variable for each field, as in ArviZ's layout. */
static void write_variables(H5Group group, const Fit *fit, ElementDraws given) {
    Arena *arena = group.arena;
    const FieldGroup *fields = given.fields;
    size_t draws = (size_t)fit->chains * (size_t)fit->draws;
    for (int field = 0, first = 0, end = 0; field < fields->fields.count; field++, first = end) {
        while (end < given.count && given.element[end] < fields->offset[field + 1])
            end++;
        if (end == first)
            continue;
        const char *name = h5_variable_name(arena, fields->fields.name[field]);
        const char *axis = strchr(fields->elements.name[fields->offset[field]], '[')
                               ? arena_printf(arena, "%s_dim_0", name)
                               : NULL;
        double *index = ARENA_NEW(arena, double, end - first);
        double *field_draws = ARENA_NEW(arena, double, draws *(size_t)(end - first));
        for (int i = first; i < end; i++)
            index[i - first] = given.element[i] - fields->offset[field];
        for (size_t i = 0; i < draws; i++)
            copy_doubles(NK_ROW(field_draws, i, end - first),
                         NK_ROW(given.value, i, given.columns) + given.first_column + first,
                         (size_t)(end - first));
        if (axis)
            h5_value_axis(group.writer, h5_path(group, axis), index, (size_t)(end - first));
        h5_doubles(group, name, AXES("chain", "draw", axis), field_draws);
    }
}

/* `value` is [chains][draws][estimands]. */
static void write_posterior(H5Writer *writer, Arena *arena, const Fit *fit, const double *value) {
    const Problem *problem = fit->inference->problem;
    const Model *model = problem->model;
    int columns = problem_estimands(problem);
    int derived = model->derived.elements.count;
    int *every = ARENA_NEW(arena, int, derived);
    for (int i = 0; i < derived; i++)
        every[i] = i;
    H5Group group = draws_group(writer, arena, "/posterior", fit);
    write_variables(group, fit,
                    (ElementDraws){&model->params, problem->unknowns, problem->unknown_index, value,
                                   0, columns});
    write_variables(
        group, fit,
        (ElementDraws){&model->derived, derived, every, value, problem->unknowns, columns});
}

static void write_draws(H5Writer *writer, Arena *arena, const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    int size = problem->unknowns;
    size_t count = (size_t)fit->chains * (size_t)fit->draws;
    double *value = ARENA_NEW(arena, double, count *(size_t)size);
    int estimands = problem_estimands(problem);
    double *estimand = ARENA_NEW(arena, double, count *(size_t)estimands);
    double *log_density = ARENA_NEW(arena, double, count);
    for (size_t i = 0; i < count; i++) {
        const double *draw =
            fit_draw(fit, (int)(i % (size_t)fit->draws), (int)(i / (size_t)fit->draws));
        transform_estimands(problem, draw, NK_ROW(estimand, i, estimands));
        copy_doubles(NK_ROW(value, i, size), NK_ROW(estimand, i, estimands), (size_t)size);
        log_density[i] = draw[size];
    }
    const char **support = ARENA_NEW(arena, const char *, size);
    for (int i = 0; i < size; i++)
        support[i] = problem_has_dirichlet_prior(problem, i)
                         ? "dirichlet"
                         : distribution_text(arena, problem_support(problem, i));
    H5Group group = draws_group(writer, arena, "/draws", fit);
    h5_label_axis(writer, "/draws/parameter", problem_unknown_names(arena, problem));
    h5_doubles(group, "value", AXES("chain", "draw", "parameter"), value);
    h5_doubles(group, "log_density", AXES("chain", "draw"), log_density);
    h5_label_axis(writer, "/draws/support", (Names){size, support});
    if (fit_is_bayesian(fit->plan.method))
        write_posterior(writer, arena, fit, estimand);
}

static void write_paths(H5Writer *writer, Arena *arena, const Run *run, const Fit *fit) {
    Bands bands =
        bands_create(&(Memory){.arena = arena}, &run->problem, run->settings.fit.quantiles);
    bands_from_paths(&bands, fit->path, fit->paths);
    states_write(writer, run, &bands, (FilterDiagnostics){0});
    states_write_paths(writer, run, fit->path, fit->paths);
    double *origin = ARENA_NEW(arena, double, 2 * fit->paths);
    for (int i = 0; i < fit->paths; i++) {
        origin[i] = fmod(fit->path_draw[i], fit->chains);
        origin[fit->paths + i] = floor(fit->path_draw[i] / fit->chains);
    }
    H5Group group = {writer, arena, "/paths"};
    h5_doubles(group, "chain", AXES("path"), origin);
    h5_doubles(group, "draw", AXES("path"), origin + fit->paths);
}

enum { MAX_FUNCTION_DRAWS = 1000 };

/* The points along each axis of the grid for a Gaussian process, by the number of axes. */
static const int grid_points[] = {0, 201, 31, 11};

static double grid_coordinate(const NkFunctionOutline *function, int axis, int index) {
    const double *range = NK_ROW(function->range, axis, 2);
    return range[0] + (range[1] - range[0]) * index / (grid_points[function->axes] - 1);
}

/* Reuses bands_from_paths, with grid points in place of times and draws in place of paths. */
static void summarise_function(Arena *arena, const NkFunctionOutline *function, const Fit *fit,
                               const Bands *bands) {
    const Problem *problem = fit->inference->problem;
    double total = (double)fit->draws * fit->chains;
    int draws = (int)fmin(total, MAX_FUNCTION_DRAWS);
    int points = grid_points[function->axes];
    double *parameters = ARENA_NEW(arena, double, problem->model->params.elements.count);
    double *value = ARENA_NEW(arena, double, (size_t)draws *(size_t)bands->times);
    for (int draw = 0; draw < draws; draw++) {
        transform_parameters(
            problem, fit_draw(fit, (int)((draw + 0.5) / draws * fit->draws), draw % fit->chains),
            parameters);
        for (int point = 0; point < bands->times; point++) {
            double x[NK_MAX_AXES];
            for (int axis = function->axes - 1, rest = point; axis >= 0; axis--, rest /= points)
                x[axis] = grid_coordinate(function, axis, rest % points);
            value[(size_t)draw * (size_t)bands->times + (size_t)point] =
                function->evaluate(parameters, x);
        }
    }
    bands_from_paths(bands, value, draws);
}

static void write_function(H5Writer *writer, Arena *arena, const char *group,
                           const NkFunctionOutline *function, const Fit *fit, Levels levels) {
    int points = grid_points[function->axes];
    size_t width = BAND_QUANTILES + (size_t)levels.count;
    Bands bands = {(int)pow(points, function->axes), 1, 1, levels, NULL};
    bands.value = ARENA_NEW(arena, double, bands_length(&bands));
    if (comm_is_root())
        summarise_function(arena, function, fit, &bands);
    H5Array array = {.element = ELEMENT_DOUBLE, .stride = width};
    double *coordinates = ARENA_NEW(arena, double, points);
    for (int axis = 0; axis < function->axes; axis++) {
        for (int i = 0; i < points; i++)
            coordinates[i] = grid_coordinate(function, axis, i);
        array.axes[axis] = arena_printf(arena, "%s/%c", group, "xyz"[axis]);
        h5_value_axis(writer, array.axes[axis], coordinates, (size_t)points);
    }
    for (int statistic = BAND_MEAN; statistic <= BAND_SD; statistic++) {
        array.path = arena_printf(arena, "%s/%s", group, statistic == BAND_MEAN ? "mean" : "sd");
        array.values = bands.value + statistic;
        h5_array(writer, array);
    }
    if (levels.count == 0)
        return;
    double *quantiles = ARENA_NEW(arena, double, bands.times *levels.count);
    for (int point = 0; point < bands.times; point++)
        copy_doubles(NK_ROW(quantiles, point, levels.count),
                     bands_at(&bands, point, 0) + BAND_QUANTILES, (size_t)levels.count);
    array.axes[function->axes] = arena_printf(arena, "%s/level", group);
    h5_value_axis(writer, array.axes[function->axes], levels.level, (size_t)levels.count);
    array.path = arena_printf(arena, "%s/quantiles", group);
    array.values = quantiles;
    array.stride = 1;
    h5_array(writer, array);
}

/* Writes /functions: the posterior mean, sd and quantiles of each Gaussian process, on a grid. */
static void write_functions(H5Writer *writer, const Run *run, const Fit *fit) {
    const FieldGroup *params = &run->model.params;
    const char **names = ARENA_NEW(run->arena, const char *, params->fields.count);
    int count = 0;
    for (int field = 0; field < params->fields.count; field++) {
        if (!run->model.function[field])
            continue;
        SCOPED_ARENA(arena);
        names[count++] = params->fields.name[field];
        write_function(writer, &arena,
                       arena_printf(&arena, "/functions/%s", params->fields.name[field]),
                       run->model.function[field], fit, run->settings.fit.quantiles);
    }
    if (count > 0)
        h5_label_axis(writer, "/draws/function", (Names){count, names});
}

void fit_write(H5Writer *writer, const Run *run, const Fit *fit) {
    SCOPED_ARENA(arena);
    bool has_evidence = !isnan(fit->log_evidence.value);
    LogMean estimate = has_evidence ? fit->log_evidence : fit->log_likelihood;
    h5_text_attribute(writer, "/", "method", fit->plan.method->name);
    h5_integer_attribute(writer, "/", "converged", !fit->warning);
    if (!isnan(estimate.value)) {
        h5_number_attribute(writer, "/", has_evidence ? "log_evidence" : "log_likelihood",
                            estimate.value);
        h5_number_attribute(writer, "/", "stderr", estimate.standard_error);
    }
    if (run->problem.unknowns > 0) {
        write_estimates(writer, &arena, fit);
        write_draws(writer, &arena, fit);
    }
    if (fit_is_bayesian(fit->plan.method)) {
        write_functions(writer, run, fit);
        used_data_write(writer, run);
    }
    if (!run->model.is_pde)
        states_write_observed(writer, run);
    if (fit->paths > 0)
        write_paths(writer, &arena, run, fit);
}
