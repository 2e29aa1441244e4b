/* Sets a program up for the AMD collector. Only variables are set, and only AMD's runtime reads them. */
#include "cli/backend_rocm.h"

#include "cli/options.h"
#include "rocm/trace_options.h"

#include <inttypes.h>

#define MIB (UINT64_C(1) << 20)

static GString *given; /* the values of --thread-trace, or NULL */

static gboolean take_thread_trace(UNUSED const char *name, const char *value, UNUSED void *data,
                                  UNUSED GError **error) {
    given = given ?: g_string_new(NULL);
    g_string_append_printf(given, "%s,", value ?: "");
    return true;
}

static const GOptionEntry entries[] = {
    {"thread-trace", 0, G_OPTION_FLAG_OPTIONAL_ARG | G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, take_thread_trace,
     "AMD: trace one dispatch, or those of -k, -s and -c, instruction by instruction. The settings are optional",
     "cu=1,se=0x1,simd=0xf,buffer=64M"},
    {0}};

static const struct setting {
    const char *name, *guest_option;
    uint64_t min, max;
    const char *meaning;
} settings[] = {
    {"cu", TRACE_UNIT_OPTION, 0, 15, "a compute unit from 0 to 15"},
    {"se", TRACE_ENGINES_OPTION, 1, UINT32_MAX, "a mask of shader engines from 0x1 to 0xffffffff"},
    {"simd", TRACE_SIMDS_OPTION, 1, 0xf, "a mask of SIMDs from 0x1 to 0xf"},
    {"buffer", TRACE_BUFFER_OPTION, MIB, 2048 * MIB, "a size from 1M to 2G"},
};

/* Decimal or 0x…; a size may end in K, M or G, with or without B or iB, all of them powers of 1024. */
static bool parse_number(const char *text, bool is_size, uint64_t *value) {
    static const char units[] = "kmg";
    char *end;
    *value = g_ascii_strtoull(text, &end, g_str_has_prefix(text, "0x") ? 16 : 10);
    if (!g_ascii_isdigit(*text) || *value > UINT32_MAX)
        return false;
    const char *unit = is_size && *end ? strchr(units, *end) : NULL;
    if (!unit)
        return !*end;
    *value <<= 10 * (unit - units + 1);
    return g_strv_contains((const char *[]){"", "b", "ib", NULL}, end + 1);
}

static bool read_setting(const char *item, uint64_t values[], bool is_set[], GError **error) {
    g_autofree char *lower = g_ascii_strdown(item, -1);
    g_auto(GStrv) parts = g_strsplit(lower, "=", 2);
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const struct setting *setting = &settings[i];
        if (strcmp(parts[0], setting->name) != 0)
            continue;
        uint64_t value;
        if (!parts[1] || !parse_number(parts[1], setting->min == MIB, &value) || value < setting->min ||
            value > setting->max)
            return FAIL(error, "--thread-trace: %s= takes %s, not '%s'", setting->name, setting->meaning, item);
        if (is_set[i] && values[i] != value)
            return FAIL(error, "--thread-trace gives two values for %s=", setting->name);
        values[i] = value;
        is_set[i] = true;
        return true;
    }
    return FAIL(error, "--thread-trace has the settings cu=, se=, simd= and buffer=, not '%s'", item);
}

static bool validate(struct run *run, GError **error) {
    if (!given)
        return true;
    uint64_t values[G_N_ELEMENTS(settings)] = {0}, count;
    bool is_set[G_N_ELEMENTS(settings)] = {0};
    g_auto(GStrv) items = option_list((char *[]){given->str, NULL});
    for (char **item = items; item && *item; item++)
        if (!read_setting(*item, values, is_set, error))
            return false;
    g_autofree char *count_text = g_strstrip(g_strdup(g_getenv(TRACE_COUNT_VARIABLE) ?: ""));
    if (!run->launch_count && *count_text && !option_count(TRACE_COUNT_VARIABLE, count_text, &count, error))
        return false;
    run_add_guest_option(run, TRACE_OPTION, "1");
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (is_set[i])
            run_add_guest_option(run, settings[i].guest_option, "%" PRIu64, values[i]);
    return true;
}

static const char *variable(const struct run *run, const char *name) {
    return g_environ_getenv(run->environment, name) ?: "";
}

/* ROCr splits the list at spaces, and knows backslashes. */
static void join_hsa_tools(struct run *run, const char *collector) {
    g_autoptr(GString) tools = g_string_new(variable(run, "HSA_TOOLS_LIB"));
    if (tools->len)
        g_string_append_c(tools, ' ');
    for (const char *c = collector; *c; c++)
        g_string_append_printf(tools, "%s%c", strchr(" \"\\", *c) ? "\\" : "", *c);
    run_set_variable(run, "HSA_TOOLS_LIB", tools->str);
}

/* A list of SDK tools makes rocprofiler-register load the SDK, and abort the program where there is none, as under many
 * builds of PyTorch. So we ask only to join an SDK that someone else loads. */
static void join_sdk_tools(struct run *run, const char *collector) {
    const char *tools = variable(run, "ROCP_TOOL_LIBRARIES");
    if (!*tools && !*variable(run, "ROCPROFILER_REGISTER_LIBRARY") &&
        !*variable(run, "ROCPROFILER_REGISTER_FORCE_LOAD"))
        run_set_variable(run, "ROCPROFILER_REGISTER_FORCE_LOAD", "0");
    /* Some releases drop the last entry of a list that does not end in a colon. */
    g_autofree char *joined = *tools ? g_strconcat(tools, ":", collector, ":", NULL) : g_strdup(collector);
    run_set_variable(run, "ROCP_TOOL_LIBRARIES", joined);
}

static void prepare(struct run *run) {
    g_autofree char *collector = backend_find_library(ROCM_COLLECTOR);
    if (!collector) {
        if (given || g_file_test("/dev/kfd", G_FILE_TEST_EXISTS))
            journal_notice(run->journal, "AMD kernels are not recorded: kerntap was built without ROCm's headers. "
                                         "`kerntap doctor` has the fix.");
        return;
    }
    join_hsa_tools(run, collector);
    if (strchr(collector, ':')) /* the SDK's list cannot hold it, so ROCr must call us in spite of the SDK */
        run_set_variable(run, "HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    else
        join_sdk_tools(run, collector);
}

static void finish(struct run *run) {
    g_autoptr(GPtrArray) files = given ? recording_list_files(run->folder->path, NULL) : NULL;
    if (!files)
        return;
    POINTERS_FOREACH(files, const char, path)
        if (g_str_has_suffix(path, "-rocm" JOURNAL_SUFFIX))
            return;
    journal_notice(run->journal, "--thread-trace traced nothing: it is for AMD GPUs, and the program used none.");
}

const struct backend rocm_backend = {
    .options = entries, .validate = validate, .prepare = prepare, .finish = finish, .diagnose = rocm_diagnose};
