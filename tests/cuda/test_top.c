/* Other tests that count exactly make `top` give way, so these wait for what they expect. */
#include "simulated.h"

/* `top.jsonl` fills until `stop`. `shows TEXT` waits for a new line with that text. */
#define TOP                                                                                                            \
    "set -e; kerntap top --format json --interval 100ms >top.jsonl & top=$!; trap 'kill $top $load' EXIT; "            \
    "shows() { wait-until \"tail -n +$(($(wc -l <top.jsonl) + 1)) top.jsonl | grep -qE '$1'\"; }; touch top.jsonl; "   \
    "sampling() { shows 'sampling\",\"sampled_ns\":[1-9]'; }; "                                                        \
    "stop() { kill $top; wait $top; trap - EXIT; }; sampling; "

static json_object *lines_of_top(void) {
    return shell_json("echo [; sed '$!s/$/,/' top.jsonl; echo ]");
}

static double total(json_object *lines, unsigned gpu, const char *key) {
    double sum = 0;
    for (size_t i = 0; i < json_object_array_length(lines); i++) {
        g_autofree char *pointer = g_strdup_printf("/%zu/gpus/%u", i, gpu);
        json_object *reading = json_at(lines, pointer);
        sum += json_object_get_double(json_at(reading, key)) * number_at(reading, "/sampled_ns") / 1e9;
    }
    return sum;
}

TEST(the_refreshes_add_up_to_what_the_kernels_did) {
    shell_ok("export SIM_GPUS=2; both='\"sampled_ns\":[1-9].*\"sampled_ns\":[1-9]'; until (" TOP "shows \"$both\"; "
             "gpu context 1 repeat 10 { run first:100:20000 } sync; sampling; sampling; sampling; stop; "
             "! sed \"1,/$both/d\" top.jsonl | grep -q 'giving way'); do test $((++tries)) -lt 20 || exit 1; done");
    json_object *lines = lines_of_top();
    assert_near(total(lines, 1, "/sm_active_share"), 0.2, 0.01);
    assert_near(total(lines, 1, "/dram_bytes_per_s"), 1000.0 * (SIM_BLOCK_READ_BYTES + 1024), 0.01);
    assert_true(total(lines, 0, "/sm_active_share") == 0 && total(lines, 1, "/tensor_share") == 0);
    json_object *gpu =
        json_at(shell_json("grep '\"sampled_ns\":[1-9].*\"sampled_ns\":[1-9]' top.jsonl | tail -n 1"), "/gpus/1");
    assert_near(number_at(gpu, "/clock_hz"), 1.5e9, 1e-6);
    assert_true(number_at(gpu, "/memory_used_bytes") == 3.0 * (1 << 30) && number_at(gpu, "/busy_share") == 0.37);
    assert_nothing_runs();
}

TEST(it_gives_way_to_recordings_even_when_stopped_and_comes_back) {
    shell_ok(TOP
             "kill -STOP $top; " RECORD "gpu repeat 20 { run first:4:2000 } sync; kill -CONT $top; " RECORD
             "-o exact.ktap --counters exact gpu run first shell 'until test -e go; do sleep 0.05; done' & load=$!; "
             "wait-until 'ls exact.ktap/*cuda*'; shows 'giving way'; touch go; wait $load; sampling; stop");
    json_object *report = shell_json("kerntap report --format json");
    assert_lacks(remarks(report), "not sampled");
    assert_near(value(report, "first", "dram_read_bytes"), 4 * SIM_BLOCK_READ_BYTES, 0.1);
}

TEST(it_waits_for_a_recording_that_was_there_first) {
    const char *text =
        shell_ok(RECORD "gpu run first shell 'touch ready; until test -e go; do sleep 0.05; done' & "
                        "wait-until 'test -e ready'; kerntap top -n 2 --interval 100ms 2>&1; touch go; wait")
            .out;
    assert_contains(text, "kerntap: No counters on GPU 0: a recording has them");
    assert_contains(text, "37%       -       -       -        -         -  1410      3.0/80\n");
}

