/* `filter` and `smooth`. */
#include "comm/comm.h"
#include "driver/commands.h"
#include "io/hdf5/states_file.h"
#include "session/inference_plans.h"
#include "session/progress.h"
#include "session/run_loop.h"
#include "session/step_check.h"
#include "smc/filter/collapse.h"

static Status write_result(const Job *job, const Tracking *tracking, const char *method,
                           const char *doubt, const CourseRun *run) {
    H5Writer *writer = h5_create(job->arena, job, run->output, job->command, true);
    h5_text_attribute(writer, "/", "method", method);
    h5_integer_attribute(writer, "/", "converged",
                         !doubt && tracking->log_likelihood.value != -INFINITY);
    h5_number_attribute(writer, "/", "log_likelihood", tracking->log_likelihood.value);
    h5_number_attribute(writer, "/", "stderr", tracking->log_likelihood.standard_error);
    states_write(
        writer, job, &tracking->bands,
        (RowFigures){tracking->by_row, tracking->plan.look == LOOK_UNBIASED, tracking->mean_error});
    h5_index_axis(writer, "/replicates/replicate", 0, 1, (size_t)tracking->plan.replicates);
    h5_array(writer, (H5Array){.path = "/replicates/log_likelihood",
                               .axes = {"/replicates/replicate"},
                               .element = ELEMENT_DOUBLE,
                               .values = tracking->replicate});
    if (tracking->differences) {
        h5_number_attribute(writer, "/", "difference", tracking->difference.value);
        h5_number_attribute(writer, "/", "difference_stderr", tracking->difference.standard_error);
        h5_array(writer, (H5Array){.path = "/replicates/difference",
                                   .axes = {"/replicates/replicate"},
                                   .element = ELEMENT_DOUBLE,
                                   .values = tracking->differences});
    }
    if (tracking->plan.keeps_sample && tracking->swarms->args.sample > 0)
        sample_write(writer, job, tracking->sample,
                     tracking->swarms->islands.total * tracking->swarms->args.sample);
    if (tracking->path)
        paths_write(writer, job, tracking->path, tracking->plan.paths);
    return course_finish(writer, job, run);
}

/* The row at which the fewest particles counted. Only the root knows. */
static void report_weakest_row(Summary *summary, const Tracking *tracking, const Record *record) {
    int weakest = 0;
    for (int i = 0; i < tracking->bands.rows; i++)
        weakest = NK_ROW(tracking->by_row, i, 2)[1] < NK_ROW(tracking->by_row, weakest, 2)[1]
                      ? i
                      : weakest;
    double ess = comm_is_root() ? NK_ROW(tracking->by_row, weakest, 2)[1] : NAN;
    summary_number(summary, "least_ess", ess);
    summary_number(summary, "least_ess_time", record->row[weakest].time);
    const char *series =
        record->series.count > 0 ? record->series.name[record->origin[weakest].series] : NULL;
    if (series)
        summary_text(summary, "least_ess_series", series);
    summary_line(summary, "%-16s %.1f, at t = %.10g%s%s", "least ESS", ess,
                 record->row[weakest].time, series ? " of series " : "", series ? series : "");
    if (ess < 10)
        progress_note("%s:%d: only %.1f particles count at this row, so the log likelihood is "
                      "noisy, and likely too low; use more",
                      record->path, record->origin[weakest].line, ess);
}

static void report_lost(Summary *summary, const Tracking *tracking, const Inference *inference) {
    const Setbacks *setbacks = &inference->setbacks;
    int lost = 0;
    for (int i = 0; i < tracking->plan.replicates; i++)
        lost += tracking->replicate[i] == -INFINITY;
    if (lost == 0)
        return;
    int row = setbacks->furthest_lost - 1;
    const char *why =
        setbacks->why_lost[0]
            ? setbacks->why_lost
            : arena_print(summary->arena, "%s:%d: no particle explains this row",
                          inference->record->path, inference->record->origin[row].line);
    summary_number(summary, "lost.replicates", lost);
    summary_number(summary, "lost.line", inference->record->origin[row].line);
    summary_number(summary, "lost.time", inference->record->row[row].time);
    summary_text(summary, "lost.reason", why);
    summary_line(summary, "%-16s in %d of %d filters. %s", "likelihood 0", lost,
                 tracking->plan.replicates, why);
    progress_note("%s", why);
}

