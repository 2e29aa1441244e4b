#include "output/views/statistics.h"

#include "analysis/diagnoses/diagnoses.h"
#include "analysis/model/units.h"
#include "output/views/summary.h"

#include <inttypes.h>
#include <math.h>

enum {
    OTHER_COLUMN_WIDTH = 14, /* a guess, to choose the columns that fit */
    MAX_SUMMARY_METRICS = 12
};

static const struct {
    struct mark unresolved, uncertain, beyond_peak, theoretical, serialised, estimated, borrowed, mixed;
} marks = {{"?", "unresolved by sampling; --counters exact measures it"},
           {"≈?", "too uncertain to estimate from other launches"},
           {"!", "measured above the GPU's peak, so not shown"},
           {"≤", "theoretical occupancy"},
           {"*", "serialised times"},
           {"~", "estimated for the whole run"},
           {"≈", "estimated from other launches that took as long"},
           {"†", "mixes unlike launches; --by variant tells them apart"}};
const struct mark *const estimated_mark = &marks.estimated, *const serialised_mark = &marks.serialised;

static void duration_columns(struct sheet *sheet, const void *row) {
    const struct durations *times = row;
    COLUMN(sheet, number_if(times->count, times->total_ns), "total_ns");
    COLUMN(sheet, durations_mean_ns(times), "mean_ns");
    COLUMN(sheet, number_if(times->count, times->min_ns), "min_ns");
    COLUMN(sheet, durations_quantile_ns(times, 0.5), "median_ns");
    COLUMN(sheet, durations_quantile_ns(times, 0.99), "p99_ns");
    COLUMN(sheet, number_if(times->count, times->max_ns), "max_ns");
    COLUMN(sheet, rint(durations_deviation_ns(times)), "stddev_ns");
}

void timing_columns(struct sheet *sheet, const struct group *group) {
    COLUMN(sheet, group->launches, "launches");
    duration_columns(sheet, PART_OF(group, group_times(group)));
    COLUMN(sheet, number_if(group->untimed_count || !sheet->object, group->untimed_count), "untimed_launches");
    COLUMN(sheet, group->serialised_times.count, "serialised_launches", .only = SHEET_CSV);
    COLUMN(sheet, group->is_estimated ? rint(group->estimated_launches) : NAN, "estimated_launches",
           .only = SHEET_JSON);
    COLUMN(sheet, group->is_estimated ? rint(group->estimated_time_ns) : NAN, "estimated_total_ns");
    if (group && sheet->object && group->serialised_times.count) {
        json_add_bool(sheet->object, "only_serialised", !group->times.count);
        json_object *serialised = json_add_object(sheet->object, "serialised");
        json_add_uint(serialised, "launches", group->serialised_times.count);
        json_add_row(serialised, duration_columns, NULL, &group->serialised_times);
    }
}

/* An exact share has no margin, so it is unresolved only when it passes the peak. */
static const struct mark *unresolved_mark(struct share share) {
    return share.is_sampled ? &marks.unresolved : share.is_estimate ? &marks.uncertain : &marks.beyond_peak;
}

const char *share_describe(struct sheet *sheet, struct share share) {
    if (share.state == READING_UNRESOLVED)
        return sheet_print(sheet, "%s    ", sheet_mark(sheet, true, unresolved_mark(share)));
    if (share.state != READING_KNOWN)
        return "";
    const char *mark = sheet_mark(sheet, share.is_estimate, &marks.borrowed);
    const double margin = rint(100 * share.margin);
    return margin > 0 ? sheet_print(sheet, "%s%.0f%% ±%-2.0f", mark, 100 * share.value, margin)
                      : sheet_print(sheet, "%s%.0f%%    ", mark, 100 * share.value);
}

