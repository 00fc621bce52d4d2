#include "io/hdf5/action_space_file.h"

/* The columns from KIND onwards are left out if every action is continuous. */
enum { LOW, HIGH, IS_LOG, IS_UNBOUNDED, KIND, OPTIONS, COLUMNS };
static const char *const column_names[COLUMNS] = {"action_low",    "action_high",
                                                  "action_is_log", "action_is_unbounded",
                                                  "action_kind",   "action_options"};

void action_space_write(H5Group group, Names actions, const ActionSpace *space) {
    const NkActionSpace *table = &space->table;
    bool discrete = false;
    for (int i = 0; i < table->size; i++)
        discrete |= table->range[i].kind != NK_CONTINUOUS;
    h5_label_axis(group.writer, h5_path(group, "action"), actions);
    double *values = ARENA_NEW(group.arena, double, table->size);
    for (int column = 0; column < (discrete ? COLUMNS : KIND); column++) {
        for (int i = 0; i < table->size; i++) {
            NkActionRange range = table->range[i];
            values[i] = (const double[]){
                range.low,  range.high,   range.scale == NK_LOG_SCALE, range.scale == NK_UNBOUNDED,
                range.kind, range.options}[column];
        }
        h5_doubles(group, column_names[column], AXES("action"), values);
    }
    if (table->options == 0)
        return;
    const char **labels = ARENA_NEW(group.arena, const char *, table->options);
    for (int i = 0; i < table->size; i++)
        for (int j = table->range[i].first_option;
             j < table->range[i].first_option + table->range[i].options; j++)
            labels[j] = action_text(group.arena, space, i, table->option[j]);
    h5_label_axis(group.writer, h5_path(group, "option"), (Names){table->options, labels});
}

/* Takes the entry's options from the front of `labels`, and returns whether they are sound. */
static bool take_options(Arena *arena, Names *labels, ActionEntry *entry) {
    double *value = ARENA_NEW(arena, double, entry->range.options);
    bool sound = true;
    for (int i = 0; i < entry->range.options; i++)
        sound &= entry->range.kind == NK_CHOICES ? action_is_choice_name(labels->name[i])
                                                 : text_to_number(labels->name[i], &value[i]) &&
                                                       (i == 0 || value[i] > value[i - 1]);
    entry->value = value;
    entry->choice = labels->name;
    *labels = (Names){labels->count - entry->range.options, labels->name + entry->range.options};
    return sound;
}

ActionSpace action_space_read(H5Reader *reader, Arena *arena, const char *group, int size) {
    double *column[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        const char *path = arena_printf(arena, "%s/%s", group, column_names[i]);
        column[i] = ARENA_NEW(arena, double, size);
        if (i < KIND || h5_has(reader, path))
            h5_read_array(reader, path, ELEMENT_DOUBLE, column[i], (size_t)size);
    }
    const char *path = arena_printf(arena, "%s/option", group);
    Names labels = h5_has(reader, path) ? h5_read_labels(reader, path) : (Names){0};
    ActionEntry *entries = ARENA_NEW(arena, ActionEntry, size);
    for (int i = 0; i < size; i++) {
        NkActionScale bounded = column[IS_LOG][i] != 0 ? NK_LOG_SCALE : NK_LINEAR_SCALE;
        double kind = column[KIND][i];
        double options = column[OPTIONS][i];
        bool listed =
            (kind == NK_VALUES || kind == NK_CHOICES) && options >= 1 && options <= labels.count;
        NkActionRange range = {.low = column[LOW][i],
                               .high = column[HIGH][i],
                               .scale = column[IS_UNBOUNDED][i] != 0 ? NK_UNBOUNDED : bounded,
                               .kind = listed || kind == NK_INTEGER ? (NkActionKind)kind
                                                                    : NK_CONTINUOUS,
                               .options = listed ? (int)options : 0};
        entries[i].range = range;
        h5_expect(reader, range.kind == kind && range.low <= range.high &&
                              (range.scale != NK_LOG_SCALE || range.low > 0));
        h5_expect(reader, !listed || take_options(arena, &labels, &entries[i]));
    }
    ActionSpace space = {0};
    h5_expect(reader, action_space_create(arena, entries, size, &space));
    return space;
}
