/* Runs the C compiler on a unit that includes the user's model. */
#ifndef MODEL_COMPILER_H
#define MODEL_COMPILER_H

#include "model/build.h"

/* $NESTOR_CC, or gcc. */
const char *compiler_name(void);

/* A digest of the compiler's --version output and of the C library's version. */
Digest compiler_toolchain(void);

/* Flags for a unit that includes kernel/model/watch.h. They give line tables in a form that every
 * addr2line reads correctly, make a large frame touch the stack's guard page, and intercept the
 * calls that end the program. */
#define COMPILER_WATCH_FLAGS                                                                       \
    "-gdwarf-4", "-g1", "-fstack-clash-protection",                                                \
        "-Wl,--wrap=exit,--wrap=_exit,--wrap=_Exit,--wrap=quick_exit,--wrap=__assert_fail"

/* A recipe for a shared library. `flags` ends with NULL, and adds to those that every unit gets. */
Recipe compiler_recipe(Arena *arena, const ModelSource *source, const char *unit, const char *shape,
                       const char *const *flags);

/* A recipe for a unit that includes kernel/model/inspection.h. */
Recipe compiler_inspection_recipe(Arena *arena, const ModelSource *source, const char *unit,
                                  const char *const *flags);

/* Builds the recipe's library with any extra `flags`. `output` gets the compiler's messages. */
Status compiler_build(Arena *arena, const Recipe *recipe, BuildFolders folders,
                      const char *const *flags, Build *build, Bytes *output);

/* Runs the compiler with the model's C dialect and include paths, `flags` and `arguments`. Compile
 * errors go to `output`, and are not a failure of this call. */
Status compiler_run(Arena *arena, BuildFolders folders, const char *const *flags,
                    const char *const *arguments, Bytes *output);

/* The macros that the compiler defines under -march=`cpu`. */
Status compiler_macros(Arena *arena, const char *cpu, Bytes *macros);

#endif
