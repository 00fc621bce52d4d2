/* The headers that a model includes: where they are found, and whether they have changed. */
#ifndef MODEL_HEADERS_H
#define MODEL_HEADERS_H

#include "base/text.h"
#include "model/digest.h"

typedef struct {
    Digest contents;
    Digest times; /* of their last changes, which show an edit that has been undone */
} HeaderSearch;

/* Follows every name on the preprocessor's lines of a model, and of the headers so found, through
 * the user's folders. It needs no compiler, and it notices a header that newly hides another. */
HeaderSearch headers_search(const char *model_path, Bytes text);

/* The folders in a variable such as CPATH, made absolute. Those that do not exist are left out. */
Names headers_folders(Arena *arena, const char *variable);

/* The files in a compiler's make rule, but for those in `own_folder`. Those in `model_folder` are
 * made relative to it. */
Names headers_in_rule(Arena *arena, Bytes rule, const char *own_folder, const char *model_folder);

Names headers_outside_c_include_path(Arena *arena, Names headers);

/* Adds these headers' text to a digest. Empty if one cannot be read. */
Digest headers_digest(Digest digest, const char *model_path, Names headers);

#endif
