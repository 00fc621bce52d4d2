#include "driver/commands.h"
#include "io/hdf5/fit_file.h"
#include "session/fit_summary.h"
#include "session/inference_plans.h"
#include "session/modules.h"
#include "session/run_loop.h"
#include "session/step_check.h"
#include "smc/fit/ekf_check.h"
#include "smc/fit/taping.h"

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
    const char *untaped = NULL;
    if (fit_is_sampler(plan.method) || plan.method == FIT_NUTS)
        TRY(taping_try(arena, study.inference, &untaped));
    TRY(study_create(&study, create_fit, &plan, (void **)&fit));
    TRY(course_run(job, &fit->course, extensible, &run));
    double steps = study.inference->particle_steps;
    TRY(fit_conclude(fit));
    study.inference->particle_steps = steps;
    posterior_qualify_fit(arena, &job->posterior, fit);
    TRY(step_check_fit(&study, fit));
    /* The Gibbs samplers never call the filter, and on a linear model it is exact. */
    if (study.inference->engine == ENGINE_EKF && plan.method != FIT_PGAS &&
        !study_proof(&study)->linear)
        TRY(ekf_check(fit));

    study.job.settings.fit.iterations = fit->plan.iterations;
    H5Writer *writer = h5_create(arena, job, run.output, "fit", true);
    fit_write(writer, job, fit);
    if (extensible)
        course_write(writer, job, &fit->course);
    TRY(course_finish(writer, job, &run));

    Summary summary = summary_start(arena);
    fit_report(&summary, fit);
    if (fit->inference->tape || untaped)
        summary_text(&summary, "gradients", untaped ? "differences" : "automatic");
    if (untaped)
        summary_line(&summary,
                     "%-16s by differences, which is slow with many unknowns, since the model %s",
                     "gradients", untaped);
    if (!fit_is_bayesian(plan.method))
        estimates_offer(&summary, fit_estimates(fit));
    summary_number(&summary, "particles", plan.particles);
    study_summarise(&study, &summary, run.seconds);
    summary_print(&summary, options, job->backend, run.output);
    return summary.status;
}
