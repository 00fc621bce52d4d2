/* Runs another program, without a shell, so that its arguments reach it unchanged. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/files.h"

/* Paths for stdin, stdout and stderr. The two outputs are appended to, and may be one file. */
typedef struct {
    const char *input, *output, *errors;
} Streams;

/* Runs a program and waits for it. Returns 0, or an errno if it could not be run. `argv` ends with
 * NULL. The program runs in the C locale, since callers may match the wording of its messages. */
int process_run(const char *const *argv, Streams streams, bool *succeeded);

/* Like process_run, but with no input, and captures stdout and stderr together. `overrides` holds
 * NAME=VALUE strings for the environment, and ends with NULL. */
int process_output(Arena *arena, const char *const *argv, const char *const *overrides,
                   Bytes *output, bool *succeeded);

#endif
