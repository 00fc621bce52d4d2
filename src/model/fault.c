#include "model/fault.h"

#include "comm/comm.h"
#include "model/distribution.h"

/* A transition includes IMPULSE and RATE, and the model may have no TRANSITION block. */
static const char *block_name(const Model *model, const NkFault *fault) {
    bool only_rate = fault->block == NK_TRANSITION && model_has_only_rate(model);
    return model_block_name(only_rate ? NK_RATE : fault->block);
}

static const char *fault_context(Arena *arena, const Problem *problem, const NkFault *fault) {
    const Model *model = problem->model;
    const char *text = problem->series
                           ? arena_printf(arena, "at t = %.10g", fault->time)
                           : arena_printf(arena, "at step %d (t = %g)", fault->step, fault->time);
    const TimeSeries *series = fault->block == NK_OBSERVE ? problem->series : NULL;
    for (int i = 0; series && i < series->observation_size; i++) {
        if (!isnan(NK_ROW(series->observation, fault->step, series->observation_size)[i]))
            continue;
        text =
            arena_printf(arena, "%s, where %s:%d has no %s%s", text, series->path,
                         series->origin[fault->step].line, model->observation.elements.name[i],
                         model->factor_line ? " (a `factor` must test for that, with isnan)" : "");
        break;
    }
    if (fault->particle > 0)
        text = arena_printf(arena, "%s, in particle %d", text, fault->particle);
    Names names = model->params.elements;
    for (int i = 0; i < names.count && i < NK_FAULT_PARAMETERS; i++)
        text = arena_printf(arena, "%s, %s%s = %.9g", text, i == 0 ? "with " : "", names.name[i],
                            fault->parameters[i]);
    return names.count > NK_FAULT_PARAMETERS ? arena_printf(arena, "%s, ...", text) : text;
}

/* Empty for a method on data, whose caller suggests another method. */
static const char *simulate_hint(const Problem *problem) {
    return problem->series ? "" : ". `nestor simulate` can run the model as it is";
}

static Status explain_flaw(Arena *arena, const Problem *problem, const NkFault *fault,
                           Location location, const char *when) {
    const char *block = block_name(problem->model, fault);
    switch (fault->flaw) {
    case NESTOR_USES_FACTOR:
        return BAD_INPUT(location,
                         "%s uses `factor`, so it can be scored but not simulated, and this %s; "
                         "write the term as a `sample`",
                         block,
                         problem->series && fault->block == NK_OBSERVE
                             ? "method needs its distributions"
                             : "command simulates it");
    case NESTOR_NOT_NORMAL:
        return BAD_INPUT(
            location,
            "this noise in %s is neither normal nor lognormal, and this method needs it to be",
            block);
    case NESTOR_USES_DRAW:
        return BAD_INPUT(location,
                         "%s draws a value, so it has no density, and this method needs one; "
                         "`sample` a field instead%s",
                         block, simulate_hint(problem));
    case NESTOR_NOT_A_FIELD:
        return BAD_INPUT(location,
                         "this `sample` cannot be scored, because its target is not a field that "
                         "%s sets; sample the field itself%s",
                         block, simulate_hint(problem));
    case NESTOR_SAMPLED_TWICE:
        return BAD_INPUT(location,
                         "this `sample` cannot be scored, because its field is sampled twice in "
                         "%s; combine the two%s",
                         block, simulate_hint(problem));
    default:
        if (distribution_broken_rule(fault->distribution))
            return BAD_INPUT(location, "this distribution needs %s, and lacks that %s",
                             distribution_broken_rule(fault->distribution), when);
        return FAILED(location, "invalid arguments in %s %s; %s",
                      distribution_text(arena, fault->distribution), when,
                      distribution_requirement(arena, fault->distribution));
    }
}

/* The elements of an array are scored in turn, so the one that fails need not be at fault. */
static const char *broken_array_rule(const Model *model, const NkFault *fault) {
    if (fault->line && fault->distribution.family == NESTOR_SHARE)
        return "; the shares of a dirichlet must each be above 0, and sum to 1 within 0.02";
    bool last_count = fault->line && fault->distribution.family == NESTOR_BINOMIAL &&
                      fault->distribution.b == 1 &&
                      NESTOR_IS_AMONG(model->families.used, NESTOR_WEIGHTS) &&
                      ends_with(model_observed(model)->elements.name[fault->field], "]");
    return last_count ? "; the counts of a multinomial must sum to its n" : NULL;
}

