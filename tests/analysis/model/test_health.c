/* An empty, partial or damaged profile never looks like success. */
#include "journal/loss.h"
#include "support/harness.h"
#include "support/synthetic.h"

#define JSON "kerntap report --format json"

static struct synthetic *begin_run(unsigned launch_count) {
    shell_ok("rm -rf kerntap.ktap");
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){.pid = 77}, NULL);
    const uint64_t shape = synthetic_kernel(gpu, "early", 100);
    for (unsigned i = 0; i < launch_count; i++)
        synthetic_launch(gpu, shape, 10000);
    synthetic_flush(gpu);
    return gpu;
}

static const char *report(void) {
    return shell_ok("kerntap report").out;
}

TEST(an_empty_profile_says_why) {
    synthetic_end(synthetic_open("kerntap.ktap", (struct process_row){.role = "record"}));
    assert_contains(report(), "No GPU kernel was recorded: the program did not start CUDA or ROCm");
    synthetic_end(begin_run(0));
    assert_contains(report(), "started the GPU's runtime, but launched none");
    assert_contains(shell_ok("kerntap report --format csv").err, "but launched none");
    assert_int_equal(length_at(shell_json(JSON), "/kernels"), 0);
    synthetic_kill(begin_run(0));
    assert_contains(report(), "none had finished when the run was cut short");
    synthetic_end(begin_run(5));
    assert_contains(shell_ok("kerntap report --from 1s").out, "none started between --from and --to");

    struct synthetic *gpu = begin_run(0);
    SYNTHETIC_ADD(gpu, window, gpu->now_ns, 0);
    synthetic_end(gpu);
    assert_contains(report(), "its window did not open");

    gpu = begin_run(0);
    SYNTHETIC_ADD(gpu, notice, gpu->now_ns, "Another subscriber holds CUPTI.");
    synthetic_end(gpu);
    assert_contains(report(), "but none was traced.\nkerntap: Another subscriber holds CUPTI.\n");
}

TEST(denied_counters_leave_the_times_and_one_line) {
    synthetic_end(begin_run(5));
    for (int i = 0; i < 2; i++) {
        struct synthetic *sampler = synthetic_open("kerntap.ktap", (struct process_row){.role = "sampler"});
        SYNTHETIC_ADD(sampler, notice, sampler->now_ns, "Counters are denied. Run as root.");
        synthetic_end(sampler);
    }
    json_object *result = shell_json(JSON);
    assert_string_equal(text_at(result, "/warnings"), "[ \"Counters are denied. Run as root.\" ]");
    assert_int_equal(number_at(result, "/kernels/0/total_ns"), 50000);
}

TEST(losses_add_up_by_cause) {
    struct synthetic *gpu = begin_run(5);
    SYNTHETIC_ADD(gpu, loss, "launches", 1000, "the buffers were full", LOSS_LAUNCHES);
    SYNTHETIC_ADD(gpu, loss, "launches", 234, "the buffers were full", LOSS_LAUNCHES);
    SYNTHETIC_ADD(gpu, loss, "counter samples", 0, "the sampler fell behind", LOSS_COUNTER_SAMPLES);
    synthetic_launch(gpu, 99, 1000);
    synthetic_end(gpu);
    assert_contains(report(), ", data lost\n");
    assert_contains(report(), "Lost 1,234 launches: the buffers were full.");
    assert_contains(report(), "Lost an unknown number of counter samples");
    json_object *result = shell_json(JSON);
    assert_false(number_at(result, "/complete"));
    assert_int_equal(number_at(result, "/losses/0/count"), 1234);
    assert_string_equal(text_at(result, "/losses/0/kind"), "launches");
    assert_contains(text_at(result, "/losses/2/cause"), "names their kernels is missing");
}

