#include "base/buffer.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_clear(struct buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

static bool buffer_grow(struct buffer *buffer, size_t extra) {
    const size_t capacity = buffer->capacity + (extra > buffer->capacity ? extra : buffer->capacity) + 64;
    uint8_t *data = extra < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

static inline bool buffer_reserve(struct buffer *buffer, size_t extra) {
    return !buffer->failed && (extra < buffer->capacity - buffer->size || buffer_grow(buffer, extra));
}

void *buffer_extend(struct buffer *buffer, size_t size) {
    if (!buffer_reserve(buffer, size))
        return NULL;
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    void *space = size ? buffer_extend(buffer, size) : NULL;
    if (space)
        memcpy(space, data, size);
}

void buffer_append_uint(struct buffer *buffer, uint64_t value, size_t size) {
    uint8_t *space = buffer_extend(buffer, size);
    for (size_t i = 0; space && i < size; i++)
        space[i] = (uint8_t)(value >> (8 * i));
}

void buffer_append_double(struct buffer *buffer, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    buffer_append_uint(buffer, bits, sizeof bits);
}

void buffer_append_varint(struct buffer *buffer, uint64_t value) {
    if (!buffer_reserve(buffer, 10))
        return;
    uint8_t *next = buffer->data + buffer->size;
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = (uint8_t)value;
    buffer->size = (size_t)(next - buffer->data);
}

int buffer_append_file(struct buffer *buffer, const char *path, size_t limit_bytes) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (size_t total = 0; total < limit_bytes;) {
        const size_t wanted = limit_bytes - total < 65536 ? limit_bytes - total : 65536;
        if (!buffer_reserve(buffer, wanted))
            return -ENOMEM;
        const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer->data + buffer->size, wanted));
        if (count <= 0)
            return count ? -errno : 0;
        buffer->size += (size_t)count;
        total += (size_t)count;
    }
    return 0;
}
