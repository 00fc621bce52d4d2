/* Host memory that is freed all at once, so that an early return leaks nothing. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>

typedef struct {
    struct ArenaEntry *newest;
} Arena;

/* Returns zeroed memory, aligned to a cache line. Large needs are checked beforehand (see
 * memory.h), so running out here abandons the call. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

/* Copies `size` bytes into the arena, and puts a zero byte after them. */
char *arena_copy(Arena *arena, const void *bytes, size_t size) __attribute__((returns_nonnull));

char *arena_printf(Arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Registers `release(resource)` to be called by arena_release, in reverse order of registration. */
void arena_defer(Arena *arena, void (*release)(void *), void *resource);

/* An empty arena that may be released early, and is at the latest released with its parent. */
Arena *arena_create_child(Arena *arena);

void arena_release(Arena *arena);

/* Declares an arena that is released on leaving its scope, by any route. */
#define SCOPED_ARENA(name) Arena name __attribute__((cleanup(arena_release))) = {0}

/* Returns the result of an allocation, or abandons the call if it is NULL. */
void *check_allocation(void *allocation) __attribute__((returns_nonnull));

#endif