/* DRAM bytes read and written in a launch. */
static const char *describe_traffic(struct sheet *sheet, struct group *group) {
    const struct metric *const *roles = group->profile->catalog->roles;
    struct reading sum = {.state = READING_KNOWN};
    for (enum metric_role role = ROLE_DRAM_READ; role <= ROLE_DRAM_WRITE; role++) {
        const struct reading *part = roles[role] ? &group_counters(group)->readings[roles[role]->index] : NULL;
        sum.state = MIN(sum.state, part ? part->state : READING_ABSENT);
        sum.value += part ? part->value : 0;
        sum.margin += part ? part->margin : 0;
        sum.is_estimate |= part && part->is_estimate;
    }
    if (sum.state == READING_KNOWN || (sum.state == READING_UNRESOLVED && sum.margin <= sum.value / 4))
        return sheet_print(sheet, "%s%s", sheet_mark(sheet, sum.is_estimate, &marks.borrowed),
                           units_bytes(rint(sum.value)).text);
    return sheet_mark(sheet, sum.state == READING_UNRESOLVED, &marks.unresolved);
}

static const char *describe_occupancy(struct sheet *sheet, const struct counters *counters) {
    const struct share achieved = counters->achieved_occupancy;
    if (achieved.state == READING_KNOWN)
        return sheet_print(sheet, "%s%.0f%%", sheet_mark(sheet, achieved.is_estimate, &marks.borrowed),
                           100 * achieved.value);
    return isnan(counters->theoretical_occupancy)
               ? ""
               : sheet_print(sheet, "%s%.0f%%", sheet_mark(sheet, true, &marks.theoretical),
                             100 * counters->theoretical_occupancy);
}

static const char *describe_time(struct sheet *sheet, const struct group *group, const char *mark, double time_ns) {
    return sheet_print(sheet, "%s%s", mark, group_times(group)->count ? units_time(rint(time_ns)).text : "");
}

const char *calls_describe(struct sheet *sheet, double count) {
    return count >= 10 || fabs(count - rint(count)) < count / 1000
               ? sheet_print(sheet, "%s", units_count((uint64_t)rint(count)).text)
               : sheet_print(sheet, "%.2g", count);
}

static const char *describe_mean(struct sheet *sheet, struct group *group) {
    const char *mark = sheet_print(sheet, "%s%s", sheet_mark(sheet, group_is_mixed(group), &marks.mixed),
                                   sheet_mark(sheet, group_times(group) != &group->times, &marks.serialised));
    return describe_time(sheet, group, mark, durations_mean_ns(group_times(group)));
}

const char *limit_describe(struct sheet *sheet, struct group *group) {
    const char *limit = group_limit(group);
    return g_str_equal(limit, "mixed") ? sheet_print(sheet, "mixed%s", sheet_mark(sheet, true, &marks.mixed)) : limit;
}

/* A column is shown when the table has `least_room` for it, or is sorted by it. */
static void table_columns(struct sheet *sheet, struct group *group, unsigned other_count) {
    const struct report *report = sheet->context;
    const unsigned width = sheet->width, room = width - MIN(width, other_count * OTHER_COLUMN_WIDTH);
    const unsigned unless_summary = report->request.saved_as ? UINT_MAX : 0;
#define SHOWN(least_room, heading, text)                                                                               \
    if (room >= (least_room) || report_sorts_by(report, heading))                                                      \
    COLUMN(sheet, text, NULL, heading, .place = PLACE_FIRST)
#define SHARE(resource) share_describe(sheet, group_counters(group)->shares[resource])
#define SCALED sheet_mark(sheet, group->is_estimated, &marks.estimated)
    COLUMN(sheet, group_share(group), NULL, "  time", AS_PERCENT, PLACE_FIRST);
    if (report->profile->selection) {
        COLUMN(sheet, describe_time(sheet, group, "", group->step_time_ns), NULL, "a step", .place = PLACE_FIRST);
        SHOWN(50, "calls", calls_describe(sheet, group->step_launches));
    } else {
        SHOWN(110 | unless_summary, "total", describe_time(sheet, group, SCALED, group->estimated_time_ns));
        SHOWN(50, "launches",
              sheet_print(sheet, "%s%s", SCALED,
                          units_count((uint64_t)fmin(rint(group->estimated_launches), 1e19)).text));
    }
    SHOWN(report->profile->selection && !report->profile->serialised_count ? 100 : 0, "mean",
          describe_mean(sheet, group));
    SHOWN(120, "traffic", describe_traffic(sheet, group));
    SHOWN(70, "DRAM", SHARE(RESOURCE_DRAM));
    SHOWN(180 | unless_summary, "L2", SHARE(RESOURCE_L2));
    SHOWN(80, "tensor", SHARE(RESOURCE_TENSOR));
    SHOWN(180 | unless_summary, "FP32", SHARE(RESOURCE_FP32));
    SHOWN(180 | unless_summary, "FP64", SHARE(RESOURCE_FP64));
    SHOWN(150 | unless_summary, "issue", SHARE(RESOURCE_ISSUE));
    SHOWN(92, "occupancy", describe_occupancy(sheet, group_counters(group)));
    SHOWN(report->profile->catalog->metrics->len ? 60 : UINT_MAX, "<limit", limit_describe(sheet, group));
}

