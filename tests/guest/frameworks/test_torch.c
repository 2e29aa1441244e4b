/* The real PyTorch, built for CPUs, and the real collector on the simulated driver. $TORCH_PYTHON chooses another
 * installation than the one in .deps. Importing PyTorch takes seconds, so each test does much in one process. */
#include "cuda/simulated.h"
#include "journal/schema.h"

#define HERE "$SOURCE_DIR/tests/guest/frameworks/"
#define LIST "$BUILD_DIR/tests/guest/frameworks/list_operators kerntap.ktap"

static void need_torch(void) {
    g_setenv("TORCH_PYTHON", SOURCE_DIR "/.deps/pytorch/bin/python", false);
    g_setenv("PYTHONDONTWRITEBYTECODE", "1", true);
    g_setenv("TORCHINDUCTOR_CACHE_DIR", "generated", true);
    g_setenv("OMP_NUM_THREADS", "1", true);
    if (!g_file_test(g_getenv("TORCH_PYTHON"), G_FILE_TEST_EXISTS))
        skip();
}

static struct result record(const char *options, const char *script) {
    need_torch();
    const struct result result =
        whole(run(RECORD "--counters off %s sh -c '$WITH_SANITIZER $TORCH_PYTHON " HERE "%s'", options, script));
    shell_ok(LIST " >list");
    return result;
}

/* The launches whose innermost operator begins with this text. Each line has the phase, the module, the user's line and
 * the flags, and no line is repeated. */
static const char *labels(const char *start) {
    return shell_ok(
               "awk -F'\\t' -v start='%s' '$1 == \"launch\" && index($6, start) == 1 { print $3, $4, $5, $8 }' list "
               "| sort -u",
               start)
        .out;
}

/* What `labels` gives for launches from the line of labels.py that ends with this comment. */
static const char *from_line(const char *phase_and_module, const char *comment, unsigned flags) {
    const char *number = shell_ok("grep -n '# %s$' " HERE "labels.py | cut -d: -f1 | tr -d '\\n'", comment).out;
    return keep(g_strdup_printf("%s labels.py:%s %u\n", phase_and_module, number, flags), g_free);
}

static long count_where(const char *condition) {
    return strtol(shell_ok("awk -F'\\t' '%s' list | wc -l", condition).out, NULL, 10);
}

static void check_phases_and_modules(const char *list) {
    assert_text(labels("aten::addmm(f32[11] "), from_line("forward layers.0.up:Linear", "up", 0));
    assert_text(labels("aten::sin(f32[3,12])"), from_line("forward layers.1:Block", "sine", 0));
    assert_contains(labels("aten::gelu(f32[3,11]"), "forward layers.0.(GELU):GELU labels.py");
    assert_contains(list, "aten::mm(f32[3,11] f32[11,8]/[1,11]) < aten::matmul(f32[3,11] f32[11,8]/[1,11]) < "
                          "aten::linear(f32[3,11] f32[8,11] _)\t");
    assert_text(labels("aten::_foreach_add_(f32*[12,850,"), from_line("optimizer -", "step", 0));

    /* The backward pass belongs to the forward operator, also where it adds up or stores a gradient. */
    assert_text(labels("aten::mm(f32[12,3]"), from_line("backward layers.1.up:Linear", "up", 0));
    assert_text(labels("aten::cos(f32[3,11])"), from_line("backward layers.0:Block", "sine", 0));
    assert_text(labels("aten::sum(f32[3,12]"), from_line("backward layers.1.up:Linear", "up", 0));
    assert_contains(labels("aten::add_(f32[12,8]"), from_line("backward layers.1.up:Linear", "up", 0));
    assert_text(labels("aten::sin(f32[3,8])"), from_line("backward -", "loss", 0));
    assert_text(labels("aten::mm(f32[22,2]"), from_line("backward 0:Linear", "handed over", 0));
    assert_text(labels("DoublingBackward("), from_line("backward :Model", "doubling", OPERATOR_BACKWARD_NODE));
    assert_text(labels("Doubling("), from_line("forward :Model", "doubling", 0));

    /* Both kinds of activation checkpointing. */
    assert_contains(labels("aten::addmm(f32[13] "), from_line("recomputation layers.2.up:Linear", "up", 0));
    assert_contains(labels("aten::addmm(f32[14] "), from_line("recomputation layers.3.up:Linear", "up", 0));
    assert_text(labels("aten::mm(f32[13,3]"), from_line("backward layers.2.up:Linear", "up", 0));
    assert_text(labels("aten::mm(f32[14,3]"), from_line("backward layers.3.up:Linear", "up", 0));

    /* Modules that are freed leave their addresses, but not their names, to others. */
    for (int i = 0; i < 20; i++)
        assert_contains(labels(keep(g_strdup_printf("aten::addmm(f32[%d] ", 100 + i), g_free)),
                        keep(g_strdup_printf("forward %d:Linear ", i), g_free));
}

