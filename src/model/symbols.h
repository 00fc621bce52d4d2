/* Reads the names in a library that the compiler has made. */
#ifndef MODEL_SYMBOLS_H
#define MODEL_SYMBOLS_H

#include "base/files.h"
#include "base/text.h"

/* The name of every kind of block, as it appears in symbols. Ends with NULL. */
extern const char *const block_words[];

/* The functions and variables that it takes from other libraries. */
Names symbols_imported(Arena *arena, Bytes library);

/* Whether a block may do anything besides computing: see kernel/model/inspection.h. */
bool symbols_show_effects(Bytes library, const char *word);

#endif
