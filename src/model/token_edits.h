/* Changes to the tokens of a preprocessed unit, which leave its line markers as they are. */
#ifndef MODEL_TOKEN_EDITS_H
#define MODEL_TOKEN_EDITS_H

#include "model/tokens.h"

/* Text to put around a token, or in its place. */
typedef struct {
    const char *before, *replacement, *after;
} Edit;

typedef struct {
    Arena *arena;
    const Token *token;
    int count;
    Edit *edit; /* [count] */
} TokenEdits;

TokenEdits edits_begin(Arena *arena, Tokens tokens);

/* Each adds text outside whatever has already been put on that side of the token. */
void edits_prepend(const TokenEdits *edits, int token, const char *text);
void edits_append(const TokenEdits *edits, int token, const char *text);

/* The original text of the tokens from `first` to `last`, inclusive. */
const char *edits_text(const TokenEdits *edits, int first, int last);

/* The prelude, and then the edited unit. */
Bytes edits_apply(const TokenEdits *edits, const char *prelude, Bytes unit);

#endif
