/* Traces written from scripts, of code that clang assembles for each family. */
#include "code/amd/comgr.h"
#include "code/amd/script.h"
#include "journal/file.h"
#include "journal/writer.h"
#include "support/harness.h"

#define FOR_EACH_CHIP(chip) for (const struct chip *chip = chips; chip < chips + G_N_ELEMENTS(chips); chip++)

static const struct chip {
    enum amd_family family;
    const char *name, *barrier;
    const char *ending; /* gfx9 alone has a token for s_endpgm */
} chips[] = {{AMD_GFX9, "gfx942", "s_barrier", "message end"},
             {AMD_GFX11, "gfx1100", "s_barrier", "end"},
             {AMD_GFX12, "gfx1201", "s_barrier_wait -1", "end"}};

/* The body starts on line 3 of NAME.s, and at address 0x1000. */
static void assemble(const struct chip *chip, const char *name, const char *body) {
    g_autofree char *path = g_strconcat(name, ".s", NULL);
    g_autoptr(GString) source = g_string_new(NULL);
    g_string_printf(source,
                    ".globl NAME\n.type NAME,@function\nNAME: %s\n.size NAME, .-NAME\n"
                    ".rodata\n.globl NAME.kd\nNAME.kd: .zero 64\n.size NAME.kd, 64\n",
                    body);
    g_string_replace(source, "NAME", name, 0);
    g_string_replace(source, "BARRIER", chip->barrier, 0);
    g_file_set_contents(path, source->str, -1, NULL);
    shell_ok("clang-19 -target amdgcn-amd-amdhsa -mcpu=%s -nogpulib -g -Wl,-Ttext=0x1000 %s -o %s.co", chip->name, path,
             name);
}

/* FINISH in the script ends a wave. */
static void G_GNUC_PRINTF(3, 4) write_trace(const struct chip *chip, const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GString) script = g_string_new(NULL);
    g_string_vprintf(script, format, arguments);
    va_end(arguments);
    g_string_replace(script, "FINISH", chip->ending, 0);
    g_autoptr(GByteArray) trace = script_to_trace(chip->family, script->str);
    g_file_set_contents(path, (const char *)trace->data, trace->len, NULL);
}

static json_object *import_and_annotate(const char *arguments) {
    return shell_json("kerntap import -f %s && ROCM_PATH=/nowhere kerntap annotate --format json", arguments);
}

/* One member of every instruction, with spaces between. */
static const char *column(json_object *kernel, const char *key) {
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < length_at(kernel, "/instructions"); i++) {
        json_object *value =
            json_object_object_get(json_object_array_get_idx(json_at(kernel, "/instructions"), i), key);
        g_string_append_printf(text, "%s%s", i ? " " : "", json_object_get_string(value) ?: "-");
    }
    return keep(g_string_free(text, false), g_free);
}

static const char *notes(json_object *kernel) {
    return json_text(json_at(kernel, "/notes"));
}

static const char loop[] = "s_mov_b32 s4, 0x12345\n"
                           "again: v_add_f32 v0, 0x12345678, v0\n"
                           "s_cbranch_scc1 again\n"
                           "s_cbranch_execz done\n"
                           "ds_read_b32 v1, v0\n"
                           "done: s_endpgm";

TEST(interleaved_waves_follow_their_own_branches) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "loop", loop);
        write_trace(chip, "a.att",
                    "program=0x7f0000005000 start wave=9 start scalar wave=0 scalar vector wave=9 vector taken "
                    "wave=0 not-taken taken FINISH wave=9 vector taken vector not-taken not-taken lds FINISH "
                    "unit=2 start end");
        json_object *kernel =
            named_in(import_and_annotate("a.att --code-object loop.co@0x7f0000004000"), "/kernels", "loop");
        assert_int_equal(number_at(kernel, "/waves"), 3);
        assert_int_equal(number_at(kernel, "/traced_waves"), 2);
        assert_string_equal(column(kernel, "address"), "0x1000 0x1008 0x1010 0x1014 0x1018 0x1020");
        assert_string_equal(column(kernel, "count"), "2 4 4 2 1 2");
        assert_string_equal(column(kernel, "line"), "3 4 5 6 7 8");
        assert_string_equal(column(kernel, "text"), "- - - - - -");
        assert_contains(notes(kernel), "only addresses are shown");
        assert_lacks(notes(kernel), "could not be followed");
        assert_string_equal(
            text_at(shell_json("kerntap code kerntap.ktap --format json"), "/objects/0/symbols/0/address"),
            "0x7f0000005000");
    }
}

