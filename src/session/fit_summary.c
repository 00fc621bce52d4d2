#include "session/fit_summary.h"

#include "io/hdf5/fit_file.h"

static void report_estimates(Summary *summary, const Fit *fit) {
    Arena *arena = summary->arena;
    const Problem *problem = fit->inference->problem;
    EstimateColumn columns[ESTIMATE_COLUMNS];
    const EstimateColumn *end = columns + fit_estimate_columns(fit, columns);
    Names names = problem_estimand_names(arena, problem);
    const char *cells = "";
    for (const EstimateColumn *column = columns; column < end; column++)
        cells = arena_printf(arena, "%s %*s", cells, column->width, column->heading);
    summary_line(summary, "%-16s%s", "parameter", cells);
    for (int i = 0; i < names.count; i++) {
        cells = "";
        for (const EstimateColumn *column = columns; column < end; column++) {
            summary_number(summary,
                           arena_printf(arena, "parameters.%s.%s", names.name[i], column->key),
                           column->value[i]);
            const char *cell = arena_printf(arena, column->is_fixed_point ? "%.*f" : "%.*g",
                                            column->digits, column->value[i]);
            cells = arena_printf(arena, "%s %*s", cells, column->width,
                                 isnan(column->value[i]) ? "null" : cell);
        }
        if (i >= problem->unknowns ||
            !model_is_gp_weight(problem->model, problem->unknown_index[i]))
            summary_line(summary, "%-16s%s", names.name[i], cells);
    }
}

void fit_suggest_options(Summary *summary, const Fit *fit) {
    enum { MAX_VALUES = 64 };
    Arena *arena = summary->arena;
    const Problem *problem = fit->inference->problem;
    const FieldGroup *params = &problem->model->params;
    const char *options = "";
    for (int field = 0, unknown = 0, shown = 0; unknown < problem->unknowns; field++) {
        int first = params->offset[field];
        int end = params->offset[field + 1];
        if (problem->unknown_index[unknown] >= end)
            continue;
        shown += end - first;
        if (shown > MAX_VALUES)
            return;
        const char *values = "";
        for (int i = first; i < end; i++) {
            bool fitted = unknown < problem->unknowns && problem->unknown_index[unknown] == i;
            values = arena_printf(arena, "%s%s%.9g", values, i > first ? ", " : "",
                                  fitted ? fit->estimate[unknown++] : problem->parameters[i]);
        }
        options = arena_printf(arena,
                               end - first > 1 ? "%s --set 'parameters.%s=[%s]'"
                                               : "%s --set 'parameters.%s=%s'",
                               options, params->fields.name[field], values);
    }
    summary->table = arena_printf(arena, "%s\nTo use these values in another command, add:\n %s\n",
                                  summary->table, options);
}

static void report_log_estimate(Summary *summary, const char *key, const char *label,
                                LogMean estimate) {
    if (isnan(estimate.value))
        return;
    summary_number(summary, key, estimate.value);
    summary_number(summary, "stderr", estimate.standard_error);
    summary_line(summary,
                 estimate.standard_error == 0 ? "%-16s %.6f"
                                              : "%-16s %.3f, with a standard error of %.3f",
                 label, estimate.value, estimate.standard_error);
}

void fit_report(Summary *summary, const Fit *fit) {
    bool is_pde = fit->inference->problem->model->is_pde;
    const char *likelihood = is_pde ? "solver's" : fit->inference->method->name;
    report_estimates(summary, fit);
    summary_text(summary, "method", fit->plan.method->name);
    if (!is_pde)
        summary_text(summary, "filter", likelihood);
    summary_number(summary, "draws", (double)fit->draws * fit->chains);
    summary_line(summary, "\n%-16s %s, on the %s likelihood", "method", fit->plan.method->name,
                 likelihood);
    report_log_estimate(summary, "log_evidence", "log evidence", fit->log_evidence);
    report_log_estimate(summary, "log_likelihood", "log likelihood", fit->log_likelihood);
    if (fit->state_particles > 0) {
        summary_number(summary, "state_particles", fit->state_particles);
        summary_line(summary, "%-16s %d in each filter", "particles", fit->state_particles);
    }
    if (!isnan(fit->acceptance)) {
        summary_number(summary, "acceptance", fit->acceptance);
        summary_line(summary, "%-16s %.2f", "acceptance", fit->acceptance);
    }
    if (!isnan(fit->divergences)) {
        summary_number(summary, "divergences", fit->divergences);
        summary_line(summary, "%-16s %.0f", "divergences", fit->divergences);
    }
    if (!fit_is_bayesian(fit->plan.method)) {
        summary_number(summary, "failed_starts", fit->failed_starts);
        summary_line(summary, "%-16s %d, of which %d ended with no likelihood", "starts",
                     fit->chains, fit->failed_starts);
    }
    summary_convergence(summary, fit->warning);
    if (fit->sd_warning) {
        summary_text(summary, "sd_doubt", fit->sd_warning);
        summary_line(summary, "%-16s %s", "sd is null", fit->sd_warning);
    }
}
