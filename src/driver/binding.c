#include "driver/binding.h"

#include "model/law.h"

#include <string.h>

static Status check_section(Arena *arena, const Tree *run, const char *section, const Group *group,
                            const char *declaration) {
    const Tree *map = tree_find(run, section);
    if (map && map->kind != TREE_MAP)
        return BAD_INPUT(map->place,
                         "'%s' must hold `name: value` pairs, with a space after each "
                         "colon",
                         section);
    for (const Tree *entry = map ? map->first : NULL; entry; entry = entry->next) {
        if (names_find(group->fields, entry->key) >= 0)
            continue;
        bool element = names_find(group->elements, entry->key) >= 0;
        return BAD_INPUT(entry->place, "the model's %s has no field '%s'; %s", declaration,
                         entry->key,
                         element ? "name the whole array, and give a list"
                                 : names_suggest(arena, group->fields, entry->key));
    }
    return STATUS_OK;
}

static const Tree *entry_for(const Tree *run, const char *section, const char *field) {
    const Tree *map = tree_find(run, section);
    return map ? tree_find(map, field) : NULL;
}

static Place section_place(const Tree *run, const char *section) {
    const Tree *map = tree_find(run, section);
    return (map ? map : run)->place;
}

/* An entry gives each element of its field a value of its own, or one for all. */
typedef struct {
    const Tree *current; /* NULL if there is no entry */
    bool each;
} Dealer;

static Status deal_over(const Tree *entry, bool each, int elements, Dealer *dealer) {
    *dealer = (Dealer){each ? entry->first : entry, each};
    if (each && entry->count != elements)
        return BAD_INPUT(entry->place,
                         "'%s' has %d element%s, but this lists %d; give one for "
                         "each, or a single one for all",
                         entry->key, elements, elements == 1 ? "" : "s", entry->count);
    return STATUS_OK;
}

static const Tree *deal_next(Dealer *dealer) {
    const Tree *item = dealer->current;
    if (item && dealer->each)
        dealer->current = item->next;
    return item;
}

static Status read_value(const Tree *item, const char *name, double *value) {
    if (tree_is_scalar(item) && text_to_number(item->text, value))
        return STATUS_OK;
    bool law = tree_is_scalar(item) && strchr(item->text, '(');
    return BAD_INPUT(item->place, "'%s' needs a finite number such as -1.5 or 2e-3, not '%s'%s",
                     name, tree_is_scalar(item) ? item->text : "...",
                     law ? "; a distribution goes under `priors`" : "");
}

static Status read_prior(Arena *arena, const Tree *item, NestorLaw *law) {
    return law_parse(arena, tree_is_scalar(item) ? item->text : "...", item->place, law);
}

/* What the run file says of one element. */
typedef struct {
    int index;
    const Tree *value, *prior;
    bool inherited; /* priors_from has it */
} Given;

static Status bind_element(Arena *arena, Given given, const char *name, Preference preference,
                           Problem *problem) {
    NestorLaw law = nestor_law_normal(0, 1);
    double *value = &problem->parameters[given.index];
    TRY(given.value ? read_value(given.value, name, value) : STATUS_OK);
    TRY(given.prior ? read_prior(arena, given.prior, &law) : STATUS_OK);
    if (given.value && (preference == PREFER_VALUE || !(given.prior || given.inherited)))
        return STATUS_OK;
    double only_value = 0;
    if (law_is_certain(law, &only_value)) {
        *value = only_value;
        return STATUS_OK;
    }
    if (problem->unknowns == PROBLEM_MOST_UNKNOWNS)
        return BAD_INPUT(given.prior ? given.prior->place : NOWHERE,
                         "at most %d parameter values may be unknown", PROBLEM_MOST_UNKNOWNS);
    if (!given.value || preference != PREFER_BOTH)
        *value = NAN;
    if (!given.prior)
        ((int *)problem->joint.member)[problem->joint.count++] = problem->unknowns;
    problem->unknown_place[problem->unknowns] = given.index;
    problem->prior[problem->unknowns++] = law;
    return STATUS_OK;
}

static Status bind_parameter(Arena *arena, const Tree *run, Names inherited, int field,
                             Preference preference, Problem *problem) {
    const Group *params = &problem->model->params;
    const char *name = params->fields.name[field];
    int elements = params->offset[field + 1] - params->offset[field];
    const Tree *value_entry = entry_for(run, "parameters", name);
    const Tree *prior_entry = entry_for(run, "priors", name);
    Dealer values;
    Dealer priors;
    TRY(deal_over(value_entry, value_entry && value_entry->kind == TREE_LIST, elements, &values));
    TRY(deal_over(prior_entry, prior_entry && prior_entry->kind == TREE_LIST, elements, &priors));
    for (int i = params->offset[field]; i < params->offset[field + 1]; i++) {
        Given given = {i, deal_next(&values), deal_next(&priors),
                       names_find(inherited, params->elements.name[i]) >= 0};
        if (!given.value && !given.prior && !given.inherited)
            return BAD_INPUT(section_place(run, tree_find(run, "priors") ? "priors" : "parameters"),
                             "the parameter '%s' has neither a value nor a prior; add it under "
                             "`parameters` or `priors`",
                             name);
        TRY(bind_element(arena, given, name, preference, problem));
    }
    return STATUS_OK;
}

