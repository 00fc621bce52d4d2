#include "session/step_check.h"

#include "base/progress.h"
#include "io/checkpoint.h"
#include "io/output.h"

static bool step_is_default(const Run *run) {
    return !settings_given(&run->settings, "time.step") &&
           !settings_given(&run->settings, "time.interval");
}

/* `time.step: gap`, or a time.interval without time.step, declares that the model is discrete in
 * time, so there is no step error to check. */
static bool settings_need_check(const Run *run) {
    bool is_numeric =
        settings_given(&run->settings, "time.step") && isfinite(run->problem.series->max_step);
    return run->model.uses_dt && (step_is_default(run) || is_numeric);
}

/* Even a discrete-time model repeats a jump, such as a dose, if several transitions lie between two
 * observations. */
static bool needs_check(const InferenceSession *session) {
    const Run *run = &session->run;
    const TimeSeries *series = run->problem.series;
    return settings_need_check(run) || (run->model.uses_dt && run->model.action.line &&
                                        (session->capabilities.traits & NK_JUMPS) &&
                                        time_series_substeps(series) > series->length);
}

unsigned step_check_kernels(const Run *run) {
    return !run->model.observation.line && settings_need_check(run) ? KERNELS_KALMAN : 0;
}

static const char *describe_shift(const InferenceSession *session, Shift shift) {
    const Run *run = &session->run;
    Arena *arena = run->arena;
    double magnitude = fabs(shift.change);
    if (shift.kind == SHIFT_OF_LOG_LIKELIHOOD)
        return isinf(magnitude)
                   ? "decides whether the data are possible at all"
                   : arena_printf(arena, "changes the log likelihood by %.3g", magnitude);
    if (shift.kind == SHIFT_OF_PARAMETER)
        return arena_printf(arena, "moves '%s' by about %.2g of its sds",
                            problem_unknown_names(arena, &run->problem).name[shift.index],
                            magnitude);
    const char *field =
        arena_printf(arena, "'%s' at t = %.10g", run->model.state.elements.name[shift.index],
                     session->inference->series->point[shift.time_index].time);
    if (shift.kind == SHIFT_OF_MEAN)
        return arena_printf(arena, "moves %s by %.2g of its sds", field, magnitude);
    return arena_printf(arena, "changes %s%s by about %.0f%%",
                        shift.kind == SHIFT_OF_SD ? "the sd of " : "", field, 100 * magnitude);
}

static Status refuse_or_warn(InferenceSession *session, Shift shift) {
    const Run *run = &session->run;
    if (shift.kind == SHIFT_KINDS)
        return STATUS_OK;
    /* If every series has a single time, there is no spacing to derive a step from. */
    double step = isfinite(run->problem.series->max_step) ? run->problem.series->max_step
                                                          : time_series_max_dt(run->problem.series);
    const char *effect = arena_printf(run->arena, "%s the step of %.6g %s",
                                      run->model.transition_uses_time ? "splitting" : "halving",
                                      step, describe_shift(session, shift));
    const char *cause =
        session->capabilities.traits & NK_JUMPS
            ? "Part of TRANSITION does not shrink with dt, as when it adds a dose, so "
              "it is done again at each step unless it moves to IMPULSE"
            : NULL;
    if (step_is_default(run))
        return BAD_INPUT(
            run_location(run, "time.step"),
            "the answer depends on time.step, which is not set: %s. %s, or to `gap` if "
            "one transition from each row to the next is what the model means",
            effect,
            cause ? arena_printf(run->arena, "%s. Set time.step to a number", cause)
                  : arena_printf(run->arena, "Set time.step to a shorter one, such as %.3g",
                                 step / 10));
    session->step_warning = arena_printf(
        run->arena, "the answer depends on time.step: %s. %s", effect,
        cause
            ? arena_printf(run->arena, "%s; `gap` makes one step from each row to the next", cause)
            : "Lower it, unless a step of that length is part of the model");
    progress_note("warning: %s", session->step_warning);
    return STATUS_OK;
}

Status step_check_filter_run(InferenceSession *session, FilterRunPlan plan) {
    Shift shift = {.kind = SHIFT_KINDS};
    if (needs_check(session))
        TRY(step_error_of_states(session->inference, &session->capabilities, plan, &shift));
    return refuse_or_warn(session, shift);
}

static Status check_parameters(InferenceSession *session, ParameterDistribution distribution,
                               int particles) {
    const Run *run = &session->run;
    Shift shift = {.kind = SHIFT_KINDS};
    if (needs_check(session))
        TRY(step_error_of_parameters(session->inference, &session->capabilities, distribution,
                                     particles, &shift));
    /* Changing time.step makes a different run, which this checkpoint would only block. */
    if (shift.kind != SHIFT_KINDS && step_is_default(run))
        checkpoint_remove(run, output_path(run->arena, run->options, run->run_path, "h5"));
    return refuse_or_warn(session, shift);
}

Status step_check_fit(InferenceSession *session, const Fit *fit) {
    return check_parameters(session, parameter_distribution_of_fit(fit), fit->state_particles);
}

Status step_check_score(InferenceSession *session, const Score *score) {
    double *axis = ARENA_NEW(session->run.arena, double, (size_t)score->size *(size_t)score->size);
    for (int i = 0; i < score->size; i++)
        NK_ROW(axis, i, score->size)[i] = score->width[i];
    return check_parameters(session, (ParameterDistribution){.centre = score->point, .axis = axis},
                            score->plan.particles);
}
