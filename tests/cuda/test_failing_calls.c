/* Every call of the vendor's libraries, and every allocation, fails in turn: the first from each place that makes it,
 * and all calls of a function. The program's result must stay the same, and whatever the recording lacks must be owned
 * up to. */
#include "simulated.h"

enum {
    SIDE_BY_SIDE = 8
};

#define STEP "run first:8:900 copy run-ex second:3:700 "
#define GRAPH "capture { push captured run node:2:600 run node:5:600 pop } nest instantiate graph update "
#define PROGRAM "gpu push step " STEP STEP STEP "pop " GRAPH "sync reset " STEP STEP "sync"

/* Which kernels have which numbers. A counter that is only unresolved is not lacking. */
static const char *describe(json_object *report, bool has_exact_values) {
    GString *text = g_string_new(launches(report));
    g_string_append_printf(text, "; %s copies", text_at(report, "/totals/copies"));
    for (const char *const *name = (const char *[]){"first", "second", "node", NULL}; *name; name++) {
        json_object *kernel = strstr(text->str, *name) ? named_in(report, "/kernels", *name) : NULL;
        json_object *instructions = json_at(kernel, "/metrics/instructions/value");
        g_string_append_printf(text, "; %s %s", *name,
                               instructions && has_exact_values                           ? text_at(instructions, "")
                               : instructions || json_at(kernel, "/unresolved_metrics/0") ? "sampled"
                               : json_at(kernel, "/pc_samples")                           ? "has PC samples"
                                                                                          : "has only times");
    }
    return keep(g_string_free(text, false), g_free);
}

static bool has_new_remark(json_object *report, json_object *usual) {
    g_auto(GStrv) lines = g_strsplit(remarks(report), "\n", -1);
    for (char **line = lines; *line; line++)
        if (!strstr(remarks(usual), *line) && !strstr(*line, "ran serialised") && !strstr(*line, "Tracing was on"))
            return true;
    return false;
}

static const char *read_file(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? keep(text, g_free) : "";
}

/* NULL when all is well. */
static const char *find_fault(const char *failure, struct result usual, bool is_exact) {
    if (!g_str_equal(read_file(failure, "out"), usual.out))
        return "the program's result changed";
    g_autoptr(json_object) report = json_tokener_parse(read_file(failure, "report"));
    if (!report)
        return "there is no report";
    const bool is_explained = has_new_remark(report, usual.report) || strstr(read_file(failure, "err"), "cannot write");
    if (!is_explained && !g_str_equal(describe(report, is_exact), describe(usual.report, is_exact)))
        return describe(report, is_exact);
    const double count = number_at(report, "/totals/launches"),
                 usual_count = number_at(usual.report, "/totals/launches");
    if (count != usual_count && number_at(report, "/complete") && !strstr(read_file(failure, "err"), "cannot write"))
        return "launches are missing or double, and the report is called complete";
    return NULL;
}

static void fail_each_call(const char *variables, const char *options) {
    const char *command = keep(g_strdup_printf("%s %s " RECORD "%s", scarcity(), variables, options), g_free);
    const struct result usual = whole(run("SIM_CALLS=calls %s", command));
    assert_true(g_file_set_contents("command", command, -1, NULL));
    const char *failures = shell_ok("sed 'p; s/:.*/:1+/' calls | sort -u | tee failures").out;
    shell_ok("xargs -P %d -I FAILURE bash -c 'mkdir FAILURE; cd FAILURE; SIM_FAIL=FAILURE timeout 60 bash ../command "
             ">out 2>err || echo status $? >>out; kerntap report --format json >report; true' <failures",
             SIDE_BY_SIDE);
    assert_nothing_runs();
    g_auto(GStrv) list = g_strsplit(failures, "\n", -1);
    unsigned fault_count = 0;
    for (char **failure = list; *failure && **failure; failure++) {
        const char *fault = find_fault(*failure, usual, strstr(options, "--counters"));
        if (fault)
            fprintf(stderr, "SIM_FAIL=%s: %s\n", *failure, fault);
        fault_count += fault != NULL;
    }
    assert_true(g_strv_length(list) > 100);
    assert_int_equal(fault_count, 0);
}

TEST(sampled) {
    fail_each_call("", PROGRAM);
}

TEST(exact) {
    fail_each_call("", "--counters exact --set default,roofline " PROGRAM);
}

TEST(replay) {
    fail_each_call("", "--counters replay --set default,roofline " PROGRAM);
}

TEST(pc_sampling_in_windows) {
    fail_each_call("", "--pc-sampling --capture-range step " PROGRAM);
}

TEST(event_groups) {
    fail_each_call("SIM_CHIP=GV100 KERNTAP_CUPTI=$SIM/12.6", "--events inst_executed,warps_launched " PROGRAM);
}
