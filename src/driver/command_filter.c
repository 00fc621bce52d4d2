/* `filter` and `smooth`: runs the filters, writes the result and prints the summary. */
#include "comm/comm.h"
#include "driver/commands.h"
#include "io/hdf5/states_file.h"
#include "session/inference_plans.h"
#include "session/progress.h"
#include "session/run_loop.h"
#include "session/step_check.h"
#include "smc/filter/collapse.h"

static Status write_result(const Run *run, const FilterRun *filter_run, const char *method,
                           const char *doubt, const RunLoop *loop) {
    H5Writer *writer = h5_create(run->arena, run, loop->output, run->command, true);
    h5_text_attribute(writer, "/", "method", method);
    h5_integer_attribute(writer, "/", "converged",
                         !doubt && filter_run->log_likelihood.value != -INFINITY);
    h5_number_attribute(writer, "/", "log_likelihood", filter_run->log_likelihood.value);
    h5_number_attribute(writer, "/", "stderr", filter_run->log_likelihood.standard_error);
    states_write(writer, run, &filter_run->bands,
                 (RowFigures){filter_run->by_row, filter_run->plan.look == SMOOTHING_UNBIASED,
                              filter_run->mean_error});
    h5_index_axis(writer, "/replicates/replicate", 0, 1, (size_t)filter_run->plan.replicates);
    h5_array(writer, (H5Array){.path = "/replicates/log_likelihood",
                               .axes = {"/replicates/replicate"},
                               .element = ELEMENT_DOUBLE,
                               .values = filter_run->replicate});
    if (filter_run->differences) {
        h5_number_attribute(writer, "/", "difference", filter_run->difference.value);
        h5_number_attribute(writer, "/", "difference_stderr",
                            filter_run->difference.standard_error);
        h5_array(writer, (H5Array){.path = "/replicates/difference",
                                   .axes = {"/replicates/replicate"},
                                   .element = ELEMENT_DOUBLE,
                                   .values = filter_run->differences});
    }
    if (filter_run->plan.keeps_sample && filter_run->filters->args.sample > 0)
        sample_write(writer, run, filter_run->sample,
                     filter_run->filters->islands.total * filter_run->filters->args.sample);
    if (filter_run->path)
        paths_write(writer, run, filter_run->path, filter_run->plan.paths);
    return run_loop_finish(writer, run, loop);
}

/* Reports the time with the smallest effective sample size. Only the root rank has the values. */
static void report_weakest_row(Summary *summary, const FilterRun *filter_run,
                               const TimeSeries *record) {
    int weakest = 0;
    for (int i = 0; i < filter_run->bands.rows; i++)
        weakest = NK_ROW(filter_run->by_row, i, 2)[1] < NK_ROW(filter_run->by_row, weakest, 2)[1]
                      ? i
                      : weakest;
    double ess = comm_is_root() ? NK_ROW(filter_run->by_row, weakest, 2)[1] : NAN;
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

static void report_lost(Summary *summary, const FilterRun *filter_run, const Inference *inference) {
    const Setbacks *setbacks = &inference->setbacks;
    int lost = 0;
    for (int i = 0; i < filter_run->plan.replicates; i++)
        lost += filter_run->replicate[i] == -INFINITY;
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
                 filter_run->plan.replicates, why);
    progress_note("%s", why);
}

static void report_likelihood(Summary *summary, const InferenceSession *session, LogMean figure) {
    bool noisy = inference_is_noisy(session->inference);
    summary_number(summary, "log_likelihood", figure.value);
    summary_number(summary, "stderr", figure.standard_error);
    if (isnan(figure.value))
        summary_line(summary, "%-16s none; this method gives only the states", "log likelihood");
    else if (session->inference->method == FILTER_ENKF)
        summary_line(summary, "%-16s %.3f, were each prediction normal", "log likelihood",
                     figure.value);
    else if (noisy && !isfinite(figure.standard_error))
        summary_line(summary, "%-16s %.3f; more replicates would give it a standard error",
                     "log likelihood", figure.value);
    else
        summary_line(summary, noisy ? "%-16s %.3f, with a standard error of %.3f" : "%-16s %.6f",
                     "log likelihood", figure.value, figure.standard_error);
}

