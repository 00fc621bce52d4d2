/* Finds where in a model the calling thread was when a signal came. */
#ifndef DRIVER_CRASH_SITE_H
#define DRIVER_CRASH_SITE_H

#include "base/arena.h"
#include "base/error.h"

#include <stdbool.h>

typedef struct {
    bool in_model;     /* some frame on the stack is in a model's library */
    const char *block; /* NULL if it is not known */
    Place place;       /* the innermost line of the user's own, or NOWHERE */
} CrashSite;

/* Fills in what it can learn, as it learns it, since a damaged stack may crash it too. The block
 * and the line come from addr2line, which is installed with GCC. */
void crash_site_find(Arena *arena, CrashSite *site);

/* Whether this is an address in a model's library. */
bool crash_site_is_in_model(const void *address);

#endif
