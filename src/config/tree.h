/* A tree of maps, lists and scalars, for settings or results. Each node remembers where the user
 * wrote it. */
#ifndef CONFIG_TREE_H
#define CONFIG_TREE_H

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

typedef enum {
    TREE_EMPTY,
    TREE_WORD, /* a number, or text that needs no quotes */
    TREE_TEXT,
    TREE_LIST,
    TREE_MAP
} TreeKind;

enum { TREE_MAX_DEPTH = 16 }; /* the deepest nesting that a user may write */

typedef struct Tree Tree;
struct Tree {
    TreeKind kind;
    const char *key;  /* within a map */
    const char *text; /* of a word or text */
    Location location;
    int count;
    Tree *first, *last; /* children */
    Tree *next;
};

Tree *tree_new(Arena *arena, TreeKind kind, const char *text);

/* Gives a TREE_EMPTY node if the number is not finite. */
Tree *tree_number(Arena *arena, double number);

Tree *tree_numbers(Arena *arena, const double *values, int count);
Tree *tree_names(Arena *arena, Names names);
void tree_append(Tree *parent, Tree *child);
bool tree_is_scalar(const Tree *tree);

/* `path` is keys joined by dots. NULL if there is no such node, or it is empty. */
Tree *tree_find(const Tree *root, const char *path);

/* The text of the scalar at `path`, or NULL. */
const char *tree_text(const Tree *root, const char *path);

/* Sets the node at `path` to `value`, making maps on the way. False if a node on the way is not a
 * map. */
bool tree_put(Arena *arena, Tree *root, const char *path, const Tree *value);

/* A tree as bytes, without its locations, to copy it or to send it to another rank. The unpacked
 * tree points into the bytes. */
Bytes tree_pack(Arena *arena, const Tree *tree);
Tree *tree_unpack(Arena *arena, Bytes packed);

#endif
