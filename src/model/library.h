/* A build, loaded on every rank. */
#ifndef MODEL_LIBRARY_H
#define MODEL_LIBRARY_H

#include "model/cache.h"

/* What the loader calls each of these libraries, followed by a number. */
#define LIBRARY_PREFIX "/proc/self/fd/"

typedef struct {
    void *handle; /* for dlsym; open as long as the arena */
    bool vectorised;
    Build build; /* its headers are known on the root */
} Library;

/* Collective. The root builds and sends the bytes, so other ranks need no compiler and no files.
 * The library's variables are read-only from then on, as blocks run on many threads at once. */
Status library_load(Arena *arena, const Recipe *recipe, Library *library);

#endif
