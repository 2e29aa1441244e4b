/* --delay, --duration, --duty and --capture-range, and the origins of graph nodes. */
#include "simulated.h"

#define TRACE RECORD "--counters off "

/* tests/guest/test_schedule.c checks the times themselves. */
TEST(the_delay_opens_a_window_and_the_duration_closes_it) {
    json_object *report = whole(run(TRACE "--delay 0.4 gpu context 0 await-clock run inside")).report;
    assert_text(launches(report), "inside=1");
    assert_int_equal(number_at(report, "/windows/count"), 1);
    assert_true(strtod(query("SELECT min(start_ns) FROM launches"), NULL) >= 0.4e9);
    assert_text(launches(whole(run(TRACE "--duration 1h gpu run inside")).report), "inside=1");
    assert_text(launches(whole(run(TRACE "--delay 0.1 --duration 300ms gpu context 0 await-clock run late")).report),
                "");
}

/* It runs for three whole periods. */
TEST(duty_traces_its_share_and_scales_the_totals) {
    const struct result result = whole(run(RECORD "--duty 40%% gpu for-ms 2375 { repeat 8 { run first:8:600 } sync }"));
    assert_between(number_at(result.report, "/windows/share"), 0.3, 0.5);
    assert_near(number_at(result.report, "/kernels/0/estimated_launches"), strtod(result.out + strlen("ran"), NULL),
                0.3);
    assert_near(value(result.report, "first", "dram_read_bytes"), 8 * SIM_BLOCK_READ_BYTES, 0.05);
    assert_contains(result.err, "estimates");
}

TEST(the_profiler_api_opens_and_closes_windows) {
    json_object *report = whole(run(TRACE "--capture-range cudaprofilerapi gpu repeat 3 { run outside copy start start "
                                          "run inside:1:2000 stop run outside stop }"))
                              .report;
    assert_text(launches(report), "inside=3");
    assert_int_equal(number_at(report, "/totals/copies"), 0);
    assert_int_equal(number_at(report, "/windows/count"), 3);
    assert_text(launches(whole(run(TRACE "gpu run first start run first stop run first")).report), "first=3");
}

TEST(a_named_range_is_a_window) {
    assert_text(launches(whole(run(TRACE "--capture-range step gpu run outside repeat 2 { push step push inner "
                                         "run inside pop run inside pop push other run outside pop }"))
                             .report),
                "inside=4");
    assert_text(launches(whole(run(TRACE "--capture-range step gpu push step run inside pop run outside")).report),
                "inside=1");
}

TEST(a_window_that_never_opens_is_explained) {
    assert_contains(run(TRACE "--capture-range cudaProfilerApi gpu run first").err, "never called cudaProfilerStart");
    assert_null(strstr(run(TRACE "--capture-range cudaProfilerApi gpu init").err, "never called"));
    assert_contains(run(TRACE "--capture-range step gpu push other run first pop").err, "no range 'step' opened");
    assert_contains(run(TRACE "--delay 1h gpu run first").err, "no window of --delay");
}

TEST(a_graph_keeps_its_times_when_it_also_runs_outside_the_windows) {
    json_object *report = whole(run(TRACE "--capture-range cudaProfilerApi gpu capture { run node:1:20 } instantiate "
                                          "repeat 100 { start graph graph stop graph } sync"))
                              .report;
    assert_text(launches(report), "node=200");
    assert_int_equal(number_at(report, "/kernels/0/max_ns"), 20000);
}

#define THREE_RANGES "capture { push one run a pop push two run b pop run c } "

TEST(a_kernel_that_no_call_launched_counts_when_it_ran_in_a_window) {
    json_object *report =
        whole(run(TRACE "--capture-range cuda gpu context 0 capture { run node } condition instantiate "
                        "repeat 2 { start graph sync sleep-ms 5 stop graph sync sleep-ms 5 }"))
            .report;
    assert_text(launches(report), "node=2");
    assert_int_equal(number_at(report, "/windows/count"), 2);
}

TEST(a_node_keeps_the_range_of_its_capture) {
    whole(run(TRACE "gpu " THREE_RANGES "clone clone instantiate push replay repeat 100 { graph } pop"));
    assert_text(launches_by_range(), "one=100 replay=100 two=100");
    whole(run(TRACE "gpu " THREE_RANGES "nest instantiate push replay graph pop"));
    assert_text(launches_by_range(), "one=1 replay=1 two=1");
}

TEST(an_update_changes_the_ranges_of_later_launches_only) {
    whole(run(TRACE "gpu capture { push old run a pop } instantiate repeat 3 { graph } "
                    "capture { push new run a pop } update repeat 5 { graph } capture { run a } update "
                    "push plain graph pop instantiate"));
    assert_text(launches_by_range(), "new=5 old=3 plain=1");
}

TEST(a_node_keeps_the_stack_of_its_capture) {
    whole(run(TRACE "--launch-stacks gpu capture { run node } instantiate graph"));
    assert_contains(shell_ok("kerntap report --by stack --format json").out, "capture");
}

/* A graph is forgotten a second after its last records came in, which is within nine turns. */
#define CHURN "repeat 20000 { " THREE_RANGES "clone instantiate graph update } await-turns 9 heap "

TEST(memory_stays_flat_while_graphs_come_and_go) {
    skip_under_sanitizer(); /* which has a heap of its own */
    const struct result result = whole(run(TRACE "gpu " CHURN CHURN));
    assert_text(launches(result.report), "a=40000 b=40000 c=40000");
    assert_contains(launches_by_range(), "one=40000 two=40000");
    const char *second = g_strrstr(result.out, "heap");
    /* Had they been kept, the 80,000 versions of each round would take 10 MB. */
    assert_true(strtod(second + strlen("heap"), NULL) < strtod(result.out + strlen("heap"), NULL) + 3e6);
}
