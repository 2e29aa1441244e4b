/* XXH3 hashes. Their values are part of the recording format and of kernel ids, so they never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    HASH_TEXT_SIZE = 33
};

uint64_t hash_bytes(const void *data, size_t size);
/* The 128-bit hash as 32 hexadecimal digits. */
void hash_text(const void *data, size_t size, char text[HASH_TEXT_SIZE]);