static double known_share(struct share share) {
    return share.state == READING_KNOWN ? share.value : NAN;
}

static void add_interval(json_object *object, double value, double margin, double most) {
    json_add_real(object, "low", MAX(value - margin, MIN(value, 0)));
    json_add_real(object, "high", MIN(value + margin, most));
}

static void add_reading(json_object *object, const struct reading *reading) {
    json_add_real(object, "value", reading->value);
    if (!reading->method || reading->is_estimate)
        add_interval(object, reading->value, reading->margin, INFINITY);
    json_add_text(object, "method", reading_method_name(reading));
    if (reading->method)
        json_add_uint(object, "measured_launches", reading->measured_launches);
    json_add_uint(object, "covered_launches", reading->launches);
}

static void add_counters(json_object *object, struct group *group) {
    const struct counters *counters = group_counters(group);
    json_object *shares = json_add_object(object, "share_of_peak"), *metrics = json_add_object(object, "metrics");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const struct share share = counters->shares[resource];
        if (share.state != READING_KNOWN)
            continue;
        json_object *entry = json_add_object(shares, resource_names[resource]);
        json_add_real(entry, "value", share.value);
        add_interval(entry, share.value, share.margin, 1);
    }
    POINTERS_FOREACH(group->profile->catalog->metrics, const struct metric, metric) {
        const struct reading *reading = &counters->readings[metric->index];
        const char *list = reading->state == READING_MISSING ? "missing_metrics" : "unresolved_metrics";
        if (reading->state == READING_KNOWN)
            add_reading(json_add_object(metrics, metric->name), reading);
        else if (reading->state)
            json_add_text(json_object_object_get(object, list) ?: json_add_array(object, list), NULL, metric->name);
    }
}

static void flat_counter_columns(struct sheet *sheet, const struct counters *counters) {
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        COLUMN(sheet, known_share(counters->shares[resource]),
               sheet_print(sheet, "%s_share", resource_names[resource]));
    POINTERS_FOREACH(((const struct report *)sheet->context)->profile->catalog->metrics, const struct metric, metric) {
        const struct reading *reading = PART_OF(counters, &counters->readings[metric->index]);
        COLUMN(sheet, reading->state == READING_KNOWN ? reading->value : NAN, metric->name);
        COLUMN(sheet, reading->state == READING_KNOWN ? reading->margin : NAN,
               sheet_print(sheet, "%s_margin", metric->name));
    }
}