static void report_coupling(Summary *summary, const FilterRun *filter_run) {
    if (filter_run->differences) {
        summary_number(summary, "difference.mean", filter_run->difference.value);
        summary_number(summary, "difference.stderr", filter_run->difference.standard_error);
        if (filter_run->difference.value == -INFINITY)
            summary_line(summary, "%-16s the likelihood is 0 at filter.against. %s", "difference",
                         filter_run->filters->inference->setbacks.why_lost);
        else
            summary_line(summary, "%-16s %+.4f at filter.against, with a standard error of %.4f",
                         "difference", filter_run->difference.value,
                         filter_run->difference.standard_error);
    }
    if (filter_run->plan.look != SMOOTHING_UNBIASED)
        return;
    summary_number(summary, "meeting.mean", filter_run->meeting.mean);
    summary_number(summary, "meeting.latest", filter_run->meeting.latest);
    summary_line(summary, "%-16s after %.1f iterations on average, and %.0f at the latest",
                 "chains met", filter_run->meeting.mean, filter_run->meeting.latest);
}

static void report_twists(Summary *summary, const FilterRun *filter_run) {
    summary_flag(summary, "twisted", !filter_run->untwisted);
    if (filter_run->untwisted)
        summary_line(
            summary,
            "%-16s not used, as they did worse than none; the belief may be far from normal",
            "twists");
    else if (filter_run->guided_ess < 10)
        progress_note(
            "the states are from a guided pass in which only %.1f particles count at some row, so "
            "they are noisy there; use more. The likelihood does not depend on it",
            filter_run->guided_ess);
}

static void report(Summary *summary, const InferenceSession *session, const FilterRun *filter_run) {
    FilterRunPlan plan = filter_run->plan;
    LogMean figure = filter_run->log_likelihood;
    bool weighed = inference_is_noisy(session->inference) &&
                   !filter_method_is_ensemble(session->inference->method);
    report_likelihood(summary, session, figure);
    report_coupling(summary, filter_run);
    if (session->inference->method == FILTER_TWISTED)
        report_twists(summary, filter_run);
    if (plan.look == SMOOTHING_FIXED_LAG) {
        summary_number(summary, "lag", plan.lag);
        summary_line(summary, "%-16s %d rows", "lag", plan.lag);
    }
    if (plan.radius > 0)
        summary_line(summary, "%-16s within about %d links", "localised", 2 * plan.radius);
    if (filter_run->filters->args.size > 0) {
        summary_number(summary, "particles", (double)plan.islands * plan.size);
        summary_number(summary, "replicates", plan.replicates);
        summary_line(summary, "%-16s %d, in each of %d filter%s", "particles",
                     plan.islands * plan.size, plan.replicates, plan.replicates == 1 ? "" : "s");
    }
    if (weighed && figure.value > -INFINITY && plan.look != SMOOTHING_UNBIASED)
        report_weakest_row(summary, filter_run, session->inference->record);
    report_lost(summary, filter_run, session->inference);
    if (plan.passes == 1 || plan.look == SMOOTHING_NONE)
        return;
    summary_number(summary, "iterations", filter_run->tally.pass);
    summary_line(summary, "%-16s %.0f", "iterations", filter_run->tally.pass);
}

static const char *name_filters(Arena *arena, Collapse collapse) {
    return collapse.pilot_particles
               ? arena_print(arena, "independent pilots of %d particles", collapse.pilot_particles)
               : "the replicates";
}

static const char *describe_disagreement(const InferenceSession *session, Collapse collapse) {
    const Run *run = &session->run;
    const TimeSeries *record = session->inference->record;
    return arena_print(
        run->arena, "%s disagree about the state at %d row%s, first about '%s' at t = %.10g",
        name_filters(run->arena, collapse), collapse.rows, collapse.rows == 1 ? "" : "s",
        run->model.state.elements.name[collapse.field], record->row[collapse.first_row].time);
}

