/* `record -p` and `standby`, and CUPTI's shutdown between windows. tests/attach has the moments of entering. */
#include "simulated.h"

#define TRACE RECORD "--counters off "
#define VISIT TRACE "--duration 0.2 -p $job "
#define STEP "push step run first:4:200 run second:2:100 sync pop sleep-ms 1"

/* Runs the visits while a job runs the block again and again, and then lets the job end. The job's words follow. */
static char *with_job(const char *launcher, const char *start, const char *block, const char *visits) {
    return g_strdup_printf(
        "rm -f ready stop; %s gpu context 0 %s shell 'touch ready' until-file stop { %s } %s & job=$!; "
        "wait-until 'test -e ready'; %s; status=$?; touch stop; wait $job && exit $status",
        launcher, start, block, "watch", visits);
}

static struct result visit(const char *launcher, const char *start, const char *block, const char *visits) {
    g_autofree char *command = with_job(launcher, start, block, visits);
    return run("%s", command);
}

static const char *refusal(const char *launcher, const char *start, const char *visits) {
    g_autofree char *command = with_job(launcher, start, STEP, visits);
    const struct outcome outcome = shell("%s", command);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.out, "ran ");
    return outcome.err;
}

TEST(a_running_program_is_recorded_and_left_bare) {
    need_entering();
    const struct result result = whole(visit("", "", STEP, "kerntap record --duration 0.5 -p $job"));
    assert_contains(result.out, "bare\n");
    assert_contains(launches(result.report), "first=");
    assert_near(value(result.report, "first", "dram_read_bytes"), 4 * SIM_BLOCK_READ_BYTES, 0.05);
    assert_contains(result.err, "NVTX ranges are missing");
    assert_null(strstr(result.err, "not quite left"));
}

TEST(each_later_visit_is_whole_in_itself) {
    const struct result result = whole(visit("kerntap standby", "", STEP, VISIT "&& " VISIT "&& " VISIT));
    assert_contains(result.out, "bare\n");
    assert_text(query("SELECT DISTINCT name FROM kernels ORDER BY name"), "first second");
    assert_contains(launches_by_range(), "step=");
    assert_int_equal(number_at(result.report, "/windows/count"), 1);
    assert_text(query("SELECT count(*) - count(DISTINCT correlation) FROM launches"), "0");
    assert_null(strstr(result.err, "NVTX ranges are missing"));
}

TEST(a_visit_takes_launch_stacks_and_duty_and_the_next_one_forgets_them) {
    const struct result result =
        whole(visit("kerntap standby", "", STEP,
                    TRACE "-o first.ktap --launch-stacks --duty 90% --duration 0.5 -p $job && " VISIT));
    json_object *first = shell_json("kerntap report first.ktap --format json --by stack");
    assert_true(number_at(first, "/windows/duty"));
    assert_contains(json_object_to_json_string(first), "\"main\"");
    assert_false(number_at(result.report, "/windows/duty"));
    assert_lacks(shell("kerntap report --format json --by stack").out, "\"main\"");
}

TEST(standby_starts_nothing_and_writes_nothing) {
    const struct outcome outcome =
        shell_ok("mkdir empty && cd empty && kerntap standby gpu " STEP " watch && ls -A -I machine && "
                 "env $(kerntap standby --variables) gpu " STEP " watch && ls -A -I machine");
    assert_text(outcome.out, "bare\nran 2 kernels\nbare\nran 2 kernels\n");
    assert_text(outcome.err, "");
    assert_int_equal(shell("kerntap standby sh -c 'exit 7'").status, 7);
}

TEST(record_records_where_standby_is_set) {
    assert_text(launches(whole(run("kerntap standby " TRACE "gpu run first")).report), "first=1");
}

