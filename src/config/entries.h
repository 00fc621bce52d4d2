/* Reads the entries of a run file whose keys are the model's, or whose shape is their own. */
#ifndef CONFIG_ENTRIES_H
#define CONFIG_ENTRIES_H

#include "config/tree.h"

/* NULL if the section has none for that field. */
const Tree *entry_for(const Tree *run, const char *section, const char *field);

/* That of the whole run file, if it has no such section. */
Place section_place(const Tree *run, const char *section);

/* An entry gives each element of its field a value of its own, or one for all. */
typedef struct {
    const Tree *current; /* NULL if there is no entry */
    bool each;
} Dealer;

Status deal_over(const Tree *entry, bool each, int elements, Dealer *dealer);
const Tree *deal_next(Dealer *dealer);

/* A finite number, for the field `name`. */
Status read_value(const Tree *item, const char *name, double *value);

Status require_known_keys(Arena *arena, const Tree *map, Names keys);

#endif
