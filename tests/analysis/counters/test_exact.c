/* How the values of a few measured launches extend to the others: when they are exact, estimated or missing. */
#include "support/harness.h"
#include "support/synthetic.h"

#define US NS_PER_US
#define JSON "kerntap report --format json"
#define READ "/metrics/dram_read_bytes"
#define FIXTURES "$SOURCE_DIR/tests/fixtures/"
#define MIB 1048576.0

static struct synthetic *begin_run(void) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){0}, NULL);
    synthetic_metric(gpu, "dram_read_bytes", 0);
    synthetic_metric(gpu, "dram_write_bytes", 0);
    return gpu;
}

/* The device's peak is 1e6 bytes a microsecond. */
static void measure(struct synthetic *gpu, uint64_t shape, uint64_t duration_us, double read_bytes) {
    SYNTHETIC_ADD(gpu, measurement, gpu->now_ns, gpu->correlation + 1, .method = MEASURED_EXACTLY,
                  .metrics = {(uint64_t[]){1, 2}, 2}, .values = {(double[]){read_bytes, 0}, 2});
    synthetic_launch_row(
        gpu, (struct launch_row){.duration_ns = duration_us * US, .shape = shape, .flags = LAUNCH_SERIALISED});
}

static void run(struct synthetic *gpu, uint64_t shape, uint64_t duration_us, unsigned count) {
    while (count--)
        synthetic_launch(gpu, shape, duration_us * US);
}

static json_object *gemm_in(const char *options) {
    return named_in(shell_json(JSON " %s", options), "/kernels", "gemm");
}

/* One site of a kernel "gemm", whose first launches are measured. */
static json_object *write_one_site(uint64_t measured_us, double read_bytes, uint64_t normal_us) {
    shell_ok("rm -rf kerntap.ktap");
    struct synthetic *gpu = begin_run();
    const uint64_t gemm = synthetic_kernel(gpu, "gemm", 132);
    measure(gpu, gemm, measured_us, read_bytes);
    measure(gpu, gemm, measured_us, read_bytes);
    run(gpu, gemm, normal_us, 500);
    synthetic_end(gpu);
    return gemm_in("");
}

TEST(a_sites_own_values_are_exact_when_its_launches_take_as_long) {
    json_object *gemm = write_one_site(110, 50e6, 100);
    assert_string_equal(text_at(gemm, READ "/method"), "exact");
    assert_int_equal(number_at(gemm, READ "/value"), 50e6);
    assert_null(json_at(gemm, READ "/low"));
}

TEST(long_measured_launches_say_nothing_of_short_ones) {
    json_object *gemm = write_one_site(1500, 750e6, 10);
    assert_null(json_at(gemm, READ));
    assert_contains(text_at(gemm, "/missing_metrics"), "dram_read_bytes");
    assert_string_equal(text_at(gemm, "/limit"), "unknown");
}

TEST(launches_that_may_only_have_waited_keep_the_count_with_a_wide_margin) {
    json_object *gemm = write_one_site(100, 50e6, 200);
    assert_string_equal(text_at(gemm, READ "/method"), "estimated");
    assert_near(number_at(gemm, READ "/value"), 50e6, 1e-9);
    assert_true(number_at(gemm, READ "/high") >= 100e6);
    assert_null(json_at(write_one_site(100, 50e6, 2000), READ));
}

TEST(a_share_that_cannot_be_shown_does_not_blame_sampling) {
    assert_null(json_at(write_one_site(100, 50e6, 200), "/share_of_peak/dram"));
    const char *table = shell_ok("kerntap report").out;
    assert_contains(table, "≈? too uncertain to estimate from other launches");
    assert_lacks(table, "sampling");

    assert_null(json_at(write_one_site(100, 150e6, 100), "/share_of_peak/dram"));
    table = shell_ok("kerntap report").out;
    assert_contains(table, "! measured above the GPU's peak");
    assert_lacks(table, "sampling");
}

