/* `export --format perfetto`: each process with its threads and streams, and each GPU with its counters. */
#include "base/clock.h"
#include "export/perfetto_lanes.h"
#include "export/rows.h"
#include "output/groups.h"

#include <inttypes.h>
#include <math.h>

enum {
    FIRST_SPARE_PID = 1 << 22, /* Linux gives none this high */
    RECENT_CALLS = 256,
    MAX_RANGES_AT_ONCE = 16
};

struct counter_track {
    uint64_t track, end_ns;
    double value;
};

struct timeline {
    struct exporter *exporter;
    const struct catalog *catalog;
    struct origins *origins;
    struct perfetto_writer *writer;
    GHashTable *pids;        /* a set of those in use */
    uint64_t *device_tracks; /* by device index */
    GHashTable *counters;    /* device index and metric index to struct counter_track */
    GStringChunk *names;     /* that must outlive their rows */
    uint64_t last_flow;
};

struct process_tracks {
    struct timeline *timeline;
    struct part *part;
    int32_t pid;
    uint64_t track;
    GHashTable *threads, *streams;       /* to struct lanes */
    uint64_t recent_calls[RECENT_CALLS]; /* correlations that have their flow */
};

static uint64_t trace_time_ns(const struct timeline *timeline, uint64_t time_ns) {
    return MAX(exporter_time_ns(timeline->exporter, time_ns), 0);
}

static struct perfetto_event instant(struct timeline *timeline, uint64_t track, uint64_t time_ns, const char *category,
                                     const char *name) {
    return (struct perfetto_event){PERFETTO__EVENT__TYPE__TYPE_INSTANT, track, trace_time_ns(timeline, time_ns),
                                   perfetto_text(timeline->writer, TEXT_CATEGORY, category),
                                   .name_id = perfetto_text(timeline->writer, TEXT_EVENT_NAME, name)};
}

static struct lanes *thread_lanes(struct process_tracks *process, uint64_t thread) {
    struct lanes *lanes = g_hash_table_lookup(process->threads, GSIZE_TO_POINTER(thread));
    if (!lanes) {
        const char *name = origins_thread_name(process->timeline->origins, process->part, thread);
        const uint64_t track = perfetto_add_thread(process->timeline->writer, process->pid, thread, name);
        lanes = lanes_new(track, track, "overlapping ranges", true);
        g_hash_table_insert(process->threads, GSIZE_TO_POINTER(thread), lanes);
    }
    return lanes;
}

static struct lanes *stream_lanes(struct process_tracks *process, const struct launch *launch) {
    void *key = GSIZE_TO_POINTER(launch->row->stream ^ (uint64_t)launch->device->index << 48);
    struct lanes *lanes = g_hash_table_lookup(process->streams, key);
    if (!lanes) {
        g_autofree char *name = g_strdup_printf("GPU %u stream %" PRIu64, launch->device->index, launch->row->stream);
        lanes =
            lanes_new(perfetto_add_track(process->timeline->writer, process->track, name), process->track, name, false);
        g_hash_table_insert(process->streams, key, lanes);
    }
    return lanes;
}

/* `key` is the x of a shape, whose address stands for the text. */
static void add_dimensions(struct perfetto_writer *writer, const char *name, const uint64_t *key, uint64_t y,
                           uint64_t z) {
    const uint64_t known = perfetto_find_text(writer, TEXT_DETAIL_VALUE, key);
    g_autofree char *text = known ? NULL : dimensions_describe(*key, y, z);
    perfetto_detail_text(writer, name, known ?: perfetto_add_text(writer, TEXT_DETAIL_VALUE, key, text));
}

