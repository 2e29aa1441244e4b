/* Steps as users see them: in the summary, the views, JSON, the exports and `diff`. tests/analysis/steps has the rest.
 */
#include "support/harness.h"
#include "support/synthetic.h"

#define US NS_PER_US
#define MS NS_PER_MS
#define JSON "kerntap report run --format json "
#define GPT "$SOURCE_DIR/tests/fixtures/gpt.ktap"

struct program {
    unsigned step_count;
    uint64_t input_ns, gemm_ns;
    unsigned stall_every; /* steps, of which one waits ten times as long for its input */
    unsigned extra_norms; /* launches in each step */
};

static void launch(struct synthetic *gpu, uint64_t shape, uint64_t duration_ns, uint64_t call_ns) {
    synthetic_launch_row(
        gpu, (struct launch_row){
                 .duration_ns = duration_ns, .shape = shape, .call_ns = call_ns, .thread = 1, .size_bytes = 4096});
}

/* A tuner's trial of 2 s, then steps: a wait for input, its copy, gemm, two norms, adam, and in every tenth a check. */
static void write_run(const char *folder, struct program program) {
    shell_ok("rm -rf %s", folder);
    struct synthetic *gpu = synthetic_gpu(folder, (struct process_row){0}, NULL);
    const uint64_t trial = synthetic_kernel(gpu, "trial", 400), gemm = synthetic_kernel(gpu, "gemm", 400),
                   norm = synthetic_kernel(gpu, "norm", 400), adam = synthetic_kernel(gpu, "adam", 400),
                   check = synthetic_kernel(gpu, "check", 400),
                   copy = synthetic_shape(gpu, "memcpy HtoD", KIND_COPY, (struct shape_row){0});
    gpu->now_ns += NS_PER_S;
    launch(gpu, trial, 2 * NS_PER_S, gpu->now_ns);
    for (unsigned step = 1; step <= program.step_count; step++) {
        gpu->now_ns += program.input_ns * (program.stall_every && step % program.stall_every == 0 ? 10 : 1);
        const uint64_t call_ns = gpu->now_ns - 10 * US;
        launch(gpu, copy, 0, call_ns);
        launch(gpu, gemm, program.gemm_ns, call_ns + 1);
        launch(gpu, norm, 1 * MS, call_ns + 2);
        launch(gpu, norm, 1 * MS, call_ns + 3);
        for (unsigned i = 0; i < program.extra_norms; i++)
            launch(gpu, norm, 1 * MS, call_ns + 3);
        launch(gpu, adam, 2 * MS, call_ns + 4);
        if (step % 10 == 0)
            launch(gpu, check, 30 * MS, call_ns + 5);
    }
    synthetic_end(gpu);
}

static const struct program usual = {25, 10 * MS, 6 * MS, 0, 0};

TEST(a_table_has_the_steady_steps_and_says_what_it_leaves_out) {
    write_run("run", usual);
    const char *table = shell_ok("kerntap report run").out;
    assert_contains(table, "kerntap: Test GPU, 25 steps of 20.0 ms, GPU busy 50%, nothing lost\nLeft out: 3.0");
    assert_contains(table, "1 warm-up step, and 2 slow steps (2 × +30.0 ms");
    assert_contains(table, "% of the kernels' time; --steps all includes it.\n");
    assert_contains(table,
                    "A step is bound by its input.\n  10.0 ms  50%  GPU waits for input\n  10.0 ms  50%  kernels\n");
    assert_contains(table, " 20.0%  2.00 ms      2  1.00 ms");
    assert_lacks(table, "  trial\n");
    assert_contains(shell_ok("kerntap report run --steps ALL").out, "  trial\n");
    assert_contains(shell_ok("kerntap report run -k trial").out, "cover the whole run");
    assert_contains(shell("kerntap report run -k trial --steps 3").err, "-k matches no kernel in these steps.");
    assert_contains(shell("kerntap report run --steps 500").err, "there is no step 500: they are numbered from 1 to ");
    assert_contains(shell("kerntap report run -k trial --from 3.1s").err, "no kernel between --from and --to.");
}

