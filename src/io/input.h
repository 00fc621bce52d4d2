/* Reads users' files. The root reads a file and broadcasts it, so all ranks see the same bytes. */
#ifndef IO_INPUT_H
#define IO_INPUT_H

#include "base/error.h"
#include "base/files.h"

/* Collective. `limit` is in bytes. An error points at `named_at`, where the user gave the path. */
Status input_read(Arena *arena, const char *path, Location named_at, size_t limit, Bytes *contents);

/* Collective. Reads a run file or a model, and strips any byte-order mark. */
Status input_read_text(Arena *arena, const char *path, Location named_at, Bytes *text);

#endif
