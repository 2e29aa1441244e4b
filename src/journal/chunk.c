#include "journal/chunk.h"

#include "base/hash.h"

void journal_header_append(struct buffer *file) {
    buffer_append(file, JOURNAL_MAGIC, JOURNAL_MAGIC_BYTES);
    buffer_append_uint(file, JOURNAL_VERSION, 4);
}

uint32_t chunk_checksum(const void *data, size_t size) {
    return (uint32_t)hash_bytes(data, size);
}

void chunk_append(struct buffer *file, struct chunk_header header, const void *stored, size_t size) {
    const size_t start = file->size;
    buffer_append_uint(file, header.table, 2);
    buffer_append_uint(file, header.flags, 2);
    buffer_append_uint(file, header.row_count, 4);
    buffer_append_uint(file, size, 4);
    buffer_append_uint(file, header.raw_bytes, 4);
    buffer_append_uint(file, header.first_ns, 8);
    buffer_append_uint(file, header.last_ns, 8);
    buffer_append_uint(file, chunk_checksum(stored, size), 4);
    if (!file->failed)
        buffer_append_uint(file, chunk_checksum(file->data + start, file->size - start), 4);
    buffer_append(file, stored, size);
}

bool chunk_header_parse(struct cursor *cursor, struct chunk_header *header) {
    struct cursor fields = cursor_slice(cursor, CHUNK_HEADER_BYTES - 4);
    if (cursor_uint(cursor, 4) != chunk_checksum(fields.data, fields.size) || cursor->failed)
        return false;
    header->table = cursor_uint(&fields, 2);
    header->flags = cursor_uint(&fields, 2);
    header->row_count = cursor_uint(&fields, 4);
    header->stored_bytes = cursor_uint(&fields, 4);
    header->raw_bytes = cursor_uint(&fields, 4);
    header->first_ns = cursor_uint(&fields, 8);
    header->last_ns = cursor_uint(&fields, 8);
    header->checksum = cursor_uint(&fields, 4);
    return header->row_count <= CHUNK_MAX_ROWS && header->stored_bytes <= CHUNK_MAX_BYTES &&
           header->raw_bytes <= CHUNK_MAX_BYTES;
}
