#include "journal/chunk.h"
#include "journal/wire.h"

#include <math.h>
#include <string.h>

void chunk_encoder_free(struct chunk_encoder *encoder) {
    for (size_t i = 0; i < SCHEMA_MAX_COLUMNS; i++)
        buffer_free(&encoder->columns[i].bytes);
}

static bool is_delta(enum column_type type) {
    return type == COLUMN_TIME || type == COLUMN_SERIAL;
}

static void append_real(struct buffer *bytes, double value) {
    if (!signbit(value) && value < 0x1p62 && (double)(uint64_t)value == value) {
        buffer_append_varint(bytes, (uint64_t)value * 2);
    } else {
        buffer_append_varint(bytes, WIRE_DOUBLE_FOLLOWS);
        buffer_append_double(bytes, value);
    }
}

static void add_integer(struct column_encoder *column, enum column_type type, uint64_t value) {
    column->varies |= column->bytes.size && value != column->previous;
    const uint64_t stored = is_delta(type) ? value - column->previous : value;
    buffer_append_varint(&column->bytes, type == COLUMN_UINT ? stored : zigzag_encode(stored));
    column->previous = value;
}

static void add_other(struct column_encoder *column, enum column_type type, const void *member) {
    struct buffer *bytes = &column->bytes;
    column->varies = true;
    if (type == COLUMN_REAL) {
        append_real(bytes, *(const double *)member);
    } else if (type == COLUMN_TEXT) {
        const char *text = *(const char *const *)member ?: "";
        buffer_append(bytes, text, strlen(text) + 1);
    } else if (type == COLUMN_BLOB) {
        const struct blob *blob = member;
        buffer_append_varint(bytes, blob->size);
        buffer_append(bytes, blob->data, blob->size);
    } else if (type == COLUMN_UINTS) {
        const struct uints *list = member;
        buffer_append_varint(bytes, list->count);
        for (size_t i = 0; i < list->count; i++)
            buffer_append_varint(bytes, list->items[i]);
    } else {
        const struct reals *list = member;
        buffer_append_varint(bytes, list->count);
        for (size_t i = 0; i < list->count; i++)
            append_real(bytes, list->items[i]);
    }
}

void chunk_encoder_add(struct chunk_encoder *encoder, const void *row) {
    const struct table *table = encoder->table;
    if (table_is_timed(table)) {
        const uint64_t time_ns = *(const uint64_t *)row;
        if (!encoder->row_count || time_ns < encoder->first_ns)
            encoder->first_ns = time_ns;
        if (!encoder->row_count || time_ns > encoder->last_ns)
            encoder->last_ns = time_ns;
    }
    encoder->size_bytes = 0;
    const uint8_t *member = row;
    for (size_t i = 0; i < table->column_count; member += column_size(&table->columns[i++])) {
        const enum column_type type = table->columns[i].type;
        if (type < COLUMN_REAL)
            add_integer(&encoder->columns[i], type, *(const uint64_t *)member);
        else
            add_other(&encoder->columns[i], type, member);
        encoder->size_bytes += encoder->columns[i].bytes.size;
    }
    encoder->row_count++;
}

static void finish_column(const struct column *column, struct column_encoder *encoder, struct buffer *payload) {
    struct buffer *bytes = &encoder->bytes;
    enum wire_encoding encoding = is_delta(column->type) ? ENCODING_DELTA : ENCODING_PLAIN;
    if (!encoder->varies && !bytes->failed) {
        encoding = ENCODING_CONSTANT;
        buffer_clear(bytes);
        buffer_append_varint(bytes, column->type == COLUMN_INT ? zigzag_encode(encoder->previous) : encoder->previous);
    }
    buffer_append_varint(payload, column->id);
    buffer_append(payload, (uint8_t[]){wire_type_of(column->type), encoding, 0}, 3);
    buffer_append_varint(payload, bytes->size);
    buffer_append(payload, bytes->data, bytes->size);
    payload->failed |= bytes->failed;
    buffer_clear(bytes);
    encoder->previous = 0;
    encoder->varies = false;
}

struct chunk_header chunk_encoder_finish(struct chunk_encoder *encoder, struct buffer *payload) {
    buffer_clear(payload);
    for (size_t i = 0; i < encoder->table->column_count; i++)
        finish_column(&encoder->table->columns[i], &encoder->columns[i], payload);
    payload->failed |= payload->size > CHUNK_MAX_BYTES;
    const struct chunk_header header = {.table = encoder->table->id,
                                        .row_count = encoder->row_count,
                                        .raw_bytes = payload->size,
                                        .first_ns = encoder->first_ns,
                                        .last_ns = encoder->last_ns};
    encoder->row_count = 0;
    encoder->size_bytes = 0;
    return header;
}
