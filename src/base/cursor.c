#include "base/cursor.h"

#include <endian.h>
#include <string.h>

const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size) {
    if (cursor->failed || size > cursor_remaining(cursor)) {
        cursor->failed = true;
        return NULL;
    }
    const uint8_t *bytes = size ? cursor->data + cursor->offset : (const uint8_t *)"";
    cursor->offset += size;
    return bytes;
}

struct cursor cursor_slice(struct cursor *cursor, uint64_t size) {
    const uint8_t *bytes = cursor_bytes(cursor, size);
    return (struct cursor){.data = bytes, .size = bytes ? size : 0, .big_endian = cursor->big_endian, .failed = !bytes};
}

uint64_t cursor_uint(struct cursor *cursor, size_t size) {
    const uint8_t *bytes = cursor_bytes(cursor, size);
    uint64_t value = 0;
    /* One load and a mask, where 8 bytes can be read. */
    if (bytes && size && !cursor->big_endian && cursor_remaining(cursor) + size >= sizeof value) {
        memcpy(&value, bytes, sizeof value);
        return le64toh(value) & UINT64_MAX >> (64 - 8 * size);
    }
    for (size_t i = 0; bytes && i < size; i++)
        value = value << 8 | bytes[cursor->big_endian ? i : size - 1 - i];
    return value;
}

double cursor_double(struct cursor *cursor) {
    const uint64_t bits = cursor_uint(cursor, sizeof bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

const char *cursor_string(struct cursor *cursor) {
    const size_t remaining = cursor_remaining(cursor);
    const size_t length = remaining ? strnlen((const char *)cursor->data + cursor->offset, remaining) : 0;
    return (const char *)cursor_bytes(cursor, length + 1);
}
