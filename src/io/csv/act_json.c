#include "io/csv/act_json.h"

#include "config/yaml.h"

#include <string.h>

/* One of the line's two objects. */
typedef struct {
    Arena *arena;
    Location location;
    Names names;
    const Problem *problem; /* if the values are actions */
    double *values;
} Section;

static Status read_value(const Section *section, const char *name, const Tree *node) {
    int index = names_find(section->names, name);
    if (index < 0)
        return BAD_INPUT(section->location, "there is no %s '%.60s'; %s",
                         section->problem ? "action" : "observed field", name,
                         names_suggest(section->arena, section->names, name));
    if (node->kind == TREE_EMPTY)
        return STATUS_OK;
    const char *text = tree_is_scalar(node) ? node->text : "[...]";
    if (section->problem)
        return act_read_applied(section->arena, section->problem, index, text, section->location,
                                &section->values[index]);
    bool truth = strcmp(text, "true") == 0;
    return act_read_observed(truth                        ? "1"
                             : strcmp(text, "false") == 0 ? "0"
                                                          : text,
                             name, section->location, &section->values[index]);
}

/* An array is given as a list, or element by element. */
static Status read_section(const Section *section, const Tree *object) {
    if (object->kind != TREE_MAP && object->kind != TREE_EMPTY)
        return BAD_INPUT(section->location, "\"%s\" must be an object, as in {\"%s\": {\"%s\": 1}}",
                         object->key, object->key, section->names.name[0]);
    for (const Tree *entry = object->first; entry; entry = entry->next) {
        if (entry->kind != TREE_LIST || !entry->first)
            TRY(read_value(section, entry->key, entry));
        int index = 0;
        for (const Tree *item = entry->kind == TREE_LIST ? entry->first : NULL; item;
             item = item->next)
            TRY(read_value(section, arena_printf(section->arena, "%s[%d]", entry->key, index++),
                           item));
    }
    return STATUS_OK;
}

Status act_json_read(Arena *arena, CsvLines *lines, const Problem *problem, Names observed,
                     ActLine *line, ActValues values) {
    const char *text = NULL;
    Tree *root = NULL;
    *line = ACT_NOTHING;
    TRY(csv_next_text(lines, &text));
    if (lines->ended)
        return STATUS_OK;
    Location location = lines->location;
    if (yaml_parse(arena, bytes_of(text), (Location){location.file, 0}, &root) != STATUS_OK)
        return BAD_INPUT(location, "this is not JSON; check its quotes, commas and braces");
    /* A stray line must not use up a step. */
    if (root->kind == TREE_EMPTY)
        return STATUS_OK;
    bool resets = tree_is_scalar(root) && strcmp(root->text, "reset") == 0;
    if (!resets && root->kind != TREE_MAP)
        return BAD_INPUT(location, "send an object, as in {\"observed\": {\"%s\": 1}}",
                         observed.name[0]);
    for (const Tree *entry = root->first; entry; entry = entry->next) {
        bool applied = strcmp(entry->key, "applied") == 0;
        if (!applied && strcmp(entry->key, "observed") != 0)
            return BAD_INPUT(location, "the keys are \"observed\" and \"applied\", not '%.60s'",
                             entry->key);
        if (applied && !problem)
            return BAD_INPUT(location,
                             "to report what was applied, run `act RUN.yaml --policy FILE`");
        Section section = {arena, location, applied ? problem->model->action.elements : observed,
                           applied ? problem : NULL, applied ? values.applied : values.observation};
        TRY(read_section(&section, entry));
    }
    *line = resets ? ACT_RESET : root->first ? ACT_OBSERVATION : ACT_EMPTY;
    return STATUS_OK;
}
