#include "fuzz/journal_mutator.h"

#include "base/macros.h"

#include <float.h>
#include <math.h>

enum {
    SIZE_OFFSET = 8, /* in a chunk's header */
    CHECKSUM_OFFSET = CHUNK_HEADER_BYTES - 8,
    MAX_MUTATED_ROWS = 500,
    MAX_VALUE_BYTES = 256
};

#define PICK(random, type, ...)                                                                                        \
    ({                                                                                                                 \
        const type choices[] = {__VA_ARGS__};                                                                          \
        choices[below(random, COUNT_OF(choices))];                                                                     \
    })

struct mutation {
    GRand *random;
    byte_mutator *mutate_bytes;
    uint64_t value[MAX_VALUE_BYTES / 8 + 1]; /* the new text or list */
};

static unsigned below(GRand *random, size_t count) {
    return g_rand_int(random) % count;
}

void rows_append(struct buffer *bytes, const struct table *table, const void *rows, unsigned count) {
    CLEANUP(chunk_encoder_free) struct chunk_encoder encoder = {.table = table};
    CLEANUP(buffer_free) struct buffer payload = {0};
    for (unsigned i = 0; i < count; i++)
        chunk_encoder_add(&encoder, (const uint8_t *)rows + i * table->row_size, 1);
    const struct chunk_header header = chunk_encoder_finish(&encoder, &payload);
    chunk_append(bytes, header, payload.data, payload.size);
}

size_t journals_first_size(const uint8_t *data, size_t size) {
    const uint8_t *next = size ? memmem(data + 1, size - 1, JOURNAL_MAGIC, JOURNAL_MAGIC_BYTES) : NULL;
    return next ? (size_t)(next - data) : size;
}

static void put_checksum(uint8_t *to, const uint8_t *data, size_t size) {
    const uint32_t checksum = GUINT32_TO_LE(chunk_checksum(data, size));
    memcpy(to, &checksum, sizeof checksum);
}

struct found_chunk {
    size_t start, end;
    struct chunk_header header;
};

/* The caller frees the array. */
static GArray *repair_chunks(uint8_t *data, size_t size) {
    GArray *chunks = g_array_new(false, false, sizeof(struct found_chunk));
    for (size_t file = 0, file_end; file < size; file = file_end) {
        file_end = file + journals_first_size(data + file, size - file);
        for (size_t at = file + JOURNAL_HEADER_BYTES; at + CHUNK_HEADER_BYTES <= file_end;) {
            struct cursor header = cursor_over(data + at, CHUNK_HEADER_BYTES), field = header;
            cursor_bytes(&field, SIZE_OFFSET);
            const uint64_t stored_bytes = cursor_uint(&field, 4);
            struct found_chunk chunk = {.start = at, .end = at + CHUNK_HEADER_BYTES + stored_bytes};
            if (chunk.end <= file_end)
                put_checksum(data + at + CHECKSUM_OFFSET, data + at + CHUNK_HEADER_BYTES, stored_bytes);
            put_checksum(data + at + CHECKSUM_OFFSET + 4, data + at, CHECKSUM_OFFSET + 4);
            if (chunk.end <= file_end && chunk_header_parse(&header, &chunk.header))
                g_array_append_val(chunks, chunk);
            at = chunk.end;
        }
    }
    return chunks;
}

uint64_t journals_repair(uint8_t *data, size_t size) {
    g_autoptr(GArray) chunks = repair_chunks(data, size);
    uint64_t row_count = 0;
    ARRAY_FOREACH(chunks, const struct found_chunk, chunk)
        row_count += chunk->header.row_count;
    return row_count;
}

static void mutate_number(struct mutation *mutation, void *member, bool is_real) {
    GRand *random = mutation->random;
    const uint64_t old = *(uint64_t *)member, bit = UINT64_C(1) << below(random, 64);
    if (below(random, 4) == 0)
        mutation->mutate_bytes(member, sizeof old, sizeof old);
    else if (is_real)
        *(double *)member = PICK(random, double, NAN, INFINITY, -INFINITY, DBL_MAX, DBL_MIN, -1, 0, 1e30, (double)bit);
    else
        *(uint64_t *)member =
            PICK(random, uint64_t, 0, below(random, 8), bit, bit - 1, -bit, old + bit, old - bit, UINT64_MAX);
}

