#include "driver/fit_file.h"

#include "driver/functions_file.h"
#include "driver/states_file.h"
#include "model/law.h"

#include <string.h>

static void write_doubles(H5Writer *writer, const char *path, const char *const *axes,
                          const double *values, size_t stride) {
    h5_array(writer, (H5Array){.path = path,
                               .axes = {axes[0], axes[1], axes[2]},
                               .element = ELEMENT_DOUBLE,
                               .values = values,
                               .stride = stride});
}

#define AXES(...) ((const char *const[3]){__VA_ARGS__})

static void write_draw_axes(H5Writer *writer, Arena *arena, const Fit *fit, const char *group) {
    h5_index_axis(writer, arena_print(arena, "%s/chain", group), 0, 1, (size_t)fit->chains);
    h5_index_axis(writer, arena_print(arena, "%s/draw", group), 0, 1, (size_t)fit->draws);
}

/* A variable for each field, as ArviZ has it. `value` is [chains][draws][unknowns]. */
static void write_posterior(H5Writer *writer, Arena *arena, const Fit *fit, const double *value) {
    const Problem *problem = fit->inference->problem;
    const Group *params = &problem->model->params;
    size_t draws = (size_t)fit->chains * (size_t)fit->draws;
    write_draw_axes(writer, arena, fit, "/posterior");
    for (int field = 0, first = 0, end = 0; field < params->fields.count; field++, first = end) {
        while (end < problem->unknowns && problem->unknown_place[end] < params->offset[field + 1])
            end++;
        if (end == first)
            continue;
        const char *path =
            arena_print(arena, "/posterior/%s", h5_free_name(arena, params->fields.name[field]));
        const char *axis = strchr(params->elements.name[params->offset[field]], '[')
                               ? arena_print(arena, "%s_dim_0", path)
                               : NULL;
        double *index = ARENA_NEW(arena, double, end - first);
        double *own = ARENA_NEW(arena, double, draws *(size_t)(end - first));
        for (int i = first; i < end; i++)
            index[i - first] = problem->unknown_place[i] - params->offset[field];
        for (size_t i = 0; i < draws; i++)
            copy_doubles(NK_ROW(own, i, end - first), NK_ROW(value, i, problem->unknowns) + first,
                         (size_t)(end - first));
        if (axis)
            h5_value_axis(writer, axis, index, (size_t)(end - first));
        write_doubles(writer, path, AXES("/posterior/chain", "/posterior/draw", axis), own, 1);
    }
}

static void write_draws(H5Writer *writer, Arena *arena, const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    int size = problem->unknowns;
    size_t count = (size_t)fit->chains * (size_t)fit->draws;
    double *value = ARENA_NEW(arena, double, count *(size_t)size);
    double *height = ARENA_NEW(arena, double, count);
    for (size_t i = 0; i < count; i++) {
        const double *draw =
            fit_draw(fit, (int)(i % (size_t)fit->draws), (int)(i / (size_t)fit->draws));
        for (int j = 0; j < size; j++)
            NK_ROW(value, i, size)[j] = position_value(problem, draw, j);
        height[i] = draw[size];
    }
    const char **support = ARENA_NEW(arena, const char *, size);
    for (int i = 0, member = 0; i < size; i++)
        support[i] = law_text(arena, problem_is_joint(problem, i) ? problem->joint.support[member++]
                                                                  : problem->prior[i]);
    write_draw_axes(writer, arena, fit, "/draws");
    h5_label_axis(writer, "/draws/parameter", problem_unknown_names(arena, problem));
    h5_label_axis(writer, "/draws/support", (Names){size, support});
    write_doubles(writer, "/draws/value", AXES("/draws/chain", "/draws/draw", "/draws/parameter"),
                  value, 1);
    write_doubles(writer, "/draws/log_density", AXES("/draws/chain", "/draws/draw"), height, 1);
    if (fit_is_bayesian(fit->plan.method))
        write_posterior(writer, arena, fit, value);
}

static void write_estimates(H5Writer *writer, Arena *arena, const Fit *fit) {
    static const char *const names[] = {"estimate", "sd", "rhat", "ess"};
    const double *columns[] = {fit->estimate, fit->sd, fit->rhat, fit->ess};
    h5_label_axis(writer, "/estimates/parameter",
                  problem_unknown_names(arena, fit->inference->problem));
    for (int i = 0; i < (fit_is_chain(fit->plan.method) ? 4 : 2); i++)
        write_doubles(writer, arena_print(arena, "/estimates/%s", names[i]),
                      AXES("/estimates/parameter"), columns[i], 1);
}

static void write_paths(H5Writer *writer, Arena *arena, const Job *job, const Fit *fit) {
    Bands bands =
        bands_create(&(Memory){.arena = arena}, &job->problem, job->settings.fit.quantiles);
    bands_from_paths(&bands, fit->path, fit->paths);
    states_write(writer, job, &bands, (RowFigures){0});
    paths_write(writer, job, fit->path, fit->paths);
    double *source = ARENA_NEW(arena, double, 2 * fit->paths);
    for (int i = 0; i < fit->paths; i++) {
        source[i] = fmod(fit->path_draw[i], fit->chains);
        source[fit->paths + i] = floor(fit->path_draw[i] / fit->chains);
    }
    write_doubles(writer, "/paths/chain", AXES("/paths/path"), source, 1);
    write_doubles(writer, "/paths/draw", AXES("/paths/path"), source + fit->paths, 1);
}

void fit_write(H5Writer *writer, const Job *job, const Fit *fit) {
    Arena arena = {0};
    bool evidence = !isnan(fit->log_evidence.value);
    LogMean figure = evidence ? fit->log_evidence : fit->log_likelihood;
    h5_text_attribute(writer, "/", "method", fit_method_names[fit->plan.method]);
    h5_integer_attribute(writer, "/", "converged", !fit->doubt);
    if (!isnan(figure.value)) {
        h5_number_attribute(writer, "/", evidence ? "log_evidence" : "log_likelihood",
                            figure.value);
        h5_number_attribute(writer, "/", "stderr", figure.standard_error);
    }
    if (job->problem.unknowns > 0) {
        write_estimates(writer, &arena, fit);
        write_draws(writer, &arena, fit);
    }
    if (fit_is_bayesian(fit->plan.method))
        functions_write(writer, job, fit);
    observed_write(writer, job);
    if (fit->paths > 0)
        write_paths(writer, &arena, job, fit);
    arena_release(&arena);
}
