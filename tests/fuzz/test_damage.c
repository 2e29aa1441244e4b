/* Cut and bit-flipped recordings, given to the real command. */
#include "fuzz/capped.h"
#include "fuzz/journal_mutator.h"
#include "fuzz/sample_recording.h"
#include "output/report.h"
#include "recording/seal.h"

enum damage {
    CUT,
    FLIPPED,
    FLIPPED_UNDER_GOOD_CHECKSUMS,
    DAMAGE_COUNT
};

static void save(const char *path, const void *data, size_t size) {
    remove(path);
    assert_true(g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void save_damaged(const char *path, const uint8_t *sound, size_t size, enum damage damage, GRand *random) {
    g_autofree uint8_t *bytes = g_memdup2(sound, size);
    for (int flips = damage == CUT ? 0 : g_rand_int_range(random, 1, 9); flips; flips--)
        bytes[g_rand_int(random) % size] ^= 1 << g_rand_int_range(random, 0, 8);
    if (damage == FLIPPED_UNDER_GOOD_CHECKSUMS)
        journals_repair(bytes, size);
    save(path, bytes, damage == CUT ? g_rand_int(random) % size : size);
}

static char *choose_command(const char *folder, GRand *random) {
    g_autofree const char **views = report_view_names(), **formats = report_format_names();
    const char *const others[] = {"code",
                                  "annotate",
                                  "diff plain",
                                  "export -o out.pftrace",
                                  "export -o out.db",
                                  "export --format folded",
                                  "export --format pprof -o out.pb"};
    const char *view = views[g_rand_int(random) % g_strv_length((char **)views)];
    const char *format = formats[g_rand_int(random) % g_strv_length((char **)formats)];
    const unsigned other = g_rand_int(random) % (3 * G_N_ELEMENTS(others));
    return other < G_N_ELEMENTS(others) ? g_strdup_printf("%s %s", others[other], folder)
                                        : g_strdup_printf("report %s --by %s --format %s", folder, view, format);
}

TEST(a_thousand_damaged_recordings_give_no_crash_or_hang) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_setenv("ROCM_PATH", "/nowhere", true); /* loading a disassembler would take most of the time */
    sample_recording_create("plain");
    sample_recording_create("sealed");
    g_autoptr(GPtrArray) paths = recording_list_files("sealed", NULL);
    POINTERS_FOREACH(paths, const char, path)
        assert_true(seal_file(path, NULL));
    unsigned read_count = 0;
    for (unsigned round = 0; round < 1000; round++) {
        const char *folder = round % 2 ? "sealed" : "plain";
        const enum sample_file file =
            round % 5 < 3 ? SAMPLE_COLLECTOR : 1 + g_rand_int(random) % (SAMPLE_FILE_COUNT - 1);
        g_autofree char *path = sample_file_path(folder, file), *command = choose_command(folder, random), *sound;
        size_t size;
        assert_true(g_file_get_contents(path, &sound, &size, NULL));
        save_damaged(path, (const uint8_t *)sound, size, round % DAMAGE_COUNT, random);
        const struct outcome outcome = run_capped(1024, command);
        if (outcome.status != 0 && (outcome.status != 2 || !strstr(outcome.err, "kerntap: ")))
            fail_msg("round %u: `kerntap %s` exited with %d: %s", round, command, outcome.status, outcome.err);
        read_count += outcome.status == 0;
        save(path, sound, size);
    }
    assert_true(read_count > 800);
}

TEST(a_cut_or_flipped_file_is_never_called_complete) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    sample_recording_create("kerntap.ktap");
    g_autofree char *path = sample_file_path("kerntap.ktap", SAMPLE_COLLECTOR), *sound;
    size_t size;
    assert_true(g_file_get_contents(path, &sound, &size, NULL));
    remove(keep(sample_file_path("kerntap.ktap", SAMPLE_RECORD), g_free)); /* which holds a loss */
    json_object *whole = shell_json("kerntap report --format json");
    assert_string_equal(text_at(whole, "/complete"), "true");
    for (unsigned round = 0; round < 100; round++) {
        save_damaged(path, (const uint8_t *)sound, size, round % 2 ? CUT : FLIPPED, random);
        json_object *result = shell_json("kerntap report --format json");
        /* Damage in a table that this report does not read changes nothing. */
        if (round % 2 || !json_object_equal(json_at(result, "/kernels"), json_at(whole, "/kernels")))
            assert_string_equal(text_at(result, "/complete"), "false");
    }
}

TEST(a_count_of_ranks_means_nothing_without_a_rank) {
    struct buffer sound = {0}, bytes = {0};
    sample_file_append(&sound, SAMPLE_COLLECTOR);
    journal_header_append(&bytes);
    rows_append(&bytes, &process_table, &(struct process_row){.role = "cuda", .rank_count = 2}, 1);
    buffer_append(&bytes, sound.data + JOURNAL_HEADER_BYTES, sound.size - JOURNAL_HEADER_BYTES);
    save("a.ktj", keep(bytes.data, free), bytes.size);
    buffer_free(&sound);
    json_object *result = shell_json("kerntap report a.ktj --format json");
    assert_int_equal(length_at(result, "/kernels"), 2);
    assert_null(json_at(result, "/job"));
}