static void add_origin(struct process_tracks *process, uint64_t range_id, uint64_t stack_id, const char *kernel_name) {
    struct perfetto_writer *writer = process->timeline->writer;
    const struct origin_path *range = origins_find(process->timeline->origins, process->part, range_id);
    if (range) {
        const uint64_t known = perfetto_find_text(writer, TEXT_DETAIL_VALUE, range);
        g_autofree char *text = known ? NULL : origin_path_text(range, "/");
        perfetto_detail_text(writer, "range", known ?: perfetto_add_text(writer, TEXT_DETAIL_VALUE, range, text));
    }
    const struct place *place =
        origin_users_place(origins_find(process->timeline->origins, process->part, stack_id), kernel_name);
    if (place)
        perfetto_detail_text(writer, "line", perfetto_text(writer, TEXT_DETAIL_VALUE, place->label));
}

static void add_launch_details(struct process_tracks *process, const struct launch *launch) {
    struct perfetto_writer *writer = process->timeline->writer;
    const struct shape_row *shape = &launch->shape->row;
    if (launch->shape->kernel->kind == KIND_KERNEL) {
        add_dimensions(writer, "grid", &shape->grid_x, shape->grid_y, shape->grid_z);
        add_dimensions(writer, "block", &shape->block_x, shape->block_y, shape->block_z);
    } else {
        perfetto_detail_uint(writer, "bytes", launch->row->size_bytes);
    }
    if (launch->row->graph_node) {
        perfetto_detail_uint(writer, "graph", launch->row->graph_node >> 32);
        perfetto_detail_uint(writer, "node", launch->row->graph_node & UINT32_MAX);
    }
    if (launch_is_serialised(launch))
        perfetto_detail_uint(writer, "serialised", 1);
    add_origin(process, launch->row->range, launch->row->stack, launch->shape->kernel->name);
    const double *values = launch->exact ? launch->exact->values : NULL;
    for (unsigned i = 0; values && i < process->timeline->catalog->metrics->len; i++)
        if (!isnan(values[i]))
            perfetto_detail_real(writer, ((struct metric *)process->timeline->catalog->metrics->pdata[i])->name,
                                 values[i]);
}

/* Marks the launching call on its thread, and gives the flow that starts there. A graph's goes to its first node. */
static uint64_t add_call(struct process_tracks *process, const struct launch_row *row) {
    uint64_t *recent = &process->recent_calls[row->correlation % RECENT_CALLS];
    if (!row->call_ns || !row->thread || (row->graph_node && *recent == row->correlation))
        return 0;
    if (row->graph_node)
        *recent = row->correlation;
    /* The GPU's clock may lag the CPU's, and Perfetto drops a flow that runs backwards. */
    struct perfetto_event call =
        instant(process->timeline, thread_lanes(process, row->thread)->first_track, MIN(row->call_ns, row->start_ns),
                "call", row->graph_node ? "launch graph" : "launch");
    call.begins_flow = ++process->timeline->last_flow;
    perfetto_add_event(process->timeline->writer, call);
    return call.begins_flow;
}

static void add_launch(void *context, const struct launch *launch) {
    struct process_tracks *process = context;
    struct timeline *timeline = process->timeline;
    const struct kernel *kernel = launch->shape->kernel;
    struct lanes *lanes = stream_lanes(process, launch);
    struct perfetto_event event =
        instant(timeline, lanes->first_track, launch->row->start_ns, kernel_kind_name(kernel), kernel->name);
    event.ends_flow = launch->is_timed ? add_call(process, launch->row) : 0;
    add_launch_details(process, launch);
    if (launch->is_timed)
        lanes_add_slice(lanes, timeline->writer, event, event.time_ns + launch->row->duration_ns);
    else
        perfetto_add_event(timeline->writer, event);
}

/* What was open at --from or --to is cut to them, so that the kernels shown keep the ranges around them. */
static bool cut_to_fit(const struct timeline *timeline, uint64_t start_ns, uint64_t duration_ns,
                       struct time_range *cut) {
    const struct time_range times = timeline->exporter->request.range;
    const uint64_t end_ns = start_ns + duration_ns;
    *cut = (struct time_range){MAX(start_ns, times.from_ns), MIN(end_ns, times.to_ns)};
    return end_ns >= start_ns && end_ns <= INT64_MAX && (start_ns >= times.from_ns || end_ns > times.from_ns);
}