static Status read_scale(Arena *arena, const Tree *item, NkActionScale *scale) {
    static const char *const keys[] = {"range", "scale", "typical", NULL};
    static const char *const scales[] = {"linear", "log", NULL};
    for (const Tree *key = item->first; key; key = key->next) {
        if (names_find(names_until_null(keys), key->key) < 0)
            return BAD_INPUT(key->place, "unknown key '%s'; %s", key->key,
                             names_suggest(arena, names_until_null(keys), key->key));
    }
    const Tree *given = tree_find(item, "scale");
    int index = given ? names_find(names_until_null(scales), given->text ? given->text : "") : 0;
    if (index < 0)
        return BAD_INPUT(given->place, "an action's scale is linear or log");
    *scale = (NkActionScale)index;
    return STATUS_OK;
}

static Status read_typical(const Tree *item, const char *name, NkActionRange *range) {
    const Tree *typical = tree_find(item, "typical");
    if (item->count > 1)
        return BAD_INPUT(item->place,
                         "`typical` makes '%s' unbounded, so it takes no range and no scale; give "
                         "one or the other",
                         name);
    TRY(read_value(typical, name, &range->high));
    if (range->high <= 0 || range->high > 1e100)
        return BAD_INPUT(typical->place,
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
        return BAD_INPUT(item->place,
                         "the action '%s' needs [low, high], "
                         "{range: [low, high], scale: log}, or {typical: size} if it has no bounds",
                         name);
    TRY(read_value(bounds->first, name, &range->low));
    TRY(read_value(bounds->last, name, &range->high));
    if (range->low > range->high)
        return BAD_INPUT(bounds->place, "the bounds of '%s' are reversed; write [%s, %s]", name,
                         bounds->last->text, bounds->first->text);
    if (range->scale == NK_LOG_SCALE && range->low <= 0)
        return BAD_INPUT(bounds->place, "a log scale needs bounds above 0, but '%s' starts at %s",
                         name, bounds->first->text);
    return STATUS_OK;
}

static Status bind_action(Arena *arena, const Tree *run, int field, Problem *problem) {
    const Group *action = &problem->model->action;
    const char *name = action->fields.name[field];
    const Tree *entry = entry_for(run, "actions", name);
    if (!entry)
        return BAD_INPUT(section_place(run, "actions"),
                         "the action '%s' has no bounds; add `%s: [low, high]` under `actions`",
                         name, name);
    Dealer ranges;
    TRY(deal_over(entry, entry->kind == TREE_LIST && entry->first && !tree_is_scalar(entry->first),
                  action->offset[field + 1] - action->offset[field], &ranges));
    for (int i = action->offset[field]; i < action->offset[field + 1]; i++)
        TRY(read_range(arena, deal_next(&ranges), name, &problem->range[i]));
    return STATUS_OK;
}

static Status bind_interval(Arena *arena, const Tree *run, const char *name, Problem *problem) {
    Names actions = problem->model->action.elements;
    Place place = section_place(run, "time.interval");
    int action = names_find(actions, name);
    if (action < 0)
        return BAD_INPUT(
            place, "time.interval must be a number above 0 or the name of an action, not '%s'%s%s",
            name, actions.count ? "; " : "",
            actions.count ? names_suggest(arena, actions, name) : "");
    if (problem->range[action].low <= 0)
        return BAD_INPUT(
            place, "'%s' chooses the time to the next step, so its range must start above 0", name);
    problem->timed = true;
    problem->interval_action = action;
    problem->interval = problem->range[action].high;
    return STATUS_OK;
}

static Status bind_time(Arena *arena, const Tree *run, const Settings *settings, Problem *problem) {
    Gap gap = settings->time.interval;
    problem->interval = gap.length;
    TRY(gap.action ? bind_interval(arena, run, gap.action, problem) : STATUS_OK);
    problem->longest_step = isnan(settings->time.step) ? problem->interval : settings->time.step;
    double substeps = nk_transitions_in(problem->interval, problem->longest_step);
    if (substeps > PROBLEM_MOST_SUBSTEPS)
        return BAD_INPUT(section_place(run, "time.step"),
                         "time.step cuts an interval into %g transitions; the limit is %d",
                         substeps, PROBLEM_MOST_SUBSTEPS);
    problem->start = settings->time.start.time;
    problem->substeps = (int)substeps;
    problem->horizon = settings->time.horizon;
    problem->observe_start = settings->time.observe_start;
    return STATUS_OK;
}

/* A name is a field, or one element of an array. */
static Status bind_target(Arena *arena, const Tree *item, Preference preference, Problem *problem) {
    const Group *params = &problem->model->params;
    const char *name = tree_is_scalar(item) ? item->text : "...";
    NkRun elements = group_find(params, name);
    if (elements.count == 0)
        return BAD_INPUT(item->place, "the target '%s' is not one of the model's PARAMS; %s", name,
                         names_suggest(arena, params->fields, name));
    bool unknown = false;
    for (int i = 0; i < problem->unknowns; i++)
        if (problem->unknown_place[i] >= elements.first &&
            problem->unknown_place[i] < elements.first + elements.count)
            problem->is_target[i] = unknown = true;
    if (!unknown && preference == PREFER_PRIOR)
        return BAD_INPUT(item->place,
                         "the target '%s' is known already; give it a prior, or leave it out",
                         name);
    return STATUS_OK;
}

static Status bind_targets(Arena *arena, const Tree *targets, Preference preference,
                           Problem *problem) {
    for (int i = 0; i < problem->unknowns; i++)
        problem->is_target[i] = !targets;
    bool list = targets && targets->kind == TREE_LIST;
    if (list && targets->count == 0)
        return BAD_INPUT(
            targets->place,
            "train.targets is empty; name the parameters to learn about, or leave it out for all");
    for (const Tree *item = list ? targets->first : targets; item; item = list ? item->next : NULL)
        TRY(bind_target(arena, item, preference, problem));
    return STATUS_OK;
}

Status bind_parameters(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                       Preference preference, Problem *problem) {
    const Model *model = problem->model;
    TRY(check_section(arena, run, "parameters", &model->params, "PARAMS"));
    TRY(check_section(arena, run, "priors", &model->params, "PARAMS"));
    TRY(check_section(arena, run, "actions", &model->action, "ACTION"));
    *problem = (Problem){.model = model,
                         .parameters = ARENA_NEW(arena, double, model->params.elements.count),
                         .unknown_place = ARENA_NEW(arena, int, PROBLEM_MOST_UNKNOWNS),
                         .prior = ARENA_NEW(arena, NestorLaw, PROBLEM_MOST_UNKNOWNS),
                         .is_target = ARENA_NEW(arena, int, PROBLEM_MOST_UNKNOWNS),
                         .joint.member = ARENA_NEW(arena, int, PROBLEM_MOST_UNKNOWNS)};
    bool related = posterior->names.count == 0;
    for (int i = 0; i < posterior->names.count; i++)
        related |= names_find(model->params.elements, posterior->names.name[i]) >= 0;
    if (!related)
        return BAD_INPUT(posterior->place, "that fit was of %s, and this model has none of them",
                         names_join(arena, posterior->names));
    for (int field = 0; field < model->params.fields.count; field++)
        TRY(bind_parameter(arena, run, posterior->names, field, preference, problem));
    if (problem->joint.count > 0)
        posterior_as_prior(arena, posterior, problem);
    return STATUS_OK;
}

Status bind_episodes(Arena *arena, const Tree *run, const Settings *settings, Preference preference,
                     Problem *problem) {
    const Model *model = problem->model;
    if (settings->time.horizon == 0)
        return BAD_INPUT(section_place(run, "time"), "time.horizon is missing; add it");
    problem->range = ARENA_NEW(arena, NkActionRange, model->action.elements.count);
    for (int field = 0; field < model->action.fields.count; field++)
        TRY(bind_action(arena, run, field, problem));
    TRY(bind_targets(arena, settings->train.targets, preference, problem));
    return bind_time(arena, run, settings, problem);
}

// NOLINTNEXTLINE(misc-no-recursion): the entry has been checked, so it is shallow
static Tree *respelled(Arena *arena, const Tree *entry) {
    double number = 0;
    NestorLaw law;
    if (tree_is_scalar(entry) && text_to_number(entry->text, &number))
        return tree_number(arena, number);
    if (tree_is_scalar(entry) && strchr(entry->text, '(') &&
        read_prior(arena, entry, &law) == STATUS_OK)
        return tree_new(arena, TREE_TEXT, law_text(arena, law));
    Tree *copy = tree_new(arena, entry->kind, entry->text);
    for (const Tree *item = entry->first; item; item = item->next) {
        Tree *child = respelled(arena, item);
        child->key = item->key;
        tree_append(copy, child);
    }
    return copy;
}

void binding_write(Arena *arena, const Tree *run, const Model *model, Tree *root) {
    static const char *const sections[] = {"parameters", "priors", "actions"};
    for (int i = 0; i < 3; i++) {
        Names fields = i < 2 ? model->params.fields : model->action.fields;
        for (int field = 0; field < fields.count; field++) {
            const Tree *entry = entry_for(run, sections[i], fields.name[field]);
            if (entry)
                tree_put(arena, root, arena_print(arena, "%s.%s", sections[i], fields.name[field]),
                         respelled(arena, entry));
        }
    }
}
