/* `filter` and `smooth`: runs the filters, writes the result and prints the summary. */
#include "base/progress.h"
#include "comm/comm.h"
#include "io/hdf5/states_file.h"
#include "session/commands/commands.h"
#include "session/inference_plans.h"
#include "session/run_loop.h"
#include "session/run_reader.h"
#include "session/step_check.h"
#include "smc/filter/collapse.h"

static Status write_result(const Run *run, const FilterRun *filter_run, const char *method,
                           const char *warning, const RunLoop *loop) {
    H5Writer *writer = h5_create(run->arena, run, loop->output, run->command, true);
    h5_text_attribute(writer, "/", "method", method);
    h5_integer_attribute(writer, "/", "converged",
                         !warning && filter_run->log_likelihood.value != -INFINITY);
    h5_number_attribute(writer, "/", "log_likelihood", filter_run->log_likelihood.value);
    h5_number_attribute(writer, "/", "stderr", filter_run->log_likelihood.standard_error);
    states_write(writer, run, &filter_run->bands,
                 (FilterDiagnostics){filter_run->by_time,
                                     filter_run->plan.smoothing == SMOOTHING_UNBIASED,
                                     filter_run->mean_stderr});
    h5_index_axis(writer, "/replicates/replicate", 0, 1, (size_t)filter_run->plan.replicates);
    h5_vector(writer, "/replicates/log_likelihood", "/replicates/replicate", ELEMENT_DOUBLE,
              filter_run->log_likelihoods);
    if (filter_run->differences) {
        h5_number_attribute(writer, "/", "difference", filter_run->difference.value);
        h5_number_attribute(writer, "/", "difference_stderr",
                            filter_run->difference.standard_error);
        h5_vector(writer, "/replicates/difference", "/replicates/replicate", ELEMENT_DOUBLE,
                  filter_run->differences);
    }
    if (filter_run->plan.keeps_sample && filter_run->filters->args.sample_size > 0)
        states_write_sample(writer, run, filter_run->sample,
                            filter_run->filters->islands.total *
                                filter_run->filters->args.sample_size);
    if (filter_run->path)
        states_write_paths(writer, run, filter_run->path, filter_run->plan.paths);
    return run_loop_finish(writer, run, loop);
}

/* Reports the time with the smallest effective sample size. Only the root rank has the values. */
static void report_min_ess(Summary *summary, const FilterRun *filter_run,
                           const TimeSeries *series) {
    int worst = 0;
    for (int i = 0; i < filter_run->bands.times; i++)
        worst = NK_ROW(filter_run->by_time, i, 2)[1] < NK_ROW(filter_run->by_time, worst, 2)[1]
                    ? i
                    : worst;
    double ess = comm_is_root() ? NK_ROW(filter_run->by_time, worst, 2)[1] : NAN;
    summary_number(summary, "least_ess", ess);
    summary_number(summary, "least_ess_time", series->point[worst].time);
    const char *series_name =
        series->names.count > 0 ? series->names.name[series->origin[worst].series_index] : NULL;
    if (series_name)
        summary_text(summary, "least_ess_series", series_name);
    summary_line(summary, "%-16s %.1f, at t = %.10g%s%s", "least ESS", ess,
                 series->point[worst].time, series_name ? " of series " : "",
                 series_name ? series_name : "");
    if (ess < 10)
        progress_note("%s:%d: only %.1f particles count at this row, so the log likelihood is "
                      "noisy, and likely too low; use more",
                      series->path, series->origin[worst].line, ess);
}

static void report_lost(Summary *summary, const FilterRun *filter_run, const Inference *inference) {
    const FilterFailures *failures = &inference->failures;
    int lost = 0;
    for (int i = 0; i < filter_run->plan.replicates; i++)
        lost += filter_run->log_likelihoods[i] == -INFINITY;
    if (lost == 0)
        return;
    int time_index = failures->latest_lost - 1;
    const char *why =
        failures->lost_reason[0]
            ? failures->lost_reason
            : arena_printf(summary->arena, "%s:%d: no particle explains this row",
                           inference->series->path, inference->series->origin[time_index].line);
    summary_number(summary, "lost.replicates", lost);
    summary_number(summary, "lost.line", inference->series->origin[time_index].line);
    summary_number(summary, "lost.time", inference->series->point[time_index].time);
    summary_text(summary, "lost.reason", why);
    summary_line(summary, "%-16s in %d of %d filters. %s", "likelihood 0", lost,
                 filter_run->plan.replicates, why);
    progress_note("%s", why);
}