static void add_span(struct process_tracks *process, uint64_t thread, struct time_range span, const char *category,
                     const char *name) {
    struct timeline *timeline = process->timeline;
    lanes_add_slice(thread_lanes(process, thread), timeline->writer, instant(timeline, 0, span.from_ns, category, name),
                    trace_time_ns(timeline, span.to_ns));
}

static void add_range(struct process_tracks *process, const struct range_row *row) {
    struct time_range span;
    if (!cut_to_fit(process->timeline, row->start_ns, row->duration_ns, &span))
        return;
    const struct origin_path *path = origins_find(process->timeline->origins, process->part, row->path);
    add_span(process, row->thread, span, "range", path ? path->place->label : "(name lost)");
}

static void add_wait(struct process_tracks *process, const struct wait_row *row) {
    struct time_range span;
    if (!cut_to_fit(process->timeline, row->start_ns, row->duration_ns, &span))
        return;
    add_origin(process, 0, row->stack, NULL);
    add_span(process, row->thread, span, "wait", g_string_chunk_insert_const(process->timeline->names, row->call));
}

static int compare_lengths(const void *left, const void *right) {
    return COMPARE(((const struct range_row *)right)->duration_ns, ((const struct range_row *)left)->duration_ns);
}

/* Adds the ranges that start with `row`, the outermost first, and gives the row after them. */
static const struct range_row *add_ranges_at(struct process_tracks *process, struct merge *ranges,
                                             const struct range_row *row) {
    struct range_row together[MAX_RANGES_AT_ONCE] = {*row};
    size_t count = 1;
    while ((row = merge_next(ranges, NULL)) && row->start_ns == together->start_ns && count < MAX_RANGES_AT_ONCE)
        together[count++] = *row;
    qsort(together, count, sizeof *together, compare_lengths);
    for (size_t i = 0; i < count; i++)
        add_range(process, &together[i]);
    return row;
}

static void add_ranges_and_waits(struct process_tracks *process) {
    struct exporter *exporter = process->timeline->exporter;
    const struct time_range times = {0, exporter->request.range.to_ns};
    OWNED(merge) ranges = merge_open(&process->part, 1, &range_table, times);
    OWNED(merge) waits = merge_open(&process->part, 1, &wait_table, times);
    const struct range_row *range = merge_next(ranges, NULL);
    const struct wait_row *wait = merge_next(waits, NULL);
    while ((range || wait) && exporter_step(exporter)) {
        if (range && (!wait || range->start_ns <= wait->start_ns)) {
            range = add_ranges_at(process, ranges, range);
        } else {
            add_wait(process, wait);
            wait = merge_next(waits, NULL);
        }
    }
}

static void add_windows(struct process_tracks *process) {
    struct timeline *timeline = process->timeline;
    uint64_t track = 0;
    OWNED(merge) merge = merge_open(&process->part, 1, &window_table, timeline->exporter->request.range);
    for (const struct window_row *row; (row = merge_next(merge, NULL));) {
        track = track ?: perfetto_add_track(timeline->writer, process->track, "windows");
        perfetto_add_event(timeline->writer,
                           instant(timeline, track, row->time_ns, "window", row->id ? "tracing on" : "tracing off"));
    }
}

static void add_process(struct timeline *timeline, struct part *part) {
    const struct process_row *row = &part->process;
    /* Perfetto knows one host, and would merge two processes with one pid. */
    const bool is_free =
        row->pid && row->pid < FIRST_SPARE_PID && g_hash_table_add(timeline->pids, GSIZE_TO_POINTER(row->pid));
    g_autofree char *name = g_strdup_printf("%s%s%s%s (%s, pid %" PRIu64 ")", *row->rank ? "rank " : "", row->rank,
                                            *row->rank ? ": " : "", row->command, row->host, row->pid);
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)lanes_free);
    g_autoptr(GHashTable) streams = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)lanes_free);
    struct process_tracks process = {timeline, part, (int32_t)(is_free ? row->pid : FIRST_SPARE_PID + part->index),
                                     .threads = threads, .streams = streams};
    process.track = perfetto_add_process(timeline->writer, process.pid, name);
    add_ranges_and_waits(&process);
    add_windows(&process);
    part_each_launch(timeline->exporter, part, add_launch, &process);
}

