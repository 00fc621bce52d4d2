#include "base/seal.h"

#include "base/files.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    char magic[8];
    XXH64_canonical_t hash;
} Seal;

static const Seal BLANK_SEAL = {{'N', 'E', 'S', 'T', 'S', 'E', 'A', 'L'}, {{0}}};

/* The seal of the file's first `size` bytes. */
static Seal compute_seal(FILE *file, size_t size) {
    char block[1 << 16];
    XXH3_state_t *state = check_allocation(XXH3_createState());
    XXH3_64bits_reset(state);
    rewind(file);
    for (size_t got = 1; size > 0 && got > 0; size -= got) {
        got = fread(block, 1, size < sizeof block ? size : sizeof block, file);
        XXH3_64bits_update(state, block, got);
    }
    Seal seal = BLANK_SEAL;
    XXH64_canonicalFromHash(&seal.hash, XXH3_64bits_digest(state));
    XXH3_freeState(state);
    return seal;
}

bool seal_append(const char *path) {
    FILE *file = fopen(path, "r+be");
    if (!file)
        return false;
    /* Other nodes may have written to pages that this one has cached. */
    posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED);
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    bool done = size >= 0;
    if (done && size <= SEAL_MAX_FILE_BYTES) {
        Seal seal = compute_seal(file, (size_t)size);
        done = fseek(file, size, SEEK_SET) == 0 && fwrite(&seal, sizeof seal, 1, file) == 1;
    }
    return file_close(file) && done;
}

bool seal_is_broken(FILE *file) {
    Seal found;
    long size = fseek(file, -(long)sizeof found, SEEK_END) == 0 ? ftell(file) : -1;
    if (size < 0 || fread(&found, sizeof found, 1, file) != 1 ||
        memcmp(found.magic, BLANK_SEAL.magic, sizeof found.magic) != 0)
        return false;
    Seal expected = compute_seal(file, (size_t)size);
    return memcmp(&found, &expected, sizeof expected) != 0;
}
