/* Binds the settings that only episodes have: the targets and the time steps. */
#include "config/binding.h"
#include "config/entries.h"
#include "numerics/pivots.h"

static Status bind_interval(Arena *arena, const Tree *run, const char *name, Problem *problem) {
    Names actions = problem->model->action.elements;
    Location location = entry_section_location(run, "time.interval");
    int action = names_find(actions, name);
    if (action < 0)
        return BAD_INPUT(
            location,
            "time.interval must be a number above 0 or the name of an action, not '%s'%s%s", name,
            actions.count ? "; " : "", actions.count ? names_suggest(arena, actions, name) : "");
    if (problem->actions.table.range[action].low <= 0)
        return BAD_INPUT(location,
                         "'%s' chooses the time to the next step, so its range must start above 0",
                         name);
    problem->variable_interval = true;
    problem->interval_action = action;
    problem->interval = problem->actions.table.range[action].high;
    return STATUS_OK;
}

void binding_read_integration(const Settings *settings, Problem *problem) {
    problem->step_is_given = settings_given(settings, "time.step") && !isnan(settings->time.step);
    problem->tolerance =
        settings_given(settings, "time.tolerance") ? settings->time.tolerance : 1e-6;
}

static Status bind_time(Arena *arena, const Tree *run, const Settings *settings, Problem *problem) {
    IntervalSetting interval = settings->time.interval;
    problem->interval = interval.length;
    TRY(interval.action ? bind_interval(arena, run, interval.action, problem) : STATUS_OK);
    problem->max_step = isnan(settings->time.step) ? problem->interval : settings->time.step;
    double substeps = nk_transitions_in(problem->interval, problem->max_step);
    if (substeps > PROBLEM_MAX_SUBSTEPS)
        return BAD_INPUT(entry_section_location(run, "time.step"),
                         "time.step cuts an interval into %g transitions; the limit is %d",
                         substeps, PROBLEM_MAX_SUBSTEPS);
    binding_read_integration(settings, problem);
    problem->discount = settings_given(settings, "time.discount") ? settings->time.discount : 1;
    if (problem->discount < 1 && !problem->model->block_line[NK_REWARD])
        return BAD_INPUT(entry_section_location(run, "time.discount"),
                         "time.discount applies to REWARD, and this model has none; information is "
                         "never discounted");
    problem->start = settings->time.start.time;
    problem->substeps = (int)substeps;
    problem->horizon = settings->time.horizon;
    problem->observe_start = settings->time.observe_start;
    return STATUS_OK;
}

/* A target names a field, or one element of an array. */
static Status bind_target(Arena *arena, const Tree *item, ParameterPreference preference,
                          Problem *problem) {
    const FieldGroup *params = &problem->model->params;
    const char *name = tree_is_scalar(item) ? item->text : "...";
    NkRange elements = field_group_find(params, name);
    const FieldGroup *derived = &problem->model->derived;
    if (field_group_find(derived, name).count > 0)
        return STATUS_OK;
    if (elements.count == 0)
        return BAD_INPUT(
            item->location, "the target '%s' is not one of the model's PARAMS%s; %s", name,
            derived->line ? " or DERIVED" : "",
            names_suggest(arena,
                          names_concatenate(arena, params->fields, problem->model->derived.fields),
                          name));
    bool unknown = false;
    for (int i = 0; i < problem->unknowns; i++)
        if (problem->unknown_index[i] >= elements.first &&
            problem->unknown_index[i] < elements.first + elements.count)
            problem->is_target[i] = unknown = true;
    if (!unknown && preference == PREFER_PRIOR)
        return BAD_INPUT(item->location,
                         "the target '%s' is known already; give it a prior, or leave it out",
                         name);
    return STATUS_OK;
}

static Status bind_derived_target(const Tree *item, Problem *problem) {
    NkRange elements = field_group_find(&problem->model->derived, item->text);
    for (int i = 0; i < elements.count; i++)
        TRY(pivots_add_target(problem, elements.first + i, item->location));
    return STATUS_OK;
}

static Status bind_targets(Arena *arena, const Tree *targets, ParameterPreference preference,
                           Problem *problem) {
    for (int i = 0; i < problem->unknowns; i++)
        problem->is_target[i] = !targets;
    bool list = targets && targets->kind == TREE_LIST;
    if (list && targets->count == 0)
        return BAD_INPUT(
            targets->location,
            "train.targets is empty; name the parameters to learn about, or leave it out for all");
    for (const Tree *item = list ? targets->first : targets; item; item = list ? item->next : NULL)
        TRY(bind_target(arena, item, preference, problem));
    for (const Tree *item = list ? targets->first : targets; item; item = list ? item->next : NULL)
        TRY(preference == PREFER_PRIOR ? bind_derived_target(item, problem) : STATUS_OK);
    return STATUS_OK;
}

Status binding_read_episodes(Arena *arena, const Tree *run, const Settings *settings,
                             ParameterPreference preference, Problem *problem) {
    if (settings->time.horizon == 0)
        return BAD_INPUT(entry_section_location(run, "time"), "time.horizon is missing; add it");
    TRY(binding_read_actions(arena, run, false, problem));
    TRY(bind_targets(arena, settings->train.targets, preference, problem));
    return bind_time(arena, run, settings, problem);
}
