/* A growable byte buffer that never aborts. Zero is a valid empty buffer; it belongs to one thread.
 *
 * Failure is sticky: once an allocation fails, `failed` stays set and appends do nothing until buffer_clear. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

void buffer_free(struct buffer *buffer);
/* Empties the buffer and keeps its memory. */
void buffer_clear(struct buffer *buffer);
/* Adds `size` uninitialised bytes and returns them, or NULL. Earlier pointers into the buffer become invalid. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* A little-endian integer of 1 to 8 bytes. */
void buffer_append_uint(struct buffer *buffer, uint64_t value, size_t size);
void buffer_append_double(struct buffer *buffer, double value);
/* An unsigned LEB128 number. */
void buffer_append_varint(struct buffer *buffer, uint64_t value);
/* Appends a file's contents, of at most `limit_bytes`. Returns 0 or a negative errno. */
int buffer_append_file(struct buffer *buffer, const char *path, size_t limit_bytes);
