#include "session/fit_summary.h"

#include "io/hdf5/fit_file.h"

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
    estimates_report(summary, fit_estimates(fit));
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
