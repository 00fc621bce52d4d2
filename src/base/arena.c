#include "base/arena.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, PAGE = 4096, LARGE = 1 << 20 };

struct ArenaEntry {
    struct ArenaEntry *older;
    void (*release)(void *);
    void *resource;
};

void *must_exist(void *allocation) {
    if (!allocation) {
        fputs("nestor: out of memory\n", stderr);
        _Exit(STATUS_FAILED);
    }
    return allocation;
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
    struct ArenaEntry *entry = must_exist(malloc(sizeof *entry));
    *entry = (struct ArenaEntry){arena->newest, release, resource};
    arena->newest = entry;
}

/* calloc leaves a large block's pages untouched. Pages that are never used then cost nothing, and
 * the rest are placed near the thread that first writes to them. */
static void *take_untouched(Arena *arena, size_t bytes) {
    char *memory = must_exist(calloc(bytes + CACHE_LINE, 1));
    arena_defer(arena, free, memory);
    size_t before_page = -(uintptr_t)memory % PAGE;
    madvise(memory + before_page, bytes - before_page, MADV_HUGEPAGE);
    return memory + -(uintptr_t)memory % CACHE_LINE;
}

void *arena_take(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    void *memory = NULL;
    bool overflows = __builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX;
    if (!overflows && bytes >= LARGE)
        return take_untouched(arena, bytes);
    if (overflows || posix_memalign(&memory, CACHE_LINE, bytes > 0 ? bytes : 1) != 0)
        memory = NULL;
    arena_defer(arena, free, must_exist(memory));
    return memset(must_exist(memory), 0, bytes);
}

char *arena_copy(Arena *arena, const void *bytes, size_t size) {
    return memcpy(arena_take(arena, size + 1, 1), bytes, size);
}

char *arena_print(Arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = must_exist(length < 0 ? NULL : text);
    arena_defer(arena, free, text);
    return text;
}

void arena_release(Arena *arena) {
    while (arena->newest) {
        struct ArenaEntry *entry = arena->newest;
        arena->newest = entry->older;
        entry->release(entry->resource);
        free(entry);
    }
}

static void release_inner(void *arena) {
    arena_release(arena);
}

Arena *arena_within(Arena *arena) {
    Arena *inner = ARENA_NEW(arena, Arena, 1);
    arena_defer(arena, release_inner, inner);
    return inner;
}
