#include "config/entries.h"

#include "base/arithmetic.h"
#include "model/distribution.h"

#include <string.h>

const Tree *entry_find(const Tree *run, const char *section, const char *field) {
    const Tree *map = tree_find(run, section);
    return map ? tree_find(map, field) : NULL;
}

Location entry_section_location(const Tree *run, const char *section) {
    const Tree *map = tree_find(run, section);
    return (map ? map : run)->location;
}

Status entry_iterate(const Tree *entry, bool per_element, int elements, EntryIterator *iterator) {
    *iterator = (EntryIterator){per_element ? entry->first : entry, per_element};
    if (per_element && entry->count != elements)
        return BAD_INPUT(entry->location,
                         "'%s' has %d element%s, but this lists %d; give one for "
                         "each, or a single one for all",
                         entry->key, elements, elements == 1 ? "" : "s", entry->count);
    return STATUS_OK;
}

const Tree *entry_next(EntryIterator *iterator) {
    const Tree *item = iterator->current;
    if (item && iterator->per_element)
        iterator->current = item->next;
    return item;
}

Status entry_read_number(const Tree *item, const char *name, double *value) {
    if (tree_is_scalar(item) && arithmetic_evaluate(item->text, value))
        return STATUS_OK;
    bool distribution = tree_is_scalar(item) && distribution_is_named(item->text);
    return BAD_INPUT(item->location, "'%s' needs a finite number such as -1.5 or 2e-3, not '%s'%s",
                     name, tree_is_scalar(item) ? item->text : "...",
                     distribution ? "; a distribution goes under `priors`" : "");
}

Status entry_check_keys(Arena *arena, const Tree *map, Names keys) {
    for (const Tree *key = map->first; key; key = key->next)
        if (names_find(keys, key->key) < 0)
            return BAD_INPUT(key->location, "unknown key '%s'; %s", key->key,
                             names_suggest(arena, keys, key->key));
    return STATUS_OK;
}
