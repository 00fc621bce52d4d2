/* Runs another program. Its words go to it as they are, through no shell. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/files.h"

/* Paths. The outputs are added to, and may be one file. */
typedef struct {
    const char *input, *output, *errors;
} Streams;

/* Waits for it, and returns an errno if it could not be run. `words` ends with NULL. It runs in the
 * C locale, since its messages may be found by their wording. */
int process_run(const char *const *words, Streams streams, bool *succeeded);

/* Runs it in the same way, with no input, and collects both of its outputs. `settings` are
 * NAME=VALUE texts that override the environment, and end with NULL. */
int process_output(Arena *arena, const char *const *words, const char *const *settings,
                   Bytes *output, bool *succeeded);

#endif
