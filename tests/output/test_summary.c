/* The summary of `record`, for real recordings. tests/cuda/test_summary.c runs the command itself. */
#include "output/report.h"
#include "support/harness.h"
#include "support/synthetic.h"

#define REFUSAL "The CPU was not sampled: Operation not permitted."
#define REMEDY                                                                                                         \
    "A security policy forbids perf_event_open, even at kernel.perf_event_paranoid=2. Start a container with "         \
    "`--cap-add PERFMON`. `--cpu off` hides this."

/* As if the fixture had been recorded without perf events, on a screen of 80 columns. */
static const char *summary_of(const char *fixture, const char *height) {
    shell_ok("rm -rf refused");
    struct synthetic *recorder = synthetic_open("refused", (struct process_row){.role = "record"});
    SYNTHETIC_ADD(recorder, notice, recorder->now_ns, REFUSAL " " REMEDY);
    synthetic_end(recorder);
    g_setenv("COLUMNS", "80", true);
    g_setenv("LINES", height, true);
    g_autofree char *path = g_strdup_printf(SOURCE_DIR "/tests/fixtures/%s.ktap", fixture);
    OWNED(recording) recording = recording_open((const char *[]){path, "refused", NULL}, NULL);
    assert_non_null(recording);
    FILE *stream = fopen("summary", "w");
    const struct report_request request = {.view = "kernel", .top = 10, .saved_as = "kerntap.ktap"};
    assert_true(
        report_write(recording, (struct session_request){.range = ALL_TIME}, request, &table_format, stream, NULL));
    fclose(stream);
    return shell_ok("cat summary").out;
}

static long count_rows(const char *text) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    long count = 0;
    for (char **line = lines; line[0] && line[1]; line++)
        count += 1 + (MAX(g_utf8_strlen(*line, -1), 1) - 1) / 80;
    return count;
}

TEST(a_long_warning_does_not_push_it_off_the_screen) {
    static const char *const fixtures[] = {"manual/late", "diagnoses/planted", "memory/leak"};
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        const char *summary = summary_of(fixtures[i], "24");
        if (count_rows(summary) >= 24)
            fail_msg("the summary fills %ld rows:\n%s", count_rows(summary), summary);
        assert_contains(summary, REFUSAL " …\n");
        assert_contains(summary, "- Up to ");
    }
}

TEST(warnings_stay_whole_where_cutting_them_would_not_help) {
    assert_contains(summary_of("memory/leak", "40"), REMEDY);
    assert_contains(summary_of("memory/leak", "8"), REMEDY);
}