static void report_likelihood(Summary *summary, const InferenceSession *session, LogMean estimate) {
    bool noisy = inference_is_noisy(session->inference);
    summary_number(summary, "log_likelihood", estimate.value);
    summary_number(summary, "stderr", estimate.standard_error);
    if (isnan(estimate.value))
        summary_line(summary, "%-16s none; this method gives only the states", "log likelihood");
    else if (session->inference->method->likelihood == LIKELIHOOD_OF_NORMAL_PREDICTIONS)
        summary_line(summary, "%-16s %.3f, were each prediction normal", "log likelihood",
                     estimate.value);
    else if (noisy && isfinite(estimate.value) && !isfinite(estimate.standard_error))
        summary_line(summary, "%-16s %.3f; more replicates would give it a standard error",
                     "log likelihood", estimate.value);
    else
        summary_line(summary, noisy ? "%-16s %.3f, with a standard error of %.3f" : "%-16s %.6f",
                     "log likelihood", estimate.value, estimate.standard_error);
}

static void report_coupling(Summary *summary, const FilterRun *filter_run) {
    if (filter_run->differences) {
        summary_number(summary, "difference.mean", filter_run->difference.value);
        summary_number(summary, "difference.stderr", filter_run->difference.standard_error);
        if (filter_run->difference.value == -INFINITY)
            summary_line(summary, "%-16s the likelihood is 0 at filter.against. %s", "difference",
                         filter_run->filters->inference->failures.lost_reason);
        else
            summary_line(summary, "%-16s %+.4f at filter.against, with a standard error of %.4f",
                         "difference", filter_run->difference.value,
                         filter_run->difference.standard_error);
    }
    if (filter_run->plan.smoothing != SMOOTHING_UNBIASED)
        return;
    summary_number(summary, "meeting.mean", filter_run->meeting.mean);
    summary_number(summary, "meeting.latest", filter_run->meeting.latest);
    summary_line(summary, "%-16s after %.1f iterations on average, and %.0f at the latest",
                 "chains met", filter_run->meeting.mean, filter_run->meeting.latest);
}

static void report_twists(Summary *summary, const FilterRun *filter_run) {
    summary_flag(summary, "twisted", !filter_run->untwisted);
    if (filter_run->untwisted)
        summary_line(summary,
                     "%-16s not used, as they did worse than none; the filtering distribution may "
                     "be far from normal",
                     "twists");
    else if (filter_run->guided_ess < 10)
        progress_note(
            "the states are from a guided pass in which only %.1f particles count at some row, so "
            "they are noisy there; use more. The likelihood does not depend on it",
            filter_run->guided_ess);
}

static void report(Summary *summary, const InferenceSession *session, const FilterRun *filter_run) {
    FilterRunPlan plan = filter_run->plan;
    LogMean estimate = filter_run->log_likelihood;
    bool weighted = session->inference->method->kind == FILTER_PARTICLE;
    report_likelihood(summary, session, estimate);
    report_coupling(summary, filter_run);
    if (filter_run->fitted_twists)
        report_twists(summary, filter_run);
    if (plan.smoothing == SMOOTHING_FIXED_LAG) {
        summary_number(summary, "lag", plan.lag);
        summary_line(summary, "%-16s %d rows", "lag", plan.lag);
    }
    if (plan.localisation_radius > 0)
        summary_line(summary, "%-16s within about %d links", "localised",
                     2 * plan.localisation_radius);
    if (filter_run->filters->args.size > 0) {
        summary_number(summary, "particles", (double)plan.islands * plan.size);
        summary_number(summary, "replicates", plan.replicates);
        summary_line(summary, "%-16s %d, in each of %d filter%s", "particles",
                     plan.islands * plan.size, plan.replicates, plan.replicates == 1 ? "" : "s");
    }
    if (weighted && estimate.value > -INFINITY && plan.smoothing != SMOOTHING_UNBIASED)
        report_min_ess(summary, filter_run, session->inference->series);
    report_lost(summary, filter_run, session->inference);
    if (plan.max_passes == 1 || plan.smoothing == SMOOTHING_NONE)
        return;
    summary_number(summary, "iterations", filter_run->state.pass);
    summary_line(summary, "%-16s %.0f", "iterations", filter_run->state.pass);
}

