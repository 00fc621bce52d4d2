/* Text for messages. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    int count;
    const char *const *name; /* [count] */
} Names;

/* From an array that ends with NULL. */
Names names_until_null(const char *const *list);

/* The index of `name`, or -1. */
int names_find(Names names, const char *name);

/* Names in an order that ignores letter case, so that many can be looked up among many. */
typedef struct {
    Names names;
    const int *order; /* [names.count] equal ones keep their order */
} NameIndex;

NameIndex names_index(Arena *arena, Names names);

/* The indices of those that are `name` in some letter case, rising. */
typedef struct {
    int count;
    const int *index;
} Matches;

Matches names_like(const NameIndex *index, const char *name);

/* "a, b, c", cut short if there are very many. */
const char *names_join(Arena *arena, Names names);

/* "did you mean 'x'?" if one is near `typed`, and otherwise the choices. */
const char *names_suggest(Arena *arena, Names names, const char *typed);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
const char *without_byte_order_mark(const char *text);

/* How many of the first `size` bytes are whole characters of UTF-8. */
size_t text_valid_length(const char *text, size_t size);

/* A finite number, or a fraction such as 1/365.25, and nothing else but spaces. */
bool text_to_number(const char *text, double *number);

/* Digits that read back as the same double, without the noise that 17 of them often show. */
typedef struct {
    char text[32];
} Digits;
Digits text_of_number(double number);

/* "12.3 MB" */
Digits text_of_bytes(double bytes);

#endif