static void mutate_member(struct mutation *mutation, void *member, enum column_type type) {
    if (type <= COLUMN_REAL) {
        mutate_number(mutation, member, type == COLUMN_REAL);
        return;
    }
    const size_t unit = type <= COLUMN_BLOB ? 1 : sizeof(uint64_t);
    struct blob old =
        type == COLUMN_TEXT ? (struct blob){*(char **)member, strlen(*(char **)member)} : *(struct blob *)member;
    size_t count = MIN(old.size, MAX_VALUE_BYTES / unit);
    if (count)
        memcpy(mutation->value, old.data, count * unit);
    if (below(mutation->random, 4) == 0)
        count = below(mutation->random, MIN(count + 3, MAX_VALUE_BYTES / unit));
    else if (unit > 1 && count)
        mutate_number(mutation, &mutation->value[below(mutation->random, count)], type == COLUMN_REALS);
    else
        count = mutation->mutate_bytes((uint8_t *)mutation->value, count * unit, MAX_VALUE_BYTES) / unit;
    ((char *)mutation->value)[count * unit] = '\0';
    memcpy(member, &(struct blob){mutation->value, count}, type == COLUMN_TEXT ? sizeof(char *) : sizeof old);
}

/* `rows` has room for one more. Returns the new count. */
static unsigned mutate_rows(struct mutation *mutation, const struct table *table, uint8_t *rows, unsigned count) {
    uint8_t *row = rows + below(mutation->random, count) * table->row_size, *end = rows + count * table->row_size;
    const unsigned action = below(mutation->random, 8), chosen = below(mutation->random, table->column_count);
    if (action == 0) {
        memmove(row, row + table->row_size, end - row - table->row_size);
        return count - 1;
    }
    if (action == 1) {
        row = memcpy(end, row, table->row_size);
        count++;
    }
    size_t offset = 0;
    for (unsigned i = 0; i < chosen; i++)
        offset += column_size(&table->columns[i]);
    mutate_member(mutation, row + offset, table->columns[chosen].type);
    for (uint8_t *other = rows; (action == 2 || action == 3) && other < end; other += table->row_size)
        memmove(other + offset, row + offset, column_size(&table->columns[chosen]));
    return count;
}

/* Appends what replaces the chunk, which may be nothing. */
static void mutate_chunk(struct mutation *mutation, const uint8_t *data, const struct found_chunk *chunk,
                         struct buffer *result) {
    const struct table *table = schema_find(chunk->header.table);
    const unsigned count = chunk->header.row_count, action = below(mutation->random, 20);
    const struct cursor payload = cursor_over(data + chunk->start + CHUNK_HEADER_BYTES, chunk->header.stored_bytes);
    CLEANUP(chunk_rows_free) struct chunk_rows decoded = {0};
    if (action == 0 || !table || !count || count > MAX_MUTATED_ROWS ||
        chunk_decode(table, count, payload, &decoded) != CHUNK_OK)
        return;
    if (action == 1)
        buffer_append(result, data + chunk->start, chunk->end - chunk->start);
    buffer_extend(&decoded.rows, table->row_size);
    rows_append(result, table, decoded.rows.data, mutate_rows(mutation, table, decoded.rows.data, count));
}

size_t journals_mutate(uint8_t *data, size_t size, size_t max_size, unsigned seed, byte_mutator *mutate_bytes) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GArray) chunks = repair_chunks(data, size);
    if (!chunks->len || below(random, 5) == 0)
        return mutate_bytes(data, size, max_size);
    /* Half of the time by place, which favours the large tables. */
    const struct found_chunk *chunk = &g_array_index(chunks, struct found_chunk, below(random, chunks->len));
    const size_t place = g_rand_boolean(random) ? below(random, size) : SIZE_MAX;
    ARRAY_FOREACH(chunks, const struct found_chunk, other)
        chunk = other->start <= place && place < other->end ? other : chunk;
    CLEANUP(buffer_free) struct buffer result = {0};
    buffer_append(&result, data, chunk->start);
    mutate_chunk(&(struct mutation){.random = random, .mutate_bytes = mutate_bytes}, data, chunk, &result);
    buffer_append(&result, data + chunk->end, size - chunk->end);
    if (result.size > max_size)
        return size;
    memcpy(data, result.data, result.size);
    return result.size;
}
