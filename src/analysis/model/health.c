#include "analysis/model/health.h"

#include "analysis/model/keys.h"
#include "analysis/model/units.h"
#include "base/macros.h"
#include "recording/marker.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    MAX_NAMED_PROCESSES = 3,
    MAX_HUNG_WARNINGS = 8
};

void health_free(struct health *health) {
    g_ptr_array_unref(health->warnings);
    g_array_unref(health->losses);
    g_array_unref(health->hung);
    g_array_unref(health->settings);
    g_string_chunk_free(health->strings);
    g_hash_table_unref(health->said);
    g_free(health);
}

/* Equal texts give the same pointer. */
static const char *keep_text(struct health *health, const char *text) {
    return g_string_chunk_insert_const(health->strings, text);
}

G_GNUC_PRINTF(2, 3) static void health_warn(struct health *health, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *kept = (char *)keep_text(health, text);
    if (g_hash_table_add(health->said, kept))
        g_ptr_array_add(health->warnings, kept);
}

char *loss_describe(const struct loss_row *loss) {
    return g_strdup_printf("Lost %s %s: %s%s", loss->count ? units_count(loss->count).text : "an unknown number of",
                           loss->what, loss->cause, g_str_has_suffix(loss->cause, ".") ? "" : ".");
}

const char *health_setting(const struct health *health, const char *name) {
    ARRAY_FOREACH(health->settings, const struct setting_row, setting)
        if (strcmp(setting->name, name) == 0)
            return setting->value;
    return NULL;
}

static void add_loss(struct health *health, struct intern *known, struct loss_row row) {
    const char *key[] = {row.what = keep_text(health, row.what), row.cause = keep_text(health, row.cause)};
    bool added;
    const uint32_t index = index_of_key(known, key, sizeof key, &added);
    if (added)
        g_array_append_val(health->losses, row);
    else
        g_array_index(health->losses, struct loss_row, index).count += row.count;
}

static void read_rows(struct health *health) {
    CLEANUP(intern_free) struct intern losses = {0}, settings = {0};
    POINTERS_FOREACH(health->profile->recording->parts, struct part, part) {
        PART_FOREACH(part, notice, row)
            health_warn(health, "%s", row->text);
        PART_FOREACH(part, loss, row)
            add_loss(health, &losses, *row);
        PART_FOREACH(part, setting, row) {
            const struct setting_row setting = {keep_text(health, row->name), keep_text(health, row->value)};
            bool added;
            index_of_key(&settings, &setting, sizeof setting, &added);
            if (added)
                g_array_append_val(health->settings, setting);
        }
    }
    if (health->profile->skipped_count)
        add_loss(health, &losses,
                 (struct loss_row){"launches", health->profile->skipped_count,
                                   "the part of the recording that names their kernels is missing", LOSS_LAUNCHES});
}

/* Kernels come first, so that copies never take their places among the warnings. */
static int compare_hung(const void *left, const void *right) {
    const struct hung_launch *a = left, *b = right;
    return COMPARE(b->shape->kernel->kind == KIND_KERNEL, a->shape->kernel->kind == KIND_KERNEL) ?: COMPARE(a->part->index, b->part->index)
               ?: COMPARE(a->row.time_ns, b->row.time_ns) ?: COMPARE(a->row.stream, b->row.stream);
}

/* "When process 7 ended, stream 1 had been waiting for 30.0 s, with 4 launches unfinished." */
static char *describe_wait(const struct health *health, const struct hung_launch *hung) {
    const uint64_t end_ns = health->profile->recording->last_ns;
    return g_strdup_printf("When process %" PRIu64 " %s, stream %" PRIu64 " had been waiting for %s, with %s launch%s "
                           "unfinished.",
                           hung->part->process.pid, health->is_running ? "last saved" : "ended", hung->row.stream,
                           units_time((double)(end_ns - MIN(end_ns, hung->row.time_ns))).text,
                           units_count(hung->row.count).text, hung->row.count == 1 ? "" : "es");
}

char *hung_launch_describe(const struct health *health, const struct hung_launch *hung) {
    g_autofree char *wait = describe_wait(health, hung);
    const struct kernel *oldest = hung->shape->kernel;
    return oldest->kind == KIND_KERNEL
               ? g_strdup_printf("%s If it hung, this is the kernel: %s", wait, oldest->name)
               : g_strdup_printf("%s The oldest is a %s, which may only lack its times, so that is no proof of a hang.",
                                 wait, oldest->name);
}