TEST(stalls_waits_and_idle_time_go_to_their_instructions) {
    static const char *const stalls[] = {"0 24 400 0", "0 25 403 0", "0 24 403 0"};
    static const char *const latencies[] = {"4 28 404 4", "1 26 404 39", "1 25 404 39"};
    static const char *const idle[] = {"104 8 0 40", "104 10 0 0", "104 11 0 0"};
    FOR_EACH_CHIP(chip) {
        assemble(chip, "wait", "s_load_dword s0, s[0:1], 0\nv_mov_b32 v0, 0\ns_waitcnt 0\ns_endpgm");
        write_trace(chip, "a.att",
                    "program=0x5000 after=40 start after=100 scalar-load after=12 ready after=20 vector "
                    "after=400 immediate after=40 FINISH");
        json_object *kernel = json_at(import_and_annotate("a.att wait.co"), "/kernels/0");
        assert_string_equal(column(kernel, "stall_cycles"), stalls[chip - chips]);
        assert_string_equal(column(kernel, "latency_cycles"), latencies[chip - chips]);
        assert_string_equal(column(kernel, "idle_cycles"), idle[chip - chips]);
        assert_true(json_at(kernel, "/instructions/2/costly") && !json_at(kernel, "/instructions/0/costly"));
    }
}

TEST(a_barrier_gets_the_wait_whichever_tokens_it_has) {
    static const struct {
        unsigned chip;
        const char *tokens, *counts;
    } cases[] = {{0, "message after=1000 immediate immediate", "1 1 1 1 1"},
                 {0, "after=1000 immediate immediate", "1 1 1 1 1"},
                 {1, "immediate after=1000 immediate", "1 1 1 1 1"},
                 {2, "after=1000 immediate", "1 0 1 1 1"},
                 {2, "after=1000 immediate immediate", "1 0 1 1 1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct chip *chip = &chips[cases[i].chip];
        assemble(chip, "sync", "s_mov_b32 s0, 0\nBARRIER\ns_nop 0\nv_mov_b32 v0, 0\ns_endpgm");
        write_trace(chip, "a.att", "program=0x5000 start scalar %s vector FINISH", cases[i].tokens);
        json_object *kernel = json_at(import_and_annotate("a.att sync.co"), "/kernels/0");
        assert_string_equal(column(kernel, "count"), cases[i].counts);
        assert_between(number_at(kernel, "/instructions/1/latency_cycles"), 1000, 1010);
    }
}

static const char caller[] = "s_swappc_b64 s[30:31], s[6:7]\nv_mov_b32 v0, 0\ns_endpgm";
static const char callee[] = "ds_read_b32 v1, v0\ns_setpc_b64 s[30:31]";

TEST(a_token_of_gfx12s_barrier_does_not_shift_the_instructions_behind_it) {
    assemble(&chips[2], "sync",
             "s_barrier_signal -1\nBARRIER\ns_sleep 4\ns_nop 0\ns_barrier_signal -1\nBARRIER\n"
             "v_mov_b32 v0, 0\ns_mov_b32 s0, 0\ns_endpgm");
    for (int has_tokens = 0; has_tokens < 2; has_tokens++) {
        const char *token = has_tokens ? "immediate" : "";
        write_trace(&chips[2], "a.att",
                    "program=0x5000 start message %s immediate after=256 immediate message %s immediate scalar end",
                    token, token);
        json_object *kernel = json_at(import_and_annotate("a.att sync.co"), "/kernels/0");
        assert_string_equal(column(kernel, "count"), "1 0 1 1 1 0 1 1 1");
        assert_int_equal(number_at(kernel, "/instructions/3/latency_cycles"), 260);
    }
}

TEST(calls_into_another_object_are_followed_even_when_their_targets_come_late) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "caller", caller);
        assemble(chip, "_Z6helperi", callee);
        write_trace(chip, "a.att",
                    "program=0x11000 start jump address=0x21000 lds jump address=0x11004 vector FINISH "
                    "start jump lds jump vector FINISH address=0x21000 address=0x11004");
        json_object *result =
            import_and_annotate("a.att --code-object caller.co@65536 --code-object _Z6helperi.co@0X20000");
        assert_int_equal(length_at(result, "/kernels"), 1);
        assert_string_equal(column(json_at(result, "/kernels/0"), "count"), "2 2 2 2 2");
        assert_string_equal(column(json_at(result, "/kernels/0"), "function"), "- - - helper(int) helper(int)");

        json_object *alone = json_at(import_and_annotate("a.att caller.co"), "/kernels/0");
        assert_string_equal(column(alone, "count"), "2 2 2");
        assert_contains(notes(alone), "2 of the 2 traced waves could not be followed");
    }
}

