/* The benchmarks' floor and dimmer, on the simulated GPU. */
#include "cuda/simulated.h"

#define UNDER_FLOOR "CUDA_INJECTION64_PATH=$BUILD_DIR/bench/libfloor.so gpu repeat 9 { run first copy } sync"

TEST(the_floor_counts_every_kernel_and_copy) {
    assert_string_equal(shell_ok(UNDER_FLOOR).err, "floor: 18 records\n");
}

TEST(a_floor_that_cannot_record_fails_the_benchmark) {
    const struct outcome outcome = shell("SIM_FAIL=cuptiActivityEnable:2 " UNDER_FLOOR);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) failed");
}

TEST(the_dimmer_passes_everything_on_until_it_is_set) {
    shell_ok(
        "KERNTAP_CUPTI=$BUILD_DIR/bench/libdimmer.so kerntap record --counters off gpu push step run first pop sync");
    assert_contains(shell_ok("kerntap report --by range").out, "step");
}
