/* Finds where in a model the calling thread was when a signal arrived. */
#ifndef SESSION_CRASH_SITE_H
#define SESSION_CRASH_SITE_H

#include "base/arena.h"
#include "base/error.h"

#include <stdbool.h>

typedef struct {
    bool in_model;     /* some frame on the stack is in a model's library */
    const char *block; /* NULL if it is not known */
    Location location; /* the innermost line of the user's code, or NOWHERE */
} CrashSite;

/* Fills in `site` incrementally, since a corrupt stack may crash this function too. The block and
 * the line come from addr2line, which is installed with GCC. */
void crash_site_find(Arena *arena, CrashSite *site);

/* Whether `address` lies in a model's library. */
bool crash_site_is_in_model(const void *address);

#endif
