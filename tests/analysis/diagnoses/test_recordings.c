/* Diagnoses of kernels that ran on an H200. The recordings are described in tests/fixtures/README.md. */
#include "support/harness.h"

#define FIXTURES "$SOURCE_DIR/tests/fixtures/diagnoses"

TEST(each_planted_fault_comes_first_within_its_bound_and_is_gone_in_its_twin) {
    shell_ok("python3 $SOURCE_DIR/bench/check_diagnoses.py kerntap " FIXTURES " >table");
    assert_string_equal(shell_ok("tail -n +2 table | wc -l").out, "43\n");
}

TEST(annotate_names_the_line_of_each_fault) {
    static const char *const causes[][2] = {{"strided_load", "structures[4 * at]"},
                                            {"strided_store", "out[at] = at * 0.5f"},
                                            {"row_maxima", "tile[threadIdx.x])[j]"},
                                            {"indexed_array", "state[j] * 0.5f + state[j + 1]"},
                                            {"branches", "x * (0.5f + KIND / 16.f)"},
                                            {"double_constants", "x * 0.9 + 0.1"},
                                            {"product", "sums[m][n] +="},
                                            {"global_total", "atomicAdd(total, sum)"},
                                            {"shared_total", "atomicAdd(&total, sum)"},
                                            {"one_warp_works", "__syncthreads()"},
                                            {"table_in_shared", "table)[j * 32"},
                                            {"sines", "__sinf(j * x)"}};
    json_object *listings = shell_json("kerntap annotate " FIXTURES "/planted.ktap -k '<false>' --format json");
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        json_object *kernel = named_in(listings, "/kernels", causes[i][0]);
        assert_contains(text_at(kernel, "/diagnoses/0/lines/0/source"), causes[i][1]);
        assert_true(number_at(kernel, "/diagnoses/0/lines/0/share") > 0.9);
    }
}

/* By its samples, the line with the conflict is only the third, and mostly waits at a barrier. */
TEST(a_bank_conflict_leads_from_the_page_to_its_access) {
    const char *page = shell_ok("kerntap report " FIXTURES "/transposes.ktap -k 'tr_tile<0>'").out;
    assert_contains(page, "Diagnoses:\n  1. Bank conflicts: up to ");
    assert_contains(page, "`kerntap annotate -k 'tr_tile<0>'` on this recording shows the lines.");
    assert_contains(shell_ok("kerntap annotate " FIXTURES "/transposes.ktap -k 'tr_tile<0>'").out,
                    "100%  transposes.cu:17  float v = t[threadIdx.x][threadIdx.y + j];  // 32-way bank conflict when "
                    "PAD == 0\n          32 passes where 1 would do\n");
    assert_contains(shell_ok("kerntap report " FIXTURES "/transposes.ktap -k 'tr_tile<1>'").out, "1. Near its roof");
    assert_contains(shell_ok("kerntap report " FIXTURES "/transposes.ktap -k tr_naive").out,
                    "kerntap record -o kernel.ktap -k tr_naive --set full --pc-sampling -- ./transposes\n");
}

/* It reads 128 MiB. */
TEST(a_kernel_that_measuring_slowed_is_judged_by_its_measured_launch) {
    const char *page = shell_ok("COLUMNS=200 kerntap report " FIXTURES "/planted.ktap -k 'global_total<true>'").out;
    assert_contains(page, "31.8 µs a launch");
    assert_contains(page, "the counters are of one that took 40.5 µs");
    assert_contains(page, "L1, global loads   128 MiB");
}

/* The program printed which configuration Triton chose for each of its three shapes. */
TEST(tritons_choices_are_marked_and_the_configuration_that_spills_is_diagnosed) {
    json_object *report = shell_json("kerntap report " FIXTURES "/softmax.ktap -k softmax --by variant --format json");
    assert_int_equal(length_at(report, "/variants"), 15);
    g_autoptr(GString) kept = g_string_new(NULL);
    for (size_t i = 0; i < 15; i++) {
        json_object *variant = json_object_array_get_idx(json_at(report, "/variants"), i);
        assert_int_equal(g_strcmp0(json_object_get_string(json_at(variant, "/diagnosis")), "local-memory") == 0,
                         g_str_equal(text_at(variant, "/label"), "BLOCK=8192 num_warps=1"));
        if (g_str_equal(text_at(variant, "/tuning"), "kept"))
            g_string_append_printf(kept, "%s; ", text_at(variant, "/label"));
    }
    assert_string_equal(kept->str, "BLOCK=4096 num_warps=16; BLOCK=4096 num_warps=16; BLOCK=256 num_warps=4; ");
}

/* Its kernels ran 28 times by themselves, and then 50 times in a graph. */
TEST(a_graph_with_block_clusters_is_diagnosed_from_the_launches_before_its_capture) {
    json_object *report = shell_json("kerntap report " FIXTURES "/graph.ktap --steps all --format json");
    json_object *product = named_in(report, "/kernels", "nvjet");
    assert_int_equal(number_at(product, "/launches"), 78);
    assert_near(number_at(product, "/metrics/flop_tensor/value"), 2.0 * 4096 * 4096 * 4096, 0.01);
    assert_string_equal(text_at(product, "/diagnoses/0/kind"), "near-roof");
    assert_string_equal(text_at(named_in(report, "/kernels", "gather_rows"), "/diagnoses/0/kind"), "uncoalesced-load");
}

TEST(a_recording_of_the_first_release_gets_the_diagnoses_that_its_counters_allow) {
    json_object *report = shell_json("kerntap report %s --format json", shared_path("data/runs/transposes-full.ktap"));
    assert_string_equal(text_at(named_in(report, "/kernels", "tr_naive"), "/diagnoses/0/kind"), "uncoalesced-store");
    assert_string_equal(text_at(named_in(report, "/kernels", "tr_tile<0>"), "/diagnoses/0/kind"), "bank-conflict");
    assert_string_equal(text_at(named_in(report, "/kernels", "tr_tile<1>"), "/diagnoses/0/kind"), "near-roof");
}
