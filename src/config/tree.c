#include "config/tree.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

Tree *tree_new(Arena *arena, TreeKind kind, const char *text) {
    Tree *tree = ARENA_NEW(arena, Tree, 1);
    tree->kind = kind;
    tree->text = text;
    return tree;
}

Tree *tree_number(Arena *arena, double number) {
    if (!isfinite(number))
        return tree_new(arena, TREE_EMPTY, NULL);
    return tree_new(arena, TREE_WORD, arena_printf(arena, "%s", text_of_number(number).text));
}

Tree *tree_numbers(Arena *arena, const double *values, int count) {
    Tree *list = tree_new(arena, TREE_LIST, NULL);
    for (int i = 0; i < count; i++)
        tree_append(list, tree_number(arena, values[i]));
    return list;
}

Tree *tree_names(Arena *arena, Names names) {
    Tree *list = tree_new(arena, TREE_LIST, NULL);
    for (int i = 0; i < names.count; i++)
        tree_append(list, tree_new(arena, TREE_TEXT, names.name[i]));
    return list;
}

void tree_append(Tree *parent, Tree *child) {
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->count++;
}

bool tree_is_scalar(const Tree *tree) {
    return tree->kind == TREE_WORD || tree->kind == TREE_TEXT;
}

static Tree *child_named(const Tree *map, const char *key, size_t length) {
    for (Tree *child = map->kind == TREE_MAP ? map->first : NULL; child; child = child->next)
        if (strlen(child->key) == length && strncmp(child->key, key, length) == 0)
            return child;
    return NULL;
}

Tree *tree_find(const Tree *root, const char *path) {
    for (;;) {
        size_t length = strcspn(path, ".");
        Tree *child = child_named(root, path, length);
        if (!child || child->kind == TREE_EMPTY)
            return NULL;
        if (!path[length])
            return child;
        root = child;
        path += length + 1;
    }
}

const char *tree_text(const Tree *root, const char *path) {
    const Tree *node = tree_find(root, path);
    return node && tree_is_scalar(node) ? node->text : NULL;
}

bool tree_put(Arena *arena, Tree *root, const char *path, const Tree *value) {
    for (;;) {
        if (root->kind == TREE_EMPTY)
            root->kind = TREE_MAP;
        if (root->kind != TREE_MAP)
            return false;
        size_t length = strcspn(path, ".");
        Tree *child = child_named(root, path, length);
        if (!child) {
            child = tree_new(arena, TREE_EMPTY, NULL);
            child->key = arena_copy(arena, path, length);
            child->location = value->location;
            tree_append(root, child);
        }
        if (!path[length]) {
            Tree replaced = *value;
            replaced.key = child->key;
            replaced.next = child->next;
            *child = replaced;
            return true;
        }
        root = child;
        path += length + 1;
    }
}

/* A node is its kind; its key and text, each ended by a zero byte; its children; and a zero byte.
 */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static void pack_node(FILE *stream, const Tree *node) {
    fprintf(stream, "%c%s%c%s%c", '0' + node->kind, node->key ? node->key : "", 0,
            node->text ? node->text : "", 0);
    for (const Tree *child = node->first; child; child = child->next)
        pack_node(stream, child);
    fputc(0, stream);
}

Bytes tree_pack(Arena *arena, const Tree *tree) {
    char *data = NULL;
    size_t size = 0;
    FILE *stream = check_allocation(open_memstream(&data, &size));
    pack_node(stream, tree);
    check_allocation(file_close(stream) ? data : NULL);
    arena_defer(arena, free, data);
    return (Bytes){data, size};
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static Tree *unpack_node(Arena *arena, const char **rest) {
    const char *key = *rest + 1;
    const char *text = key + strlen(key) + 1;
    Tree *node = tree_new(arena, (TreeKind)(**rest - '0'), text);
    node->key = key;
    for (*rest = text + strlen(text) + 1; **rest;)
        tree_append(node, unpack_node(arena, rest));
    ++*rest;
    return node;
}

Tree *tree_unpack(Arena *arena, Bytes packed) {
    return unpack_node(arena, &packed.data);
}
