/* Whole files, and files that appear complete or not at all. On failure these set errno. */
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

/* Fails with EFBIG past `limit` bytes. */
bool file_read(Arena *arena, const char *path, size_t limit, Bytes *contents);

/* Creates the file, and the folders on the way to it. It must not exist. */
bool file_create(const char *path, Bytes contents);

/* Overwrites the file in place; meant for a draft. */
bool file_write(const char *path, Bytes contents);

/* Creates the file if need be. */
bool file_append(const char *path, Bytes contents);

/* Whether all that was written has reached the file. False for NULL. */
bool file_close(FILE *file);

bool file_exists(const char *path);
bool file_is_writable(const char *path);
bool file_is_same(const char *first, const char *second);
bool folder_create(const char *path, unsigned mode);
void folder_remove(const char *path);

/* Opens and closes the folder and each one above it, so that NFS drops what it has cached. */
void folder_refresh(const char *path);

/* $TMPDIR or /tmp. It is absolute, so that no program takes a path in it for an option. */
const char *folder_for_scratch(Arena *arena);

/* Creates an empty file beside `path`, to be written and then published. NULL on failure. */
char *file_start_draft(Arena *arena, const char *path);

/* Takes the disk space for these bytes of a file, so that writing them cannot run short. On a
 * file system that has no such call, it does nothing and succeeds. */
bool file_reserve(const char *path, size_t first, size_t count);

/* Removes every draft of `path`. */
void file_remove_drafts(Arena *arena, const char *path);

/* Flushes the draft to disk and renames it. Without `replace`, fails with EEXIST if `path` exists.
 */
bool file_publish(const char *draft, const char *path, bool replace);

/* Writes and publishes a draft. */
bool file_replace(const char *path, Bytes contents);

char *path_folder(Arena *arena, const char *path);

/* What follows the last slash. */
const char *path_name(const char *path);

/* `path` as seen from the folder that holds the file `beside`. */
const char *path_beside(Arena *arena, const char *beside, const char *path);

#endif
