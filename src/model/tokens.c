#include "model/tokens.h"

#include "model/build.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool token_is(const Token *token, const char *choices) {
    for (const char *at = choices; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (length == (size_t)token->length && memcmp(at, token->text, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static bool is_identifier_char(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter == '$' || letter == '\\' ||
           (letter & 0x80);
}

static int quoted_length(const char *text) {
    int length = 1;
    while (text[length] && text[length] != *text)
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] != '\0');
}

static Token number_at(const char *text) {
    int length = 1;
    while (is_identifier_char(text[length]) || text[length] == '.' ||
           ((text[length] == '+' || text[length] == '-') && strchr("eEpP", text[length - 1])))
        length++;
    bool real = false;
    for (int i = 0; i < length; i++)
        real |= strchr(text[1] == 'x' || text[1] == 'X' ? ".pP" : ".eE", text[i]) != NULL;
    return (Token){.kind = real ? TOKEN_REAL : TOKEN_INTEGER, .text = text, .length = length};
}

static Token token_at(const char *text) {
    if (*text == '"' || *text == '\'')
        return (Token){.kind = TOKEN_QUOTED, .text = text, .length = quoted_length(text)};
    if (isdigit((unsigned char)text[*text == '.']))
        return number_at(text);
    Token token = {.kind = TOKEN_NAME, .text = text};
    while (is_identifier_char(text[token.length]))
        token.length++;
    if (token.length > 0)
        return token;
    token = (Token){.kind = TOKEN_PUNCTUATOR, .text = text, .length = 1};
    /* Longest match. Each of these operators is a shorter one plus one character. */
    for (Token longer = token; text[token.length]; token = longer) {
        longer.length++;
        if (!token_is(&longer, "-> ++ -- << >> <= >= == != && || += -= *= /= %= &= |= ^= <<= >>="))
            break;
    }
    return token;
}

/* Reads `# LINE "FILE" FLAGS`, where the flag 3 marks a system header. */
static void read_line_marker(Arena *arena, const char *marker, const char *sources,
                             Location *location, bool *in_user_file) {
    char *rest = NULL;
    long line = strtol(marker + 1, &rest, 10);
    if (!starts_with(rest, " \""))
        return; /* a #pragma */
    const char *end = rest + quoted_length(rest + 1);
    char *file = arena_alloc(arena, (size_t)(end - rest), 1);
    char *to = file;
    for (const char *from = rest + 2; from < end; from++)
        *to++ = *from != '\\' ? *from : *++from == 'n' ? '\n' : *from;
    *location = (Location){file, (int)line - 1};
    *in_user_file = !build_is_internal_path(sources, file) && !memchr(end, '3', strcspn(end, "\n"));
}

static void match_brackets(Arena *arena, Token *token, int count) {
    int *open = ARENA_NEW(arena, int, count);
    int depth = 0;
    for (int i = 0; i < count; i++) {
        token[i].partner = i;
        if (token_is(&token[i], "( [ {")) {
            open[depth++] = i;
        } else if (depth > 0 && token_is(&token[i], ") ] }")) {
            token[i].partner = open[--depth];
            token[token[i].partner].partner = i;
        }
    }
}

Tokens tokens_read(Arena *arena, Bytes unit, const char *sources) {
    int capacity = 1024;
    int count = 1;
    Token *token = check_allocation(malloc((size_t)capacity * sizeof *token));
    Location location = NOWHERE;
    bool in_user_file = false;
    for (const char *at = unit.data; *at;) {
        if (*at == '#')
            read_line_marker(arena, at, sources, &location, &in_user_file);
        if (isspace((unsigned char)*at)) {
            location.line += *at++ == '\n';
        } else if (*at == '#' || !in_user_file) {
            at += strcspn(at, "\n");
        } else {
            if (count + 1 == capacity)
                token = check_allocation(realloc(token, (size_t)(capacity *= 2) * sizeof *token));
            token[count] = token_at(at);
            token[count].location = location;
            at += token[count++].length;
        }
    }
    arena_defer(arena, free, token);
    token[0] = token[count] = token_at(";");
    match_brackets(arena, token + 1, count - 1);
    return (Tokens){unit, count - 1, token + 1};
}
