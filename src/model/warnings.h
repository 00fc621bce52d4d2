/* Picks out those of GCC's diagnostics that mean a mistake. They are recognised by their wording,
 * since one -W option covers both mistakes and matters of taste. */
#ifndef MODEL_WARNINGS_H
#define MODEL_WARNINGS_H

#include "base/error.h"
#include "base/files.h"

/* The compiler's options for WARNINGS_OF_SOURCE. Ends with NULL. */
extern const char *const warnings_options[];

/* The message for a model that calls rand() or the like. */
extern const char warnings_rand_message[];

/* What was compiled: the model itself, which failed or succeeded; or the output of
 * rewrite_for_types or rewrite_for_flow. */
typedef enum {
    WARNINGS_OF_FAILURE,
    WARNINGS_OF_SOURCE,
    WARNINGS_OF_TYPES,
    WARNINGS_OF_FLOW
} WarningsKind;

/* Fails at the first mistake in the compiler's output that lies in the user's code. `sources` is
 * the folder of Nestor's own files. */
Status warnings_check(Arena *arena, Bytes output, const char *sources, WarningsKind kind);

#endif