static struct counter_track *counter_of(struct timeline *timeline, const struct device *device,
                                        const struct metric *metric) {
    void *key = GSIZE_TO_POINTER((uint64_t)device->index << 32 | metric->index);
    struct counter_track *counter = g_hash_table_lookup(timeline->counters, key);
    if (counter)
        return counter;
    g_autofree char *title = g_strdup_printf("GPU %u: %s (%s)", device->index, device->row.name, device->host);
    g_autofree char *unit = g_strconcat(metric->unit, metric->is_rate ? "" : "/s", NULL);
    uint64_t *parent = &timeline->device_tracks[device->index];
    *parent = *parent ?: perfetto_add_track(timeline->writer, 0, title);
    counter = g_new(struct counter_track, 1);
    *counter = (struct counter_track){perfetto_add_counter(timeline->writer, *parent, metric->name, unit), 0, NAN};
    g_hash_table_insert(timeline->counters, key, counter);
    return counter;
}

static void set_counter(struct timeline *timeline, struct counter_track *counter, uint64_t time_ns, double value) {
    if (value != counter->value)
        perfetto_add_event(timeline->writer,
                           (struct perfetto_event){PERFETTO__EVENT__TYPE__TYPE_COUNTER, counter->track,
                                                   trace_time_ns(timeline, time_ns), .value = value});
    counter->value = value;
}

/* A counter holds its value until the next, so it is brought down where samples end. */
static void end_counter(G_GNUC_UNUSED void *key, void *counter, void *timeline) {
    set_counter(timeline, counter, ((struct counter_track *)counter)->end_ns, 0);
}

static void add_sample(void *context, const struct sampled_value *sampled) {
    struct counter_track *counter = counter_of(context, sampled->device, sampled->metric);
    if (counter->end_ns && sampled->start_ns > counter->end_ns + sampled->duration_ns / 2)
        end_counter(NULL, counter, context);
    const double scale = sampled->metric->is_rate ? 1 : (double)NS_PER_S / (double)sampled->duration_ns;
    set_counter(context, counter, sampled->start_ns, sampled->value * scale);
    counter->end_ns = sampled->start_ns + sampled->duration_ns;
}

static void add_warnings(struct timeline *timeline) {
    g_autoptr(GPtrArray) warnings = report_warnings(timeline->exporter->report);
    const uint64_t track = warnings->len ? perfetto_add_track(timeline->writer, 0, "kerntap's warnings") : 0;
    POINTERS_FOREACH(warnings, const char, warning)
        perfetto_add_event(timeline->writer, instant(timeline, track, timeline->exporter->request.range.from_ns,
                                                     "warning", g_string_chunk_insert_const(timeline->names, warning)));
}

static void write_perfetto(struct exporter *exporter) {
    const struct catalog *catalog = exporter->report->profile->catalog;
    g_autoptr(GStringChunk) names = g_string_chunk_new(256);
    OWNED(perfetto_writer) writer = perfetto_writer_new(exporter->stream);
    g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) counters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree uint64_t *device_tracks = g_new0(uint64_t, catalog->devices->len);
    struct timeline timeline = {exporter, catalog,       exporter->report->origins, writer,
                                pids,     device_tracks, .counters = counters,      .names = names};
    POINTERS_FOREACH(catalog->recording->parts, struct part, part) {
        if (part_row_count(part, &launch_table) || part_row_count(part, &range_table))
            add_process(&timeline, part);
        part_each_sampled_value(exporter, part, add_sample, &timeline);
    }
    g_hash_table_foreach(counters, end_counter, &timeline);
    add_warnings(&timeline);
}

const struct export_format perfetto_format = {
    .name = "perfetto",
    .suffixes = (const char *const[]){".pftrace", ".perfetto-trace", ".perfetto", NULL},
    .target = TO_BYTES,
    .detail = DETAIL_NO_SAMPLES,
    .write = write_perfetto};