TEST(traps_replays_and_context_switches_add_no_hits_and_no_waves) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "plain", "s_mov_b32 s0, 0\nflat_load_dword v0, v[0:1]\nv_mov_b32 v0, 0\ns_endpgm");
        write_trace(chip, "a.att",
                    "program=0x5000 start scalar trap scalar vector return address=0x5004 load replay "
                    "restore scalar end after=400 restore load return address=%d vector FINISH",
                    chip->family == AMD_GFX12 ? 0x5010 : 0x500c);
        json_object *result = import_and_annotate("a.att plain.co");
        assert_int_equal(length_at(result, "/warnings"), 0);
        assert_int_equal(number_at(result, "/kernels/0/waves"), 1);
        assert_string_equal(column(json_at(result, "/kernels/0"), "count"), "1 1 1 1");
    }
}

TEST(tokens_in_the_wrong_order_or_without_threads_still_count) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "mixed",
                 "v_mov_b32 v0, 0\ns_mov_b32 s0, 0\nds_read_b32 v1, v0\ns_waitcnt 0\nv_mov_b32 v0, 0\ns_endpgm");
        write_trace(chip, "a.att", "program=0x5000 start scalar vector immediate lds immediate FINISH");
        json_object *kernel = json_at(import_and_annotate("a.att mixed.co"), "/kernels/0");
        assert_string_equal(column(kernel, "count"), "1 1 1 1 1 1");
        assert_lacks(notes(kernel), "left no mark");
    }
}

/* Both kernels start at 0x1000 of their objects, so only the instructions tell where each object lies. */
TEST(dispatches_on_several_pipes_go_to_their_own_kernels) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "loop", loop);
        assemble(chip, "short", "ds_read_b32 v1, v0\ns_endpgm");
        write_trace(chip, "a.att",
                    "program=0x15000 pipe=2 program=0x25000 start pipe=0 wave=1 start lds wave=0 scalar vector "
                    "not-taken taken FINISH wave=1 FINISH pipe=2 program=0x15000 start lds FINISH pipe=1 unit=3 start");
        json_object *result = import_and_annotate("a.att loop.co short.co");
        assert_int_equal(length_at(result, "/kernels"), 2);
        assert_contains(text_at(result, "/warnings/0"), "lacks the dispatch of 1 of its waves");
        assert_string_equal(column(named_in(result, "/kernels", "loop"), "count"), "1 1 1 1 0 1");
        assert_string_equal(column(named_in(result, "/kernels", "short"), "count"), "2 2");
    }
}