TEST(children_that_use_the_gpu_are_taken_in_and_forks_are_not) {
    need_entering();
    const struct result result = whole(
        run("rm -f stop; sh -c 'for name in one two; do gpu context 0 threads 1 { fork { until-file stop { "
            "sleep-ms 5 } _exit 0 } } "
            "shell \"touch $name\" until-file stop { run $name:1:100 sync sleep-ms 1 } join & done; wait' & job=$!; "
            "wait-until 'test -e one -a -e two'; " VISIT "; status=$?; touch stop; wait $job && exit $status"));
    assert_contains(result.err, "recording 2 processes");
    assert_contains(launches(result.report), "one=");
    assert_contains(launches(result.report), "two=");
}

TEST(a_signal_ends_the_visit_with_its_summary) {
    const struct result result =
        whole(visit("kerntap standby", "", STEP,
                    TRACE "-p $job 2>log & wait-until 'grep -q recording log'; sleep 0.1; kill -TERM $!; wait $!"));
    assert_contains(launches(result.report), "first=");
    assert_contains(result.out, "bare\n");
}

TEST(the_program_leaves_by_itself_when_record_is_killed) {
    const struct result result =
        run("kerntap standby gpu context 0 shell 'touch ready' until watched { " STEP " } until bare { " STEP
            " } & job=$!; "
            "wait-until 'test -e ready'; " TRACE "-p $job 2>log & wait-until 'grep -q recording log'; "
            "kill -KILL $!; wait $job");
    assert_contains(result.out, "ran ");
}

TEST(a_program_may_end_during_a_visit) {
    const struct result result =
        whole(run("kerntap standby gpu context 0 shell 'touch ready' until-file stop { "
                  "sleep-ms 5 } repeat 7 { run last } & job=$!; "
                  "wait-until 'test -e ready'; " TRACE "-p $job 2>log & wait-until 'grep -q recording log'; "
                  "touch stop; wait $job && wait $!"));
    assert_text(launches(result.report), "last=7");
}

TEST(a_program_that_closed_its_descriptors_is_entered_again) {
    need_entering();
    assert_contains(launches(whole(visit("kerntap standby", "close-from 3", STEP, VISIT)).report), "first=");
}

TEST(an_idle_program_is_left_at_its_next_launch) {
    const struct result result = visit("kerntap standby", "", "sleep-ms 5", VISIT);
    assert_contains(result.err, "has launched nothing since");
    assert_contains(result.out, "watched\n");
}

TEST(a_process_that_only_counted_the_gpus_is_not_waited_for) {
    need_entering();
    const struct result result =
        whole(run("rm -f stop; sh -c 'gpu context 0 shell \"touch one\" until-file stop { " STEP " } & "
                  "gpu init shell \"touch two\" until-file stop { sleep-ms 5 } & wait' & job=$!; "
                  "wait-until 'test -e one -a -e two'; " VISIT "; status=$?; touch stop; wait $job && exit $status"));
    assert_contains(result.err, "recording 2 processes");
    assert_null(strstr(result.err, "launched nothing"));
}

/* Its launches are refused, so no record waits behind the kernel, and only the driver can tell that it still runs. */
TEST(a_kernel_from_before_the_visit_keeps_cupti_in) {
    const struct result result = visit("kerntap standby", "run hung", "run refused:0 sleep-ms 1", VISIT);
    assert_contains(result.err, "a kernel is still running");
    assert_contains(result.out, "watched\n");
}

TEST(a_program_with_a_persistent_kernel_is_refused_and_not_traced) {
    g_autofree char *command =
        with_job("kerntap standby", "run hung", "run refused:0 sleep-ms 1", RECORD "--duration 0.2 -p $job 2>log");
    const struct outcome outcome = shell("%s", command);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.out, "bare\n");
    assert_text(outcome.err, "");
    assert_contains(shell("cat log").out, "a kernel has been running on GPU 0 for seconds");
    assert_int_not_equal(shell("test -e kerntap.ktap").status, 0);
}