static const char *describe_filters(Arena *arena, Collapse collapse) {
    return collapse.pilot_particles
               ? arena_printf(arena, "independent pilots of %d particles", collapse.pilot_particles)
               : "the replicates";
}

static const char *describe_disagreement(const InferenceSession *session, Collapse collapse) {
    const Run *run = &session->run;
    const TimeSeries *series = session->inference->series;
    return arena_printf(
        run->arena, "%s disagree about the state at %d row%s, first about '%s' at t = %.10g",
        describe_filters(run->arena, collapse), collapse.times, collapse.times == 1 ? "" : "s",
        run->model.state.elements.name[collapse.field],
        series->point[collapse.first_time_index].time);
}

static const char *describe_collapse(const InferenceSession *session, const FilterRun *filter_run,
                                     Collapse collapse) {
    Arena *arena = session->run.arena;
    const char *remedy = arena_printf(arena, "Raise %s.particles%s", session->run.command,
                                      !inference_session_supports(session, NK_CANNOT_LINEARISE) ? ""
                                      : filter_run->plan.smoothing == SMOOTHING_NONE
                                          ? ", or use filter.method kalman or ekf"
                                          : ", or use smooth.method rts or ieks");
    if (collapse.kind == COLLAPSE_OF_STATE)
        return arena_printf(
            arena,
            "the particles have collapsed onto a few values, so the estimates and "
            "their errors cannot be trusted: %s. %s. If a field never changes, make "
            "it a parameter, and use `nestor fit`",
            describe_disagreement(session, collapse), remedy);
    if (isinf(collapse.log_likelihood_sd))
        return arena_printf(arena,
                            "nearly all of %s lost every particle, so the log likelihood has no "
                            "standard error. %s",
                            describe_filters(arena, collapse), remedy);
    return arena_printf(
        arena,
        "%s show that one filter's log likelihood has an sd of %.2g, so the estimate "
        "is likely too low, perhaps by more than its standard error. %s",
        describe_filters(arena, collapse), collapse.log_likelihood_sd, remedy);
}

/* Why the result cannot be trusted, or NULL if it can. */
static const char *convergence_warning(const InferenceSession *session, const FilterRun *filter_run,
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
                          const char *warning) {
    if (collapse.times > 0 && collapse.kind != COLLAPSE_OF_STATE) {
        const char *disagreement = describe_disagreement(session, collapse);
        summary_text(summary, "state_warning", disagreement);
        summary_line(summary, "%-16s %s", "warning", disagreement);
    }
    summary_convergence(summary, warning);
}

static Status filter_or_smooth(Arena *arena, const NestorOptions *options, Summary *summary,
                               bool smoothing) {
    InferenceSession session = {0};
    const Run *run = &session.run;
    FilterRunPlan plan;
    FilterRun *filter_run = NULL;
    RunLoop loop;
    TRY(run_read(arena, options, &session.run));
    TRY((smoothing ? plan_smooth : plan_filter)(&session, &plan));
    TRY(run_loop_claim_output(run, false, &loop));
    TRY(step_check_filter_run(&session, plan));
    TRY(inference_session_try_gpu(&session));
    TRY(inference_session_create(&session, (void **)&filter_run));
    TRY(run_loop_run(run, &filter_run->resumable, false, &loop));
    TRY(filter_run_finish(filter_run));
    const char *method = smoothing ? run->settings.smooth.method : run->settings.filter.method;
    Collapse collapse;
    TRY(collapse_check(filter_run, &collapse));
    const char *warning = convergence_warning(&session, filter_run, collapse);
    TRY(write_result(run, filter_run, method, warning, &loop));

    summary_text(summary, "method", method);
    summary_line(summary, "%-16s %s", "method", method);
    report(summary, &session, filter_run);
    /* report_lost has already explained an exact likelihood of 0. */
    if (warning || filter_run->log_likelihood.value != -INFINITY)
        report_checks(summary, &session, collapse, warning);
    inference_session_summarise(&session, summary, loop.seconds);
    summary_finish(summary, run->backend, loop.output);
    return summary->status;
}

Status command_filter(Arena *arena, const NestorOptions *options, Summary *summary) {
    return filter_or_smooth(arena, options, summary, false);
}

Status command_smooth(Arena *arena, const NestorOptions *options, Summary *summary) {
    return filter_or_smooth(arena, options, summary, true);
}