TEST(markers_place_rocprofv3s_files_and_without_them_twins_stay_unplaced) {
    FOR_EACH_CHIP(chip) {
        assemble(chip, "first", "s_endpgm");
        assemble(chip, "second", "s_endpgm");
        shell_ok("mkdir -p out && cp first.co out/9_gfx90a_code_object_id_1.out && "
                 "cp second.co out/9_gfx90a_code_object_id_2.out && cp first.co out/8_gfx90a_code_object_id_2.out");
        write_trace(chip, "out/9_7_shader_engine_0_1.att",
                    "marker=1:0x7f0000010000 marker=2:0x7f0000020000 program=0x7f0000021000 start FINISH");
        assert_string_equal(text_at(import_and_annotate("out/"), "/kernels/0/name"), "second");
        assert_contains(shell_ok("kerntap import out/*.att first.co second.co").err, "--code-object FILE@LOAD_BASE");
        assert_contains(shell_ok("kerntap annotate").out, "kernel at 0x7f0000021000\n  1 wave,");
    }
}

TEST(occupancy_sums_the_shader_engines_of_the_first_dispatch) {
    FOR_EACH_CHIP(chip) {
        write_trace(chip, "run1_se0.att",
                    "program=0x5000 unit=2 after=40 start after=128 wave=1 start after=64 end after=60 wave=0 end");
        write_trace(chip, "run1_se1.att", "program=0x5000 unit=2 after=4000 start after=64 end");
        write_trace(chip, "run2_se0.att", "program=0x5000 unit=2 start after=40000 end");
        json_object *kernel = json_at(import_and_annotate("run*.att run1_se0.att"), "/kernels/0");
        assert_int_equal(number_at(kernel, "/waves"), 4);
        assert_int_equal(number_at(kernel, "/occupancy/step_cycles"), 4);
        assert_int_equal(length_at(kernel, "/occupancy/waves"), 63);
        for (size_t i = 0; i < 63; i++)
            assert_true(json_object_get_double(json_object_array_get_idx(json_at(kernel, "/occupancy/waves"), i)) ==
                        2 - (int)(i / 16 % 2));
    }
}

TEST(a_cut_damaged_or_gapped_trace_gives_what_came_before_and_a_warning) {
    static const struct {
        const char *rest, *warning;
    } cases[] = {{"", "is cut short, with 1 of its waves still running"},
                 {"invalid vector not-taken taken FINISH start end", "is damaged at or before byte"},
                 {"lost vector not-taken taken FINISH", "has gaps"},
                 {"end end end end start end", "was decoded up to there"}};
    FOR_EACH_CHIP(chip) {
        assemble(chip, "loop", loop);
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
            write_trace(chip, "a.att", "program=0x5000 start scalar vector taken %s", cases[i].rest);
            json_object *result = import_and_annotate("a.att loop.co");
            assert_contains(text_at(result, "/warnings/0"), cases[i].warning);
            assert_int_equal(number_at(result, "/kernels/0/waves"), 1);
            assert_string_equal(column(json_at(result, "/kernels/0"), "count"), "1 1 1 0 0 0");
        }
    }
}

/* The hardware stops at the end of a block of 32 bytes, which may be within a write to a register. */
TEST(a_trace_that_ends_within_a_token_is_whole_unless_that_is_a_waves) {
    for (const struct chip *chip = &chips[1]; chip <= &chips[2]; chip++) {
        write_trace(chip, "long.att", "program=0x5000 start end program=0x6000 program=0x7000");
        assert_lacks(shell_ok("head -c 64 long.att >a.att && kerntap import a.att").err, "cut short");
        assert_contains(shell_ok("head -c 63 long.att >a.att && kerntap import a.att").err, "cut short");
        write_trace(chip, "long.att", "program=0x5000 start end start end");
        assert_contains(shell_ok("head -c 32 long.att >a.att && kerntap import a.att").err, "cut short");
    }
}

