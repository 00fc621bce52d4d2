/* Reads the dynamic symbol table of a compiled model, from the bytes of its ELF file. */
#ifndef MODEL_ELF_SYMBOLS_H
#define MODEL_ELF_SYMBOLS_H

#include "base/files.h"
#include "base/text.h"

/* The name of every kind of block, as it appears in symbols. Ends with NULL. */
extern const char *const symbols_block_names[];

/* The functions and variables that `library` takes from other libraries. */
Names symbols_imported(Arena *arena, Bytes library);

/* Whether a block may loop for ever, call the C library or fail a check. kernel/model/inspection.h
 * explains how the size of a symbol shows that. */
bool symbols_has_side_effects(Bytes library, const char *word);

#endif