static void report_likelihood(Summary *summary, const Study *study, LogMean figure) {
    bool noisy = inference_is_noisy(study->inference);
    summary_number(summary, "log_likelihood", figure.value);
    summary_number(summary, "stderr", figure.standard_error);
    if (isnan(figure.value))
        summary_line(summary, "%-16s none; this method gives only the states", "log likelihood");
    else if (study->inference->engine == ENGINE_ENKF)
        summary_line(summary, "%-16s %.3f, were each prediction normal", "log likelihood",
                     figure.value);
    else if (noisy && !isfinite(figure.standard_error))
        summary_line(summary, "%-16s %.3f; more replicates would give it a standard error",
                     "log likelihood", figure.value);
    else
        summary_line(summary, noisy ? "%-16s %.3f, with a standard error of %.3f" : "%-16s %.6f",
                     "log likelihood", figure.value, figure.standard_error);
}

static void report_coupling(Summary *summary, const Tracking *tracking) {
    if (tracking->differences) {
        summary_number(summary, "difference.mean", tracking->difference.value);
        summary_number(summary, "difference.stderr", tracking->difference.standard_error);
        if (tracking->difference.value == -INFINITY)
            summary_line(summary, "%-16s the likelihood is 0 at filter.against. %s", "difference",
                         tracking->swarms->inference->setbacks.why_lost);
        else
            summary_line(summary, "%-16s %+.4f at filter.against, with a standard error of %.4f",
                         "difference", tracking->difference.value,
                         tracking->difference.standard_error);
    }
    if (tracking->plan.look != LOOK_UNBIASED)
        return;
    summary_number(summary, "meeting.mean", tracking->meeting.mean);
    summary_number(summary, "meeting.latest", tracking->meeting.latest);
    summary_line(summary, "%-16s after %.1f iterations on average, and %.0f at the latest",
                 "chains met", tracking->meeting.mean, tracking->meeting.latest);
}

static void report_twists(Summary *summary, const Tracking *tracking) {
    summary_flag(summary, "twisted", !tracking->untwisted);
    if (tracking->untwisted)
        summary_line(
            summary,
            "%-16s not used, as they did worse than none; the belief may be far from normal",
            "twists");
    else if (tracking->guided_ess < 10)
        progress_note(
            "the states are from a guided pass in which only %.1f particles count at some row, so "
            "they are noisy there; use more. The likelihood does not depend on it",
            tracking->guided_ess);
}

static void report(Summary *summary, const Study *study, const Tracking *tracking) {
    TrackingPlan plan = tracking->plan;
    LogMean figure = tracking->log_likelihood;
    bool weighed =
        inference_is_noisy(study->inference) && !engine_is_ensemble(study->inference->engine);
    report_likelihood(summary, study, figure);
    report_coupling(summary, tracking);
    if (study->inference->engine == ENGINE_TWISTED)
        report_twists(summary, tracking);
    if (plan.look == LOOK_LAGGED) {
        summary_number(summary, "lag", plan.lag);
        summary_line(summary, "%-16s %d rows", "lag", plan.lag);
    }
    if (plan.radius > 0)
        summary_line(summary, "%-16s within about %d links", "localised", 2 * plan.radius);
    if (tracking->swarms->args.size > 0) {
        summary_number(summary, "particles", (double)plan.islands * plan.size);
        summary_number(summary, "replicates", plan.replicates);
        summary_line(summary, "%-16s %d, in each of %d filter%s", "particles",
                     plan.islands * plan.size, plan.replicates, plan.replicates == 1 ? "" : "s");
    }
    if (weighed && figure.value > -INFINITY && plan.look != LOOK_UNBIASED)
        report_weakest_row(summary, tracking, study->inference->record);
    report_lost(summary, tracking, study->inference);
    if (plan.passes == 1 || plan.look == LOOK_FILTERED)
        return;
    summary_number(summary, "iterations", tracking->tally.pass);
    summary_line(summary, "%-16s %.0f", "iterations", tracking->tally.pass);
}

static const char *name_filters(Arena *arena, Collapse collapse) {
    return collapse.pilot_particles
               ? arena_print(arena, "independent pilots of %d particles", collapse.pilot_particles)
               : "the replicates";
}

static const char *describe_disagreement(const Study *study, Collapse collapse) {
    const Job *job = &study->job;
    const Record *record = study->inference->record;
    return arena_print(
        job->arena, "%s disagree about the state at %d row%s, first about '%s' at t = %.10g",
        name_filters(job->arena, collapse), collapse.rows, collapse.rows == 1 ? "" : "s",
        job->model.state.elements.name[collapse.field], record->row[collapse.first_row].time);
}