TEST(the_order_and_spelling_of_imports_arguments_do_not_matter) {
    assemble(&chips[1], "loop", loop);
    write_trace(&chips[1], "a_se2.att", "program=0xa1000 start scalar vector not-taken taken end");
    write_trace(&chips[1], "a_se10.att", "program=0xa1000 after=400 start scalar vector not-taken taken end");
    shell_ok("mkdir 'a @b' && cp a_se2.att 'a @b/A_SE2.ATT' && cp a_se10.att 'a @b/A_SE10.ATT' && cp loop.co 'a @b'");
    const char *expected = json_text(import_and_annotate("a_se2.att a_se10.att --code-object loop.co@0xa0000"));
    assert_contains(expected, "traced_waves");
    static const char *const spellings[] = {
        "a_se10.att a_se2.att ./a_se2.att loop.co", "--code-object=loop.co@655360 *.att",
        "*.att --code-object 'a @b/loop.co@ 0XA0000'", "*.att --code-object loop.co@a0000 loop.co", "'a @b/'"};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        assert_string_equal(json_text(import_and_annotate(spellings[i])), expected);
}

TEST(the_wrong_code_is_noticed) {
    assemble(&chips[1], "loop", loop);
    write_trace(&chips[1], "a.att", "program=0x5000 start lds lds load load scalar end");
    assert_contains(shell_ok("kerntap import a.att loop.co").err, "1 of the traced waves could not be followed");
    assert_contains(shell_ok("kerntap annotate").out, "this is not the code that ran");
    assert_contains(shell_ok("kerntap import a.att --code-object loop.co@0x90000").err, "a load base is wrong");
}

TEST(the_report_of_an_import_points_to_annotate) {
    write_trace(&chips[1], "a.att", "program=0x5000 start end");
    assert_contains(shell_ok("kerntap import a.att && kerntap report").out, "`kerntap annotate` shows them");
}

static const char *store_file(const char *path) {
    char *data, *name = keep(g_malloc(HASH_TEXT_SIZE), g_free);
    size_t size;
    assert_true(g_file_get_contents(path, &data, &size, NULL));
    assert_int_equal(object_store("kerntap.ktap", keep(data, g_free), size, name), 0);
    return name;
}

/* As the collector writes it: each trace names its kernel. */
TEST(a_recorded_trace_has_its_kernel_whatever_else_is_missing) {
    assemble(&chips[1], "loop", loop);
    write_trace(&chips[1], "no-address.att", "start scalar vector not-taken");
    write_trace(&chips[1], "no-code.att", "program=0x9000 start scalar end");
    write_trace(&chips[1], "no-waves.att", "after=40");
    struct journal *journal = NULL;
    assert_int_equal(folder_ensure("kerntap.ktap") ?: journal_open("kerntap.ktap", "rocm", &journal), 0);
    JOURNAL_ADD(journal, code_object, .id = 1, .load_delta = 0x4000, .object = store_file("loop.co"));
    static const char *const kernels[] = {"loop", "uncopied", "small", "garbled"};
    static const char *const traces[] = {"no-address.att", "no-code.att", "no-waves.att", "loop.s"};
    for (unsigned i = 0; i < G_N_ELEMENTS(kernels); i++) {
        JOURNAL_ADD(journal, code_symbol, .id = i + 1, .name = kernels[i], .address = 0x5000 + 0x4000 * i);
        JOURNAL_ADD(journal, thread_trace, .dispatch = i + 1, .symbol = i + 1, .object = store_file(traces[i]),
                    .flags = i ? 0 : TRACE_BUFFER_FULL, .code_objects = {&(uint64_t){1}, 1});
    }
    journal_end(journal, 0, 0);
    journal_free(journal);
    json_object *result = shell_json("kerntap annotate --format json");
    assert_string_equal(column(named_in(result, "/kernels", "loop"), "count"), "1 1 1 0 0 0");
    assert_contains(notes(named_in(result, "/kernels", "uncopied")), "its code is not in the recording");
    assert_contains(notes(named_in(result, "/kernels", "small")), "none of its waves");
    assert_null(json_at(named_in(result, "/kernels", "garbled"), "/waves"));
    assert_contains(text_at(result, "/warnings/0"), "dispatch 1 on shader engine 0 filled its buffer");
    assert_contains(text_at(result, "/warnings/1"), "is not an AMD thread trace: it lacks the header. It is kept as");
}

