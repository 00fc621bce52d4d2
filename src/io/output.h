/* Chooses and checks the path of a command's result. The result is written to a temporary file, the
 * draft, and then renamed, so the path holds a complete result or nothing. */
#ifndef IO_OUTPUT_H
#define IO_OUTPUT_H

#include "config/run.h"

/* Collective. Chooses the path, and refuses one that exists (without --force) or that some rank
 * cannot write. */
Status output_claim(const Run *run, const char *extension, const char **path);

/* Collective. The two halves of output_claim, for a command that can continue its own result. */
Status output_choose(const Run *run, const char *extension, const char **path);
Status output_require_absent(const Run *run, const char *path);

/* Collective. output_choose for a file that the root writes alone, in a folder that the other ranks
 * need not see. */
Status output_choose_for_root(const Run *run, const char *extension, const char **path);

/* The output in the options, or else NAME.COMMAND.EXTENSION in the current folder, where NAME is
 * the stem of `input`. */
const char *output_path(Arena *arena, const NestorOptions *options, const char *input,
                        const char *extension);

/* Collective. output_claim for a command that has no run file. */
Status output_claim_path(Arena *arena, const NestorOptions *options, const char *path);

/* Root only. Creates an empty draft for `path`. */
Status output_start_draft(Arena *arena, const char *path, const char **draft);

/* Root only. Renames the draft to `path` if `status` is STATUS_OK, and otherwise removes it. */
Status output_publish(const char *draft, const char *path, bool replace, Status status);

#endif
