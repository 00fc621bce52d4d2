/* Users' files. The root reads them and the other ranks get the bytes, so all see the same. */
#ifndef IO_INPUT_H
#define IO_INPUT_H

#include "base/error.h"
#include "base/files.h"

/* Collective. `named_at` is where the user gave the path. */
Status input_read(Arena *arena, const char *path, Place named_at, size_t limit, Bytes *contents);

/* Collective. A run file or a model, without any byte-order mark. */
Status input_read_text(Arena *arena, const char *path, Place named_at, Bytes *text);

#endif
