/* `kerntap code` on jitdumps and perf maps, made here or captured from real runtimes. */
#include "jit/dump_builder.h"
#include "jit/format.h"
#include "support/harness.h"

static void save(struct dump_builder *builder, const char *path) {
    assert_true(g_file_set_contents(path, (char *)builder->bytes.data, builder->bytes.size, NULL));
    buffer_free(&builder->bytes);
}

static void save_sample(void) {
    struct dump_builder builder = {0};
    build_sample(&builder);
    save(&builder, "a.dump");
}

TEST(the_table_shows_loads_unloads_and_moves) {
    save_sample();
    const struct outcome outcome = shell_ok("kerntap code a.dump | sed \"s|$PWD||\"");
    assert_string_equal(outcome.err, "");
    assert_string_equal(
        outcome.out, "jitdump file:///a.dump\n"
                     "3 symbols; pid=42 machine=x86-64 clock=monotonic\n\n"
                     "       address  size      loaded    unloaded  moved to  file  line  unwind bytes  name\n"
                     "        0x1000    32  0.000000 s                0x3000  a.js     7            12  first größe\n"
                     "0x7f0000002000    16  0.000001 s  0.000004 s                                      second(int)\n"
                     "0x7f0000002008    24  0.000004 s                                                  third\n");
}

TEST(json_has_one_symbol_for_each_load) {
    save_sample();
    json_object *result = shell_json("kerntap code --format JSON <(cat a.dump)");
    assert_true(number_at(result, "/schema") == 1 && !length_at(result, "/warnings"));
    assert_string_equal(
        json_text(json_at(result, "/objects/0/symbols")),
        "[{\"name\":\"first größe\",\"address\":\"0x1000\",\"size\":32,\"load_ns\":0,\"file\":\"a.js\",\"line\":7,"
        "\"unwind_bytes\":12,\"moves\":[{\"time_ns\":3000,\"address\":\"0x3000\"}]},"
        "{\"name\":\"second(int)\",\"mangled_name\":\"_Z6secondi\",\"address\":\"0x7f0000002000\",\"size\":16,"
        "\"load_ns\":1000,\"unload_ns\":4000},"
        "{\"name\":\"third\",\"address\":\"0x7f0000002008\",\"size\":24,\"load_ns\":4000}]");
}

TEST(reuse_goes_by_time_and_not_by_place_in_the_file) {
    struct dump_builder builder = {.is_big_endian = true};
    build_header(&builder, JITDUMP_FLAG_TSC);
    builder.time = 900;
    build_load(&builder, "late", 0x1000, 0x40);
    builder.time = 100;
    build_load(&builder, "early", 0x1000, 0x10);
    builder.time = 200;
    build_load(&builder, "beside", 0x1010, 0x10);
    save(&builder, "a.dump");
    assert_string_equal(shell_ok("kerntap code a.dump --format log | awk '/ symbol / {print $1, $2, $3, $NF}'").out,
                        "0 ticks load early\n100 ticks load beside\n800 ticks load late\n"
                        "800 ticks unload early\n800 ticks unload beside\n");
    json_object *object = json_at(shell_json("kerntap code a.dump --format json"), "/objects/0");
    assert_string_equal(text_at(object, "/machine"), "s390");
    assert_int_equal(number_at(named_in(object, "/symbols", "early"), "/unload_ticks"), 800);
}

TEST(a_cut_dump_gives_a_warning_with_the_offset) {
    save_sample();
    shell_ok("truncate -s -20 a.dump");
    assert_contains(shell_ok("kerntap code a.dump").err, "a.dump is damaged at offset 428: the file ends inside");
    json_object *result = shell_json("kerntap code a.dump --format json");
    assert_int_equal(length_at(result, "/objects/0/symbols"), 2);
    assert_contains(text_at(result, "/warnings/0"), "offset 428");
}

TEST(maps_are_told_by_content_and_names_stay_text) {
    shell_ok("printf 'title\\r\\n0x10 0x8 a\\033[2J\\xff\"b\\r\\n10 8 again\\r\\n' >map.txt; touch empty");
    const struct outcome outcome = shell_ok("kerntap code map.txt; kerntap code map.txt --format log");
    assert_lacks(outcome.out, "\033");
    assert_contains(outcome.err, "line 1 of map.txt, at offset 0, is not START SIZE NAME; lines skipped: 1");
    json_object *result = shell_json("kerntap code map.txt --format json");
    assert_string_equal(text_at(result, "/objects/0/symbols/0/name"), "a\033[2J\ufffd\"b");
    assert_int_equal(length_at(result, "/objects/0/symbols"), 2);
    assert_contains(shell_ok("kerntap code empty").err, "empty is empty");
}

TEST(symbols_can_be_chosen_and_saved) {
    save_sample();
    assert_int_equal(
        length_at(shell_json("kerntap code a.dump -k 'second(' -k regex:^th --format json -o out; cat out"),
                  "/objects/0/symbols"),
        2);
    assert_contains(shell_ok("kerntap code a.dump -k nothing").err, "no symbol matches");
}

