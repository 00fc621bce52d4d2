/* Binds the settings that only episodes have: the actions' ranges, the targets and the time
 * steps. */
#include "config/binding.h"
#include "config/entries.h"

static Status read_scale(Arena *arena, const Tree *item, NkActionScale *scale) {
    static const char *const keys[] = {"range", "scale", "typical", NULL};
    static const char *const scales[] = {"linear", "log", NULL};
    TRY(entry_check_keys(arena, item, names_until_null(keys)));
    const Tree *given = tree_find(item, "scale");
    int index = given ? names_find(names_until_null(scales), given->text ? given->text : "") : 0;
    if (index < 0)
        return BAD_INPUT(given->location, "an action's scale is linear or log");
    *scale = (NkActionScale)index;
    return STATUS_OK;
}

static Status read_typical(const Tree *item, const char *name, NkActionRange *range) {
    const Tree *typical = tree_find(item, "typical");
    if (item->count > 1)
        return BAD_INPUT(item->location,
                         "`typical` makes '%s' unbounded, so it takes no range and no scale; give "
                         "one or the other",
                         name);
    TRY(entry_read_number(typical, name, &range->high));
    if (range->high <= 0 || range->high > 1e100)
        return BAD_INPUT(typical->location,
                         "the typical size of '%s' must be above 0, and at most 1e100", name);
    *range = (NkActionRange){-range->high, range->high, NK_UNBOUNDED};
    return STATUS_OK;
}

static Status read_range(Arena *arena, const Tree *item, const char *name, NkActionRange *range) {
    const Tree *bounds = item;
    if (item->kind == TREE_MAP) {
        TRY(read_scale(arena, item, &range->scale));
        if (tree_find(item, "typical"))
            return read_typical(item, name, range);
        bounds = tree_find(item, "range");
    }
    if (!bounds || bounds->kind != TREE_LIST || bounds->count != 2)
        return BAD_INPUT(item->location,
                         "the action '%s' needs [low, high], "
                         "{range: [low, high], scale: log}, or {typical: size} if it has no bounds",
                         name);
    TRY(entry_read_number(bounds->first, name, &range->low));
    TRY(entry_read_number(bounds->last, name, &range->high));
    if (range->low > range->high)
        return BAD_INPUT(bounds->location, "the bounds of '%s' are reversed; write [%s, %s]", name,
                         bounds->last->text, bounds->first->text);
    if (range->scale == NK_LOG_SCALE && range->low <= 0)
        return BAD_INPUT(bounds->location,
                         "a log scale needs bounds above 0, but '%s' starts at %s", name,
                         bounds->first->text);
    return STATUS_OK;
}

static Status bind_action(Arena *arena, const Tree *run, int field, Problem *problem) {
    const FieldGroup *action = &problem->model->action;
    const char *name = action->fields.name[field];
    const Tree *entry = entry_find(run, "actions", name);
    if (!entry)
        return BAD_INPUT(entry_section_location(run, "actions"),
                         "the action '%s' has no bounds; add `%s: [low, high]` under `actions`",
                         name, name);
    EntryIterator ranges;
    TRY(entry_iterate(entry,
                      entry->kind == TREE_LIST && entry->first && !tree_is_scalar(entry->first),
                      action->offset[field + 1] - action->offset[field], &ranges));
    for (int i = action->offset[field]; i < action->offset[field + 1]; i++)
        TRY(read_range(arena, entry_next(&ranges), name, &problem->range[i]));
    return STATUS_OK;
}

static Status bind_interval(Arena *arena, const Tree *run, const char *name, Problem *problem) {
    Names actions = problem->model->action.elements;
    Location location = entry_section_location(run, "time.interval");
    int action = names_find(actions, name);
    if (action < 0)
        return BAD_INPUT(
            location,
            "time.interval must be a number above 0 or the name of an action, not '%s'%s%s", name,
            actions.count ? "; " : "", actions.count ? names_suggest(arena, actions, name) : "");
    if (problem->range[action].low <= 0)
        return BAD_INPUT(location,
                         "'%s' chooses the time to the next step, so its range must start above 0",
                         name);
    problem->variable_interval = true;
    problem->interval_action = action;
    problem->interval = problem->range[action].high;
    return STATUS_OK;
}

void binding_read_integration(const Settings *settings, Problem *problem) {
    problem->step_is_given = settings_given(settings, "time.step");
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
    if (elements.count == 0)
        return BAD_INPUT(item->location, "the target '%s' is not one of the model's PARAMS; %s",
                         name, names_suggest(arena, params->fields, name));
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
    return STATUS_OK;
}

Status binding_read_episodes(Arena *arena, const Tree *run, const Settings *settings,
                             ParameterPreference preference, Problem *problem) {
    const Model *model = problem->model;
    if (settings->time.horizon == 0)
        return BAD_INPUT(entry_section_location(run, "time"), "time.horizon is missing; add it");
    problem->range = ARENA_NEW(arena, NkActionRange, model->action.elements.count);
    for (int field = 0; field < model->action.fields.count; field++)
        TRY(bind_action(arena, run, field, problem));
    TRY(bind_targets(arena, settings->train.targets, preference, problem));
    return bind_time(arena, run, settings, problem);
}
