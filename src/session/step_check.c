#include "session/step_check.h"

#include "io/checkpoint.h"
#include "io/output.h"
#include "session/progress.h"

static bool is_unchosen(const Run *run) {
    return !tree_find(run->run_file, "time.step") && !tree_find(run->run_file, "time.interval");
}

/* `time.step: gap`, or a time.interval without time.step, declares that the model is discrete in
 * time, so there is no step error to check. */
static bool is_wanted(const Run *run) {
    bool numbered = tree_find(run->run_file, "time.step") && isfinite(run->problem.record->step);
    return run->model.uses_dt && (is_unchosen(run) || numbered);
}

/* Even a discrete-time model repeats a jump, such as a dose, if several transitions lie between two
 * observations. */
static bool is_due(const InferenceSession *session) {
    const Run *run = &session->run;
    const TimeSeries *record = run->problem.record;
    return is_wanted(run) ||
           (run->model.uses_dt && run->model.action.line &&
            (session->capabilities.traits & NK_JUMPS) && time_series_moves(record) > record->rows);
}

unsigned step_check_kernels(const Run *run) {
    return !run->model.observation.line && is_wanted(run) ? KERNELS_KALMAN : 0;
}

static const char *describe(const InferenceSession *session, Shift shift) {
    const Run *run = &session->run;
    Arena *arena = run->arena;
    double size = fabs(shift.change);
    if (shift.kind == SHIFT_OF_LOG_LIKELIHOOD)
        return isinf(size) ? "decides whether the data are possible at all"
                           : arena_print(arena, "changes the log likelihood by %.3g", size);
    if (shift.kind == SHIFT_OF_PARAMETER)
        return arena_print(arena, "moves '%s' by about %.2g of its sds",
                           problem_unknown_names(arena, &run->problem).name[shift.index], size);
    const char *field =
        arena_print(arena, "'%s' at t = %.10g", run->model.state.elements.name[shift.index],
                    session->inference->record->row[shift.row].time);
    if (shift.kind == SHIFT_OF_MEAN)
        return arena_print(arena, "moves %s by %.2g of its sds", field, size);
    return arena_print(arena, "changes %s%s by about %.0f%%",
                       shift.kind == SHIFT_OF_SD ? "the sd of " : "", field, 100 * size);
}

static Status judge(InferenceSession *session, Shift shift) {
    const Run *run = &session->run;
    if (shift.kind == SHIFT_KINDS)
        return STATUS_OK;
    /* If every series has a single time, there is no spacing to derive a step from. */
    double step = isfinite(run->problem.record->step)
                      ? run->problem.record->step
                      : time_series_longest_step(run->problem.record);
    const char *finding = arena_print(run->arena, "%s the step of %.6g %s",
                                      run->model.transition_uses_time ? "splitting" : "halving",
                                      step, describe(session, shift));
    const char *cause =
        session->capabilities.traits & NK_JUMPS
            ? "Part of TRANSITION does not shrink with dt, as when it adds a dose, so "
              "it is done again at each step"
            : NULL;
    if (is_unchosen(run))
        return BAD_INPUT(
            run_place(run, "time.step"),
            "the answer depends on time.step, which is not set: %s. %s, or to `gap` if "
            "one transition from each row to the next is what the model means",
            finding,
            cause ? arena_print(run->arena, "%s. Set time.step to a number", cause)
                  : arena_print(run->arena, "Set time.step to a shorter one, such as %.3g",
                                step / 10));
    session->step_warning = arena_print(
        run->arena, "the answer depends on time.step: %s. %s", finding,
        cause ? arena_print(run->arena, "%s; `gap` makes one step from each row to the next", cause)
              : "Lower it, unless a step of that length is part of the model");
    progress_note("warning: %s", session->step_warning);
    return STATUS_OK;
}

Status step_check_tracking(InferenceSession *session, FilterRunPlan plan) {
    Shift shift = {.kind = SHIFT_KINDS};
    if (is_due(session))
        TRY(step_error_of_states(session->inference, &session->capabilities, plan, &shift));
    return judge(session, shift);
}

static Status check_parameters(InferenceSession *session, ParameterSpread spread, int particles) {
    Shift shift = {.kind = SHIFT_KINDS};
    if (is_due(session))
        TRY(step_error_of_parameters(session->inference, &session->capabilities, spread, particles,
                                     &shift));
    /* Changing time.step makes a different run, which this checkpoint would only block. */
    if (shift.kind != SHIFT_KINDS && is_unchosen(&session->run)) {
        const char *output = NULL;
        TRY(output_choose_for_root(&session->run, "h5", &output));
        saver_forget(&session->run, output);
    }
    return judge(session, shift);
}

Status step_check_fit(InferenceSession *session, const Fit *fit) {
    return check_parameters(session, parameter_spread_of_fit(fit), fit->state_particles);
}

Status step_check_score(InferenceSession *session, const Score *score) {
    double *axis = ARENA_NEW(session->run.arena, double, (size_t)score->size *(size_t)score->size);
    for (int i = 0; i < score->size; i++)
        NK_ROW(axis, i, score->size)[i] = score->width[i];
    return check_parameters(session, (ParameterSpread){.centre = score->position, .axis = axis},
                            score->plan.particles);
}