static Status explain_zero_likelihood(Arena *arena, const Problem *problem, const NkFault *fault) {
    const TimeSeries *series = problem->series;
    const double *observation = NK_ROW(series->observation, fault->step, series->observation_size);
    const char *what = "this row";
    const char *rule = broken_array_rule(problem->model, fault);
    if (fault->field >= 0 && !rule)
        what = arena_printf(arena, "%s = %s",
                            model_observed(problem->model)->elements.name[fault->field],
                            text_of_number(observation[fault->field]).text);
    const char *distribution =
        fault->line ? arena_printf(arena, "; one particle had %s, at %s:%d",
                                   distribution_text(arena, fault->distribution),
                                   problem->model->source.path, fault->line)
        : fault->field >= 0 && fault->block == NK_OBSERVE &&
                fault->value == observation[fault->field]
            ? "; for one particle OBSERVE did not sample it, so there can be no observation of it"
            : "";
    return FAILED((Location){series->path, series->origin[fault->step].line},
                  "no particle explains %s at t = %.10g%s", what, series->point[fault->step].time,
                  rule ? rule : distribution);
}

/* Explains why the model is inconsistent with a row of the data. */
static Status explain_data_mismatch(const Problem *problem, const NkFault *fault) {
    const Model *model = problem->model;
    const TimeSeries *series = problem->series;
    Location observe = model_location(model, model->block_line[NK_OBSERVE]);
    int line = series->origin[fault->step].line;
    if (fault->kind == NK_FAULT_ACTION_REPLACED)
        return BAD_INPUT(
            (Location){series->path, series->origin[fault->step - 1].line},
            "this row's %s is replaced by that of line %d, at the same time, before "
            "RATE or TRANSITION has read it. Put what was applied in the last row of that "
            "time, and 0 in the others, or apply an event such as a dose in IMPULSE",
            model->action.elements.name[fault->field], line);
    const char *field = model->observation.elements.name[fault->field];
    if (fault->kind == NK_FAULT_UNSAMPLED)
        return BAD_INPUT(observe,
                         "OBSERVE does not always sample '%s' where %s:%d has a value for it, and "
                         "this method needs it to",
                         field, series->path, line);
    return BAD_INPUT(observe,
                     "OBSERVE never samples '%s', though %s:%d has a value for it. Sample it, or "
                     "if it is known and not measured, declare it with INPUT(...)",
                     field, series->path, line);
}

/* Explains why a valid model does not suit the filter that was asked for. */
static Status explain_wrong_filter(const NkFault *fault, Location location, const char *field) {
    const char *block = model_block_name(fault->block);
    switch (fault->kind) {
    case NK_FAULT_NOT_LINEAR:
        if (fault->field >= 0)
            return BAD_INPUT(location,
                             "%s makes '%s' lognormal, and the Kalman filter is exact only for a "
                             "normal state, such as its logarithm would be",
                             block, field);
        if (fault->block == NK_INITIAL)
            return BAD_INPUT(location,
                             "INITIAL is not linear in its normal draws, so the first state "
                             "is not normal, and the Kalman filter is not exact");
        return BAD_INPUT(location,
                         "%s is not linear in the state with noise of a fixed size (as found at "
                         "t = %.10g), so the Kalman filter is not exact",
                         block, fault->time);
    case NK_FAULT_NOT_ADAPTED:
        return BAD_INPUT(
            location,
            "the observation is not linear in the noise of the last move, with an sd that the "
            "move leaves as it is (as found at t = %.10g), so the filter cannot be fully adapted",
            fault->time);
    case NK_FAULT_NOT_CONDITIONALLY_LINEAR:
        return BAD_INPUT(location,
                         "%s is not linear in the fields of filter.linear, with normal noise whose "
                         "size they leave as it is (as found at t = %.10g)",
                         block, fault->time);
    case NK_FAULT_NEEDS_COUNTS:
        return BAD_INPUT(location, "this distribution needs a state of whole numbers, and this "
                                   "method moves states by any amount");
    case NK_FAULT_CATEGORICAL:
        return BAD_INPUT(
            location,
            "this method redraws or shifts each field, which it cannot do for a categorical one");
    case NK_FAULT_BEYOND_LIMIT:
        return BAD_INPUT(location,
                         "the data have '%s' beyond its censoring limit at t = %.10g, and this "
                         "method needs such a value to be written as the limit itself",
                         field, fault->time);
    default:
        return BAD_INPUT(location,
                         "in %s, '%s' has no noise of its own but follows that of another field, "
                         "so it cannot be drawn by itself",
                         block, field);
    }
}

