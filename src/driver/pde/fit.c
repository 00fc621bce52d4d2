#include "smc/infer/fit.h"
#include "comm/comm.h"
#include "driver/course_run.h"
#include "driver/estimates.h"
#include "driver/pde/commands.h"
#include "driver/pde/setup.h"
#include "pde/estimation.h"

#include <string.h>

enum { USUAL_ITERATIONS = 60 };

Status pde_require_fittable(const Job *job) {
    if (!tree_find(job->run, "data"))
        return BAD_INPUT(
            job_place(job, "data"),
            "`fit` needs measurements, as in `data: {file: readings.csv, noise: 0.01}`");
    if (job->problem.unknowns == 0)
        return BAD_INPUT(job_place(job, "priors"),
                         "no parameter is unknown; give those to be estimated a prior");
    double start[PROBLEM_MOST_UNKNOWNS] = {0};
    position_take_values(&job->problem, start);
    for (int i = 0; i < job->problem.unknowns; i++)
        if (!isfinite(start[i]))
            return BAD_INPUT(
                job_place(job, "parameters"),
                "the fit would start '%s' outside its prior, or on its edge; change one of them",
                problem_unknown_names(job->arena, &job->problem).name[i]);
    const Tree *section = tree_find(job->run, "fit");
    for (const Tree *key = section ? section->first : NULL; key; key = key->next)
        if (strcmp(key->key, "iterations") != 0 &&
            (strcmp(key->key, "method") != 0 || job->settings.fit.method != FIT_DIRECT))
            return BAD_INPUT(key->place, "a PDE is fitted by fit.method direct, which takes only "
                                         "fit.iterations; remove this");
    return STATUS_OK;
}

static Estimates estimates_of(const Estimation *estimation) {
    return (Estimates){estimation->problem, .estimate = estimation->estimate, .sd = estimation->sd};
}

static void write_result(H5Writer *writer, Arena *arena, const Estimation *estimation) {
    size_t size = (size_t)estimation->problem->unknowns;
    Draws draws = draws_create(arena, estimation->problem, 1, (int)estimation->tally.done);
    for (int i = 0; i < draws.length; i++) {
        const double *iterate = NK_ROW(estimation->trace, i, size + 1);
        copy_doubles(NK_ROW(draws.value, i, size), iterate, size);
        draws.log_density[i] = iterate[size];
    }
    h5_text_attribute(writer, "/", "method", "direct");
    h5_integer_attribute(writer, "/", "converged", !estimation->doubt);
    h5_number_attribute(writer, "/", "log_likelihood", estimation->log_likelihood);
    estimates_write(writer, arena, estimates_of(estimation));
    draws_write(writer, arena, estimation->problem, draws);
}

static void report(Summary *summary, const Job *job, const Estimation *estimation) {
    estimates_report(summary, estimates_of(estimation));
    summary_text(summary, "method", "direct");
    summary_number(summary, "iterations", estimation->tally.done);
    summary_number(summary, "solves", estimation->tally.solves);
    summary_number(summary, "log_likelihood", estimation->log_likelihood);
    summary_line(summary, "\n%-16s %.6f, after %.0f solves", "log likelihood",
                 estimation->log_likelihood, estimation->tally.solves);
    summary_convergence(summary, estimation->doubt);
    summary_data(summary, &job->measurement_file, 16);
    estimates_offer(summary, estimates_of(estimation));
}

Status pde_fit(Job *job) {
    SolvePlan plan;
    CourseRun run;
    Solver *solver = NULL;
    TRY(setup_plan(job, true, &plan));
    TRY(pde_require_fittable(job));
    job->settings.fit.method = FIT_DIRECT;
    if (job->settings.fit.iterations == 0)
        job->settings.fit.iterations = USUAL_ITERATIONS;
    TRY(course_claim_output(job, false, &run));
    TRY(setup_solver(job, &plan, &solver));
    Estimation *estimation = estimation_create(&(Memory){.arena = job->arena}, solver,
                                               &job->problem, job->settings.fit.iterations);
    Status status = course_run(job, &estimation->course, false, &run);
    status = status == STATUS_OK ? estimation_conclude(estimation) : status;
    TRY(comm_agree(job->backend->finish(job->backend)));
    TRY(status);

    H5Writer *writer = h5_create(job->arena, job, run.output, "fit", true);
    write_result(writer, job->arena, estimation);
    course_write(writer, job, &estimation->course);
    TRY(course_finish(writer, job, &run));

    setup_note_ignored(job);
    Summary summary = summary_start(job->arena);
    report(&summary, job, estimation);
    summary_print(&summary, job->options, job->backend, run.output);
    return summary.status;
}
