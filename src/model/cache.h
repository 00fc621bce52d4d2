/* Keeps builds between runs, in a folder private to the user.
 *
 * An entry is one file, renamed into place, and named RECIPE-TOOLCHAIN.build. The first digest
 * covers the recipe, the model with its headers, Nestor's own kernel sources and the architecture.
 * The second covers the compiler's version and the C library, so nodes that share a home folder
 * keep their own entries. A node that cannot compile takes an entry of any toolchain.
 */
#ifndef MODEL_CACHE_H
#define MODEL_CACHE_H

#include "model/build.h"

/* Finds the build in the cache, or compiles it and puts it there. */
Status cache_build(Arena *arena, const Recipe *recipe, Build *build);

/* Like cache_build, but skips the first `rejected` matching entries, which have failed to load. */
Status cache_build_skipping(Arena *arena, const Recipe *recipe, int rejected, Build *build);

/* Creates the cache's folder if need be. NULL if there is no safe one, and every run then
 * compiles. */
const char *cache_folder(Arena *arena);

#endif
