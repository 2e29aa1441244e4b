/* The readers of jitdumps and perf maps. */
#include "jit/announcer.h"
#include "jit/dump_builder.h"
#include "jit/format.h"

#define BUILDER(name) __attribute__((cleanup(builder_free))) struct dump_builder name

static void builder_free(struct dump_builder *builder) {
    buffer_free(&builder->bytes);
}

/* From a copy of exactly that size, so that a sanitizer sees any read past it. */
static const struct jitdump *parse_first(const struct dump_builder *builder, size_t size) {
    const void *copy = keep(g_memdup2(builder->bytes.data, size), g_free);
    return keep(jitdump_parse(copy, size, NULL), (GDestroyNotify)jitdump_free);
}

static const struct jitdump *parse(const struct dump_builder *builder) {
    const struct jitdump *dump = parse_first(builder, builder->bytes.size);
    assert_non_null(dump);
    return dump;
}

static const char *lines_text(const struct jitdump *dump, unsigned position) {
    g_autoptr(GArray) lines = jitdump_lines(dump, load_at(dump, position));
    GString *text = g_string_new(NULL);
    ARRAY_FOREACH(lines, const struct jitdump_line, line)
        g_string_append_printf(text, "%s%d=%s:%u", text->len ? " " : "", (int)line->offset, line->file, line->line);
    return keep(g_string_free(text, false), g_free);
}

static void assert_is_sample(const struct jitdump *dump) {
    assert_true(!dump->damage && dump->pid == 42 && dump->loads->len == 3 && dump->moves->len == 1);
    const struct jitdump_load *first = load_at(dump, 0), *third = load_at(dump, 2);
    assert_string_equal(first->name, "first größe");
    assert_true(first->time == 1002000 && first->tid == 43 && first->unwinding_header_size == 6);
    assert_memory_equal(first->unwinding, "frame header", 12);
    assert_string_equal(lines_text(dump, 0), "0=a.js:7 8=a.js:9");
    assert_true(third->address == 0x7f0000002008 && third->size == 24 && third->index == 3 && !third->unwinding);
    assert_true(third->code[0] == 1 && third->code[23] == 24);
    assert_int_equal(g_array_index(dump->moves, struct jitdump_move, 0).new_address, 0x3000);
}

TEST(byte_order_and_padding_change_nothing) {
    for (unsigned variant = 0; variant < 4; variant++) {
        BUILDER(builder) = {.is_big_endian = variant & 1, .padding = variant & 2 ? 5 : 0};
        build_sample(&builder);
        assert_is_sample(parse(&builder));
        assert_true(parse(&builder)->is_closed && parse(&builder)->is_big_endian == builder.is_big_endian);
    }
}

TEST(no_close_record_and_a_tail_of_zeros_are_normal) {
    BUILDER(builder) = {0};
    build_sample(&builder);
    builder.bytes.size -= JITDUMP_PREFIX_SIZE;
    assert_false(parse(&builder)->is_closed);
    for (int i = 0; i < 8; i++) {
        assert_is_sample(parse(&builder));
        buffer_append_uint(&builder.bytes, 0, 5);
    }
}

TEST(padding_before_the_code_is_skipped) {
    BUILDER(builder) = {.padding = 3};
    build_header(&builder, 0);
    build_load(&builder, "f", 0x1000, 4);
    memcpy(builder.bytes.data + builder.bytes.size - 7, (uint8_t[]){0, 0, 0, 1, 2, 3, 4}, 7);
    assert_memory_equal(load_at(parse(&builder), 0)->code, "\1\2\3\4", 4);
}