TEST(a_killed_run_keeps_its_kernels_and_names_the_hung_one) {
    struct synthetic *gpu = begin_run(5);
    const uint64_t spin = synthetic_kernel(gpu, "_Z4spinv", 1);
    SYNTHETIC_ADD(gpu, pending, gpu->now_ns, .stream = 3, .shape = 1, .count = 1);
    SYNTHETIC_ADD(gpu, pending, gpu->now_ns, .stream = 7, .shape = spin, .count = 4);
    SYNTHETIC_ADD(gpu, pending, gpu->now_ns + 1, .stream = 3);
    SYNTHETIC_ADD(gpu, clock, .time_ns = gpu->now_ns + 30 * NS_PER_S);
    synthetic_kill(gpu);
    assert_contains(report(), ", cut short\n");
    assert_contains(
        report(),
        "stream 7 had been waiting for 30.0 s, with 4 launches unfinished. If it hung, this is the kernel: spin()");
    json_object *result = shell_json(JSON);
    assert_int_equal(length_at(result, "/unfinished"), 1);
    assert_int_equal(number_at(result, "/kernels/0/launches"), 5);
}

TEST(an_unfinished_copy_or_memset_is_not_called_a_hung_kernel) {
    struct synthetic *gpu = begin_run(5);
    const uint64_t set = synthetic_shape(gpu, "memset", KIND_MEMSET, (struct shape_row){0}),
                   copy = synthetic_shape(gpu, "memcpy HtoD", KIND_COPY, (struct shape_row){0});
    for (uint64_t stream = 1; stream <= 8; stream++)
        SYNTHETIC_ADD(gpu, pending, gpu->now_ns, stream, .shape = stream % 2 ? set : copy, .count = 1);
    SYNTHETIC_ADD(gpu, pending, gpu->now_ns + 1, .stream = 9, .shape = 1, .count = 1);
    synthetic_kill(gpu);
    const char *text = report();
    assert_lacks(text, "this is the kernel: mem");
    assert_contains(text, "The oldest is a memset, which may only lack its times");
    assert_contains(text, "this is the kernel: early");
    json_object *result = shell_json(JSON);
    assert_int_equal(length_at(result, "/unfinished"), 1);
    assert_string_equal(text_at(result, "/unfinished/0/name"), "early");
}

TEST(zero_and_reversed_times_are_counted_and_left_out) {
    struct synthetic *gpu = begin_run(5);
    SYNTHETIC_ADD(gpu, launch, .start_ns = gpu->now_ns, .shape = 1, .flags = LAUNCH_BAD_TIME);
    SYNTHETIC_ADD(gpu, launch, .start_ns = gpu->now_ns, .duration_ns = -500, .shape = 1);
    SYNTHETIC_ADD(gpu, launch, .start_ns = 0, .duration_ns = 700, .shape = 1);
    synthetic_end(gpu);
    json_object *result = shell_json(JSON);
    assert_int_equal(number_at(result, "/kernels/0/launches"), 8);
    assert_int_equal(number_at(result, "/kernels/0/untimed_launches"), 3);
    assert_int_equal(number_at(result, "/kernels/0/min_ns"), 10000);
    assert_int_equal(number_at(result, "/totals/end_ns"), 50000);
    assert_contains(report(), "3 launches had zero or reversed timestamps");
}