/* A product's inputs include its output only in compiled code. */
static void check_compiled(const char *phase_and_inputs, const char *module, const char *comment) {
    const char *line = shell_ok("grep -n '# %s$' " HERE "labels.py | cut -d: -f1", comment).out;
    const char *found =
        shell_ok("sqlite3 run.db \"SELECT module || ':' || line FROM operators WHERE phase || ' ' || inputs = '%s'\"",
                 phase_and_inputs)
            .out;
    assert_text(found, keep(g_strdup_printf("%s:%s", module, line), g_free));
}

static void check_arguments(const char *list) {
    assert_contains(list, "< aten::convolution(f32[1,4,5,5] f32[4,3,3,3] f32[6] [2,2] [1,1] [1,1] 1 [0,0] 2) <");
    assert_contains(list, " f32[1,4,5,5] f32[4,3,3,3] [6] [2,2] [1,1] [1,1] 1 [0,0] 2 [0,1,1]) < ConvolutionBackward0");
    assert_contains(list, "aten::scaled_dot_product_attention(f32[1,2,7,8] f32[1,2,7,8] f32[1,2,7,8] _ _ 1 _ 0)");
    assert_contains(list, "aten::cat(i16*[9,738,2,2,41,2,2,41,2,2,41,2,2,41,2,2,41,2,2,41,2,2,41,2,2,41] _)");
    assert_contains(list, "aten::copy_(f8e4m3[2,42]/[1,2] bf16[2,42]/[1,2] _)");
    assert_contains(list, "aten::sin(f64[1,2,1,2,1,43])");
    assert_contains(list, "aten::mul(f32[?] ");
}

TEST(each_launch_gets_its_operator_phase_module_and_line) {
    const struct result result = record("--operators all", "labels.py");
    assert_lacks(remarks(result.report), "perators");
    const char *list = shell_ok("cat list").out;
    assert_true(count_where("$2 ~ /^aten::/") > 200);
    assert_int_equal(count_where("$2 ~ /^aten::/ && index($6, $2 \"(\") != 1"), 0);
    check_phases_and_modules(list);
    check_arguments(list);
    assert_int_equal(
        count_where("$2 == \"fused\" && index($6, \"(f32[3,52]/[1,3] f32[3])\") == 1 && $7 ~ /ab2\\.py:2$/"), 1);
    assert_int_equal(count_where("$6 ~ /^aten::mm\\(f32\\[51,2/ && $7 ~ /ab2\\.py:3$/"), 1);
    shell_ok("kerntap export -o run.db");
    check_compiled("forward f32[70,71] f32[71,72] f32[70,72]", "stages.*.wide", "widen");
    check_compiled("backward f32[70,71] f32[71,72] f32[70,72]", "stages.*.narrow", "narrow");
    assert_contains(shell_ok("kerntap report --by module --unfold --format csv").out, "stages.1.narrow,");
    /* An exception ends its operators. */
    assert_int_equal(count_where("$2 == \"after_failure\" && $6 == \"()\""), 1);
}

#define REPLAYED "$9 == \"graph\" && $4 ~ /:Linear$/ && $5 ~ /^steps.py/ && $6 ~ /^aten::addmm\\(f32\\[8\\] /"