TEST(lines_and_moves_find_their_function_in_any_order) {
    BUILDER(builder) = {0};
    build_header(&builder, 0);
    build_move(&builder, 2, 0x2000, 0x5000);
    build_lines(&builder, 0x2000, (struct jitdump_line[]){{8, 22, 0, "b"}, {0, 21, 0, "b"}, {0}});
    build_load(&builder, "a", 0x1000, 16);
    build_load(&builder, "b", 0x2000, 16);
    build_lines(&builder, 0x1000, (struct jitdump_line[]){{0, 11, 0, "a"}, {0}});
    build_move(&builder, 9, 0x9000, 0x6000);
    const struct jitdump *dump = parse(&builder);
    assert_string_equal(lines_text(dump, 0), "0=a:11");
    assert_string_equal(lines_text(dump, 1), "0=b:21 8=b:22");
    assert_true(dump->moves->len == 1 && dump->orphan_moves == 1);
    assert_int_equal(g_array_index(dump->moves, struct jitdump_move, 0).load, 1);
}

static const char *lines_at(int64_t first, int64_t second) {
    BUILDER(builder) = {0};
    build_header(&builder, 0);
    build_lines(&builder, 0x1000, (struct jitdump_line[]){{first, 1, 0, "f"}, {second, 2, 0, "f"}, {0}});
    build_load(&builder, "f", 0x1000, 100);
    return lines_text(parse(&builder), 0);
}

TEST(line_addresses_lose_their_bias_and_stay_inside_the_function) {
    assert_string_equal(lines_at(0, 64), "0=f:1 64=f:2");
    assert_string_equal(lines_at(64, 80), "0=f:1 16=f:2");
    assert_string_equal(lines_at(70, 150), "6=f:1 86=f:2");
    assert_string_equal(lines_at(70, 90), "70=f:1 90=f:2");
    assert_string_equal(lines_at(-8, 20), "0=f:1 20=f:2");
    assert_string_equal(lines_at(0, 100), "0=f:1");
}

TEST(a_dump_cut_anywhere_gives_the_functions_before_the_cut) {
    BUILDER(builder) = {0};
    size_t ends[6] = {JITDUMP_HEADER_SIZE};
    build_header(&builder, 0);
    for (size_t i = 1; i < G_N_ELEMENTS(ends); i++) {
        build_load(&builder, "f", i << 12, 10 * i);
        ends[i] = builder.bytes.size;
    }
    for (size_t size = 0, whole = 0; size < builder.bytes.size; size++) {
        const struct jitdump *dump = parse_first(&builder, size);
        assert_int_equal(dump != NULL, size >= JITDUMP_HEADER_SIZE);
        whole += size == ends[whole + 1];
        if (!dump)
            continue;
        assert_int_equal(dump->loads->len, whole);
        assert_int_equal(dump->damage_offset, size > ends[whole] ? ends[whole] : 0);
    }
}