TEST(bad_input_is_refused_before_anything_is_written) {
    static const struct {
        const char *arguments, *message;
    } cases[] = {{"", "no .att file was given"},
                 {"missing.att", "cannot read missing.att"},
                 {"loop.s", "loop.s is not an AMD thread trace"},
                 {"empty.att", "empty.att is empty"},
                 {"gfx10.att", "is a thread trace of gfx10"},
                 {"a.att --code-object loop.s", "loop.s is not an ELF file"},
                 {"a.att --code-object /bin/sh", "is not an AMD code object"},
                 {"a.att --code-object loop.co@high", "the load base of loop.co must be a number"},
                 {"a.att --code-object loop.co", "loop.co is code for gfx942, but a.att is a trace of gfx12"}};
    assemble(&chips[0], "loop", loop);
    write_trace(&chips[2], "a.att", "program=0x5000 start end");
    shell_ok("touch empty.att && printf '\\021\\001\\0\\0\\0\\0\\0\\0' >gfx10.att");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("kerntap import %s", cases[i].arguments);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i].message);
    }
    assert_false(g_file_test("kerntap.ktap", G_FILE_TEST_EXISTS));
    assert_contains(shell_ok("kerntap import a.att empty.att -o a.ktap").err, "left out: empty.att is empty");
    assert_int_equal(shell("kerntap import a.att -o a.ktap").status, 2);
}

TEST(annotate_refuses_bad_input_and_keeps_its_output_file) {
    static const char *const cases[][2] = {{"missing.ktap", "missing.ktap"},
                                           {"a.att", "a.att"},
                                           {"idle.ktap", "no measurements of single instructions"},
                                           {"-k gemm", "-k matches nothing"},
                                           {"-k 'regex:('", "regex:("},
                                           {"--format xml", "xml"}};
    assemble(&chips[1], "loop", loop);
    write_trace(&chips[1], "a.att", "program=0x5000 start scalar vector not-taken taken end");
    shell_ok("kerntap import a.att loop.co && kerntap record --cpu off -o idle.ktap true && echo kept >out");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("kerntap annotate -o out %s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
    assert_string_equal(shell_ok("cat out").out, "kept\n");
    assert_contains(shell_ok("ROCM_PATH=/nowhere kerntap annotate -o out && cat out").out, "only addresses are shown");
}

TEST(a_stored_file_that_is_missing_gives_a_warning) {
    assemble(&chips[1], "loop", loop);
    write_trace(&chips[1], "a.att", "program=0x5000 start scalar vector not-taken taken end");
    shell_ok("kerntap import a.att loop.co");
    shell_ok("rm kerntap.ktap/objects/%s", text_at(shell_json("kerntap code --format json"), "/objects/0/copy"));
    json_object *result = shell_json("kerntap annotate --format json");
    assert_contains(text_at(result, "/warnings/0"), "a code object is left out");
    assert_int_equal(number_at(result, "/kernels/0/waves"), 1);
    assert_contains(shell("rm kerntap.ktap/objects/* && kerntap annotate").err, "cannot be read");
}

static void need_comgr(void) {
    OWNED(disassembler) disassembler = disassembler_new(NULL, AMD_GFX11, NULL);
    if (!disassembler)
        skip();
}

TEST(the_table_shows_source_beside_instructions) {
    need_comgr();
    assemble(&chips[2], "loop", loop);
    write_trace(&chips[2], "a.att", "program=0x5000 start scalar ready after=96 vector not-taken taken end");
    shell_ok("kerntap import a.att loop.co");
    const char *table = shell_ok("kerntap annotate -k loop").out;
    assert_contains(table, "loop\n  1 wave, 1 with traced instructions, 1 shader engine trace\n");
    assert_contains(table, "                                      loop.s:4  again: v_add_f32 v0, 0x12345678, v0\n"
                           ">  97.1%     1      101    100     0    0x1008  v_add_f32_e32 v0, 0x12345678, v0\n");
    assert_contains(table, "s_cbranch_scc1 65533  ; 0x1008\n");
    assert_contains(shell("kerntap annotate -k gemm").err,
                    "-k matches nothing whose instructions were measured. Choose from: loop");
}
