/* Sets a program up for the CUDA collector, and runs the counter sampler beside it. */
#include "cli/backend_cuda.h"

#include "base/clock.h"
#include "cli/options.h"
#include "cuda/options.h"
#include "cuda/sampler/sampler.h"
#include "cuda/vendor/lease.h"
#include "cuda/vendor/named_metrics.h"

#include <inttypes.h>
#include <math.h>

/* Not a round number, so that few programs have a period that is a multiple of it. */
#define DEFAULT_INTERVAL_NS (190 * NS_PER_US)
#define MIN_INTERVAL_NS (10 * NS_PER_US)
#define MAX_INTERVAL_NS NS_PER_S
#define TYPICAL_CYCLES_PER_NS 1.75
#define DEFAULT_PC_INTERVAL_NS (150 * NS_PER_US)
#define MIN_DUTY 0.001

enum mode {
    MODE_SAMPLED,
    MODE_EXACT,
    MODE_REPLAY,
    MODE_OFF
};

static const char *const mode_names[] = {"sampled", "exact", "replay", "off", NULL};

static struct {
    char *counters, *interval, *per_site, *delay, *duration, *duty, *capture_range;
    char **metrics, **sets, **events, **devices;
    gboolean wants_pc_sampling;
} given;

static struct {
    unsigned mode;
    char *metrics;
    uint64_t interval_ns;
    struct sampler sampler;
} chosen;

#define TEXT_OPTION(name, member, description, value)                                                                  \
    { name, 0, 0, G_OPTION_ARG_FILENAME, &given.member, description, value }
#define LIST_OPTION(name, member, description, value)                                                                  \
    { name, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.member, description, value }

static const GOptionEntry entries[] = {
    TEXT_OPTION("counters", counters, "NVIDIA: how to read hardware counters (sampled)", "sampled|exact|replay|off"),
    LIST_OPTION("metrics", metrics, "NVIDIA: collect these in place of the default set; see `kerntap metrics`",
                "NAME,…"),
    LIST_OPTION("set", sets, "NVIDIA: default, memory, compute, occupancy, stalls, roofline or full", "NAME,…"),
    LIST_OPTION("events", events, "NVIDIA: count events such as inst_executed for each launch, by hardware unit",
                "NAME,…"),
    TEXT_OPTION("interval", interval, "NVIDIA: the time between samples (190us)", "TIME"),
    TEXT_OPTION("per-site", per_site, "NVIDIA: measure this many launches of each site exactly (a few)", "N|all"),
    LIST_OPTION("devices", devices, "NVIDIA: read counters only on these GPUs, as the program numbers them", "N,…"),
    {"pc-sampling", 0, 0, G_OPTION_ARG_NONE, &given.wants_pc_sampling,
     "NVIDIA: sample instructions and stall reasons for `annotate`, in place of counters", NULL},
    TEXT_OPTION("delay", delay, "NVIDIA: start tracing this long after the program starts", "TIME"),
    TEXT_OPTION("duration", duration, "NVIDIA: stop tracing after this long; the program goes on", "TIME"),
    TEXT_OPTION("duty", duty, "NVIDIA: trace in short windows, for this share of the run", "PERCENT"),
    TEXT_OPTION("capture-range", capture_range,
                "NVIDIA: trace only between cudaProfilerStart and Stop, or inside an NVTX range",
                CAPTURE_BY_PROFILER_API "|NAME"),
    {0}};

static bool is_exact(void) {
    return chosen.mode == MODE_EXACT || chosen.mode == MODE_REPLAY;
}

static bool read_sets(GString *list, bool *needs_exact, GError **error) {
    g_auto(GStrv) sets = option_list(given.sets);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct metric_set *set = metric_sets; set->name; set++)
        g_ptr_array_add(names, (char *)set->name);
    g_ptr_array_add(names, NULL);
    if (given.sets && !(sets && *sets))
        return FAIL(error, "--set needs the name of a set");
    for (char **set = sets; set && *set; set++) {
        unsigned index;
        if (!option_choice("--set", *set, (const char *const *)names->pdata, &index, error))
            return false;
        g_string_append_printf(list, "%s ", metric_sets[index].name);
        *needs_exact |= index > 0;
    }
    return true;
}

