/* The bounds-checked reader through which all outside bytes go.
 *
 * A cursor borrows its bytes. Failure is sticky: a read past the end returns zero (or NULL), sets `failed` and leaves
 * `offset` at the fault, so a parser reads a whole record and checks once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t offset;
    bool big_endian;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size) {
    return (struct cursor){.data = data, .size = size};
}

static inline size_t cursor_remaining(const struct cursor *cursor) {
    return cursor->failed ? 0 : cursor->size - cursor->offset;
}

/* The next `size` bytes, or NULL. */
const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size);
/* A cursor over the next `size` bytes, with the same byte order. It starts failed when they are not there. */
struct cursor cursor_slice(struct cursor *cursor, uint64_t size);
/* An unsigned integer of 1 to 8 bytes. */
uint64_t cursor_uint(struct cursor *cursor, size_t size);
double cursor_double(struct cursor *cursor);
/* A NUL-terminated string inside the data, or NULL. */
const char *cursor_string(struct cursor *cursor);

/* An unsigned LEB128 number. Inline, so that a decoding loop keeps its cursor in registers. */
__attribute__((always_inline)) static inline uint64_t cursor_varint(struct cursor *cursor) {
    const size_t remaining = cursor_remaining(cursor);
    if (remaining >= 3) { /* nearly all numbers are this short */
        const uint8_t *bytes = cursor->data + cursor->offset;
        if (bytes[0] < 0x80) {
            cursor->offset++;
            return bytes[0];
        }
        const uint32_t has_third = bytes[1] >> 7, third = bytes[2] & -has_third;
        if (third < 0x80) {
            cursor->offset += 2 + has_third;
            return (bytes[0] & 0x7fU) | (bytes[1] & 0x7fU) << 7 | third << 14;
        }
    }
    uint64_t value = 0;
    for (size_t i = 0; i < remaining && i < 10; i++) {
        const uint8_t byte = cursor->data[cursor->offset + i];
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            cursor->offset += i + 1;
            return value;
        }
    }
    cursor->failed = true;
    return 0;
}
