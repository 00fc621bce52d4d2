/* Binds the run file's `actions`: each one's range, or its list of values or of choices. */
#include "config/binding.h"
#include "config/entries.h"

#include "base/sorting.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static Status read_scale(const Tree *item, NkActionScale *scale) {
    static const char *const scales[] = {"linear", "log", NULL};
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
    *range = (NkActionRange){.low = -range->high, .high = range->high, .scale = NK_UNBOUNDED};
    return STATUS_OK;
}

static Status read_range(const Tree *item, const char *name, NkActionRange *range) {
    const Tree *bounds = item;
    if (item->kind == TREE_MAP) {
        TRY(read_scale(item, &range->scale));
        if (tree_find(item, "typical"))
            return read_typical(item, name, range);
        bounds = tree_find(item, "range");
    }
    if (!bounds || bounds->kind != TREE_LIST || bounds->count != 2)
        return BAD_INPUT(item->location,
                         "the action '%s' needs [low, high], "
                         "{range: [low, high], scale: log}, {typical: size} if it has no bounds, "
                         "{values: [...]} or {choices: [...]}",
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

static Status read_integer(const Tree *item, const char *name, NkActionRange *range) {
    const Tree *given = tree_find(item, "integer");
    if (!given || (given->text && strcasecmp(given->text, "false") == 0))
        return STATUS_OK;
    if (!given->text || strcasecmp(given->text, "true") != 0)
        return BAD_INPUT(given->location, "`integer` is true or false");
    if (range->low != floor(range->low) || range->high != floor(range->high) ||
        fmax(-range->low, range->high) > 1e15)
        return BAD_INPUT(item->location,
                         "'%s' is an integer, so its bounds must be whole numbers, of at most 1e15",
                         name);
    range->kind = NK_INTEGER;
    return STATUS_OK;
}

static Status read_values(Arena *arena, const Tree *list, const char *name, ActionEntry *entry) {
    double *value = ARENA_NEW(arena, double, list->count);
    entry->value = value;
    for (const Tree *item = list->first; item; item = item->next)
        TRY(entry_read_number(item, name, value++));
    value -= list->count;
    sort_doubles(value, (size_t)list->count);
    for (int i = 1; i < list->count; i++)
        if (value[i] == value[i - 1])
            return BAD_INPUT(list->location, "'%s' lists the value %s twice", name,
                             text_of_number(value[i]).text);
    return STATUS_OK;
}

static Status read_choices(Arena *arena, const Tree *list, const char *name, ActionEntry *entry) {
    const char **choice = ARENA_NEW(arena, const char *, list->count);
    int count = 0;
    bool all_numbers = true;
    for (const Tree *item = list->first; item; item = item->next) {
        if (!tree_is_scalar(item) || !action_is_choice_name(item->text))
            return BAD_INPUT(item->location,
                             "a choice of '%s' must be a name of at most %d bytes that can stand "
                             "in a CSV cell as it is: with no comma, semicolon, quote, tab or #, "
                             "and not a mark for a missing value such as NA",
                             name, ACTION_MAX_NAME_BYTES);
        for (int i = 0; i < count; i++)
            if (strcasecmp(choice[i], item->text) == 0)
                return BAD_INPUT(item->location, "'%s' lists the choice '%s' twice", name,
                                 item->text);
        double number = 0;
        all_numbers &= text_to_number(item->text, &number);
        choice[count++] = item->text;
    }
    if (all_numbers)
        return BAD_INPUT(list->location,
                         "the model sees choices as 0, 1, 2 and so on; for '%s' to take these "
                         "numbers, write `values` in place of `choices`",
                         name);
    entry->choice = choice;
    return STATUS_OK;
}

static const Tree *choices_of(const Tree *item) {
    return item && item->kind == TREE_MAP ? tree_find(item, "choices") : NULL;
}

static Status read_entry(Arena *arena, const Tree *item, const char *name, ActionEntry *entry) {
    static const char *const keys[] = {"range",  "scale",   "integer", "typical",
                                       "values", "choices", NULL};
    if (item->kind != TREE_MAP)
        return read_range(item, name, &entry->range);
    TRY(entry_check_keys(arena, item, names_until_null(keys)));
    const Tree *list = choices_of(item) ? choices_of(item) : tree_find(item, "values");
    if (!list) {
        TRY(read_range(item, name, &entry->range));
        return read_integer(item, name, &entry->range);
    }
    if (item->count > 1)
        return BAD_INPUT(item->location, "'%s' has `%s`, so it takes no other key", name,
                         list->key);
    if (list->kind != TREE_LIST || list->count == 0 || list->count > ACTION_MAX_OPTIONS)
        return BAD_INPUT(list->location, "the %s of '%s' must be a list of 1 to %d, in [...]",
                         list->key, name, ACTION_MAX_OPTIONS);
    entry->range =
        (NkActionRange){.kind = choices_of(item) ? NK_CHOICES : NK_VALUES, .options = list->count};
    return (choices_of(item) ? read_choices : read_values)(arena, list, name, entry);
}

static Status read_field(Arena *arena, const Tree *given, bool only_choices, int elements,
                         ActionEntry *entries) {
    EntryIterator items;
    bool per_element = given->kind == TREE_LIST && given->first && !tree_is_scalar(given->first);
    bool has_choices = choices_of(given);
    for (const Tree *item = per_element ? given->first : NULL; item; item = item->next)
        has_choices |= choices_of(item) != NULL;
    if (only_choices && !has_choices)
        return STATUS_OK;
    TRY(entry_iterate(given, per_element, elements, &items));
    for (int i = 0; i < elements; i++) {
        if (i > 0 && !per_element)
            entries[i] = entries[0];
        else
            TRY(read_entry(arena, entry_next(&items), given->key, &entries[i]));
    }
    return STATUS_OK;
}

Status binding_read_actions(Arena *arena, const Tree *run, bool only_choices, Problem *problem) {
    const FieldGroup *action = &problem->model->action;
    ActionEntry *entries = ARENA_NEW(arena, ActionEntry, action->elements.count);
    for (int field = 0; field < action->fields.count; field++) {
        const char *name = action->fields.name[field];
        const Tree *given = entry_find(run, "actions", name);
        if (!given && !only_choices)
            return BAD_INPUT(entry_section_location(run, "actions"),
                             "the action '%s' has no bounds; add `%s: [low, high]` under `actions`",
                             name, name);
        if (given)
            TRY(read_field(arena, given, only_choices,
                           action->offset[field + 1] - action->offset[field],
                           entries + action->offset[field]));
    }
    if (!action_space_create(arena, entries, action->elements.count, &problem->actions))
        return BAD_INPUT(entry_section_location(run, "actions"),
                         "the actions may have at most %d values and choices in all",
                         ACTION_MAX_OPTIONS);
    return STATUS_OK;
}