/* Without --counters, the other options choose the cheapest mode that can serve them. */
static bool read_mode(bool needs_exact, GError **error) {
    chosen.mode = given.wants_pc_sampling ? MODE_OFF : needs_exact ? MODE_EXACT : MODE_SAMPLED;
    if (!option_choice("--counters", given.counters, mode_names, &chosen.mode, error))
        return false;
    if (given.wants_pc_sampling && (is_exact() || needs_exact || given.metrics || given.sets))
        return FAIL(error, "--pc-sampling cannot run with counters or events. Make two recordings");
    chosen.mode = given.wants_pc_sampling ? MODE_OFF : chosen.mode;
    if (chosen.mode == MODE_OFF && (given.metrics || given.sets))
        return FAIL(error, "--counters off collects no metrics. Leave it out, or --metrics and --set");
    if (given.events && chosen.mode == MODE_OFF)
        chosen.mode = MODE_EXACT;
    if (needs_exact && !is_exact())
        return FAIL(error, "%s needs --counters exact or replay",
                    given.events     ? "--events"
                    : given.per_site ? "--per-site"
                                     : "this --set");
    if (given.interval && chosen.mode != MODE_SAMPLED && !given.wants_pc_sampling)
        return FAIL(error, "--interval is for sampled counters and --pc-sampling, not --counters %s",
                    mode_names[chosen.mode]);
    return true;
}

static bool read_metrics(struct run *run, GError **error) {
    g_autoptr(GString) list = g_string_new(NULL);
    g_auto(GStrv) metrics = option_list(given.metrics), events = option_list(given.events);
    bool needs_exact = given.events || given.per_site;
    if ((given.metrics && !(metrics && *metrics)) || (given.events && !(events && *events)))
        return FAIL(error, "--metrics and --events need at least one name; `kerntap metrics` lists them");
    if (events && g_strv_length(events) > MAX_EVENTS)
        return FAIL(error, "--events takes at most %d names", MAX_EVENTS);
    for (char **metric = metrics; metric && *metric; metric++)
        needs_exact |= metric_set_find(*metric) && metric_set_find(*metric) != metric_sets;
    if (!read_sets(list, &needs_exact, error) || !read_mode(needs_exact, error))
        return false;
    for (char **metric = metrics; metric && *metric; metric++)
        g_string_append_printf(list, "%s ", *metric);
    for (char **event = events; event && *event; event++)
        run_add_guest_option(run, EVENT_OPTION, "%s", *event);
    chosen.metrics = g_strdup(list->len || given.events ? list->str : "default");
    if (is_exact()) {
        run_add_guest_option(run, COUNTERS_OPTION, "%s", mode_names[chosen.mode]);
        run_add_guest_option(run, METRICS_OPTION, "%s", chosen.metrics);
    }
    return !(given.metrics || given.events) || cuda_check_names(metrics, events, chosen.mode == MODE_SAMPLED, error);
}

static bool read_selection(struct run *run, GError **error) {
    uint64_t per_site = UINT64_MAX, mask = 0;
    if (given.per_site && g_ascii_strcasecmp(given.per_site, "all") != 0 &&
        !option_count("--per-site", given.per_site, &per_site, error))
        return false;
    if (!per_site)
        return FAIL(error, "--per-site needs at least 1 launch, or all");
    if (given.per_site)
        run_add_guest_option(run, PER_SITE_OPTION, "%" PRIu64, per_site);
    g_auto(GStrv) devices = option_list(given.devices);
    for (char **device = devices; device && *device; device++) {
        uint64_t number = 0;
        if (!option_count("--devices", *device, &number, error))
            return false;
        if (number >= MAX_DEVICES)
            return FAIL(error, "--devices takes numbers from 0 to %d, not %s", MAX_DEVICES - 1, *device);
        mask |= UINT64_C(1) << number;
    }
    if (mask)
        run_add_guest_option(run, DEVICES_OPTION, "%" PRIu64, mask);
    return mask || !given.devices || FAIL(error, "--devices needs at least one number");
}

