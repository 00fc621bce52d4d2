#include "session/step_check.h"

#include "io/checkpoint.h"
#include "io/output.h"
#include "session/progress.h"

static bool is_unchosen(const Job *job) {
    return !tree_find(job->run, "time.step") && !tree_find(job->run, "time.interval");
}

/* `gap`, or a time.interval with no time.step, says that a transition is the model's own unit. */
static bool is_wanted(const Job *job) {
    bool numbered = tree_find(job->run, "time.step") && isfinite(job->problem.record->step);
    return job->model.uses_dt && (is_unchosen(job) || numbered);
}

/* Even a time.interval that is the model's own unit repeats a dose, if a gap holds several. */
static bool is_due(const Study *study) {
    const Job *job = &study->job;
    const Record *record = job->problem.record;
    return is_wanted(job) ||
           (job->model.uses_dt && job->model.action.line && (study->findings.traits & NK_JUMPS) &&
            record_moves(record) > record->rows);
}

unsigned step_check_kernels(const Job *job) {
    return !job->model.observation.line && is_wanted(job) ? KERNELS_KALMAN : 0;
}

static const char *describe(const Study *study, Shift shift) {
    const Job *job = &study->job;
    Arena *arena = job->arena;
    double size = fabs(shift.change);
    if (shift.kind == SHIFT_OF_LOG_LIKELIHOOD)
        return isinf(size) ? "decides whether the data are possible at all"
                           : arena_print(arena, "changes the log likelihood by %.3g", size);
    if (shift.kind == SHIFT_OF_PARAMETER)
        return arena_print(arena, "moves '%s' by about %.2g of its sds",
                           problem_unknown_names(arena, &job->problem).name[shift.index], size);
    const char *field =
        arena_print(arena, "'%s' at t = %.10g", job->model.state.elements.name[shift.index],
                    study->inference->record->row[shift.row].time);
    if (shift.kind == SHIFT_OF_MEAN)
        return arena_print(arena, "moves %s by %.2g of its sds", field, size);
    return arena_print(arena, "changes %s%s by about %.0f%%",
                       shift.kind == SHIFT_OF_SD ? "the sd of " : "", field, 100 * size);
}

static Status judge(Study *study, Shift shift) {
    const Job *job = &study->job;
    if (shift.kind == SHIFT_KINDS)
        return STATUS_OK;
    /* Series of one row each have no spacing to take a step from. */
    double step = isfinite(job->problem.record->step) ? job->problem.record->step
                                                      : record_longest_step(job->problem.record);
    const char *finding = arena_print(job->arena, "%s the step of %.6g %s",
                                      job->model.transition_uses_time ? "splitting" : "halving",
                                      step, describe(study, shift));
    const char *cause =
        study->findings.traits & NK_JUMPS
            ? "Part of TRANSITION does not shrink with dt, as when it adds a dose, so "
              "it is done again at each step"
            : NULL;
    if (is_unchosen(job))
        return BAD_INPUT(
            job_place(job, "time.step"),
            "the answer depends on time.step, which is not set: %s. %s, or to `gap` if "
            "one transition from each row to the next is what the model means",
            finding,
            cause ? arena_print(job->arena, "%s. Set time.step to a number", cause)
                  : arena_print(job->arena, "Set time.step to a shorter one, such as %.3g",
                                step / 10));
    study->step_warning = arena_print(
        job->arena, "the answer depends on time.step: %s. %s", finding,
        cause ? arena_print(job->arena, "%s; `gap` makes one step from each row to the next", cause)
              : "Lower it, unless a step of that length is part of the model");
    progress_note("warning: %s", study->step_warning);
    return STATUS_OK;
}

Status step_check_tracking(Study *study, TrackingPlan plan) {
    Shift shift = {.kind = SHIFT_KINDS};
    if (is_due(study))
        TRY(step_error_of_states(study->inference, &study->findings, plan, &shift));
    return judge(study, shift);
}

static Status check_parameters(Study *study, ParameterSpread spread, int particles) {
    Shift shift = {.kind = SHIFT_KINDS};
    if (is_due(study))
        TRY(step_error_of_parameters(study->inference, &study->findings, spread, particles,
                                     &shift));
    /* No time.step could resume a refused run, so its checkpoint would only block the next. */
    if (shift.kind != SHIFT_KINDS && is_unchosen(&study->job)) {
        const char *output = NULL;
        TRY(output_choose_for_root(&study->job, "h5", &output));
        saver_forget(&study->job, output);
    }
    return judge(study, shift);
}

Status step_check_fit(Study *study, const Fit *fit) {
    return check_parameters(study, parameter_spread_of_fit(fit), fit->state_particles);
}

Status step_check_score(Study *study, const Score *score) {
    double *axis = ARENA_NEW(study->job.arena, double, (size_t)score->size *(size_t)score->size);
    for (int i = 0; i < score->size; i++)
        NK_ROW(axis, i, score->size)[i] = score->width[i];
    return check_parameters(study, (ParameterSpread){.centre = score->position, .axis = axis},
                            score->plan.particles);
}
