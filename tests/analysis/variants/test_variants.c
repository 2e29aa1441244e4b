/* Telling the launches of one name apart. */
#include "support/harness.h"
#include "support/synthetic.h"

#define VARIANTS "kerntap report --by variant --format json"

/* The first one also adds the kernel. */
static uint64_t add_function(struct synthetic *gpu, uint64_t namesake, uint64_t blocks, const char *config) {
    if (!gpu->shape_count)
        SYNTHETIC_ADD(gpu, kernel, 1, "tuned", KIND_KERNEL);
    SYNTHETIC_ADD(gpu, shape, .id = ++gpu->shape_count, .kernel = 1, .grid_x = blocks, .block_x = 128, .registers = 32,
                  .namesake = namesake);
    if (config)
        SYNTHETIC_ADD(gpu, function_config, .name = "tuned", .namesake = namesake, .text = config);
    return gpu->shape_count;
}

static void run(struct synthetic *gpu, uint64_t shape, uint64_t duration_us, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        synthetic_launch(gpu, shape, duration_us * (990 + i % 3 * 10));
}

static struct synthetic *begin_run(const char *folder) {
    return synthetic_gpu(folder, (struct process_row){0}, NULL);
}

/* One key of every variant, the most time first. */
static const char *list(const char *key) {
    json_object *variants = json_at(shell_json(VARIANTS), "/variants");
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_object_array_length(variants); i++)
        g_string_append_printf(text, "%s%s", i ? "; " : "",
                               json_object_get_string(json_at(json_object_array_get_idx(variants, i), key)) ?: "-");
    return keep(g_string_free(text, false), g_free);
}

TEST(clearly_separate_durations_are_variants_and_their_row_is_marked) {
    struct synthetic *gpu = begin_run("kerntap.ktap");
    const uint64_t shape = add_function(gpu, 0, 4096, NULL);
    for (int i = 0; i < 20; i++) {
        run(gpu, shape, 50, 10);
        run(gpu, shape, 400, 2);
    }
    synthetic_end(gpu);
    assert_string_equal(list("/launches"), "40; 200");
    assert_string_equal(text_at(shell_json("kerntap report --format json"), "/kernels/0/mixed"), "true");
    assert_contains(shell_ok("kerntap report --steps all").out, "† mixes unlike launches");
    assert_string_equal(text_at(shell_json("kerntap report --by range --format json"), "/outside_ranges/mixed"),
                        "true");
    for (const char *const *view = (const char *[]){"range", "process", NULL}; *view; view++)
        assert_contains(shell_ok("COLUMNS=160 kerntap report --steps all --by %s", *view).out,
                        "† mixes unlike launches");
}

TEST(a_spread_of_durations_and_a_cold_first_launch_are_one_variant) {
    struct synthetic *gpu = begin_run("kerntap.ktap");
    const uint64_t shape = add_function(gpu, 0, 4096, NULL);
    run(gpu, shape, 500, 1);
    for (uint64_t duration_us = 100; duration_us < 250; duration_us += 5)
        run(gpu, shape, duration_us, 5);
    synthetic_end(gpu);
    assert_string_equal(list("/launches"), "151");
    assert_lacks(shell_ok("kerntap report --steps all").out, "†");
}

TEST(grids_that_take_about_as_long_are_variants_but_do_not_mix_the_row) {
    struct synthetic *gpu = begin_run("kerntap.ktap");
    run(gpu, add_function(gpu, 0, 4096, NULL), 100, 30);
    run(gpu, add_function(gpu, 0, 5000, NULL), 120, 20);
    synthetic_end(gpu);
    assert_string_equal(list("/grid/0"), "4096; 5000");
    assert_string_equal(text_at(shell_json("kerntap report --format json"), "/kernels/0/mixed"), "false");
}

/* Three configurations are tried, and then the program goes on with one. */
static void write_tuning(const char *folder, const uint64_t durations_us[3], unsigned kept) {
    static const char *const configs[] = {"BLOCK=64 num_warps=4", "BLOCK=128 num_warps=4", "BLOCK=\033[2J num_warps=4"};
    struct synthetic *gpu = begin_run(folder);
    for (unsigned i = 0; i < 3; i++)
        run(gpu, add_function(gpu, i, 4096, configs[i]), durations_us[i], 20);
    run(gpu, kept + 1, durations_us[kept], 100);
    synthetic_end(gpu);
}