void hung_launches_find(const struct catalog *catalog, struct part *part, GArray *unfinished) {
    g_autoptr(GHashTable) streams = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    PART_FOREACH(part, pending, row)
        g_hash_table_insert(streams, GSIZE_TO_POINTER(row->stream), g_memdup2(row, sizeof *row));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, streams);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct pending_row *row = value;
        const struct binding *shape = bindings_find(catalog->parts[part->index].shapes, row->shape);
        if (row->shape && shape)
            g_array_append_val(unfinished, ((struct hung_launch){part, shape->item, *row}));
    }
}

/* The record of a copy or memset can stay without times although its work is done, so only kernels count as hung. */
static void warn_of_unfinished(struct health *health, GArray *unfinished) {
    g_array_sort(unfinished, compare_hung);
    for (unsigned i = 0; i < unfinished->len; i++) {
        const struct hung_launch *launch = &g_array_index(unfinished, struct hung_launch, i);
        if (launch->shape->kernel->kind == KIND_KERNEL)
            g_array_append_val(health->hung, *launch);
        if (i < MAX_HUNG_WARNINGS) {
            g_autofree char *text = hung_launch_describe(health, launch);
            health_warn(health, "%s", text);
        }
    }
}

/* `record` must not ask for its own summary, since it would lose its locks on the marker. */
static bool is_running(const struct recording *recording) {
    g_autoptr(GHashTable) asked = g_hash_table_new(g_str_hash, g_str_equal);
    POINTERS_FOREACH(recording->parts, const struct part, part)
        if (g_str_equal(part->process.role, "record") && part->process.pid == (uint64_t)getpid())
            return false;
    POINTERS_FOREACH(recording->parts, const struct part, part)
        if (!part->has_ending && g_hash_table_add(asked, part->folder) && marker_is_held(part->folder))
            return true;
    return false;
}

static void find_endings(struct health *health) {
    health->is_running = is_running(health->profile->recording);
    if (health->is_running)
        health_warn(health, "The program is still running. This is what it had saved until about a second ago.");
    unsigned count = 0;
    g_autoptr(GArray) unfinished = g_array_new(false, false, sizeof(struct hung_launch));
    POINTERS_FOREACH(health->profile->recording->parts, struct part, part) {
        const struct process_row *process = &part->process;
        if (part->has_ending && part->ending.signal) {
            health->is_cut_short = true;
            health_warn(health, "The run was cut short: the program was killed by signal %" PRIu64 " (%s).",
                        part->ending.signal, g_strsignal((int)MIN(part->ending.signal, 255)));
        }
        if (part->has_ending)
            continue;
        health->is_cut_short |= !health->is_running;
        hung_launches_find(health->profile->catalog, part, unfinished);
        if (!health->is_running && count++ < MAX_NAMED_PROCESSES)
            health_warn(health,
                        "Process %" PRIu64 " (%s%s%s) was cut short, or still runs: its last moments are missing.",
                        process->pid, process->role, *process->rank ? ", rank " : "", process->rank);
    }
    if (count > MAX_NAMED_PROCESSES)
        health_warn(health, "%u more process%s cut short.", count - MAX_NAMED_PROCESSES,
                    count == MAX_NAMED_PROCESSES + 1 ? " was" : "es were");
    warn_of_unfinished(health, unfinished);
}

static void warn_of_damage(struct health *health) {
    const struct recording *recording = health->profile->recording;
    POINTERS_FOREACH(recording->problems, const char, line)
        health_warn(health, "%s", line);
    POINTERS_FOREACH(recording->remarks, const char, line)
        health_warn(health, "%s", line);
    POINTERS_FOREACH(recording->parts, const struct part, part)
        POINTERS_FOREACH(part->damage, const char, line)
            health_warn(health, "%s", line);
}

bool health_is_damaged(const struct health *health) {
    const struct recording *recording = health->profile->recording;
    POINTERS_FOREACH(recording->parts, const struct part, part)
        if (part->damage->len)
            return true;
    return recording->problems->len;
}

static void find_windows(struct health *health) {
    struct coverage *sum = &health->coverage;
    for (unsigned i = 0; i < health->profile->recording->parts->len; i++) {
        const struct coverage *own = &health->profile->coverage[i];
        *sum = (struct coverage){
            sum->has_windows || own->has_windows, sum->is_duty || own->is_duty, sum->window_count + own->window_count,
            sum->traced_ns + own->traced_ns,      sum->run_ns + own->run_ns,    sum->is_attached || own->is_attached};
    }
    /* A visit's one window is all that was asked for. */
    if (sum->has_windows && sum->run_ns && (sum->is_duty || !sum->is_attached))
        health_warn(health, "Tracing was on for %.3g%% of the run, in %s window%s. %s",
                    100 * (double)sum->traced_ns / (double)sum->run_ns, units_count(sum->window_count).text,
                    units_plural(sum->window_count),
                    sum->is_duty ? "Totals for the whole run are estimates." : "The rest is not counted.");
}