TEST(json_covers_the_whole_run_unless_steps_are_chosen) {
    write_run("run", usual);
    json_object *result = shell_json(JSON);
    assert_int_equal(number_at(result, "/totals/launches"), 1 + 25 * 4 + 2);
    assert_int_equal(number_at(result, "/steps/count"), 25);
    assert_int_equal(number_at(result, "/steps/steady_count"), 22);
    assert_int_equal(number_at(result, "/steps/median_ns"), 20 * MS);
    assert_string_equal(text_at(result, "/steps/bound"), "input");
    assert_near(number_at(named_in(result, "/kernels", "norm"), "/per_step/launches"), 2, 1e-9);
    assert_int_equal(number_at(named_in(result, "/kernels", "norm"), "/per_step/total_ns"), 2 * MS);
    assert_null(json_at(named_in(result, "/kernels", "trial"), "/per_step"));

    result = shell_json(JSON "--steps steady");
    assert_int_equal(number_at(result, "/totals/launches"), 22 * 4);
    assert_near(number_at(result, "/totals/idle_ns"), 22 * 10e6, 1e-3);
    assert_int_equal(number_at(shell_json(JSON "--steps 10"), "/totals/launches"), 5);
    for (const char *const *span = (const char *[]){"23-25", "23..25", "23:99", "23-", "' 23 - 25'", NULL}; *span;
         span++)
        assert_int_equal(number_at(shell_json(JSON "--steps %s", *span), "/totals/launches"), 3 * 4);
}

TEST(each_step_is_listed_with_parts_that_add_up) {
    write_run("run", usual);
    json_object *result = shell_json(JSON "--by step");
    assert_int_equal(length_at(result, "/step_list"), 25);
    json_object *tenth = json_at(result, "/step_list/9");
    assert_string_equal(text_at(tenth, "/kind"), "slow");
    assert_contains(text_at(tenth, "/cause"), "check");
    assert_int_equal(number_at(tenth, "/kernels_ns") + number_at(tenth, "/input_ns"), number_at(tenth, "/duration_ns"));
    assert_contains(shell_ok("kerntap report run --by step --format csv --sort time --top 1").out, ",50000000,slow,");
    assert_string_equal(
        shell_ok("kerntap export run -o a.db && sqlite3 a.db \"SELECT count(*), sum(kind = 'slow') FROM steps\"").out,
        "25|2\n");
    assert_string_equal(
        shell_ok("kerntap export run --steps 3-4 -o a.db && sqlite3 a.db 'SELECT count(*) FROM launches'").out, "10\n");
    assert_contains(shell_ok("kerntap export run --format perfetto | strings").out, "slow step");
}

