#include "model/digest.h"

#include <string.h>
#include <xxhash.h>

Digest digest_update(Digest digest, Bytes bytes) {
    XXH128_hash_t pair[2] = {XXH3_128bits(digest.hex, sizeof digest.hex),
                             XXH3_128bits(bytes.data, bytes.size)};
    XXH128_hash_t hash = XXH3_128bits(pair, sizeof pair);
    snprintf(digest.hex, sizeof digest.hex, "%016llx%016llx", (unsigned long long)hash.high64,
             (unsigned long long)hash.low64);
    return digest;
}

Digest digest_strings(Digest digest, const char *const *strings) {
    for (; *strings; strings++)
        digest = digest_update(digest, bytes_of(*strings));
    return digest;
}

bool digest_equal(Digest first, Digest second) {
    return memcmp(first.hex, second.hex, sizeof first.hex) == 0;
}
