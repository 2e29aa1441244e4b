/* What people type: slips, habits from other tools, and odd places for the output. */
#include "support/harness.h"

static void copy_recording(void) {
    shell_ok("cp -r $SOURCE_DIR/tests/fixtures/known-counts-pc.ktap kerntap.ktap");
}

static const char *const writers[] = {"report", "annotate", "code", "diff kerntap.ktap kerntap.ktap"};

TEST(no_command_writes_over_a_recording) {
    copy_recording();
    shell_ok("ln -s kerntap.ktap/*-cuda.ktj link");
    const char *const targets[] = {"kerntap.ktap/*-cuda.ktj", "kerntap.ktap/objects/*",
                                   "kerntap.ktap/kerntap-recording", "link"};
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(targets); j++) {
            const struct outcome outcome = shell("kerntap %s -o %s", writers[i], targets[j]);
            assert_int_equal(outcome.status, 2);
            assert_contains(outcome.err, "part of a recording");
        }
    }
    shell_ok("diff -r $SOURCE_DIR/tests/fixtures/known-counts-pc.ktap kerntap.ktap");
    assert_contains(shell("kerntap report -o ''").err, "-o needs a name");
}
