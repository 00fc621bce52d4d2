/* A hash of a file, appended to it. HDF5 ignores what follows its own end, and checks little of
 * what comes before: a changed byte is a wrong number, or a crash inside the library. */
#ifndef BASE_SEAL_H
#define BASE_SEAL_H

#include <stdbool.h>
#include <stdio.h>

/* Ranks write a larger file in parallel, and one of them alone would take long to read it. */
enum { SEAL_LARGEST_FILE = 2000000000 };

/* Leaves a larger file as it is. On failure, sets errno. */
bool seal_append(const char *path);

/* False for a file that has no seal. */
bool seal_is_broken(FILE *file);

#endif