/* What a block may have read that differs between particles. */
static const char *uncertain_input(const Problem *problem, const NkFault *fault) {
    if ((!problem->series || fault->kind == NK_FAULT_SAMPLED_SOMETIMES ||
         fault->kind == NK_FAULT_MOVING_LIMITS) &&
        model_has_hidden_state(problem->model))
        return "the hidden state or an unknown parameter";
    return problem->series && !problem->model->observation.line
               ? "an unknown parameter or a missing value"
               : "an unknown parameter";
}

static Status explain_missing_density(const Problem *problem, const NkFault *fault,
                                      Location location, const char *field) {
    const char *cause = uncertain_input(problem, fault);
    switch (fault->kind) {
    case NK_FAULT_WRITTEN_AFTER:
        return BAD_INPUT(location,
                         "this `sample` cannot be scored, because '%s' is changed after it; put "
                         "the change into the distribution's arguments%s",
                         field, simulate_hint(problem));
    case NK_FAULT_SAMPLED_SOMETIMES:
        return BAD_INPUT(location,
                         "this `sample` cannot be scored, because %s decides "
                         "whether '%s' gets its noise; sample it always, with a scale above 0. "
                         "`nestor simulate` can run the model as it is",
                         cause, field);
    case NK_FAULT_MOVING_LIMITS:
        return BAD_INPUT(location,
                         "the limits at which '%s' is censored depend on %s, so it has no "
                         "density; give them as constants, known parameters or inputs",
                         field, cause);
    default:
        return BAD_INPUT(location,
                         "in %s, '%s' is observed without noise but depends on %s, so %s; "
                         "`sample` it with some noise%s",
                         model_block_name(fault->block), field, cause,
                         problem->series ? "it has no density" : "the information is infinite",
                         simulate_hint(problem));
    }
}

static Status explain_integration(Arena *arena, const Problem *problem, const NkFault *fault) {
    Location location = model_location(problem->model, problem->model->block_line[NK_RATE]);
    const char *when = fault_context(arena, problem, fault);
    const char *stiff_limit =
        problem->model->state.elements.count > NK_MAX_STIFF_SIZE_ON_GPU
            ? arena_printf(arena, ". The stiff method takes at most %d fields, or %d on a GPU",
                           NK_MAX_STIFF_SIZE, NK_MAX_STIFF_SIZE_ON_GPU)
            : "";
    if (fault->field == NK_RATE_NOT_FINITE)
        return FAILED(location,
                      "RATE is not finite at t = %.10g, in the interval that starts %s; check its "
                      "formulas over the priors and the actions' ranges",
                      fault->value, when);
    if (fault->field == NK_STEP_UNDERFLOW)
        return FAILED(location,
                      "RATE cannot be integrated past t = %.10g, in the interval that starts %s. "
                      "There the solution blows up, or leaves the range of a function such as "
                      "sqrt, or a rate keeps switching",
                      fault->value, when);
    if (fault->field == NK_KEEPS_SWITCHING)
        return FAILED(location,
                      "RATE makes no headway at t = %.10g, in the interval that starts %s. If a "
                      "rate keeps switching there, smooth the switch, as with tanh%s",
                      fault->value, when, stiff_limit);
    return FAILED(
        location,
        "RATE took %d steps to reach only t = %.10g, in the interval that starts %s. Set time.step "
        "to cut a long interval, or raise time.tolerance, or smooth a rate that keeps switching%s",
        NK_MAX_ODE_STEPS, fault->value, when, stiff_limit);
}

