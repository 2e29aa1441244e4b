#include "jit/dump_builder.h"

#include "jit/format.h"

#include <elf.h>

static void set_number(const struct dump_builder *builder, uint8_t *to, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        to[builder->is_big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

/* Each digit of `sizes` is that of one value. */
static void put_numbers(struct dump_builder *builder, const char *sizes, const uint64_t *values) {
    for (; *sizes; sizes++)
        set_number(builder, buffer_extend(&builder->bytes, *sizes - '0'), *values++, *sizes - '0');
}

#define PUT(builder, sizes, ...) put_numbers(builder, sizes, (const uint64_t[]){__VA_ARGS__})

static size_t begin_record(struct dump_builder *builder, unsigned kind) {
    PUT(builder, "448", kind, 0, builder->time);
    builder->time += 1000;
    return builder->bytes.size - JITDUMP_PREFIX_SIZE;
}

static void end_record(struct dump_builder *builder, size_t start) {
    for (unsigned i = 0; i < builder->padding; i++)
        PUT(builder, "1", 0);
    set_number(builder, builder->bytes.data + start + 4, builder->bytes.size - start, 4);
}

void build_header(struct dump_builder *builder, uint64_t flags) {
    const unsigned machine = builder->is_big_endian ? EM_S390 : EM_X86_64;
    builder->time = 1000000;
    PUT(builder, "44444488", JITDUMP_MAGIC, JITDUMP_VERSION, JITDUMP_HEADER_SIZE, machine, 0, 42, builder->time, flags);
}

void build_load(struct dump_builder *builder, const char *name, uint64_t address, uint64_t size) {
    const size_t start = begin_record(builder, JITDUMP_LOAD);
    PUT(builder, "448888", 42, 43, address, address, size, ++builder->last_index);
    buffer_append(&builder->bytes, name, strlen(name) + 1);
    for (uint64_t i = 0; i < size; i++)
        PUT(builder, "1", 1 + i % 255);
    end_record(builder, start);
}

void build_move(struct dump_builder *builder, uint64_t index, uint64_t old_address, uint64_t new_address) {
    const size_t start = begin_record(builder, JITDUMP_MOVE);
    PUT(builder, "4488888", 42, 43, new_address, old_address, new_address, 0, index);
    end_record(builder, start);
}

void build_lines(struct dump_builder *builder, uint64_t address, const struct jitdump_line *lines) {
    const size_t start = begin_record(builder, JITDUMP_LINES);
    size_t count = 0;
    while (lines[count].file)
        count++;
    PUT(builder, "88", address, count);
    for (; lines->file; lines++) {
        PUT(builder, "844", address + lines->offset, lines->line, lines->column);
        buffer_append(&builder->bytes, lines->file, strlen(lines->file) + 1);
    }
    end_record(builder, start);
}

void build_unwinding(struct dump_builder *builder, const char *data, uint64_t header_size) {
    const size_t start = begin_record(builder, JITDUMP_UNWINDING);
    PUT(builder, "888", strlen(data), header_size, 0);
    buffer_append(&builder->bytes, data, strlen(data));
    end_record(builder, start);
}

void build_empty(struct dump_builder *builder, unsigned kind) {
    end_record(builder, begin_record(builder, kind));
}

void build_sample(struct dump_builder *builder) {
    build_header(builder, 0);
    build_lines(builder, 0x1000, (struct jitdump_line[]){{0, 7, 1, "a.js"}, {8, 9, 2, "\xff"}, {0}});
    build_unwinding(builder, "frame header", 6);
    build_load(builder, "first größe", 0x1000, 32);
    build_load(builder, "_Z6secondi", 0x7f0000002000, 16);
    build_empty(builder, 77);
    build_move(builder, 1, 0x1000, 0x3000);
    build_load(builder, "third", 0x7f0000002008, 24);
    build_empty(builder, JITDUMP_CLOSE);
}
