/* The headers that a model includes: where they are found, and whether they have changed. */
#ifndef MODEL_HEADERS_H
#define MODEL_HEADERS_H

#include "base/text.h"
#include "model/digest.h"

typedef struct {
    Digest contents;
    Digest change_times; /* these reveal an edit even if it has been undone */
} HeaderSearch;

/* Hashes the user's headers that a model may include. It looks up every file name on the
 * preprocessor lines of the model, and then of the headers that it finds, in the user's include
 * folders. It needs no compiler, and it notices a new header that shadows another. */
HeaderSearch headers_search(const char *model_path, Bytes text);

/* The folders of CPATH and then of C_INCLUDE_PATH, made absolute, if they exist. */
Names headers_include_folders(Arena *arena);

/* The prerequisites of a make rule from the compiler's -MD, except for those in the folder
 * `sources`. Paths in `model_folder` are made relative to it. */
Names headers_in_rule(Arena *arena, Bytes rule, const char *sources, const char *model_folder);

Names headers_outside_c_include_path(Arena *arena, Names headers);

/* Adds the headers' contents to a digest. The result is empty if one cannot be read. */
Digest headers_digest(Digest digest, const char *model_path, Names headers);

#endif