TEST(lines_have_one_heading_and_a_word_for_each_figure) {
    assert_text(shell_ok("SIM_GPUS=3 CUDA_VISIBLE_DEVICES=0,2 kerntap top -n 2 --interval 0.1 | awk '{ printf "
                         "\"%%s:%%d \", $2, NF }'")
                    .out,
                "GPU:10 0:10 2:10 0:10 2:10 ");
    shell_ok("set -o pipefail; kerntap top --interval 100ms | head -n 1");
    assert_nothing_runs();
}

TEST(a_terminal_is_drawn_again) {
    if (!can_check("a terminal", shell("script -qec true /dev/null").status == 0))
        return;
    const char *text = shell_ok("TERM=xterm COLUMNS=120 script -qec 'kerntap top -n 2 --interval 100ms' /dev/null").out;
    assert_contains(strstr(text, "\033[J") ?: "", "\033[H");
    assert_contains(text, "3.0/80  Simulated GPU 0");
}

TEST(without_counters_it_says_why_and_shows_the_rest) {
    json_object *result = shell_json(
        "SIM_GPUS=2 SIM_OBSTACLE=vgpu kerntap top --format json --interval 100ms | grep -m 1 'failed.*failed'");
    assert_contains(text_at(result, "/warnings/0"), "No counters on GPU 0, 1: ");
    assert_null(json_at(result, "/gpus/0/sm_active_share"));
    assert_true(number_at(result, "/gpus/0/clock_hz") == 1410e6);
}

TEST(bad_input_is_refused) {
    static const char *const cases[][2] = {{"kerntap top 4711", "named with -p"},
                                           {"kerntap top --interval 1ms", "from 100ms"},
                                           {"kerntap top -n 0", "at least 1"},
                                           {"kerntap top -p 2147483647", "there is no process"},
                                           {"kerntap top --interval 100ms >/dev/full", "No space left"},
                                           {"SIM_GPUS=0 kerntap top", "needs an NVIDIA GPU"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("%s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
}

#define JOB                                                                                                            \
    "mkdir tmp; export TMPDIR=$PWD/tmp; set -e; trap 'touch stop' EXIT; gpu context 0 shell 'touch ready' until-file " \
    "stop "                                                                                                            \
    "{ run first:4:3000 run second:2:1000 sync sleep-ms 2 } >/dev/null & job=$!; wait-until 'test -e ready'; "

TEST(a_program_is_followed_in_windows_that_leave_no_files) {
    need_entering();
    json_object *result =
        shell_json(JOB "kerntap top -p $job --format json --interval 100ms | grep -m 1 median_ns; rmdir tmp");
    assert_between(number_at(result, "/window/steps/median_ns"), 6e6, 1e9);
    assert_text(text_at(result, "/window/kernels/0/name"), "first");
    assert_near(number_at(result, "/window/kernels/0/per_step/total_ns"), 3e6, 0.01);
    assert_near(number_at(result, "/window/kernels/1/time_share"), 0.25, 0.01);
}

TEST(a_program_with_a_persistent_kernel_is_not_entered) {
    const struct outcome outcome =
        shell("kerntap standby gpu run hung shell 'touch ready' until-file stop { sleep-ms 5 } watch _exit 0 & "
              "wait-until 'test -e ready'; kerntap top -p $! -n 1; status=$?; touch stop; wait; exit $status");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "a kernel has been running on GPU 0");
    assert_text(outcome.out, "bare\n");
}

TEST(a_window_gives_way_to_a_visit_and_top_ends_with_the_program) {
    need_entering();
    const struct outcome outcome =
        shell_ok(JOB "kerntap top -p $job --interval 100ms & wait-until 'ls tmp/*/window.ktap/*cuda*'; " RECORD
                     "--counters off --duration 0.1 -p $job; touch stop; wait $!; rmdir tmp");
    assert_contains(outcome.err, "the program has ended");
    assert_contains(launches(shell_json("kerntap report --format json")), "first=");
}