TEST(start_anyway_does_not_wait_for_a_lull) {
    const char *visits = RECORD "--start-anyway --duration 0.2 -p $job";
    assert_contains(visit("kerntap standby", "run hung", "run refused:0 sleep-ms 1", visits).out, "watched\n");
}

TEST(an_old_cupti_stays_and_says_so) {
    const struct result result = visit("KERNTAP_CUPTI=$SIM/12.1 kerntap standby", "", STEP, VISIT);
    assert_contains(launches(result.report), "first=");
    assert_contains(result.err, "before 12.6 cannot be shut down");
}

/* Each kernel is still running when the next is launched. */
TEST(a_visit_is_whole_though_cupti_never_gives_its_buffer_back) {
    whole(visit("KERNTAP_CUPTI=$SIM/12.8 kerntap standby", "", "run first:1:22000 sleep-ms 20", VISIT));
}

TEST(a_visit_that_ends_between_its_windows_leaves_a_program_with_few_launches) {
    const char *visits = TRACE "--duty 8% --duration 2.5 -p $job";
    assert_contains(visit("kerntap standby", "", "run first sync sleep-ms 20", visits).out, "bare\n");
}

TEST(cupti_stays_when_asked_to) {
    const struct result result = whole(visit("kerntap standby", "", STEP, VISIT "--stay && " VISIT));
    assert_contains(result.err, "because --stay asked for that");
    assert_contains(result.out, "watched\n");
    assert_contains(launches(result.report), "first=");
}

TEST(refusals_name_their_cause) {
    need_entering();
    assert_contains(refusal("", "subscribe", VISIT), "another profiler");
    assert_contains(refusal(TRACE "-o other.ktap", "", VISIT), "was started by `kerntap record`");
    assert_contains(shell("sleep 60 & " TRACE "-p $!; kill $!").err, "no GPU is in use by");
    assert_contains(shell(TRACE "-p 2147483647").err, "there is no process 2147483647");
    assert_contains(shell(TRACE "-p python").err, "-p takes the id of a process");
    assert_contains(shell(TRACE "-p 1 2").err, "Put commas between pids");
    assert_contains(shell(RECORD "--counters exact -p 1").err, "does not work with -p");
    assert_int_not_equal(shell("test -e kerntap.ktap").status, 0);
}

/* Leaving between windows */

#define WINDOW "linked-start run inside sync linked-stop "
/* Before this many launches, a program may still be setting up. */
#define SET_UP "linked-start repeat 1000 { run first } linked-stop "
#define OUTSIDE "{ run outside sleep-ms 1 } "

TEST(a_program_runs_bare_after_its_duration) {
    const struct result result =
        whole(run(TRACE "--duration 0.3 gpu capture { run node } instantiate until bare { graph sync } graph"));
    assert_contains(result.out, "ran ");
}

TEST(a_program_runs_bare_between_capture_ranges) {
    const struct result calls =
        whole(run(TRACE "--capture-range cudaProfilerApi gpu context 0 " WINDOW "until bare " OUTSIDE WINDOW));
    assert_text(launches(calls.report), "inside=2");
    assert_text(query("SELECT count(DISTINCT correlation) FROM launches"), "2");
    const struct result ranges = whole(
        run(TRACE "--capture-range step gpu push step run inside pop until bare " OUTSIDE "push step run inside pop"));
    assert_text(launches(ranges.report), "inside=2");
}

/* The words after this run once CUPTI has left and a persistent kernel has begun. The kernel is another process's, so
 * that the file `stop` can end it. */
#define BESIDE_PERSISTENT_KERNEL                                                                                       \
    "gpu until-file left { sleep-ms 5 } run hung shell 'touch hung' until-file stop { sleep-ms 5 } _exit 0 & " RECORD  \
    "--capture-range cuda gpu context 0 " SET_UP "until bare " OUTSIDE                                                 \
    "shell 'touch left' until-file hung { sleep-ms 5 } "