TEST(a_corrupt_record_gives_its_offset_and_what_precedes_it) {
    static const struct {
        unsigned kind, position, count, byte;
        const char *damage;
    } cases[] = {{JITDUMP_LOAD, 4, 1, 15, "smaller than its own header"},
                 {JITDUMP_LOAD, 4, 4, 255, "ends inside"},
                 {JITDUMP_LOAD, 40, 8, 255, "function is larger"},
                 {JITDUMP_LOAD, 56, 10, 'x', "function is larger"},
                 {JITDUMP_LOAD, 32, 8, 255, "past the last address"},
                 {JITDUMP_LINES, 24, 8, 255, "line table"},
                 {JITDUMP_UNWINDING, 16, 8, 255, "unwinding"},
                 {JITDUMP_UNWINDING, 24, 1, 9, "unwinding"},
                 {JITDUMP_MOVE, 4, 1, 40, "a move is larger"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        BUILDER(builder) = {0};
        build_header(&builder, 0);
        build_load(&builder, "good", 0x1000, 8);
        const size_t offset = builder.bytes.size;
        if (cases[i].kind == JITDUMP_LINES)
            build_lines(&builder, 0x2000, (struct jitdump_line[]){{0, 1, 0, "f"}, {0}});
        else if (cases[i].kind == JITDUMP_UNWINDING)
            build_unwinding(&builder, "data", 2);
        else if (cases[i].kind == JITDUMP_MOVE)
            build_move(&builder, 1, 0x1000, 0x4000);
        build_load(&builder, "f", 0x2000, 8);
        memset(builder.bytes.data + offset + cases[i].position, cases[i].byte, cases[i].count);
        const struct jitdump *dump = parse(&builder);
        assert_contains(dump->damage ?: "", cases[i].damage);
        assert_true(dump->damage_offset == offset && dump->loads->len == 1);
    }
}

TEST(a_longer_header_is_skipped_and_a_bad_one_is_explained) {
    BUILDER(builder) = {0};
    build_header(&builder, JITDUMP_FLAG_TSC);
    buffer_append_uint(&builder.bytes, UINT64_MAX, 8);
    build_load(&builder, "f", 0x1000, 8);
    builder.bytes.data[8] = JITDUMP_HEADER_SIZE + 8;
    assert_true(parse(&builder)->uses_tsc && parse(&builder)->loads->len == 1);
    const char *const messages[] = {"not a jitdump", "of version 3", "gives its size as 3 bytes"};
    for (size_t i = 0; i < G_N_ELEMENTS(messages); i++) {
        g_autofree uint8_t *copy = g_memdup2(builder.bytes.data, builder.bytes.size);
        g_autoptr(GError) error = NULL;
        copy[4 * i] = 3;
        assert_null(jitdump_parse(copy, builder.bytes.size, &error));
        assert_contains(error->message, messages[i]);
    }
}

static const struct perf_map *parse_map(const char *text) {
    g_autofree void *copy = g_memdup2(text, strlen(text));
    assert_true(perf_map_is_likely(copy, strlen(text)));
    return keep(perf_map_parse(copy, strlen(text)), (GDestroyNotify)perf_map_free);
}

TEST(maps_read_the_same_however_they_are_spelt) {
    const char *const spellings[] = {
        "7f00ab 1c JS:*größe a.js:1\nffffffffffff0000 0 b\n",
        "7f00ab 1c JS:*größe a.js:1\nffffffffffff0000 0 b",
        "7f00ab 1c JS:*größe a.js:1\r\nffffffffffff0000 0 b\r\n",
        "7f00ab 1c JS:*größe a.js:1\rffffffffffff0000 0 b\r",
        "0x00000000007f00ab 0x000000000000001c JS:*größe a.js:1\n0XFFFFFFFFFFFF0000 0X0 b\n",
        "\n\r\n  7F00AB\t1C   JS:*größe a.js:1  \n \t\nffffffffffff0000 0\tb\n\n",
        "\xef\xbb\xbf 7f00ab 1c JS:*größe a.js:1\nffffffffffff0000 0 b\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        const struct perf_map *map = parse_map(spellings[i]);
        const struct perf_map_entry *entries = (void *)map->entries->data;
        assert_true(map->entries->len == 2 && !map->bad_lines);
        assert_true(entries[0].address == 0x7f00ab && entries[0].size == 0x1c);
        assert_string_equal(entries[0].name, "JS:*größe a.js:1");
        assert_true(entries[1].address == 0xffffffffffff0000 && !entries[1].size);
        assert_string_equal(entries[1].name, "b");
    }
}

TEST(bad_map_lines_are_skipped_and_counted) {
    const struct perf_map *map = parse_map("10 1 a\r\n\r\nwords\n20 1\n2g 1 c\n-1 1 d\n0x 1 e\n"
                                           "10000000000000000 1 too large\nffffffffffffffff 2 wraps\n30 1 z\n7f");
    assert_true(map->entries->len == 2 && map->bad_lines == 8);
    assert_true(map->first_bad_line == 3 && map->first_bad_offset == 10);
    assert_string_equal(g_array_index(map->entries, struct perf_map_entry, 1).name, "z");
}
