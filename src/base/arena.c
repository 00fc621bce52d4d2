#include "base/arena.h"

#include "base/context.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, PAGE = 4096, LARGE_BYTES = 1 << 20 };

struct ArenaEntry {
    struct ArenaEntry *older;
    void (*release)(void *);
    void *resource;
};

void *check_allocation(void *allocation) {
    if (!allocation) {
        error_record(NOWHERE, "out of memory");
        context_abandon();
    }
    return allocation;
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
    struct ArenaEntry *entry = check_allocation(malloc(sizeof *entry));
    *entry = (struct ArenaEntry){arena->newest, release, resource};
    arena->newest = entry;
}

/* calloc leaves a large block's pages untouched. Pages that are never used then cost nothing, and
 * the rest are placed near the thread that first writes to them. */
static void *alloc_large(Arena *arena, size_t bytes) {
    char *memory = check_allocation(calloc(bytes + CACHE_LINE, 1));
    arena_defer(arena, free, memory);
    size_t page_offset = -(uintptr_t)memory % PAGE;
    madvise(memory + page_offset, bytes - page_offset, MADV_HUGEPAGE);
    return memory + -(uintptr_t)memory % CACHE_LINE;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    void *memory = NULL;
    bool overflows = __builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX;
    if (!overflows && bytes >= LARGE_BYTES)
        return alloc_large(arena, bytes);
    if (overflows || posix_memalign(&memory, CACHE_LINE, bytes > 0 ? bytes : 1) != 0)
        memory = NULL;
    arena_defer(arena, free, check_allocation(memory));
    return memset(check_allocation(memory), 0, bytes);
}

char *arena_copy(Arena *arena, const void *bytes, size_t size) {
    return memcpy(arena_alloc(arena, size + 1, 1), bytes, size);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = check_allocation(length < 0 ? NULL : text);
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

static void release_child(void *arena) {
    arena_release(arena);
}

Arena *arena_create_child(Arena *arena) {
    Arena *child = ARENA_NEW(arena, Arena, 1);
    arena_defer(arena, release_child, child);
    return child;
}
