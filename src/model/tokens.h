/* The user's part of a preprocessed unit, as C's tokens. */
#ifndef MODEL_TOKENS_H
#define MODEL_TOKENS_H

#include "base/error.h"
#include "base/files.h"

typedef enum { TOKEN_SIGN, TOKEN_NAME, TOKEN_INTEGER, TOKEN_REAL, TOKEN_QUOTED } TokenKind;

typedef struct {
    TokenKind kind;
    const char *text; /* within the unit, so it has no zero byte after it */
    int length;
    int partner; /* the index of the matching bracket, or else the token's own */
    Place place;
} Token;

typedef struct {
    Bytes unit;
    int count;
    const Token *token; /* [count], with a ';' before the first and after the last */
} Tokens;

/* Leaves out the system's headers and those in `own_folder`. */
Tokens tokens_read(Arena *arena, Bytes unit, const char *own_folder);

/* Whether the token is one of these, which are separated by spaces. */
bool token_is(const Token *token, const char *choices);

#endif
