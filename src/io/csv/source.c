#include "io/csv/source.h"

#include "comm/comm.h"

#include <string.h>

/* The elements that an entry of `columns` names: a field, an element of one, or a PDE's axis. */
static Names named_elements(const Model *model, Names fields, const char *name) {
    const FieldGroup *groups[] = {model_observed(model), &model->action, &model->input};
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
        NkRange range = field_group_find(groups[i], name);
        if (range.count > 0)
            return (Names){range.count, groups[i]->elements.name + range.first};
    }
    int index = names_find(fields, name);
    return index < 0 ? (Names){0} : (Names){1, fields.name + index};
}

static Status read_renames(Arena *arena, const Run *run, const Tree *map, Names fields,
                           ColumnRenames *renames) {
    if (map->kind != TREE_MAP)
        return BAD_INPUT(map->location, "columns must pair the model's fields with the file's "
                                        "columns, as in `columns: {concentration: DV}`");
    size_t capacity = 0;
    for (const Tree *entry = map->first; entry; entry = entry->next)
        capacity += 1 + (size_t)entry->count;
    const char **field = ARENA_NEW(arena, const char *, capacity);
    const char **column = ARENA_NEW(arena, const char *, capacity);
    int count = 0;
    for (const Tree *entry = map->first; entry; entry = entry->next) {
        Names elements = named_elements(&run->model, fields, entry->key);
        bool list = entry->kind == TREE_LIST;
        if (elements.count == 0)
            return BAD_INPUT(entry->location,
                             "the model reads no '%s' from this file; write `field: column`. For "
                             "the field, %s",
                             entry->key, names_suggest(arena, fields, entry->key));
        const Tree *item = list ? entry->first : entry;
        for (int i = 0; i < elements.count; i++, item = item->next) {
            if (elements.count != (list ? entry->count : 1) || !tree_is_scalar(item))
                return BAD_INPUT(entry->location, "'%s' needs the name%s of %d column%s",
                                 entry->key, elements.count > 1 ? "s, in a list," : "",
                                 elements.count, elements.count > 1 ? "s" : "");
            if (names_find((Names){count, field}, elements.name[i]) >= 0)
                return BAD_INPUT(entry->location, "'%s' is given two columns", elements.name[i]);
            field[count] = elements.name[i];
            column[count++] = item->text;
        }
    }
    *renames = (ColumnRenames){{count, field}, column};
    return STATUS_OK;
}

/* A column that `columns` names must exist, even if its field is optional. No column may serve two
 * fields. */
static Status check_renames(Arena *arena, const Table *table, Names fields, Location location) {
    const char **field_of_column = ARENA_NEW(arena, const char *, table->columns.count);
    for (int i = 0; i < fields.count; i++) {
        int column = -1;
        const char *name = table_column_name(table, fields.name[i]);
        TRY(name == fields.name[i]
                ? table_find(table, name, &column)
                : table_require(arena, table, name,
                                arena_printf(arena, "the model's %s", fields.name[i]), &column));
        if (column >= 0 && field_of_column[column])
            return BAD_INPUT(location, "'%s' and '%s' would both be read from the column %s",
                             field_of_column[column], fields.name[i], table->columns.name[column]);
        if (column >= 0)
            field_of_column[column] = fields.name[i];
    }
    return STATUS_OK;
}

/* Each rank has its own copy of a table in memory, where a file is read by the root alone. */
static Status read_from_memory(Arena *arena, Run *run, const NestorTable *given, Table *table) {
    TRY(comm_agree(table_from_columns(arena, given, &run->files_digest, table)));
    uint64_t on_root = run->files_digest;
    comm_broadcast(&on_root, sizeof on_root);
    return comm_agree(on_root == run->files_digest
                          ? STATUS_OK
                          : BAD_INPUT(NOWHERE,
                                      "rank %d and rank 0 were given different tables as `%s`; "
                                      "every rank needs the whole of the same one",
                                      comm_rank(), table->role == TABLE_DATA ? "data" : "inputs"));
}

Status source_read(Arena *arena, Run *run, const char *key, Names fields, Table *table) {
    bool is_data = strcmp(key, "data") == 0;
    const char *file = is_data ? run->settings.data.file : run->settings.inputs.file;
    if (!file)
        return BAD_INPUT(run_location(run, key), "name a CSV file, as in `%s: flow.csv`", key);
    const Tree *columns = tree_find(run->run_file, arena_printf(arena, "%s.columns", key));
    *table = (Table){.header = {path_relative_to_file(run->arena, run->run_path, file), 1},
                     .role = is_data ? TABLE_DATA : TABLE_INPUTS,
                     .decimal = (DecimalMark)(is_data ? run->settings.data.decimal
                                                      : run->settings.inputs.decimal)};
    TRY(columns ? read_renames(arena, run, columns, fields, &table->renames) : STATUS_OK);
    const char **wanted = ARENA_NEW(arena, const char *, fields.count + 3);
    for (int i = 0; i < fields.count; i++)
        wanted[i] = table_column_name(table, fields.name[i]);
    wanted[fields.count] =
        run->settings.time.column ? run->settings.time.column : run->settings.data.group;
    wanted[fields.count + 1] = run->settings.data.group;
    table->wanted = names_index(arena, names_until_null(wanted));
    const NestorTable *in_memory = is_data ? run->options->data : run->options->inputs;
    table->header.file = in_memory ? file : table->header.file;
    TRY(in_memory ? read_from_memory(arena, run, in_memory, table)
                  : table_read(arena, run_location(run, arena_printf(arena, "%s.file", key)),
                               &run->files_digest, table));
    return columns ? check_renames(arena, table, fields, columns->location) : STATUS_OK;
}

Status source_read_fields(Arena *arena, const Table *table, const FieldGroup *group,
                          const ActionSpace *actions, const char *role, double **values) {
    size_t width = (size_t)group->elements.count;
    int *column = ARENA_NEW(arena, int, width);
    for (size_t i = 0; i < width; i++)
        TRY(table_require(arena, table, table_column_name(table, group->elements.name[i]), role,
                          &column[i]));
    *values = ARENA_NEW(arena, double, (size_t)table->rows *width);
    for (size_t i = 0; i < width; i++) {
        Names choices = actions ? action_choices(actions, (int)i) : (Names){0};
        TRY(choices.count > 0 ? column_choices(table, column[i], choices, *values + i, width)
                              : column_numbers(table, column[i], *values + i, width));
    }
    return STATUS_OK;
}
