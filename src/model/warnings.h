/* Picks, from GCC's diagnostics, those that mean a mistake. They are told by their wording, since
 * one option covers both mistakes and matters of taste. */
#ifndef MODEL_WARNINGS_H
#define MODEL_WARNINGS_H

#include "base/error.h"
#include "base/files.h"

/* The options that give the warnings of the source. Ends with NULL. */
extern const char *const warnings_options[];

/* What to say of rand() and its kin. */
extern const char warnings_on_rand[];

/* What was compiled: the model as it is, with or without errors, or one of the forms in
 * model/rewrite.h. */
typedef enum {
    WARNINGS_OF_FAILURE,
    WARNINGS_OF_SOURCE,
    WARNINGS_OF_TYPES,
    WARNINGS_OF_FLOW
} WarningsKind;

/* Refuses the first mistake in the compiler's output that lies outside `own_folder`. */
Status warnings_judge(Arena *arena, Bytes output, const char *own_folder, WarningsKind kind);

#endif
