#include "comm/comm.h"
#include "io/hdf5/fit_file.h"
#include "pde/estimation.h"
#include "session/fit_summary.h"
#include "session/inference_plans.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"
#include "session/run_loop.h"

#include <string.h>

enum { DEFAULT_STARTS = 64, DEFAULT_ITERATIONS = 60, DEFAULT_EFFECTIVE = 1000 };
enum { DEFAULT_SOLVES_PER_EFFECTIVE = 50, MIN_EFFECTIVE = 100, MAX_ITERATIONS = 10000 };

static FitMethod method_of(const Job *job) {
    return tree_find(job->run, "fit.method") ? (FitMethod)job->settings.fit.method : FIT_IMPORTANCE;
}

static Status check_fit_keys(const Job *job) {
    static const char *const keys[] = {"method", "iterations", "starts", "particles", "solves"};
    FitMethod method = method_of(job);
    if (method != FIT_IMPORTANCE && method != FIT_DIRECT)
        return BAD_INPUT(job_place(job, "fit.method"),
                         "a PDE is fitted by fit.method importance, for the posterior, or direct, "
                         "for the maximum likelihood");
    Names taken = {method == FIT_DIRECT ? 3 : 5, keys};
    const Tree *section = tree_find(job->run, "fit");
    for (const Tree *key = section ? section->first : NULL; key; key = key->next)
        if (key->kind != TREE_EMPTY && names_find(taken, key->key) < 0)
            return BAD_INPUT(key->place, "for a PDE, fit.method %s takes only %s; remove fit.%s",
                             fit_method_names[method], names_join(job->arena, taken), key->key);
    int effective = job->settings.fit.particles;
    if (effective > 0 && effective < MIN_EFFECTIVE)
        return BAD_INPUT(job_place(job, "fit.particles"),
                         "fit.particles must be at least %d, or the weights cannot be checked",
                         MIN_EFFECTIVE);
    if (job->settings.fit.iterations > MAX_ITERATIONS)
        return BAD_INPUT(job_place(job, "fit.iterations"),
                         "for a PDE, fit.iterations may be at most %d", MAX_ITERATIONS);
    return STATUS_OK;
}

Status pde_require_fittable(const Job *job) {
    if (!tree_find(job->run, "data"))
        return BAD_INPUT(
            job_place(job, "data"),
            "`fit` needs measurements, as in `data: {file: readings.csv, noise: 0.01}`");
    if (job->problem.unknowns == 0)
        return BAD_INPUT(job_place(job, "priors"),
                         "no parameter is unknown; give those to be estimated a prior");
    TRY(check_fit_keys(job));
    return plan_require_priors(job, method_of(job));
}

/* A checkpoint from when the maximum was the default goes on towards it. Only those lack starts. */
static bool resumes_old_default(const Job *job) {
    return !job->options->force && !tree_find(job->run, "fit.method") &&
           course_stored_setting(job, "fit.method") && !course_stored_setting(job, "fit.starts");
}

static EstimationPlan complete_settings(Job *job) {
    __typeof__(job->settings.fit) *fit = &job->settings.fit;
    fit->method = (int)(resumes_old_default(job) ? FIT_DIRECT : method_of(job));
    fit->starts = fit->starts ? fit->starts : DEFAULT_STARTS;
    fit->iterations = fit->iterations ? fit->iterations : DEFAULT_ITERATIONS;
    if (fit->method == FIT_IMPORTANCE) {
        fit->particles = fit->particles ? fit->particles : DEFAULT_EFFECTIVE;
        fit->solves = fit->solves ? fit->solves
                                  : DEFAULT_SOLVES_PER_EFFECTIVE *
                                        (int)fmax(fit->particles, DEFAULT_EFFECTIVE);
    }
    return (EstimationPlan){(FitMethod)fit->method, fit->starts, fit->iterations, fit->particles,
                            fit->solves};
}

static void report(Summary *summary, const Job *job, const Estimation *estimation) {
    const PdeLikelihood *likelihood = estimation->likelihood;
    fit_report(summary, &estimation->fit);
    if (estimation->sampler) {
        summary_number(summary, "ess", estimation->report.ess);
        summary_number(summary, "pareto_k", estimation->report.pareto_k);
        summary_line(summary, "%-16s %.0f, with a Pareto k of %.2f", "effective draws",
                     estimation->report.ess, estimation->report.pareto_k);
    } else {
        summary_number(summary, "iterations", estimation->fit.draws);
    }
    summary_number(summary, "starts", estimation->search->state.count);
    summary_number(summary, "solves", likelihood->counts.solves);
    summary_number(summary, "failed_solves", likelihood->counts.failures);
    summary_line(summary, "%-16s %.0f, of which %.0f failed and had no likelihood", "solves",
                 likelihood->counts.solves, likelihood->counts.failures);
    if (likelihood->failure[0])
        summary_line(summary, "%-16s %s", "one failure", likelihood->failure);
    summary_data(summary, &job->measurement_file, 16);
    estimates_offer(summary, fit_estimates(&estimation->fit));
}

Status pde_fit(Job *job) {
    SolvePlan plan;
    CourseRun run;
    Solver *solver = NULL;
    TRY(setup_plan(job, true, &plan));
    TRY(pde_require_fittable(job));
    EstimationPlan settings = complete_settings(job);
    TRY(course_claim_output(job, false, &run));
    TRY(setup_solver(job, &plan, &solver));
    Estimation *estimation =
        estimation_create(&(Memory){.arena = job->arena}, solver, &job->problem, settings);
    Status status = course_run(job, &estimation->fit.course, false, &run);
    status = status == STATUS_OK ? estimation_conclude(estimation) : status;
    TRY(comm_agree(job->backend->finish(job->backend)));
    TRY(status);
    posterior_qualify_fit(job->arena, &job->posterior, &estimation->fit);

    H5Writer *writer = h5_create(job->arena, job, run.output, "fit", true);
    fit_write(writer, job, &estimation->fit);
    /* `plot` draws the iterates of a result that has a state. */
    if (!estimation->sampler)
        course_write(writer, job, &estimation->fit.course);
    TRY(course_finish(writer, job, &run));

    setup_note_ignored(job);
    Summary summary = summary_start(job->arena);
    report(&summary, job, estimation);
    summary_print(&summary, job->options, job->backend, run.output);
    return summary.status;
}
