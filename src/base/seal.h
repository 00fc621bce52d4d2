/* A seal is a checksum appended to a file. HDF5 ignores bytes after its own end, and checks little
 * of what comes before, so a corrupt byte would give a wrong number or a crash inside the
 * library. */
#ifndef BASE_SEAL_H
#define BASE_SEAL_H

#include <stdbool.h>
#include <stdio.h>

/* Larger files are not sealed: ranks write them in parallel, and one rank would be slow to hash
 * them. */
enum { SEAL_MAX_FILE_BYTES = 2000000000 };

/* Seals the file, unless it exceeds SEAL_MAX_FILE_BYTES. On failure, sets errno. */
bool seal_append(const char *path);

/* Whether the file has a seal that does not match its contents. */
bool seal_is_broken(FILE *file);

#endif