void statistics_columns(struct sheet *sheet, struct group *group, unsigned other_count) {
    if (sheet_is(sheet, SHEET_TABLE)) {
        table_columns(sheet, group, other_count);
        return;
    }
    const struct counters *counters = PART_OF(group, group_counters(group));
    timing_columns(sheet, group);
    COLUMN(sheet, group_share(group), "time_share");
    COLUMN(sheet, group->communication_ns > 0 ? group->communication_ns : NAN, "communication_ns", .only = SHEET_JSON);
    COLUMN(sheet, group_limit(group), "limit");
    if (group && sheet->object && group_is_one_kernel(group))
        json_add_bool(sheet->object, "mixed", group_is_mixed(group));
    COLUMN(sheet, counters->theoretical_occupancy, "theoretical", .within = "occupancy",
           .csv_key = "theoretical_occupancy");
    COLUMN(sheet, counters->occupancy_limiter, "limited_by", .within = "occupancy", .only = SHEET_JSON);
    COLUMN(sheet, known_share(counters->achieved_occupancy), "achieved", .within = "occupancy",
           .csv_key = "achieved_occupancy");
    if (group && sheet->object)
        add_counters(sheet->object, group);
    else
        flat_counter_columns(sheet, counters);
}

void device_columns(struct sheet *sheet, const struct group *group) {
    if (!sheet->object)
        return;
    json_add_text(sheet->object, "backend", group_first(group)->device->row.backend);
    json_object *ids = json_add_array(sheet->object, "devices");
    g_autoptr(GArray) devices = group_devices(group);
    ARRAY_FOREACH(devices, const unsigned, device)
        json_add_uint(ids, NULL, *device);
}

void kernel_columns(struct sheet *sheet, const struct kernel *kernel, const char *heading) {
    COLUMN(sheet, kernel->id, "id");
    COLUMN(sheet, kernel->name, "name", heading, .place = PLACE_LAST);
}

void json_add_kernel(json_object *object, const struct kernel *kernel) {
    json_add_text(object, "id", kernel->id);
    json_add_text(object, "name", kernel->name);
}

void json_add_grid(json_object *object, const struct shape *shape) {
    const struct shape_row *row = &shape->row;
    const uint64_t sizes[] = {row->grid_x, row->grid_y, row->grid_z, row->block_x, row->block_y, row->block_z};
    json_object *grid = json_add_array(object, "grid"), *block = json_add_array(object, "block");
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        json_add_uint(i < 3 ? grid : block, NULL, sizes[i]);
}

void grid_columns(struct sheet *sheet, const struct shape *shape) {
    if (sheet->object) {
        json_add_grid(sheet->object, shape);
        return;
    }
    COLUMN(sheet, shape->row.grid_x, "grid_x", .about = "blocks");
    COLUMN(sheet, shape->row.grid_y, "grid_y", .about = "blocks");
    COLUMN(sheet, shape->row.grid_z, "grid_z", .about = "blocks");
    COLUMN(sheet, shape->row.block_x, "block_x", .about = "threads");
    COLUMN(sheet, shape->row.block_y, "block_y", .about = "threads");
    COLUMN(sheet, shape->row.block_z, "block_z", .about = "threads");
}

void graph_columns(struct sheet *sheet, uint64_t graph_node) {
    COLUMN(sheet, number_if(graph_node, graph_node >> 32), "graph");
    COLUMN(sheet, number_if(graph_node, graph_node & UINT32_MAX), "node");
}

static void bare_statistics_columns(struct sheet *sheet, const void *group) {
    statistics_columns(sheet, (struct group *)group, 0);
}

void json_add_statistics(json_object *object, struct group *group) {
    json_add_row(object, bare_statistics_columns, NULL, group);
}

static const char *describe_reading(struct sheet *sheet, const struct reading *reading) {
    if (reading->state != READING_KNOWN)
        return reading->state == READING_MISSING ? "missing" : "unresolved";
    if (reading->method && !reading->is_estimate)
        return sheet_keep(sheet, value_describe(reading->value));
    if (reading->margin > reading->value)
        return sheet_print(sheet, "under %s", units_scaled(reading->value + reading->margin).text);
    return sheet_print(sheet, "%s ±%.0f%%", units_scaled(reading->value).text,
                       reading->value ? 100 * reading->margin / reading->value : 0);
}

static const char *describe_method(struct sheet *sheet, const struct reading *reading) {
    if (reading->state != READING_KNOWN || !reading->method)
        return reading->state == READING_MISSING ? "" : method_name(0);
    return sheet_print(sheet, "%s, from %s launch%s", reading_method_name(reading),
                       units_count(reading->measured_launches).text, reading->measured_launches == 1 ? "" : "es");
}

