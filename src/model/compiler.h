/* Runs the C compiler on a unit that includes the user's model. */
#ifndef MODEL_COMPILER_H
#define MODEL_COMPILER_H

#include "model/build.h"

/* $NESTOR_CC, or gcc. */
const char *compiler_name(void);

/* The version of that compiler, which is asked for it, and of the C library. */
Digest compiler_toolchain(void);

/* For a unit that includes kernel/model/watch.h. It needs records of lines, in a form that every
 * addr2line reads rightly, and a large frame must touch the page that guards the stack. */
#define COMPILER_WATCH_FLAGS                                                                       \
    "-gdwarf-4", "-g1", "-fstack-clash-protection",                                                \
        "-Wl,--wrap=exit,--wrap=_exit,--wrap=_Exit,--wrap=quick_exit,--wrap=__assert_fail"

/* `flags` ends with NULL, and adds to those that every unit gets. */
Recipe compiler_recipe(Arena *arena, const ModelSource *source, const char *unit, const char *shape,
                       const char *const *flags);

/* A recipe for a unit that includes kernel/model/inspection.h. */
Recipe compiler_inspection(Arena *arena, const ModelSource *source, const char *unit,
                           const char *const *flags);

/* Makes the recipe's library, with further flags, and keeps what the compiler said. */
Status compiler_build(Arena *arena, const Recipe *recipe, Folders folders, const char *const *flags,
                      Build *build, Bytes *output);

/* Runs the compiler with the model's dialect, its folders of headers, and these words. It may find
 * errors. */
Status compiler_try(Arena *arena, Folders folders, const char *const *flags,
                    const char *const *words, Bytes *output);

/* The macros that the compiler defines under -march=`cpu`. */
Status compiler_macros(Arena *arena, const char *cpu, Bytes *macros);

#endif