TEST(an_autotuners_choice_is_marked_and_labelled_by_the_settings_that_differ) {
    write_tuning("kerntap.ktap", (uint64_t[]){110, 100, 300}, 1);
    assert_string_equal(list("/label"), "BLOCK=128; BLOCK=\033[2J; BLOCK=64");
    assert_string_equal(list("/tuning"), "kept; tried; tried");
    assert_lacks(shell_ok("kerntap report --by variant; kerntap report -k tuned").out, "\033");
}

TEST(going_on_with_a_slower_function_is_no_autotuning) {
    write_tuning("kerntap.ktap", (uint64_t[]){110, 100, 300}, 2);
    assert_string_equal(list("/tuning"), "-; -; -");
}

TEST(functions_that_take_turns_are_no_autotuning) {
    struct synthetic *gpu = begin_run("kerntap.ktap");
    for (unsigned i = 0; i < 60; i++)
        run(gpu, i < 3 ? add_function(gpu, i, 4096, NULL) : i % 3 + 1, 100 - i % 3, 1);
    synthetic_end(gpu);
    assert_string_equal(list("/tuning"), "-; -; -");
    assert_string_equal(list("/label"), "-; function 2; function 3");
}

TEST(diff_names_the_variant_that_changed) {
    write_tuning("before.ktap", (uint64_t[]){110, 100, 300}, 1);
    write_tuning("after.ktap", (uint64_t[]){220, 100, 300}, 1);
    json_object *variants =
        json_at(shell_json("kerntap diff before.ktap after.ktap --steps all --format json"), "/kernels/0/variants");
    assert_string_equal(text_at(variants, "/0/after/label"), "BLOCK=64");
    assert_string_equal(text_at(variants, "/0/verdict"), "slower");
    assert_near(number_at(variants, "/0/change"), 1, 0.01);
    assert_string_equal(text_at(variants, "/1/verdict"), "same");
    const char *table = shell_ok("kerntap diff before.ktap after.ktap --steps all").out;
    assert_contains(table, "tuned: BLOCK=64");
    assert_lacks(table, "BLOCK=128");
}

TEST(diff_matches_variants_with_a_run_that_knows_no_configurations) {
    write_tuning("after.ktap", (uint64_t[]){110, 100, 300}, 1);
    struct synthetic *gpu = begin_run("before.ktap");
    for (unsigned i = 0; i < 3; i++)
        run(gpu, add_function(gpu, i, 4096, NULL), (uint64_t[]){110, 100, 300}[i], 20);
    synthetic_end(gpu);
    assert_int_equal(
        length_at(shell_json("kerntap diff before.ktap after.ktap --steps all --format json"), "/kernels/0/variants"),
        3);
}

/* Its five configurations have four numbers of registers, and two sizes of block. */
TEST(a_recording_of_the_first_release_is_told_apart_by_resources) {
    shell_ok("ln -s %s kerntap.ktap", shared_path("data/runs/softmax-autotune.ktap"));
    json_object *report = shell_json(VARIANTS " -k softmax_kernel");
    assert_int_equal(length_at(report, "/variants"), 15);
    g_autoptr(GString) kept = g_string_new(NULL);
    for (size_t i = 0; i < 15; i++) {
        json_object *variant = json_object_array_get_idx(json_at(report, "/variants"), i);
        assert_int_equal(g_strcmp0(json_object_get_string(json_at(variant, "/diagnosis")), "local-memory") == 0,
                         number_at(variant, "/registers") == 255);
        if (g_str_equal(text_at(variant, "/tuning"), "kept"))
            g_string_append_printf(kept, "%.2g ", number_at(variant, "/median_ns") / 1e3);
    }
    assert_string_equal(kept->str, "1e+03 73 8.9 ");
    assert_contains(text_at(shell_json("kerntap report --format json"), "/kernels/0/diagnoses/0/gain_text"),
                    "in variants 2, 6 and 11, which the autotuner did not keep");
}