/* A long and a short launch are measured. A second site, after "other", has only launches of `duration_us`. */
static json_object *write_unmeasured_site(double short_read_bytes, uint64_t short_us, uint64_t duration_us) {
    shell_ok("rm -rf kerntap.ktap");
    struct synthetic *gpu = begin_run();
    const uint64_t gemm = synthetic_kernel(gpu, "gemm", 132), other = synthetic_kernel(gpu, "other", 1);
    measure(gpu, gemm, 1500, 750e6);
    measure(gpu, gemm, short_us, short_read_bytes);
    for (int i = 0; i < 50; i++) {
        run(gpu, other, 1, 1);
        run(gpu, gemm, duration_us, 1);
    }
    synthetic_end(gpu);
    return gemm_in("--from 1.7ms");
}

TEST(a_value_is_borrowed_from_the_launches_that_took_as_long_and_is_marked) {
    json_object *gemm = write_unmeasured_site(50e6, 100, 100);
    assert_string_equal(text_at(gemm, READ "/method"), "estimated");
    assert_near(number_at(gemm, READ "/value"), 50e6, 1e-9);
    assert_near(number_at(gemm, READ "/low"), 47.5e6, 1e-9);
    assert_near(number_at(gemm, "/share_of_peak/dram/value"), 0.5, 1e-9);
    const char *table = shell_ok("kerntap report --from 1.7ms").out;
    assert_contains(table, "≈47.7 MiB");
    assert_contains(table, "≈ estimated from other launches");
    assert_null(json_at(write_unmeasured_site(50e6, 100, 400), READ));
}

TEST(a_borrowed_value_never_passes_the_peak) {
    assert_near(number_at(write_one_site(100, 95e6, 85), "/share_of_peak/dram/value"), 0.95, 1e-6);
    assert_near(number_at(write_unmeasured_site(95e6, 100, 85), "/share_of_peak/dram/value"), 0.95, 1e-6);
    assert_null(json_at(write_unmeasured_site(4e6, 5, 3), READ));
}

TEST(unmeasured_grids_are_estimated_only_while_they_hold_little_of_the_time) {
    struct synthetic *gpu = begin_run();
    const uint64_t large = synthetic_kernel(gpu, "gemm", 8000), small = synthetic_kernel(gpu, "gemm", 8);
    measure(gpu, large, 1000, 500e6);
    measure(gpu, large, 1000, 500e6);
    run(gpu, small, 10, 1000);
    synthetic_end(gpu);
    assert_null(json_at(gemm_in(""), READ));
    json_object *early = gemm_in("--to 2.175ms"); /* 18 small launches, which read at the rate of the large */
    assert_string_equal(text_at(early, READ "/method"), "estimated");
    assert_near(number_at(early, READ "/value"), 0.5e6 * 2180 / 20, 1e-6);
    assert_int_equal(number_at(early, READ "/covered_launches"), 2);
}

static double traffic_bytes(json_object *kernel) {
    return number_at(kernel, READ "/value") + number_at(kernel, "/metrics/dram_write_bytes/value");
}

TEST(an_excerpt_or_a_merger_of_a_real_run_agrees_with_the_whole) {
    json_object *whole = shell_json(JSON " " FIXTURES "gpt-exact.ktap");
    assert_lacks(text_at(whole, "/kernels"), "estimated");
    assert_near(traffic_bytes(named_in(whole, "/kernels", "256x128_64x4_1x2_h_bz_coopA_NNT")), 142 * MIB, 0.01);
    for (const char *const *rest = (const char *[]){"--from 16s", FIXTURES "gpt.ktap", NULL}; *rest; rest++) {
        json_object *result = shell_json(JSON " " FIXTURES "gpt-exact.ktap %s", *rest);
        for (size_t i = 0; i < 15; i++) {
            json_object *kernel = json_object_array_get_idx(json_at(result, "/kernels"), i);
            json_object *truth = named_in(whole, "/kernels", text_at(kernel, "/name"));
            assert_near(traffic_bytes(kernel), traffic_bytes(truth), 0.05);
            assert_near(number_at(kernel, "/share_of_peak/dram/value"), number_at(truth, "/share_of_peak/dram/value"),
                        0.05);
        }
        assert_string_equal(text_at(named_in(result, "/kernels", "256x128_64x4_1x2_h_bz_coopA_NNT"), READ "/method"),
                            "estimated");
    }
}
