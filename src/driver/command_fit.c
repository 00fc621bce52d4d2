#include "driver/commands.h"
#include "driver/course_run.h"
#include "driver/fit_file.h"
#include "driver/modules.h"
#include "driver/step_check.h"
#include "driver/study_plans.h"

static void report_figure(Summary *summary, const char *key, const char *label, LogMean figure) {
    if (isnan(figure.value))
        return;
    summary_number(summary, key, figure.value);
    summary_number(summary, "stderr", figure.standard_error);
    summary_line(summary,
                 figure.standard_error == 0 ? "%-16s %.6f"
                                            : "%-16s %.3f, with a standard error of %.3f",
                 label, figure.value, figure.standard_error);
}

static void report(Summary *summary, const Fit *fit) {
    const char *engine =
        fit->inference->engine == ENGINE_EXACT ? "exact" : filter_names[fit->inference->engine];
    estimates_report(summary, fit_estimates(fit));
    summary_text(summary, "method", fit_method_names[fit->plan.method]);
    summary_text(summary, "filter", engine);
    summary_number(summary, "draws", (double)fit->draws * fit->chains);
    summary_line(summary, "\n%-16s %s, on the %s likelihood", "method",
                 fit_method_names[fit->plan.method], engine);
    report_figure(summary, "log_evidence", "log evidence", fit->log_evidence);
    report_figure(summary, "log_likelihood", "log likelihood", fit->log_likelihood);
    if (fit->state_particles > 0) {
        summary_number(summary, "state_particles", fit->state_particles);
        summary_line(summary, "%-16s %d in each filter", "particles", fit->state_particles);
    }
    if (!isnan(fit->acceptance)) {
        summary_number(summary, "acceptance", fit->acceptance);
        summary_line(summary, "%-16s %.2f", "acceptance", fit->acceptance);
    }
    if (!fit_is_bayesian(fit->plan.method)) {
        summary_number(summary, "failed_starts", fit->failed_starts);
        summary_line(summary, "%-16s %d, of which %d ended with no likelihood", "starts",
                     fit->chains, fit->failed_starts);
    }
    summary_convergence(summary, fit->doubt);
    if (!fit_is_bayesian(fit->plan.method))
        estimates_offer(summary, fit_estimates(fit));
}

Status command_fit(Arena *arena, const Options *options) {
    Study study = {0};
    const Job *job = &study.job;
    FitPlan plan;
    Fit *fit = NULL;
    CourseRun run;
    TRY(job_read(arena, options, &study.job));
    const PdeModule *module = NULL;
    if (job->model.is_pde) {
        TRY(pde_module_load(arena, &module));
        return module->fit(&study.job);
    }
    TRY(plan_fit(&study, &plan));
    bool extensible = !fit_is_sampler(plan.method);
    TRY(course_claim_output(job, extensible, &run));
    TRY(study_try_gpu(&study, create_fit, &plan, workload_of_fit(study.inference, plan)));
    TRY(study_create(&study, create_fit, &plan, (void **)&fit));
    TRY(course_run(job, &fit->course, extensible, &run));
    double steps = study.inference->particle_steps;
    TRY(fit_conclude(fit));
    study.inference->particle_steps = steps;
    TRY(step_check_fit(&study, fit));

    H5Writer *writer = h5_create(arena, job, run.output, "fit", true);
    fit_write(writer, job, fit);
    if (extensible)
        course_write(writer, job, &fit->course);
    TRY(course_finish(writer, job, &run));

    Summary summary = summary_start(arena);
    report(&summary, fit);
    summary_number(&summary, "particles", plan.particles);
    study_summarise(&study, &summary, run.seconds);
    summary_print(&summary, options, job->backend, run.output);
    return summary.status;
}
