/* String helpers: lists of names, spelling suggestions, and numbers as text. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    int count;
    const char *const *name; /* [count] */
} Names;

/* Wraps an array that ends with NULL. A NULL array has no names. */
Names names_until_null(const char *const *list);

Names names_concatenate(Arena *arena, Names first, Names second);

/* The index of `name`, or -1. */
int names_find(Names names, const char *name);

/* A case-insensitive sorted index of names, for lookup by binary search. */
typedef struct {
    Names names;
    const int *order; /* [names.count] equal names keep their original order */
} NameIndex;

NameIndex names_index(Arena *arena, Names names);

/* The ascending indices of the names that equal a given one, ignoring case. */
typedef struct {
    int count;
    const int *index;
} NameMatches;

NameMatches names_find_caseless(const NameIndex *index, const char *name);

/* "a, b, c", cut short if there are very many. */
const char *names_join(Arena *arena, Names names);

/* "did you mean 'x'?" if some name is close to `typed`, and otherwise the list of choices. */
const char *names_suggest(Arena *arena, Names names, const char *typed);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
const char *without_byte_order_mark(const char *text);

/* The length of the longest valid UTF-8 prefix of the first `size` bytes. */
size_t text_valid_length(const char *text, size_t size);

/* Parses a finite number, or a fraction such as 1/365.25. Only spaces may surround it. */
bool text_to_number(const char *text, double *number);

/* A formatted number, returned by value. */
typedef struct {
    char text[32];
} NumberText;
/* 15 significant digits if they read back as the same double, and otherwise 17. */
NumberText text_of_number(double number);

/* A size such as "12.3 MB". */
NumberText text_of_bytes(double bytes);

/* `table` ends with NULL, and points to structs whose first member is their name. Returns the one
 * that has this name, or NULL if there is none or `name` is NULL. */
const void *find_named(const void *const *table, const char *name);

#endif
