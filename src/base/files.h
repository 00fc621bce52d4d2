/* Whole-file I/O, paths, and atomic writes: a draft is written under a temporary name, and then
 * published by renaming it. On failure, these functions set errno. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *data; /* followed by a zero byte */
    size_t size;
} Bytes;

Bytes bytes_of(const char *text);

/* Reads a whole file. Fails with EFBIG if it is longer than `limit` bytes. */
bool file_read(Arena *arena, const char *path, size_t limit, Bytes *contents);

/* Creates the file, which must not exist, and any missing parent folders. */
bool file_create(const char *path, Bytes contents);

/* Overwrites the file in place, which is not atomic. It is meant for drafts. */
bool file_write(const char *path, Bytes contents);

/* Closes the file, and returns whether every write to it succeeded. False for NULL. */
bool file_close(FILE *file);

bool file_exists(const char *path);
bool file_is_writable(const char *path);
bool file_is_same(const char *first, const char *second);
bool folder_create(const char *path, unsigned mode);
void folder_remove(const char *path);

/* Opens and closes the folder and each one above it, so that NFS drops what it has cached. */
void folder_refresh(const char *path);

/* $TMPDIR or /tmp, made absolute so that no program mistakes a path in it for an option. */
const char *folder_temporary(Arena *arena);

/* Creates an empty draft in the folder of `path`, and returns its path, or NULL on failure. */
char *file_create_draft(Arena *arena, const char *path);

/* Allocates disk space for bytes [first, first + count) of a file, so that writing them cannot run
 * out of space. On a file system without fallocate, it does nothing and succeeds. */
bool file_reserve(const char *path, size_t first, size_t count);

/* Removes every draft of `path`. */
void file_remove_drafts(Arena *arena, const char *path);

/* Flushes the draft to disk and renames it. Without `replace`, fails with EEXIST if `path` exists.
 */
bool file_publish(const char *draft, const char *path, bool replace);

/* Replaces the file atomically, by writing and publishing a draft. */
bool file_replace(const char *path, Bytes contents);

char *path_folder(Arena *arena, const char *path);

/* The part of `path` after its last slash. */
const char *path_name(const char *path);

/* Resolves a relative `path` against the folder that holds `file`. */
const char *path_relative_to_file(Arena *arena, const char *file, const char *path);

#endif