static bool read_interval(struct run *run, GError **error) {
    chosen.interval_ns = given.wants_pc_sampling ? DEFAULT_PC_INTERVAL_NS : DEFAULT_INTERVAL_NS;
    if (!option_time("--interval", given.interval, 0, &chosen.interval_ns, error))
        return false;
    if (chosen.interval_ns < MIN_INTERVAL_NS || chosen.interval_ns > MAX_INTERVAL_NS)
        return FAIL(error, "--interval takes 10us to 1s, not %s", given.interval);
    if (given.wants_pc_sampling)
        run_add_guest_option(run, PC_SAMPLING_OPTION, "%ld",
                             lround(log2((double)chosen.interval_ns * TYPICAL_CYCLES_PER_NS)));
    return true;
}

static bool read_windows(struct run *run, GError **error) {
    uint64_t delay_ns = 0, duration_ns = 0;
    double duty = 1;
    if (!option_time("--delay", given.delay, NS_PER_S, &delay_ns, error) ||
        !option_time("--duration", given.duration, NS_PER_S, &duration_ns, error) ||
        !option_percent("--duty", given.duty, &duty, error))
        return false;
    if (given.duration && !duration_ns)
        return FAIL(error, "--duration must be more than 0");
    if (duty < MIN_DUTY || duty > 1)
        return FAIL(error, "--duty takes 0.1%% to 100%%, not %s", given.duty);
    if (given.capture_range && !*given.capture_range)
        return FAIL(error, "--capture-range needs " CAPTURE_BY_PROFILER_API " or the name of a range");
    const uint64_t from_ns = clock_monotonic_ns() + MIN(delay_ns, INT64_MAX / 2);
    if (delay_ns || duration_ns || duty < 1)
        run_add_guest_option(run, WINDOW_FROM_OPTION, "%" PRIu64, from_ns);
    if (duration_ns)
        run_add_guest_option(run, WINDOW_TO_OPTION, "%" PRIu64, from_ns + MIN(duration_ns, INT64_MAX / 2));
    if (duty < 1)
        run_add_guest_option(run, DUTY_OPTION, "%ld", lround(duty * 1e6));
    if (!given.capture_range)
        return true;
    g_autofree char *lower = g_ascii_strdown(given.capture_range, -1);
    const bool is_api = g_strv_contains((const char *[]){"cudaprofilerapi", "cudaprofilerstart", "cuda", NULL}, lower);
    run_add_guest_option(run, CAPTURE_RANGE_OPTION, "%s", is_api ? CAPTURE_BY_PROFILER_API : given.capture_range);
    return true;
}

static bool validate(struct run *run, GError **error) {
    return read_selection(run, error) && read_metrics(run, error) && read_interval(run, error) &&
           read_windows(run, error);
}

static void take_variable(struct run *run, const char *name, const char *collector) {
    const char *old = g_environ_getenv(run->environment, name);
    if (old && *old && !strstr(old, CUDA_COLLECTOR))
        journal_notice(run->journal, "%s named another tool, %s, which is not loaded under kerntap.", name, old);
    run_set_variable(run, name, collector);
}

static void prepare(struct run *run) {
    g_autofree char *collector = backend_find_library(CUDA_COLLECTOR);
    if (!collector) {
        journal_notice(run->journal,
                       "NVIDIA kernels are not recorded: " CUDA_COLLECTOR " is missing. Install kerntap again.");
        return;
    }
    take_variable(run, "CUDA_INJECTION64_PATH", collector);
    take_variable(run, "NVTX_INJECTION64_PATH", collector);
    if (given.wants_pc_sampling)
        journal_notice(run->journal, "Counters were not sampled, because PC sampling cannot run beside that. "
                                     "`kerntap annotate` shows its samples.");
    if (chosen.mode != MODE_SAMPLED)
        return;
    struct problem problem;
    const struct sampler_options options = {run->folder->path, chosen.metrics, chosen.interval_ns};
    if (sampler_start(&chosen.sampler, &options, &problem))
        run_add_guest_option(run, SAMPLER_OPTION, "%s", chosen.sampler.address);
    else
        journal_notice(run->journal, "Counters were not sampled: %s.", problem.text);
}

static void finish(struct run *run) {
    struct problem problem;
    if (chosen.sampler.pid > 0 && !sampler_stop(&chosen.sampler, &problem))
        JOURNAL_ADD(run->journal, loss, .what = "counter samples", .cause = problem.text);
}

const struct backend cuda_backend = {
    .options = entries, .validate = validate, .prepare = prepare, .finish = finish, .diagnose = cuda_diagnose};
