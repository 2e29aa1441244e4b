#include "base/hash.h"

#define XXH_INLINE_ALL
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size) {
    return XXH3_64bits(data ? data : "", data ? size : 0);
}

void hash_text(const void *data, size_t size, char text[HASH_TEXT_SIZE]) {
    const XXH128_hash_t hash = XXH3_128bits(data ? data : "", data ? size : 0);
    snprintf(text, HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}
