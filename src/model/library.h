/* Builds a shared library from a recipe, and loads it on every rank. */
#ifndef MODEL_LIBRARY_H
#define MODEL_LIBRARY_H

#include "model/cache.h"

/* The dynamic loader's name for each such library is this prefix and a file descriptor. */
#define LIBRARY_PREFIX "/proc/self/fd/"

typedef struct {
    void *handle; /* for dlsym; open as long as the arena */
    bool vectorised;
    Build build; /* its lists of headers are set only on the root */
} Library;

/* Collective. The root builds and broadcasts the library, so other ranks need no compiler and no
 * files. The library's variables are then made read-only, as blocks run on many threads at once. */
Status library_load(Arena *arena, const Recipe *recipe, Library *library);

#endif
