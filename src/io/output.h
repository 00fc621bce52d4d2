/* Where a command's result goes. It is written as a draft and renamed, so the path holds a finished
 * result or nothing. */
#ifndef IO_OUTPUT_H
#define IO_OUTPUT_H

#include "session/run.h"

/* Collective. Chooses the path, and refuses one that is taken, or that some rank cannot write. */
Status output_claim(const Run *run, const char *extension, const char **path);

/* Collective. The same in two parts, for a command that can go on from its own result. */
Status output_choose(const Run *run, const char *extension, const char **path);
Status output_require_free(const Run *run, const char *path);

/* Collective. output_choose for a file that the root writes alone, in a folder that the other ranks
 * need not see. */
Status output_choose_for_root(const Run *run, const char *extension, const char **path);

/* NAME.COMMAND.EXTENSION in the current folder, for an input at `path`. */
const char *output_named_after(Arena *arena, const char *path, const char *command,
                               const char *extension);

/* Collective. output_claim for a command that has no run file. */
Status output_claim_path(Arena *arena, const Options *options, const char *path);

/* Root only. Makes an empty draft. */
Status output_start(Arena *arena, const char *path, const char **draft);

/* Root only. Publishes the draft if `written` is STATUS_OK, and otherwise removes it. */
Status output_finish(const char *draft, const char *path, bool replace, Status written);

/* Root only. Tells a job script, by --progress, that this attempt has saved some work. */
void output_note_checkpoint(const Options *options);

#endif
