#include "journal/chunk.h"
#include "journal/wire.h"

#include <string.h>

/* One column of the rows being filled. */
struct target {
    uint8_t *first;
    size_t stride;
    uint32_t count;
    struct buffer *lists;
};

void chunk_rows_free(struct chunk_rows *rows) {
    buffer_free(&rows->rows);
    buffer_free(&rows->lists);
}

static double read_real(struct cursor *bytes) {
    const uint64_t tag = cursor_varint(bytes);
    return tag == WIRE_DOUBLE_FOLLOWS ? cursor_double(bytes) : (double)(tag >> 1);
}

static void decode_integers(struct cursor *source, enum wire_type type, enum wire_encoding encoding,
                            struct target target) {
    struct cursor bytes = *source; /* a local copy stays in registers */
    uint8_t *member = target.first;
    if (encoding == ENCODING_CONSTANT) {
        const uint64_t stored = cursor_varint(&bytes), value = type == WIRE_INT ? zigzag_decode(stored) : stored;
        for (uint32_t i = 0; value && i < target.count; i++, member += target.stride)
            *(uint64_t *)member = value;
    } else if (encoding == ENCODING_DELTA) {
        uint64_t value = 0;
        for (uint32_t i = 0; i < target.count; i++, member += target.stride)
            *(uint64_t *)member = value += zigzag_decode(cursor_varint(&bytes));
    } else {
        for (uint32_t i = 0; i < target.count; i++, member += target.stride) {
            const uint64_t stored = cursor_varint(&bytes);
            *(uint64_t *)member = type == WIRE_INT ? zigzag_decode(stored) : stored;
        }
    }
    *source = bytes;
}

/* The lists' buffer moves as it grows, so `items` holds an offset until place_lists. */
static void decode_list(struct cursor *bytes, enum wire_type type, struct buffer *lists, void *member) {
    const uint64_t count = cursor_varint(bytes);
    const size_t offset = lists->size;
    bytes->failed |= count > cursor_remaining(bytes);
    void *items = bytes->failed ? NULL : buffer_extend(lists, count * sizeof(uint64_t));
    for (uint64_t i = 0; items && i < count; i++) {
        if (type == WIRE_UINTS)
            ((uint64_t *)items)[i] = cursor_varint(bytes);
        else
            ((double *)items)[i] = read_real(bytes);
    }
    memcpy(member, (size_t[]){offset, count}, sizeof(struct uints));
}

static void decode_others(struct cursor *bytes, enum wire_type type, struct target target) {
    uint8_t *member = target.first;
    for (uint32_t i = 0; i < target.count && !bytes->failed; i++, member += target.stride) {
        if (type == WIRE_REAL) {
            *(double *)member = read_real(bytes);
        } else if (type == WIRE_TEXT) {
            *(const char **)member = cursor_string(bytes);
        } else if (type == WIRE_BLOB) {
            const uint64_t size = cursor_varint(bytes);
            *(struct blob *)member = (struct blob){cursor_bytes(bytes, size), size};
        } else {
            decode_list(bytes, type, target.lists, member);
        }
    }
}

static enum chunk_status decode_column(const struct table *table, struct cursor *payload, struct target target) {
    const uint64_t id = cursor_varint(payload);
    const enum wire_type type = cursor_uint(payload, 1);
    const enum wire_encoding encoding = cursor_uint(payload, 1);
    const uint64_t flags = cursor_uint(payload, 1);
    struct cursor bytes = cursor_slice(payload, cursor_varint(payload));
    if (payload->failed)
        return CHUNK_MALFORMED;

    size_t index = 0;
    for (; index < table->column_count && table->columns[index].id != id; index++)
        target.first += column_size(&table->columns[index]);
    if (index == table->column_count)
        return flags & WIRE_REQUIRED ? CHUNK_TOO_NEW : CHUNK_OK;
    if (type != wire_type_of(table->columns[index].type))
        return CHUNK_MALFORMED;
    if (encoding > (type <= WIRE_INT ? ENCODING_CONSTANT : ENCODING_PLAIN))
        return CHUNK_TOO_NEW;

    if (type <= WIRE_INT)
        decode_integers(&bytes, type, encoding, target);
    else
        decode_others(&bytes, type, target);
    return bytes.failed || cursor_remaining(&bytes) ? CHUNK_MALFORMED : CHUNK_OK;
}

/* Turns the lists' offsets into pointers, and missing text into empty text. */
static void place_lists(const struct table *table, struct target target) {
    for (size_t c = 0; c < table->column_count; target.first += column_size(&table->columns[c++])) {
        const enum column_type type = table->columns[c].type;
        if (type != COLUMN_TEXT && type != COLUMN_UINTS && type != COLUMN_REALS)
            continue;
        for (uint32_t i = 0; i < target.count; i++) {
            uint8_t *member = target.first + i * target.stride;
            uintptr_t address;
            memcpy(&address, member, sizeof address);
            if (type != COLUMN_TEXT)
                address += (uintptr_t)target.lists->data;
            else if (!address)
                address = (uintptr_t) "";
            memcpy(member, &address, sizeof address);
        }
    }
}

enum chunk_status chunk_decode(const struct table *table, uint32_t row_count, struct cursor payload,
                               struct chunk_rows *rows) {
    buffer_clear(&rows->rows);
    buffer_clear(&rows->lists);
    const struct target target = {buffer_extend(&rows->rows, row_count * table->row_size), table->row_size, row_count,
                                  &rows->lists};
    if (!target.first)
        return CHUNK_NO_MEMORY;
    memset(target.first, 0, rows->rows.size);
    for (unsigned columns = 0; cursor_remaining(&payload); columns++) {
        const enum chunk_status status = columns < UINT8_MAX ? decode_column(table, &payload, target) : CHUNK_MALFORMED;
        if (status != CHUNK_OK)
            return status;
    }
    if (rows->lists.failed)
        return CHUNK_NO_MEMORY;
    place_lists(table, target);
    return CHUNK_OK;
}
