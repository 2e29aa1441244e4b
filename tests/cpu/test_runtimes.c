/* `--jit`, with the real node and oneDNN. */
#include "sampled.h"

#define ONEDNN "$BUILD_DIR/tests/cpu/cpu_onednn"

static void write_script(void) {
    require("node --version");
    g_file_set_contents("hot.js",
                        "function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }\n"
                        "const call = [hot, n => n];\n"
                        "const start = process.cpuUsage().user;\n"
                        "while (process.cpuUsage().user - start < 150e3) call[0](1e6);\n"
                        "console.log(process.pid);\n"
                        "if (process.argv[2]) process.kill(process.pid, 'SIGKILL');\n",
                        -1, NULL);
}

static void assert_hot_is_named(void) {
    json_object *report = shell_json("kerntap report -k 'regex:[*^~]hot ' --format json");
    assert_true(number_at(report, "/functions/0/samples") >= 10);
    assert_string_equal(text_at(report, "/functions/0/jit"), "true");
}

static bool remove_map_of(const char *pid) {
    return unlink(keep(g_strdup_printf("/tmp/perf-%ld.map", strtol(pid, NULL, 10)), g_free)) == 0;
}

TEST(node_is_named_with_no_options_and_leaves_nothing) {
    write_script();
    const char *pid = shell_ok("mkdir sub; kerntap record sh -c 'cd sub; node ../hot.js'").out;
    assert_hot_is_named();
    assert_string_equal(shell_ok("ls -A . sub").out, ".:\nhot.js\nkerntap.ktap\nsub\n\nsub:\n");
    assert_false(remove_map_of(pid));
    assert_string_equal(text_at(shell_json("kerntap code kerntap.ktap --format json"), "/objects/0/kind"), "jitdump");
    assert_contains(shell_ok("kerntap annotate -k '*hot '").out, "hot.js:1  function hot");
}

TEST(a_killed_node_is_named_from_its_map) {
    write_script();
    const char *pid = shell("kerntap record node hot.js die").out;
    assert_hot_is_named();
    assert_string_equal(shell_ok("ls -A").out, "hot.js\nkerntap.ktap\n");
    assert_false(remove_map_of(pid));
}

#define WITH_READ_ONLY_TMP                                                                                             \
    "unshare -rm sh -c 'mount --bind . /mnt && cd /mnt && mount -t tmpfs -o ro none /tmp && exec \"$@\"' - "

TEST(node_runs_where_tmp_is_read_only) {
    write_script();
    require(WITH_READ_ONLY_TMP "kerntap --version");
    shell_ok(WITH_READ_ONLY_TMP "kerntap record node hot.js");
    assert_hot_is_named();
}

TEST(what_the_user_asked_of_node_stays) {
    write_script();
    shell_ok("NODE_OPTIONS=--perf-prof kerntap record node hot.js && rm jit-*.dump isolate-*.log");
    assert_hot_is_named();
    assert_true(remove_map_of(shell_ok("kerntap record node --perf-basic-prof hot.js").out));
    shell_ok("rm -f isolate-*.log; kerntap record node --prof -e 0 && rm isolate-*.log");
    remove_map_of(shell_ok("echo 'node --perf-prof hot.js' >run; kerntap record sh run && rm jit-*.dump").out);
}

TEST(variables_join_the_users) {
    require_sampling();
    const char *variables = shell_ok("NODE_OPTIONS=--no-warnings DNNL_JIT_PROFILE=0 kerntap record env").out;
    assert_contains(variables, "NODE_OPTIONS=--no-warnings --perf-prof");
    assert_lacks(variables, "ONEDNN_JIT_PROFILE");
    assert_lacks(variables, "JITDUMPDIR");
    assert_lacks(variables, "PYTHONPERFSUPPORT");
    assert_lacks(variables, "LIBXSMM_VERBOSE");
    assert_lacks(shell_ok("kerntap record --jit off env").out, "NODE_OPTIONS");
    variables = shell_ok("ERL_FLAGS='+S 1' PYTHONPERFSUPPORT=0 kerntap record --jit all env").out;
    assert_contains(variables, "ERL_FLAGS=+S 1 +JPperf true\n");
    assert_contains(variables, "PYTHONPERFSUPPORT=0\n");
    assert_contains(variables, "-XX:+DumpPerfMapAtExit");
    assert_contains(variables, "DOTNET_PerfMapStubGranularity=2\n");
}

TEST(only_new_kernel_files_of_libxsmm_are_removed) {
    recorded("--jit all true");
    shell_ok("touch libxsmm_old.mxm; kerntap record -f --jit all touch libxsmm_hsw_new.mxm libxsmm_results.csv");
    assert_string_equal(shell_ok("ls -d libxsmm_*").out, "libxsmm_old.mxm\nlibxsmm_results.csv\n");
}

TEST(onednn_is_named_and_its_callers_are_found) {
    require("test -x " ONEDNN " && grep -q avx2 /proc/cpuinfo");
    shell_ok("mkdir home; HOME=$PWD/home TMPDIR=$PWD/home OMP_NUM_THREADS=1 kerntap record --cpu stacks " ONEDNN
             " && rmdir home");
    json_object *report = shell_json("kerntap report --by stack -k regex:^jit_ --format json");
    assert_true(number_at(report, "/cpu_stacks/0/samples") >= 5);
    assert_string_equal(text_at(report, "/cpu_stacks/0/frames/0/name"), "_start");
    assert_non_null(named_in(report, "/cpu_stacks/0/frames", "dnnl_gemm_u8s8s32"));
}

TEST(onednn_leaves_in_the_users_folder_only_what_the_user_asked_for) {
    require("test -x " ONEDNN " && grep -q avx2 /proc/cpuinfo && mkdir dumps");
    assert_contains(shell_ok("JITDUMPDIR=$PWD/dumps OMP_NUM_THREADS=1 kerntap record " ONEDNN).err, "jit_");
    assert_string_equal(shell_ok("ls -A dumps").out, "");
    assert_contains(shell_ok("JITDUMPDIR=$PWD/dumps OMP_NUM_THREADS=1 ONEDNN_JIT_PROFILE=4 kerntap record " ONEDNN).err,
                    "jit_");
    assert_contains(shell_ok("find dumps").out, ".dump");
}
