#include "config/entries.h"

#include <string.h>

const Tree *entry_for(const Tree *run, const char *section, const char *field) {
    const Tree *map = tree_find(run, section);
    return map ? tree_find(map, field) : NULL;
}

Place section_place(const Tree *run, const char *section) {
    const Tree *map = tree_find(run, section);
    return (map ? map : run)->place;
}

Status deal_over(const Tree *entry, bool each, int elements, Dealer *dealer) {
    *dealer = (Dealer){each ? entry->first : entry, each};
    if (each && entry->count != elements)
        return BAD_INPUT(entry->place,
                         "'%s' has %d element%s, but this lists %d; give one for "
                         "each, or a single one for all",
                         entry->key, elements, elements == 1 ? "" : "s", entry->count);
    return STATUS_OK;
}

const Tree *deal_next(Dealer *dealer) {
    const Tree *item = dealer->current;
    if (item && dealer->each)
        dealer->current = item->next;
    return item;
}

Status read_value(const Tree *item, const char *name, double *value) {
    if (tree_is_scalar(item) && text_to_number(item->text, value))
        return STATUS_OK;
    bool distribution = tree_is_scalar(item) && strchr(item->text, '(');
    return BAD_INPUT(item->place, "'%s' needs a finite number such as -1.5 or 2e-3, not '%s'%s",
                     name, tree_is_scalar(item) ? item->text : "...",
                     distribution ? "; a distribution goes under `priors`" : "");
}

Status require_known_keys(Arena *arena, const Tree *map, Names keys) {
    for (const Tree *key = map->first; key; key = key->next)
        if (names_find(keys, key->key) < 0)
            return BAD_INPUT(key->place, "unknown key '%s'; %s", key->key,
                             names_suggest(arena, keys, key->key));
    return STATUS_OK;
}
