/* Splits the user's part of a preprocessed unit into C tokens. */
#ifndef MODEL_TOKENS_H
#define MODEL_TOKENS_H

#include "base/error.h"
#include "base/files.h"

typedef enum { TOKEN_PUNCTUATOR, TOKEN_NAME, TOKEN_INTEGER, TOKEN_REAL, TOKEN_QUOTED } TokenKind;

typedef struct {
    TokenKind kind;
    const char *text; /* points into the unit, and so is not null-terminated */
    int length;
    int partner; /* the index of the matching bracket, or else the token's own */
    Location location;
} Token;

typedef struct {
    Bytes unit;
    int count;
    const Token *token; /* [count], with a ';' before the first and after the last */
} Tokens;

/* Leaves out the system's headers, and Nestor's own files in the folder `sources`. */
Tokens tokens_read(Arena *arena, Bytes unit, const char *sources);

/* Whether the token is one of `choices`, which are separated by spaces. */
bool token_is(const Token *token, const char *choices);

#endif
