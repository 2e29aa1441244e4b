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

static void append_integer(struct column_encoder *column, enum column_type type, uint64_t value, uint64_t previous) {
    const uint64_t stored = is_delta(type) ? value - previous : value;
    buffer_append_varint(&column->bytes, type == COLUMN_UINT ? stored : zigzag_encode(stored));
}

/* Most columns hold one value for a whole chunk, so nothing is written until a second one comes. */
static void add_integer(struct column_encoder *column, enum column_type type, uint64_t value, uint32_t row_count) {
    if (!column->varies && row_count && value != column->previous) {
        column->varies = true;
        for (uint32_t i = 0; i < row_count; i++)
            append_integer(column, type, column->previous, i ? column->previous : 0);
    }
    if (column->varies)
        append_integer(column, type, value, column->previous);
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

void chunk_encoder_add(struct chunk_encoder *encoder, const void *rows, uint32_t count) {
    const struct table *table = encoder->table;
    const size_t stride = table->row_size;
    const uint8_t *first = rows;
    for (uint32_t row = 0; table_is_timed(table) && row < count; row++) {
        const uint64_t time_ns = *(const uint64_t *)(first + row * stride);
        const bool is_first = !encoder->row_count && !row;
        if (is_first || time_ns < encoder->first_ns)
            encoder->first_ns = time_ns;
        if (is_first || time_ns > encoder->last_ns)
            encoder->last_ns = time_ns;
    }
    encoder->size_bytes = 0;
    for (size_t i = 0; i < table->column_count; first += column_size(&table->columns[i++])) {
        const enum column_type type = table->columns[i].type;
        struct column_encoder *column = &encoder->columns[i];
        for (uint32_t row = 0; type < COLUMN_REAL && row < count; row++)
            add_integer(column, type, *(const uint64_t *)(first + row * stride), encoder->row_count + row);
        for (uint32_t row = 0; type >= COLUMN_REAL && row < count; row++)
            add_other(column, type, first + row * stride);
        encoder->size_bytes += column->bytes.size;
    }
    encoder->row_count += count;
}

static void finish_column(const struct column *column, struct column_encoder *encoder, struct buffer *payload) {
    struct buffer *bytes = &encoder->bytes;
    enum wire_encoding encoding = is_delta(column->type) ? ENCODING_DELTA : ENCODING_PLAIN;
    if (!encoder->varies) {
        encoding = ENCODING_CONSTANT;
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