static Status explain(const Problem *problem, const NkFault *fault) {
    SCOPED_ARENA(arena);
    const Model *model = problem->model;
    if (fault->kind == NK_FAULT_UNSAMPLED || fault->kind == NK_FAULT_NEVER_SAMPLED ||
        fault->kind == NK_FAULT_ACTION_REPLACED)
        return explain_data_mismatch(problem, fault);
    if (fault->kind == NK_FAULT_NOT_INTEGRATED)
        return explain_integration(&arena, problem, fault);
    if (problem->series &&
        (fault->kind == NK_FAULT_UNEXPLAINED ||
         (fault->kind == NK_FAULT_NO_DENSITY && broken_array_rule(model, fault))))
        return explain_zero_likelihood(&arena, problem, fault);
    Location location =
        model_location(model, fault->line ? fault->line : model->block_line[fault->block]);
    const FieldGroup *group = fault->block == NK_OBSERVE ? &model->observation : &model->state;
    const char *field = fault->field >= 0 ? group->elements.name[fault->field] : "its result";
    const char *block = block_name(problem->model, fault);
    const char *when = fault_context(&arena, problem, fault);
    const char *distribution = fault->line ? distribution_text(&arena, fault->distribution) : block;
    switch (fault->kind) {
    case NK_FAULT_FLAW:
        return explain_flaw(&arena, problem, fault, location, when);
    case NK_FAULT_FIXED_BY_PARAMETER:
        return BAD_INPUT(location,
                         "in %s, '%s' has no noise but depends on an unknown parameter, so a path "
                         "of states fixes that parameter",
                         block, field);
    case NK_FAULT_NEEDS_DATUM:
        return BAD_INPUT(location,
                         "OBSERVE may loop or index by '%s' before it has a value, so it cannot be "
                         "simulated; sample it first, or declare it with INPUT",
                         field);
    case NK_FAULT_WRITTEN_AFTER:
    case NK_FAULT_SAMPLED_SOMETIMES:
    case NK_FAULT_MOVING_LIMITS:
    case NK_FAULT_REVEALS_PARAMETER:
        return explain_missing_density(problem, fault, location, field);
    case NK_FAULT_NO_FISHER_INFORMATION:
        return BAD_INPUT(location,
                         "the method `fisher` does not know the Fisher information of '%s', which "
                         "is %s %s; use train.method smc2",
                         field, distribution, when);
    case NK_FAULT_NOT_LINEAR:
        if (problem->series)
            return explain_wrong_filter(fault, location, field);
        return BAD_INPUT(location,
                         "the method `exact` needs normal noise of known sd, around a mean that is "
                         "linear in the unknowns, and %s is not so %s; use train.method smc2",
                         block, when);
    case NK_FAULT_NOT_ADAPTED:
    case NK_FAULT_NOT_CONDITIONALLY_LINEAR:
    case NK_FAULT_NEEDS_COUNTS:
    case NK_FAULT_BEYOND_LIMIT:
    case NK_FAULT_CATEGORICAL:
    case NK_FAULT_SHARED_NOISE:
        return explain_wrong_filter(fault, location, field);
    case NK_FAULT_NOT_FINITE:
        return FAILED(location,
                      "%s gave %s = %s %s; check its formulas over the priors and the "
                      "actions' ranges",
                      distribution, field, text_of_number(fault->value).text, when);
    default:
        return FAILED(location, "%s has no usable density for %s = %s %s", distribution, field,
                      text_of_number(fault->value).text, when);
    }
}

Status fault_explain(const Backend *backend, const Problem *problem, const NkFault *fault) {
    TRY(backend->finish(backend));
    if (fault->kind == NK_NO_FAULT)
        return STATUS_OK;
    return explain(problem, fault);
}

Status fault_report(const Backend *backend, const Problem *problem, const NkFault *faults,
                    int count) {
    Status status = STATUS_OK;
    for (int i = 0; i < count && status == STATUS_OK; i++)
        status = fault_explain(backend, problem, &faults[i]);
    return comm_agree(status);
}