TEST(foreign_and_newer_recordings_name_the_cause) {
    synthetic_end(begin_run(5));
    shell_ok("mkdir empty; echo 'some notes here' >notes.txt; : >nothing; cp -r kerntap.ktap newer; "
             "printf '\\7' | dd of=$(ls newer/*.ktj) bs=1 seek=8 conv=notrunc");
    static const char *const cases[][2] = {{"empty", "empty is not a kerntap recording"},
                                           {"notes.txt", "notes.txt is not a kerntap recording file"},
                                           {"nothing", "holds no data"},
                                           {"newer", "has format version 7, and this kerntap reads up to 1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("kerntap report %s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
}

TEST(all_before_a_torn_tail_is_shown) {
    struct synthetic *gpu = begin_run(5);
    synthetic_launch(gpu, 1, 10000);
    synthetic_kill(gpu);
    shell_ok("truncate -s -3 kerntap.ktap/*.ktj");
    assert_contains(report(), ", recording damaged\n");
    assert_contains(report(), "is cut off at byte");
    assert_int_equal(number_at(shell_json(JSON), "/kernels/0/launches"), 5);
}

TEST(the_summary_names_the_library_and_the_next_step) {
    struct synthetic *gpu = begin_run(5);
    SYNTHETIC_ADD(gpu, setting, "cupti_path", "/opt/libcupti.so.13");
    SYNTHETIC_ADD(gpu, setting, "cupti_version", "130001");
    for (char name[] = "ka"; name[1] <= 'l'; name[1]++)
        synthetic_launch(gpu, synthetic_kernel(gpu, name, 100), 1000);
    synthetic_end(gpu);
    const char *summary = shell_ok("kerntap record -o 'my run' sh -c 'cp kerntap.ktap/*.ktj \"$KERNTAP_OUTPUT\"'").err;
    assert_contains(summary, "kerntap: Test GPU, 17 kernels in 62.0 µs, GPU busy 100%, nothing lost\n");
    assert_contains(summary, "… 3 more");
    assert_contains(summary, "Traced with CUPTI 130001 from /opt/libcupti.so.13\n");
    assert_contains(summary, "Saved my run. Next: kerntap report 'my run'");
}

TEST(times_past_the_end_are_blamed_only_when_there_is_something_to_miss) {
    struct synthetic *cpu = synthetic_gpu("kerntap.ktap", (struct process_row){.role = "record"}, NULL);
    SYNTHETIC_ADD(cpu, cpu_sample, cpu->now_ns, 1000, 1, 1);
    synthetic_end(cpu);
    assert_contains(shell_ok("kerntap report --from 100s").out, "between --from and --to");
    assert_contains(shell_ok("kerntap record -f --cpu off true && kerntap report --from 100s").out,
                    "did not start CUDA");
}

/* No chunk has bounds that say when this process lived, so it seems to start after it ends. */
TEST(a_process_with_impossible_times_keeps_its_timed_launch) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){.start_ns = UINT64_MAX - 1}, NULL);
    const uint64_t shape = synthetic_kernel(gpu, "timed", 100), starts_ns[] = {0, SYNTHETIC_START_NS, UINT64_MAX - 1};
    for (size_t i = 0; i < G_N_ELEMENTS(starts_ns); i++)
        SYNTHETIC_ADD(gpu, launch, starts_ns[i], 1000, .shape = shape);
    synthetic_flush(gpu);
    synthetic_kill(gpu);
    json_object *result = shell_json(JSON);
    assert_int_equal(number_at(result, "/totals/untimed_launches"), 2);
    assert_int_equal(number_at(result, "/totals/busy_ns"), 1000);
}

TEST(launches_that_start_before_their_calls_show_that_the_clocks_disagree) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){0}, NULL);
    const uint64_t shape = synthetic_kernel(gpu, "gemm", 8);
    static const int64_t leads_ns[] = {-5000, 40000, 7000, 0, 900000};
    for (size_t i = 0; i < G_N_ELEMENTS(leads_ns); i++)
        synthetic_launch_row(gpu, (struct launch_row){.duration_ns = NS_PER_MS,
                                                      .shape = shape,
                                                      .call_ns = gpu->now_ns + leads_ns[i],
                                                      .flags = i == 4 ? LAUNCH_SERIALISED : 0});
    synthetic_end(gpu);
    assert_contains(text_at(shell_json("kerntap report --format json"), "/warnings"),
                    "2 launches seem to start up to 40.0 µs before being launched");
    assert_lacks(shell_ok("kerntap report --to 1ms").out, "before being launched");
}