TEST(steps_that_do_not_exist_are_refused) {
    write_run("run", usual);
    static const char *const cases[][2] = {{"--steps 0", "counts from 1"},
                                           {"--steps 9-3", "ends before it begins"},
                                           {"--steps first", "give steady, all, a number"},
                                           {"--steps 26", "25"},
                                           {"--step-marker softmax", "softmax"},
                                           {"--by step -k gemm", "-k does not apply"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct outcome outcome = shell("kerntap report run %s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
    assert_string_equal(text_at(shell_json(JSON "--step-marker gemm"), "/steps/source"), "marker");
}

TEST(a_run_that_does_not_repeat_is_shown_whole) {
    write_run("run", (struct program){1, MS, MS, 0, 0});
    assert_contains(shell_ok("kerntap report run --steps steady").out,
                    "No steps: no pattern of launches looks like a step. This is the whole run.");
    assert_null(json_at(shell_json(JSON), "/steps"));
    assert_contains(shell("kerntap report run --steps 1").err, "has no steps to choose from");
}

TEST(no_table_floods_a_pipe_and_warnings_come_first) {
    for (const char *const *view =
             (const char *[]){"kernel", "site", "launch", "range", "stack", "idle", "function", "step", NULL};
         *view; view++)
        assert_between(atoi(shell_ok("kerntap report " GPT " --by %s | wc -l", *view).out), 5, 120);
    assert_contains(shell_ok("kerntap report " GPT " --by stack | head -3").out, "as addresses");
    assert_between(atoi(shell_ok("kerntap report " GPT " --by launch --top all | wc -l").out), 45437, 45447);
    assert_contains(shell_ok("kerntap report " GPT " | head -1").out,
                    "53 steps of 57.2 ms (57.1 to 61.8), GPU busy 95%");
}

TEST(a_recording_that_is_being_written_is_still_running) {
    const char *reports =
        shell_ok("kerntap record sh -c 'kerntap report --format json; kerntap diff kerntap.ktap kerntap.ktap'").out;
    assert_contains(reports, "\"running\": true");
    assert_contains(reports, "\"cut_short\": false");
    assert_contains(reports, "\"complete\": false");
    assert_contains(reports, "The run before is still running.");
    assert_false(number_at(shell_json("kerntap report --format json"), "/running"));
}

#define GATE "kerntap diff before after --fail-over 5%% "

TEST(the_gate_fails_on_a_slower_step_unless_it_is_on_kernels_alone) {
    write_run("before", usual);
    write_run("after", (struct program){25, 20 * MS, 6 * MS, 0, 0});
    const struct outcome outcome = shell(GATE);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out, "kerntap: a step 20.0 ms → 30.0 ms, +50.0%");
    assert_contains(outcome.out, "+10.0 ms  10.0 ms  20.0 ms  slower   GPU waits for input\n");
    json_object *result = shell_json(GATE "--format json || true");
    assert_string_equal(text_at(result, "/step/verdict"), "slower");
    assert_true(number_at(result, "/step/fails_gate"));
    assert_int_equal(number_at(result, "/step/after_ns"), 30 * MS);
    assert_contains(shell_ok(GATE "--gate kernels").out, "The gate at 5% on kernels passed.");
    shell_ok(GATE "-k gemm && kerntap diff after before --fail-over 5");
}

TEST(runs_of_different_lengths_compare_by_their_steps) {
    write_run("before", (struct program){9, 10 * MS, 6 * MS, 0, 0});
    write_run("after", (struct program){200, 10 * MS, 6 * MS, 0, 0});
    assert_contains(shell_ok(GATE).out, "Kernel time 10.0 ms → 10.0 ms a step");
    write_run("after", (struct program){200, 9 * MS, 7 * MS, 0, 0});
    assert_contains(shell(GATE).out, "+16.7% in gemm");
    shell_ok(GATE "--gate steps");
}

TEST(input_that_stalls_now_and_then_fails_the_gate_though_the_median_stays) {
    write_run("before", (struct program){99, 2 * MS, 6 * MS, 0, 0});
    write_run("after", (struct program){99, 2 * MS, 6 * MS, 4, 0});
    const struct outcome outcome = shell(GATE);
    assert_contains(outcome.out, "a step 12.0 ms → 12.0 ms");
    assert_int_equal(outcome.status, 1);
}

TEST(more_launches_in_chosen_steps_fail_the_gate_on_kernels) {
    struct program more = usual;
    more.extra_norms = 2;
    write_run("before", usual);
    write_run("after", more);
    for (const char *const *steps = (const char *[]){"3", "3-5", "steady", NULL}; *steps; steps++) {
        const struct outcome outcome =
            shell("kerntap diff before after --fail-over 5 --gate kernels --steps %s", *steps);
        assert_contains(outcome.out, "Kernel time 10.0 ms → 12.0 ms a step");
        assert_int_equal(outcome.status, 1);
    }
}

static void write_rank(const char *rank, uint64_t gemm_ns) {
    struct synthetic *gpu = synthetic_gpu("job", (struct process_row){.rank = rank, .pid = 100 + *rank}, NULL);
    const uint64_t gemm = synthetic_kernel(gpu, "gemm", 400), adam = synthetic_kernel(gpu, "adam", 400);
    for (unsigned step = 0; step < 20; step++) {
        gpu->now_ns += 20 * MS - gemm_ns;
        launch(gpu, gemm, gemm_ns, gpu->now_ns - 10 * US);
        launch(gpu, adam, 1 * MS, gpu->now_ns - gemm_ns);
    }
    synthetic_end(gpu);
}

TEST(a_job_says_whose_steps_are_timed_and_each_process_has_its_own) {
    write_rank("0", 2 * MS);
    write_rank("1", 6 * MS);
    const char *table = shell_ok("kerntap report job").out;
    assert_contains(table, "Steps are timed in rank 0; rows are means over 2 processes.\n");
    assert_contains(table, " 80.0%  4.00 ms      1 ");
    table = shell_ok("kerntap report job --by process --steps steady").out;
    assert_contains(table, "Steps are timed in rank 0.\n");
    assert_contains(table, " 70.0%  7.00 ms      2 ");
    assert_contains(table, " 30.0%  3.00 ms      2 ");
}

TEST(measured_launches_do_not_flood_a_pipe) {
#define EXACT "kerntap report $SOURCE_DIR/tests/fixtures/gpt-exact.ktap --by launch"
    assert_between(atoi(shell_ok(EXACT " | wc -l").out), 60, 120);
    assert_between(atoi(shell_ok(EXACT " --sort time | wc -l").out), 40, 120);
    assert_between(atoi(shell_ok(EXACT " --top 40 | wc -l").out), 200, 500);
}

TEST(diff_says_what_its_gate_did_not_see) {
    write_run("before", (struct program){9, 10 * MS, 6 * MS, 0, 0});
    write_run("after", (struct program){205, 10 * MS, 6 * MS, 0, 0}); /* 20 of them have a check of 30 ms */
    assert_contains(shell_ok(GATE).out, "Slow steps add 2.93 ms more to the mean step than before");
    assert_lacks(shell_ok("kerntap diff after before && kerntap diff after after").out, "Slow steps");
    write_run("after", (struct program){1, 10 * MS, 6 * MS, 0, 0});
    assert_contains(shell(GATE).out, "The gate at 5% on kernels ");
}
