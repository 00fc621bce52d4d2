/* 128-bit XXH3 hashes, as hexadecimal text. Checkpoints store them, so the way that they are
 * chained must not change. */
#ifndef MODEL_DIGEST_H
#define MODEL_DIGEST_H

#include "base/files.h"

typedef struct {
    char hex[33];
} Digest;

#define NO_DIGEST ((Digest){{0}})

Digest digest_update(Digest digest, Bytes bytes);

/* Adds each of `strings`, which ends with NULL. */
Digest digest_strings(Digest digest, const char *const *strings);

bool digest_equal(Digest first, Digest second);

#endif