static const char *describe_collapse(const Study *study, const Tracking *tracking,
                                     Collapse collapse) {
    Arena *arena = study->job.arena;
    const char *remedy =
        arena_print(arena, "Raise %s.particles%s", study->job.command,
                    !study_admits(study, NK_CANNOT_LINEARISE) ? ""
                    : tracking->plan.look == LOOK_FILTERED ? ", or use filter.method kalman or ekf"
                                                           : ", or use smooth.method rts or ieks");
    if (collapse.kind == COLLAPSE_OF_STATE)
        return arena_print(arena,
                           "the particles have collapsed onto a few values, so the estimates and "
                           "their errors cannot be trusted: %s. %s. If a field never changes, make "
                           "it a parameter, and use `nestor fit`",
                           describe_disagreement(study, collapse), remedy);
    if (isinf(collapse.log_likelihood_sd))
        return arena_print(arena,
                           "nearly all of %s lost every particle, so the log likelihood has no "
                           "standard error. %s",
                           name_filters(arena, collapse), remedy);
    return arena_print(
        arena,
        "%s show that one filter's log likelihood has an sd of %.2g, so the estimate "
        "is likely too low, perhaps by more than its standard error. %s",
        name_filters(arena, collapse), collapse.log_likelihood_sd, remedy);
}

/* Why the result cannot be trusted, or NULL. */
static const char *find_doubt(const Study *study, const Tracking *tracking, Collapse collapse) {
    if (tracking->log_likelihood.value == -INFINITY && inference_is_noisy(study->inference))
        return "no particle is left, so the data are impossible, or too unlikely for filters of "
               "this size; check that row, or use more particles";
    if (collapse.kind != COLLAPSE_NONE)
        return describe_collapse(study, tracking, collapse);
    if (!tracking->converged)
        return "the means are still moving; raise smooth.iterations, or use smooth.method backward";
    if (tracking->meeting.latest > tracking->plan.iterations)
        return "some chains met late, so the means are noisy and their errors understated; raise "
               "smooth.particles or smooth.iterations";
    return NULL;
}

static void report_checks(Summary *summary, const Study *study, Collapse collapse,
                          const char *doubt) {
    if (collapse.rows > 0 && collapse.kind != COLLAPSE_OF_STATE) {
        const char *warning = describe_disagreement(study, collapse);
        summary_text(summary, "state_warning", warning);
        summary_line(summary, "%-16s %s", "warning", warning);
    }
    summary_convergence(summary, doubt);
}

static Status track(Arena *arena, const Options *options, bool smooths) {
    Study study = {0};
    const Job *job = &study.job;
    TrackingPlan plan;
    Tracking *tracking = NULL;
    CourseRun run;
    TRY(job_read(arena, options, &study.job));
    TRY((smooths ? plan_smooth : plan_filter)(&study, &plan));
    TRY(course_claim_output(job, false, &run));
    TRY(step_check_tracking(&study, plan));
    TRY(study_try_gpu(&study, create_tracking, &plan, workload_of_tracking(study.inference, plan)));
    TRY(study_create(&study, create_tracking, &plan, (void **)&tracking));
    TRY(course_run(job, &tracking->course, false, &run));
    TRY(tracking_conclude(tracking));
    const char *method = smooths ? smoother_names[job->settings.smooth.method]
                                 : filter_names[job->settings.filter.method];
    Collapse collapse;
    TRY(collapse_check(tracking, &collapse));
    const char *doubt = find_doubt(&study, tracking, collapse);
    TRY(write_result(job, tracking, method, doubt, &run));

    Summary summary = summary_start(arena);
    summary_text(&summary, "method", method);
    summary_line(&summary, "%-16s %s", "method", method);
    report(&summary, &study, tracking);
    /* An exact likelihood of 0 has its own report. */
    if (doubt || tracking->log_likelihood.value != -INFINITY)
        report_checks(&summary, &study, collapse, doubt);
    study_summarise(&study, &summary, run.seconds);
    summary_print(&summary, options, job->backend, run.output);
    return summary.status;
}

Status command_filter(Arena *arena, const Options *options) {
    return track(arena, options, false);
}

Status command_smooth(Arena *arena, const Options *options) {
    return track(arena, options, true);
}
