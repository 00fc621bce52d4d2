/* Reads the entries of a run file that setting_table does not describe: those whose keys are the
 * model's fields, or that have a structure of their own. */
#ifndef CONFIG_ENTRIES_H
#define CONFIG_ENTRIES_H

#include "config/tree.h"

/* The entry for `field` in `section`, or NULL. */
const Tree *entry_find(const Tree *run, const char *section, const char *field);

/* The location of a section, or that of the whole run file if it has no such section. */
Location entry_section_location(const Tree *run, const char *section);

/* Yields an entry's item for each element of its field. The entry is either a list with one item
 * per element, or a single item for all of them. */
typedef struct {
    const Tree *current; /* NULL if there is no entry */
    bool per_element;
} EntryIterator;

Status entry_iterate(const Tree *entry, bool per_element, int elements, EntryIterator *iterator);
const Tree *entry_next(EntryIterator *iterator);

/* Reads a finite number. `name` is the field's, for the error message. */
Status entry_read_number(const Tree *item, const char *name, double *value);

Status entry_check_keys(Arena *arena, const Tree *map, Names keys);

#endif
