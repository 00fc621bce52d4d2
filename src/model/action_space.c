#include "model/action_space.h"

#include <fnmatch.h>
#include <string.h>

bool action_space_create(Arena *arena, const ActionEntry *entries, int size, ActionSpace *space) {
    int options = 0;
    for (int i = 0; i < size && options <= ACTION_MAX_OPTIONS; i++)
        options += entries[i].range.options;
    if (options > ACTION_MAX_OPTIONS)
        return false;
    NkActionRange *range = ARENA_NEW(arena, NkActionRange, size);
    double *option = ARENA_NEW(arena, double, options);
    const char **name = ARENA_NEW(arena, const char *, options);
    *space = (ActionSpace){{size, 0, 0, range, option}, name};
    for (int i = 0; i < size; i++) {
        range[i] = entries[i].range;
        range[i].first_level = space->table.levels;
        range[i].first_option = space->table.options;
        space->table.levels += nk_level_count(range[i]);
        for (int j = 0; j < range[i].options; j++) {
            bool named = range[i].kind == NK_CHOICES;
            name[space->table.options] = named ? entries[i].choice[j] : "";
            range[i].high = option[space->table.options++] = named ? j : entries[i].value[j];
            range[i].low = option[range[i].first_option];
        }
    }
    return true;
}

bool action_is_choice_name(const char *name) {
    static const char unfit[] = "@(|.|NA|NaN| *|* |=*|*[,;\"#[:cntrl:]]*)";
    return strlen(name) <= ACTION_MAX_NAME_BYTES &&
           fnmatch(unfit, name, FNM_EXTMATCH | FNM_CASEFOLD) == FNM_NOMATCH;
}

Names action_choices(const ActionSpace *space, int action) {
    if (action < 0 || action >= space->table.size || space->table.range[action].kind != NK_CHOICES)
        return (Names){0};
    NkActionRange range = space->table.range[action];
    return (Names){range.options, space->name + range.first_option};
}

const char *action_choice_name(const ActionSpace *space, int action, double value) {
    Names choices = action_choices(space, action);
    return value >= 0 && value < choices.count && value == floor(value) ? choices.name[(int)value]
                                                                        : NULL;
}

bool action_is_allowed(const ActionSpace *space, int action, double value) {
    NkActionRange range = space->table.range[action];
    if (range.kind != NK_CONTINUOUS)
        return nk_action_at(&space->table, action, nk_level_of(&space->table, action, value)) ==
               value;
    return range.scale == NK_UNBOUNDED ? isfinite(value)
                                       : value >= range.low && value <= range.high;
}

const char *action_text(Arena *arena, const ActionSpace *space, int action, double value) {
    const char *name = action_choice_name(space, action, value);
    return name ? name : arena_printf(arena, "%s", text_of_number(value).text);
}

const char *action_description(Arena *arena, const ActionSpace *space, int action) {
    NkActionRange range = space->table.range[action];
    if (range.scale == NK_UNBOUNDED)
        return arena_printf(arena, "unbounded, of typical size %s",
                            text_of_number(range.high).text);
    if (range.options == 0)
        return arena_printf(arena, "%sin [%s, %s] on a %s scale",
                            range.kind == NK_INTEGER ? "a whole number " : "",
                            text_of_number(range.low).text, text_of_number(range.high).text,
                            range.scale == NK_LOG_SCALE ? "log" : "linear");
    const char *text = "one of";
    for (int i = 0; i < range.options; i++)
        text = arena_printf(
            arena, "%s%s %s", text, i > 0 ? "," : "",
            action_text(arena, space, action, space->table.option[range.first_option + i]));
    return text;
}