TEST(what_cannot_be_listed_is_explained) {
    save_sample();
    shell_ok("echo some words >words; head -c 20 a.dump >short; mkdir folder");
    const char *const cases[][2] = {{"missing", "cannot read missing: No such file"},
                                    {"words", "it is none of these: a recording, a jitdump"},
                                    {"short", "ends at offset 20, inside its header"},
                                    {"folder/", "not a kerntap recording"},
                                    {"/dev/zero", "a device"},
                                    {"a.dump a.dump", "one recording or file at a time"},
                                    {"a.dump --format xml", "choose from table, json, log"},
                                    {"a.dump -o ./a.dump", "which is the input"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("kerntap code %s", cases[i][0]);
        assert_true(outcome.status == 2 && !*outcome.out);
        assert_contains(outcome.err, cases[i][1]);
    }
}

static void assert_same_function(json_object *symbols, size_t position, json_object *expected) {
    const char *const keys[] = {"/name", "/address", "/size"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        assert_string_equal(text_at(json_object_array_get_idx(symbols, position), keys[i]), text_at(expected, keys[i]));
}

static void assert_same_functions(json_object *symbols, json_object *expected) {
    const size_t count = length_at(symbols, ""), shown = length_at(expected, "/first");
    assert_int_equal(count, number_at(expected, "/records/CODE_LOAD"));
    for (size_t i = 0; i < shown; i++) {
        assert_same_function(symbols, i, json_object_array_get_idx(json_at(expected, "/first"), i));
        assert_same_function(symbols, count - shown + i, json_object_array_get_idx(json_at(expected, "/last"), i));
    }
    double code_bytes = 0, largest_size = -1;
    size_t largest = 0, with_lines = 0, unloaded = 0;
    for (size_t i = 0; i < count; i++) {
        json_object *symbol = json_object_array_get_idx(symbols, i);
        const double size = number_at(symbol, "/size");
        code_bytes += size;
        largest = size > largest_size ? i : largest;
        largest_size = MAX(largest_size, size);
        with_lines += json_at(symbol, "/line") != NULL;
        unloaded += json_at(symbol, "/unload_ns") != NULL;
    }
    assert_int_equal(code_bytes, number_at(expected, "/code_bytes"));
    assert_same_function(symbols, largest, json_at(expected, "/largest"));
    assert_int_equal(with_lines, number_at(expected, "/records/DEBUG_INFO"));
    assert_true(unloaded >= json_object_get_uint64(json_at(expected, "/quirks/start_address_reused")));
}

static char **shared_files(const char *pattern) {
    char *list = (char *)shell_ok("ls %s/%s", shared_path("data/jit"), pattern).out;
    return keep(g_strsplit(g_strchomp(list), "\n", -1), (GDestroyNotify)g_strfreev);
}

TEST(real_dumps_read_as_their_expected_files_say) {
    for (char **path = shared_files("*.dump"); *path; path++) {
        json_object *expected = shell_json("cat %.*sexpected.json", (int)(strlen(*path) - strlen("dump")), *path);
        json_object *result = shell_json("kerntap code %s --format json", *path);
        assert_int_equal(number_at(result, "/objects/0/pid"), number_at(expected, "/header/pid"));
        assert_string_equal(text_at(result, "/objects/0/clock"),
                            number_at(expected, "/header/flags") ? "tsc" : "monotonic");
        assert_same_functions(json_at(result, "/objects/0/symbols"), expected);
        assert_int_equal(length_at(result, "/warnings"), json_at(expected, "/error") != NULL);
        if (json_at(expected, "/error"))
            assert_contains(text_at(result, "/warnings/0"),
                            keep(g_strdup_printf("offset %s:", text_at(expected, "/valid_bytes")), g_free));
    }
}

TEST(real_maps_give_one_symbol_for_each_line) {
    for (char **path = shared_files("*.map"); *path; path++) {
        json_object *result = shell_json("kerntap code %s --format json", *path);
        assert_int_equal(length_at(result, "/warnings"), 0);
        g_auto(GStrv) lines = g_strsplit(shell_ok("grep . %s", *path).out, "\n", -1);
        assert_int_equal(length_at(result, "/objects/0/symbols"), g_strv_length(lines) - 1);
        for (size_t i = 0; lines[i + 1]; i++) {
            json_object *symbol = json_object_array_get_idx(json_at(result, "/objects/0/symbols"), i);
            char *rest;
            assert_int_equal(strtoull(text_at(symbol, "/address"), NULL, 16), strtoull(lines[i], &rest, 16));
            assert_int_equal(number_at(symbol, "/size"), strtoull(rest, &rest, 16));
            assert_string_equal(text_at(symbol, "/name"), g_strstrip(rest));
        }
    }
}
