/* Naming generated code, with libkerntap-jit as the writer. */
#include "sampled.h"

static uint64_t address_at(json_object *root, const char *pointer) {
    return g_ascii_strtoull(text_at(root, pointer), NULL, 16);
}

/* The share of a kernel's samples that lie in the loop which only this version of the code has. */
static double share_in_loop(const char *name, uint64_t start, uint64_t loop_offset) {
    json_object *kernel = json_at(shell_json("kerntap annotate -k '%s' --format json", name), "/kernels/0");
    double inside = 0;
    for (size_t i = 0; i < length_at(kernel, "/instructions"); i++) {
        json_object *instruction = json_object_array_get_idx(json_at(kernel, "/instructions"), i);
        const uint64_t offset = address_at(instruction, "/address") - start;
        inside += offset < 5 || offset - loop_offset < 7 ? number_at(instruction, "/count") : 0;
    }
    assert_true(inside >= 10);
    return inside / number_at(kernel, "/samples");
}

static void assert_both_versions(double least_share) {
    const uint64_t start =
        address_at(shell_json("kerntap code kerntap.ktap --format json"), "/objects/0/symbols/0/address");
    assert_between(share_in_loop("first", start, 16), least_share, 1);
    assert_between(share_in_loop("second", start, 64), least_share, 1);
}

TEST(a_reused_address_goes_to_the_function_that_was_there) {
    json_object *report = recorded(PROGRAM " dump first run second run first run");
    assert_string_equal(text_at(named_in(report, "/functions", "second kernel"), "/jit"), "true");
    assert_both_versions(1);
    json_object *code = shell_json("kerntap code kerntap.ktap --format json");
    assert_int_equal(length_at(code, "/objects/0/symbols"), 3);
    assert_string_equal(text_at(code, "/objects/0/symbols/1/name"), "second kernel");
}

TEST(so_it_does_with_tsc_stamps) {
    recorded(PROGRAM " tsc first run second run");
    assert_both_versions(1);
}

TEST(so_it_does_with_a_map_which_stays_the_users) {
    require_sampling();
    const char *map = shell_ok("kerntap record " PROGRAM " map first run rest rest second run").out;
    assert_int_equal(unlink(map), 0);
    assert_both_versions(0.9);
    assert_contains(shell_ok("kerntap annotate -k first").out, "only a jitdump holds code");
}

TEST(a_map_from_an_earlier_process_with_the_same_pid_is_not_read) {
    recorded("sh -c 'echo 0 ffffffffffff stale >/tmp/perf-$$.map; touch -d yesterday /tmp/perf-$$.map; echo $$ >pid; "
             "exec " PROGRAM " silent first run'");
    const char *table = shell_ok("rm /tmp/perf-$(cat pid).map; kerntap report").out;
    assert_lacks(table, "stale");
    assert_contains(table, "[unnamed JIT code]");
    assert_contains(table, "--jit all");
}

TEST(a_fork_runs_its_parents_code) {
    assert_true(samples_in(recorded(PROGRAM " dump first fork_and_wait run"), "first kernel") >= 20);
    assert_contains(shell_ok("kerntap annotate -k first").out, "dec rdi");
}

TEST(moved_code_keeps_its_name) {
    assert_true(samples_in(recorded(PROGRAM " dump move run"), "moved kernel") >= 20);
    assert_int_equal(length_at(shell_json("kerntap code kerntap.ktap --format json"), "/objects/0/symbols"), 1);
}

TEST(a_killed_program_keeps_its_names) {
    require_sampling();
    assert_contains(shell("kerntap record " PROGRAM " dump first run die").err, "first kernel");
}

TEST(a_cut_dump_gives_what_precedes_the_damage) {
    json_object *report = recorded(PROGRAM " dump first run second cut");
    assert_true(samples_in(report, "first kernel") >= 20);
    assert_contains(text_at(report, "/warnings/0"), "is damaged at offset ");
}

TEST(annotate_needs_only_the_recording_and_gets_back_in_step_after_data) {
    require_sampling();
    shell_ok("mkdir tmp; TMPDIR=$PWD/tmp kerntap record --cpu-rate 2000 " PROGRAM " dump first run && rmdir tmp && "
             "mv kerntap.ktap copy.ktap && printf 'enter\\ncount down\\n' >kernel.src");
    const char *listing = shell_ok("kerntap annotate copy.ktap -k first").out;
    assert_contains(listing, "dec rdi");
    assert_contains(listing, "kernel.src:2  count down");
}

TEST(names_stay_text) {
    json_object *report = recorded(PROGRAM " dump odd_name run");
    assert_contains(text_at(report, "/functions/0/name"), "=größe");
    assert_lacks(shell_ok("kerntap report; kerntap report --by stack; kerntap annotate").out, "\x1b");
    assert_contains(shell_ok("kerntap report --format csv").out, "'=größe");
}

TEST(the_example_is_named) {
    json_object *report = recorded("$BUILD_DIR/examples/jit-example 0.5");
    assert_true(samples_in(report, "gemm_") > 0);
    assert_contains(shell_ok("kerntap annotate -k gemm_").out, "kernels.c:");
}
