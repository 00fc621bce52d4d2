#include "io/hdf5/fit_file.h"

#include "io/hdf5/functions_file.h"
#include "io/hdf5/h5_group.h"
#include "io/hdf5/states_file.h"
#include "io/hdf5/used_data.h"
#include "model/distribution.h"

#include <string.h>

/* Writes /posterior in ArviZ's layout, with a variable for each field. `value` is
 * [chains][draws][unknowns]. */
static void write_posterior(H5Writer *writer, Arena *arena, const Fit *fit, const double *value) {
    const Problem *problem = fit->inference->problem;
    const FieldGroup *params = &problem->model->params;
    size_t draws = (size_t)fit->chains * (size_t)fit->draws;
    H5Group group = {writer, arena, "/posterior"};
    h5_index_axis(writer, h5_path(group, "chain"), 0, 1, (size_t)fit->chains);
    h5_index_axis(writer, h5_path(group, "draw"), 0, 1, (size_t)fit->draws);
    for (int field = 0, first = 0, end = 0; field < params->fields.count; field++, first = end) {
        while (end < problem->unknowns && problem->unknown_index[end] < params->offset[field + 1])
            end++;
        if (end == first)
            continue;
        const char *name = h5_variable_name(arena, params->fields.name[field]);
        const char *axis = strchr(params->elements.name[params->offset[field]], '[')
                               ? arena_printf(arena, "%s_dim_0", name)
                               : NULL;
        double *index = ARENA_NEW(arena, double, end - first);
        double *field_draws = ARENA_NEW(arena, double, draws *(size_t)(end - first));
        for (int i = first; i < end; i++)
            index[i - first] = problem->unknown_index[i] - params->offset[field];
        for (size_t i = 0; i < draws; i++)
            copy_doubles(NK_ROW(field_draws, i, end - first),
                         NK_ROW(value, i, problem->unknowns) + first, (size_t)(end - first));
        if (axis)
            h5_value_axis(writer, h5_path(group, axis), index, (size_t)(end - first));
        h5_doubles(group, name, AXES("chain", "draw", axis), field_draws);
    }
}

static void write_draws(H5Writer *writer, Arena *arena, const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    int size = problem->unknowns;
    size_t count = (size_t)fit->chains * (size_t)fit->draws;
    StoredDraws draws = draws_create(arena, problem, fit->chains, fit->draws);
    for (size_t i = 0; i < count; i++) {
        const double *draw =
            fit_draw(fit, (int)(i % (size_t)fit->draws), (int)(i / (size_t)fit->draws));
        for (int j = 0; j < size; j++)
            NK_ROW(draws.value, i, size)[j] = transform_value(problem, draw, j);
        draws.log_density[i] = draw[size];
    }
    const char **support = ARENA_NEW(arena, const char *, size);
    for (int i = 0, member = 0; i < size; i++)
        support[i] = distribution_text(arena, problem_has_joint_prior(problem, i)
                                                  ? problem->joint.support[member++]
                                                  : problem->prior[i]);
    draws_write(writer, arena, problem, draws);
    h5_label_axis(writer, "/draws/support", (Names){size, support});
    if (fit_is_bayesian(fit->plan.method))
        write_posterior(writer, arena, fit, draws.value);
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

Estimates fit_estimates(const Fit *fit) {
    bool is_mcmc = fit->plan.method->kind == FIT_MCMC;
    return (Estimates){.problem = fit->inference->problem,
                       .bayesian = fit_is_bayesian(fit->plan.method),
                       .estimate = fit->estimate,
                       .sd = fit->sd,
                       .rhat = is_mcmc ? fit->rhat : NULL,
                       .ess =
                           is_mcmc || fit->plan.method->kind == FIT_SMC_SAMPLER ? fit->ess : NULL,
                       .low = fit->low,
                       .high = fit->high};
}

void fit_write(H5Writer *writer, const Run *run, const Fit *fit) {
    Arena arena = {0};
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
        estimates_write(writer, &arena, fit_estimates(fit));
        write_draws(writer, &arena, fit);
    }
    if (fit_is_bayesian(fit->plan.method)) {
        functions_write(writer, run, fit);
        used_data_write(writer, run);
    }
    if (!run->model.is_pde)
        states_write_observed(writer, run);
    if (fit->paths > 0)
        write_paths(writer, &arena, run, fit);
    arena_release(&arena);
}