static void metric_columns(struct sheet *sheet, const void *row) {
    const struct metric *metric = row;
    const struct reading *readings = ((const struct counters *)sheet->context)->readings;
    COLUMN(sheet, sheet_print(sheet, "    %s", metric->name), NULL, "<    metric");
    COLUMN(sheet, describe_reading(sheet, &readings[metric->index]), NULL, "each launch");
    COLUMN(sheet, readings[metric->index].state == READING_KNOWN ? metric->unit : "", NULL, "<unit");
    COLUMN(sheet, describe_method(sheet, &readings[metric->index]), NULL, "method");
}

/* The default set has its columns, so its values are listed only when the user seems to be after them. */
static bool is_listed(const struct report *report, const struct metric *metric, const struct counters *counters) {
    const struct reading *reading = &counters->readings[metric->index];
    if (!reading->state || !metric_is_default(metric) || report->session->request.filter)
        return reading->state;
    if (report->request.saved_as)
        return !counters->shares[RESOURCE_DRAM].state && !counters->shares[RESOURCE_ISSUE].state;
    return reading->method || reading->state == READING_MISSING;
}

static int compare_known(const void *left, const void *right, void *counters) {
    const struct reading *readings = ((const struct counters *)counters)->readings;
    return COMPARE(readings[(*(struct metric *const *)right)->index].state == READING_KNOWN,
                   readings[(*(struct metric *const *)left)->index].state == READING_KNOWN);
}

bool group_print_metrics(const struct report *report, struct group *group, const char *title, FILE *stream) {
    const struct counters *counters = group_counters(group);
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    bool has_value = false;
    POINTERS_FOREACH(report->profile->catalog->metrics, struct metric, metric) {
        has_value |= counters->readings[metric->index].state >= READING_UNRESOLVED;
        if (is_listed(report, metric, counters))
            g_ptr_array_add(listed, metric);
    }
    if (!listed->len || !has_value)
        return false;
    g_autofree char *name = terminal_shorten(title, MAX(terminal_width(stream), 42) - 2);
    fprintf(stream, "\n  %s\n", name);
    struct sheet *sheet = table_sheet_new(stream, metric_columns, counters);
    if (report->request.saved_as) /* its few rows go to the metrics that have values */
        g_ptr_array_sort_with_data(listed, compare_known, (void *)counters);
    sheet_add_first(sheet, listed,
                    report_is_brief(report)    ? report->request.top + 1
                    : report->request.saved_as ? MAX_SUMMARY_METRICS
                                               : UINT_MAX);
    sheet_finish(sheet);
    return true;
}

char *dimensions_describe(uint64_t x, uint64_t y, uint64_t z) {
    return z > 1   ? g_strdup_printf("%" PRIu64 "×%" PRIu64 "×%" PRIu64, x, y, z)
           : y > 1 ? g_strdup_printf("%" PRIu64 "×%" PRIu64, x, y)
                   : g_strdup_printf("%" PRIu64, x);
}

const char *grid_describe(struct sheet *sheet, const struct shape_row *row) {
    g_autofree char *grid = dimensions_describe(row->grid_x, row->grid_y, row->grid_z);
    g_autofree char *block = dimensions_describe(row->block_x, row->block_y, row->block_z);
    return sheet_print(sheet, "%s / %s", grid, block);
}

char *value_describe(double value) {
    const bool is_whole = value >= 0 && value < 1e19 && (value >= 1e3 || value == rint(value));
    return is_whole ? g_strdup(units_count((uint64_t)rint(value)).text) : g_strdup_printf("%.6g", value);
}

GPtrArray *kernels_shorten(const struct catalog *catalog, unsigned width) {
    g_autoptr(GPtrArray) names = g_ptr_array_sized_new(catalog->kernels->len);
    POINTERS_FOREACH(catalog->kernels, const struct kernel, kernel)
        g_ptr_array_add(names, (char *)kernel->name);
    return terminal_shorten_all(names, width);
}