TEST(windows_are_skipped_beside_a_persistent_kernel_and_come_again_after_it) {
    const struct result result =
        whole(run(BESIDE_PERSISTENT_KERNEL
                  "repeat 50 { linked-start run skipped linked-stop } watch shell 'touch stop' sleep-ms 3100 " WINDOW));
    assert_contains(result.out, "bare\n");
    assert_contains(result.err, "Windows were skipped: a kernel has been running on GPU 0");
    assert_text(launches(result.report), "first=1000 inside=1");
}

TEST(nothing_is_lost_when_a_program_ends_while_a_window_waits_for_a_persistent_kernel) {
    const struct result result = whole(run(BESIDE_PERSISTENT_KERNEL "threads 1 { linked-start } sleep-ms 1000; "
                                                                    "status=$?; touch stop; exit $status"));
    assert_null(strstr(result.err, "not traced from here on"));
    assert_text(launches(result.report), "first=1000");
}

/* A node that comes once without a call may have been launched just as CUPTI started. */
TEST(a_loop_keeps_cupti_in_only_for_later_windows) {
    const char *making = "capture { run node } condition instantiate";
    assert_contains(visit("kerntap standby", making, "graph sync sleep-ms 1", VISIT).out, "bare\n");
    whole(run(TRACE "--capture-range cuda gpu context 0 " SET_UP
                    "%s linked-start graph sync linked-stop until bare " OUTSIDE,
              making));
}

TEST(cupti_leaves_only_when_no_other_thread_is_in_its_code) {
    const struct result result = whole(run(
        "SIM_LINGER_MS=600 " TRACE "--duration 0.2 gpu context 0 threads 1 { name pt_autograd_0 sleep-ms 100 memset } "
        "until bare " OUTSIDE "join"));
    assert_null(strstr(result.err, "rule was broken"));
    assert_contains(result.out, "ran ");
}

/* The other thread is asleep nearly always, but could wake during the shutdown. */
TEST(cupti_stays_while_threads_take_turns_at_launching_unless_one_is_autograds) {
    const char *block = "run first sync sleep-ms 1", *helper = "until-file stop { sleep-ms 50 run second } }";
    g_autofree char *independent = g_strconcat("threads 1 { ", helper, NULL);
    g_autofree char *autograds = g_strconcat("threads 1 { name pt_autograd_0 ", helper, NULL);
    assert_contains(visit("kerntap standby", independent, block, VISIT).err, "several of its threads launch");
    assert_contains(visit("kerntap standby", autograds, block, VISIT).out, "bare\n");
}

/* A shutdown, or the next start, could harm each of these or lose its kernels. */
TEST(cupti_stays_while_leaving_would_harm_the_program) {
    static const char *const programs[] = {
        SET_UP "linked-start run inside linked-stop threads 1 { name pt_autograd_0 capture { run node sleep-ms 1700 } "
               "} for-ms 1600 " OUTSIDE "watch join",
        SET_UP "linked-start run inside sync linked-stop sleep-ms 1500 run hung for-ms 300 " OUTSIDE "watch _exit 0",
        "linked-start run inside linked-stop sleep-ms 1500 repeat 900 { run setting_up } for-ms 50 " OUTSIDE "watch",
        SET_UP "context 0 linked-start run inside linked-stop for-ms 1600 " OUTSIDE "watch",
        SET_UP
        "capture { run node } condition instantiate linked-start graph graph sync linked-stop for-ms 1600 " OUTSIDE
        "watch",
        SET_UP "start run inside stop for-ms 1600 " OUTSIDE "watch"};
    g_autoptr(GString) command = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        g_string_append_printf(command,
                               "SIM_MACHINE=machine%zu " TRACE "-o %zu.ktap --capture-range cuda gpu context 0 %s & ",
                               i, i, programs[i]);
    const struct outcome outcome = shell_ok("%s wait", command->str);
    assert_lacks(outcome.err, "rule was broken");
    assert_null(strstr(outcome.out, "bare"));
    assert_contains(outcome.out, "watched");
}