static void warn_of_launches(struct health *health) {
    const struct profile *profile = health->profile;
    const struct {
        uint64_t count;
        const char *text;
    } cases[] = {
        {profile->untimed_count + profile->unselected_untimed_count,
         "had zero or reversed timestamps: counted, but left out of the times."},
        {profile->serialised_count, "ran serialised, to be measured. Such times are kept apart from the normal ones."},
        {profile->unmeasured_in_graphs, "ran in graphs, where only `--counters replay` measures exactly."},
        {profile->pooled_count, "went without a site, a stack and inner ranges, because there are too many different "
                                "ones. They count in the ranges around those."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (cases[i].count)
            health_warn(health, "%s launch%s %s", units_count(cases[i].count).text, cases[i].count == 1 ? "" : "es",
                        cases[i].text);
    if (profile->early_count)
        health_warn(
            health,
            "%s launch%s to start up to %s before being launched, so the GPU's clock and the CPU's "
            "disagree by that much or more. Durations are not affected, but the causes of short gaps may be wrong.",
            units_count(profile->early_count).text, profile->early_count == 1 ? " seems" : "es seem",
            units_time((double)profile->earliest_ns).text);
}

static void warn_of_sampling(struct health *health, const struct device *device, const struct sampling *sampling) {
    g_autofree char *name =
        health->profile->catalog->devices->len > 1 ? g_strdup_printf("GPU %u", device->index) : g_strdup("the GPU");
    if (!sampling->sample_count)
        health_warn(health, "No counter sample of %s lies wholly within the traced time.", name);
    if (sampling->doubts.foreign_load)
        health_warn(health, "Another program seems to have used %s, so the sampled counters may be far off.", name);
    if (sampling->doubts.coarse_samples)
        health_warn(health,
                    "The kernels are short beside the counter samples. A shorter --interval narrows the margins.");
    if (sampling->doubts.pooled_shapes)
        health_warn(health, "There are so many launch shapes that the rare ones share their sampled rates.");
    if (sampling->has_other_sets)
        health_warn(health, "Different sets of metrics were sampled on %s. Only the set with most samples is shown.",
                    name);
}

static const char *find_empty_reason(const struct health *health) {
    const struct profile *profile = health->profile;
    if (profile->kernel_count)
        return NULL;
    if (health_is_damaged(health) || health->losses->len)
        return "none is in what could be recorded and read";
    if (!health->has_collector && health->has_thread_traces)
        return "imported thread traces have no launch times. `kerntap annotate` shows them";
    if ((profile->range.from_ns || profile->range.to_ns != UINT64_MAX) &&
        (health->has_collector || recording_row_count(profile->recording, &cpu_sample_table)))
        return "none started between --from and --to";
    if (!health->has_collector)
        return health->warnings->len ? "no process of the program was traced on a GPU"
                                     : "the program did not start CUDA or ROCm, or this machine has no GPU";
    if (health->coverage.has_windows)
        return health->coverage.window_count ? "none was launched while tracing was on"
                                             : "tracing was never switched on: its window did not open";
    if (health->is_running)
        return "none has finished yet";
    if (health->is_cut_short)
        return "none had finished when the run was cut short";
    if (profile->copy_count)
        return "the program only copied and set memory";
    return health->warnings->len ? "the program started the GPU's runtime, but none was traced"
                                 : "the program started the GPU's runtime, but launched none";
}

struct health *health_new(const struct profile *profile) {
    struct health *health = g_new(struct health, 1);
    *health = (struct health){.profile = profile,
                              .warnings = g_ptr_array_new(),
                              .losses = g_array_new(false, false, sizeof(struct loss_row)),
                              .hung = g_array_new(false, false, sizeof(struct hung_launch)),
                              .settings = g_array_new(false, false, sizeof(struct setting_row)),
                              .strings = g_string_chunk_new(1024),
                              .said = g_hash_table_new(NULL, NULL)};
    POINTERS_FOREACH(profile->recording->parts, const struct part, part)
        health->has_collector |= g_strv_contains((const char *[]){"cuda", "rocm", NULL}, part->process.role);
    health->has_thread_traces = recording_row_count(profile->recording, &thread_trace_table) > 0;
    find_endings(health);
    read_rows(health);
    warn_of_damage(health);
    find_windows(health);
    warn_of_launches(health);
    POINTERS_FOREACH(profile->catalog->devices, const struct device, device)
        if (profile->activity[device->index].sampling && profile->activity[device->index].launch_count)
            warn_of_sampling(health, device, profile->activity[device->index].sampling);
    health->empty_reason = find_empty_reason(health);
    return health;
}