TEST(auto_follows_what_is_new_and_graph_captures) {
    record("--operators auto", "steps.py");
    assert_true(count_where("$1 == \"launch\" && $6 == \"-\"") > count_where("$1 == \"launch\"") / 2);
    assert_int_equal(count_where("$2 ~ /^aten::/ && $6 != \"-\" && index($6, $2 \"(\") != 1"), 0);
    for (int layer = 2; layer < 24; layer += 2)
        assert_true(
            count_where(keep(g_strdup_printf("$2 == \"aten::mm\" && $3 == \"backward\" && $4 == \"%d:Linear\"", layer),
                             g_free)) >= 4);
    /* The evaluation comes three times, and its first new launch is what starts the stretch. */
    assert_int_equal(count_where("$6 ~ /^aten::argmax/"), 3);
    assert_int_equal(count_where(REPLAYED " && $4 == \"4:Linear\""), 3);
    assert_true(count_where("$1 == \"following\" && $3 == \"news\"") >= 2);
}

TEST(a_graph_keeps_operators_that_were_captured_before_the_recording_began) {
    record("--operators auto --capture-range cudaProfilerApi", "steps.py");
    assert_int_equal(count_where(REPLAYED), 3);
    assert_int_equal(count_where("$1 == \"following\" && $3 != \"capture\""), 0);
}

TEST(every_visit_to_a_running_program_gets_operators_and_cpu_samples) {
    need_torch();
    skip_under_sanitizer();
    const struct result result =
        whole(run("$TORCH_PYTHON " HERE "visited.py & job=$!; wait-until 'test -e ready'; "
                  "visit() { kerntap record --counters off --duration 0.5 -p $job; }; visit && visit; status=$?; "
                  "touch stop; wait $job && exit $status"));
    assert_text(result.out, "bare\n");
    shell_ok(LIST " >list");
    assert_contains(labels("aten::addmm(f32[7] "), "forward 2:Linear visited.py:12 0\n");
    assert_contains(labels("aten::mm(f32[9,4]"), "backward 0:Linear visited.py:12 0\n");
    assert_contains(shell_ok("kerntap report --by function --top all").out, "libtorch_cpu.so");
}

/* PyTorch's profiler prints the time and the process id, so digits are left out of stderr. */
TEST(following_changes_no_result_and_prints_nothing) {
    need_torch();
    shell_ok("$WITH_SANITIZER $TORCH_PYTHON " HERE "harm.py >plain.out 2>plain.err & " RECORD
             "--counters off --operators all sh -c '$WITH_SANITIZER $TORCH_PYTHON " HERE "harm.py >all.out 2>all.err' "
             "&& wait $! || { cat plain.err all.err; exit 1; }");
    assert_contains(shell_ok("cat all.out").out, "\ncompiled ");
    assert_text(shell_ok("cat all.out").out, shell_ok("cat plain.out").out);
    assert_text(shell_ok("tr -d 0-9 <all.err").out, shell_ok("tr -d 0-9 <plain.err").out);
    shell_ok(LIST " >list");
    assert_true(count_where("$3 == \"backward\" && $4 == \"2:Linear\"") >= 80);
    assert_int_equal(count_where("$2 ~ /^aten::/ && $6 != \"-\" && $6 !~ /^aten::/"), 0);
}

static const char *remarks_with_fake_torch(const char *version, const char *mode) {
    shell_ok("mkdir -p torch && cp $BUILD_DIR/tests/guest/frameworks/libtorch_gpu.so torch/_C.so && "
             "echo \"__version__ = '%s'\" >torch/version.py",
             version);
    const struct result result = whole(
        run(RECORD "--counters off --operators %s env LD_PRELOAD=$PWD/torch/_C.so gpu run first:4:20 sync", mode));
    assert_text(launches(result.report), "first=1");
    return remarks(result.report);
}

TEST(a_pytorch_that_was_not_checked_is_left_alone_with_one_line) {
    skip_under_sanitizer();
    /* The last has a known version, and lacks the functions. */
    const char *const versions[] = {"2.4.1", "2.99.0+cu140", "3.5.0", "2.6.0a0+df5bbc0", "2.9.0.dev20250801", "2.9.0"};
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        const char *text = remarks_with_fake_torch(versions[i], "auto");
        assert_contains(text, keep(g_strdup_printf("no PyTorch operators: this is PyTorch %s, ", versions[i]), g_free));
        assert_text(strchr(text, '\n'), "\n");
    }
    assert_text(remarks_with_fake_torch("2.4.1", "off"), "");
}