static const char *describe_collapse(const InferenceSession *session, const FilterRun *filter_run,
                                     Collapse collapse) {
    Arena *arena = session->run.arena;
    const char *remedy = arena_print(arena, "Raise %s.particles%s", session->run.command,
                                     !inference_session_admits(session, NK_CANNOT_LINEARISE) ? ""
                                     : filter_run->plan.look == SMOOTHING_NONE
                                         ? ", or use filter.method kalman or ekf"
                                         : ", or use smooth.method rts or ieks");
    if (collapse.kind == COLLAPSE_OF_STATE)
        return arena_print(arena,
                           "the particles have collapsed onto a few values, so the estimates and "
                           "their errors cannot be trusted: %s. %s. If a field never changes, make "
                           "it a parameter, and use `nestor fit`",
                           describe_disagreement(session, collapse), remedy);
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

/* Why the result cannot be trusted, or NULL if it can. */
static const char *find_doubt(const InferenceSession *session, const FilterRun *filter_run,
                              Collapse collapse) {
    if (filter_run->log_likelihood.value == -INFINITY && inference_is_noisy(session->inference))
        return "no particle is left, so the data are impossible, or too unlikely for filters of "
               "this size; check that row, or use more particles";
    if (collapse.kind != COLLAPSE_NONE)
        return describe_collapse(session, filter_run, collapse);
    if (!filter_run->converged)
        return "the means are still moving; raise smooth.iterations, or use smooth.method backward";
    if (filter_run->meeting.latest > filter_run->plan.iterations)
        return "some chains met late, so the means are noisy and their errors understated; raise "
               "smooth.particles or smooth.iterations";
    return NULL;
}

static void report_checks(Summary *summary, const InferenceSession *session, Collapse collapse,
                          const char *doubt) {
    if (collapse.rows > 0 && collapse.kind != COLLAPSE_OF_STATE) {
        const char *warning = describe_disagreement(session, collapse);
        summary_text(summary, "state_warning", warning);
        summary_line(summary, "%-16s %s", "warning", warning);
    }
    summary_convergence(summary, doubt);
}

static Status track(Arena *arena, const Options *options, bool smooths) {
    InferenceSession session = {0};
    const Run *run = &session.run;
    FilterRunPlan plan;
    FilterRun *filter_run = NULL;
    RunLoop loop;
    TRY(run_read(arena, options, &session.run));
    TRY((smooths ? plan_smooth : plan_filter)(&session, &plan));
    TRY(run_loop_claim_output(run, false, &loop));
    TRY(step_check_tracking(&session, plan));
    TRY(inference_session_try_gpu(&session, create_tracking, &plan,
                                  workload_of_tracking(session.inference, plan)));
    TRY(inference_session_create(&session, create_tracking, &plan, (void **)&filter_run));
    TRY(run_loop_run(run, &filter_run->resumable, false, &loop));
    TRY(filter_run_conclude(filter_run));
    const char *method = smooths ? smoother_names[run->settings.smooth.method]
                                 : filter_names[run->settings.filter.method];
    Collapse collapse;
    TRY(collapse_check(filter_run, &collapse));
    const char *doubt = find_doubt(&session, filter_run, collapse);
    TRY(write_result(run, filter_run, method, doubt, &loop));

    Summary summary = summary_start(arena);
    summary_text(&summary, "method", method);
    summary_line(&summary, "%-16s %s", "method", method);
    report(&summary, &session, filter_run);
    /* report_lost has already explained an exact likelihood of 0. */
    if (doubt || filter_run->log_likelihood.value != -INFINITY)
        report_checks(&summary, &session, collapse, doubt);
    inference_session_summarise(&session, &summary, loop.seconds);
    summary_print(&summary, options, run->backend, loop.output);
    return summary.status;
}

Status command_filter(Arena *arena, const Options *options) {
    return track(arena, options, false);
}

Status command_smooth(Arena *arena, const Options *options) {
    return track(arena, options, true);
}
