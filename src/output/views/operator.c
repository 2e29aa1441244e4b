/* `report --by operator`: the kernels' time by the framework's operator, its shapes, its phase and its module. */
#include "analysis/counters/order.h"
#include "analysis/diagnoses/diagnoses.h"
#include "analysis/model/units.h"
#include "analysis/operators/plain_names.h"
#include "output/views/operators.h"
#include "output/views/summary.h"

#include <math.h>

#define LEADING_SHARE 0.75
/* A step's FLOP are only a lower bound when kernels with more of its time have none that are known. */
#define MAX_UNCOUNTED_SHARE 0.02
/* And with more than this, the bound says too little to be given. */
#define MAX_BOUNDED_SHARE 0.25
#define LEAST_TOLD_FLOP_PER_S 1e10

enum {
    MAX_LISTED_KERNELS = 8
};

static const struct mark unknown_size = {"[?]", "a size that varies or is not known"};

const struct breakdown *report_breakdown(const struct report *report, const struct sheet *sheet) {
    return session_breakdown(report->session, (report->request.unfolds ? BREAKDOWN_UNFOLDED : 0) |
                                                  (!sheet || sheet_is(sheet, SHEET_TABLE) ? BREAKDOWN_FOR_PEOPLE : 0));
}

char *operator_sum_describe(const struct operator_sum *row) {
    return row->kernel ? kernel_plain_name(row->kernel->name) : operation_describe(row->operation);
}

static void add_shapes(json_object *object, const GArray *arguments) {
    json_object *shapes = json_add_array(object, "shapes"), *types = NULL;
    bool has_types = true;
    ARGUMENTS_FOREACH(arguments, argument)
        has_types &= !argument_has_shape(argument) || element_type_name(argument->type);
    if (has_types)
        types = json_add_array(object, "dtypes");
    ARGUMENTS_FOREACH(arguments, argument) {
        if (!argument_has_shape(argument))
            continue;
        json_object *sizes = json_add_array(shapes, NULL);
        for (int64_t i = 0; i < argument->count; i++)
            json_object_array_add(sizes, argument->numbers[i] < 0 ? NULL : json_object_new_int64(argument->numbers[i]));
        if (types)
            json_add_text(types, NULL, element_type_name(argument->type));
    }
}

void operator_identity_columns(struct sheet *sheet, const void *pointer) {
    const struct operator_sum *row = pointer;
    COLUMN(sheet, text_if_any(row->operation->name), "name",
           .about = "such as aten::mm; NULL for a kernel that has none");
    COLUMN(sheet, row->kernel ? row->kernel->name : NULL, "kernel", .about = "that kernel, or else NULL");
    COLUMN(sheet, text_if_any(sheet_keep(sheet, arguments_describe(row->operation->arguments, false))), "inputs",
           .about = "the tensors' types and sizes, with ? for a size that is not known; or NULL");
    if (sheet->object && row->operation->arguments && !row->kernel)
        add_shapes(sheet->object, row->operation->arguments);
    COLUMN(sheet, phase_name(row->operation->phase), "phase",
           .about = "forward, backward, optimizer, recomputation or NULL");
    COLUMN(sheet, row->operation->module ? row->operation->module->path : NULL, "module",
           .about = "modules.path, or NULL");
}

static double known_share(struct group *group, enum resource resource) {
    const struct share share = group_counters(group)->shares[resource];
    return share.state == READING_KNOWN ? share.value : NAN;
}

void operator_statistics_columns(struct sheet *sheet, struct group *group, unsigned other_count) {
    if (!sheet_is(sheet, SHEET_SQL)) {
        statistics_columns(sheet, group, other_count);
        return;
    }
    timing_columns(sheet, group);
    COLUMN(sheet, group_share(group), "time_share");
    COLUMN(sheet, group_limit(group), "limit", .csv_key = "limited_by");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        COLUMN(sheet, known_share(group, resource), sheet_print(sheet, "%s_share", resource_names[resource]));
}

const char *teraflop_describe(struct sheet *sheet, double flop, double time_ns) {
    const double rate = flop / time_ns / 1000;
    return flop > 0 && time_ns > 0 ? sheet_print(sheet, "%.*f", rate < 0.995 ? 2 : rate < 9.95, rate) : NULL;
}

static const char *describe_operator(struct sheet *sheet, const struct operator_sum *row) {
    const char *text = sheet_keep(sheet, operator_sum_describe(row));
    sheet_mark(sheet, !row->kernel && strchr(text, '?'), &unknown_size);
    return row->kernel ? sheet_print(sheet, "» %s", text) : text;
}

const char *operator_place_describe(struct sheet *sheet, const struct operator_sum *row, unsigned width) {
    static const char *const phases[] = {"", "", "bwd ", "opt ", "re "};
    const struct operation *operation = row->operation;
    const struct place *line = operation_line(row->main);
    g_autofree char *place = operation->module ? module_describe(operation->module)
                             : line            ? place_short_text(line)
                                               : g_strdup("");
    const unsigned length = (unsigned)g_utf8_strlen(place, -1), room = width - strlen(phases[operation->phase]);
    const bool is_cut = length > room && g_utf8_validate(place, -1, NULL);
    return sheet_print(sheet, "%s%s%s", phases[operation->phase], is_cut ? "…" : "",
                       is_cut ? g_utf8_offset_to_pointer(place, length - room + 1) : place);
}

static int compare_times(const void *left, const void *right) {
    return COMPARE((*(struct group *const *)right)->time_ns, (*(struct group *const *)left)->time_ns);
}

/* A group for each kernel, the most time first. */
static GPtrArray *list_kernels(const struct group *all) {
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)group_free);
    g_autoptr(GHashTable) by_kernel = g_hash_table_new(NULL, NULL);
    POINTERS_FOREACH(all->cells, const struct cell, cell) {
        struct group *group = g_hash_table_lookup(by_kernel, cell->shape->kernel);
        if (!group) {
            g_ptr_array_add(groups, group = group_new(all->profile));
            g_hash_table_insert(by_kernel, (void *)cell->shape->kernel, group);
        }
        group_add(group, cell);
    }
    g_ptr_array_sort(groups, compare_times);
    return groups;
}

static const char *chief_kernel_id(const struct group *all) {
    g_autoptr(GPtrArray) groups = list_kernels(all);
    return groups->len ? group_kernel(groups->pdata[0])->id : NULL;
}

static void add_kernels(json_object *object, const struct group *all) {
    g_autoptr(GPtrArray) groups = list_kernels(all);
    json_object *list = json_add_array(object, "kernels");
    for (unsigned i = 0; i < MIN(groups->len, MAX_LISTED_KERNELS); i++) {
        const struct group *group = groups->pdata[i];
        json_object *entry = json_add_object(list, NULL);
        json_add_kernel(entry, group_kernel(group));
        json_add_uint(entry, "launches", group->launches);
        json_add_real(entry, "total_ns", rint(group->time_ns));
    }
}

static void add_details(json_object *object, const struct operator_sum *row) {
    if (row->operation->flags & OPERATION_FUSED) {
        json_object *list = json_add_array(object, "fuses");
        g_auto(GStrv) names = g_strsplit(row->operation->name, "+", -1);
        for (char **name = names; *name; name++)
            json_add_text(list, NULL, *name);
    }
    if (row->operation->callers && *row->operation->callers) {
        json_object *list = json_add_array(object, "callers");
        g_auto(GStrv) names = g_strsplit(row->operation->callers, "/", -1);
        for (char **name = names; name[1]; name++)
            json_add_text(list, NULL, *name);
    }
    if (row->group->profile->selection) {
        json_object *step = json_add_object(object, "per_step");
        json_add_real(step, "calls", row->step_calls);
        json_add_real(step, "total_ns", rint(row->group->step_time_ns));
    }
    add_kernels(object, row->group);
}

static void work_columns(struct sheet *sheet, const struct operator_sum *row) {
    double margin;
    COLUMN(sheet, row->flop, "flop", .about = "of all calls, from their shapes; or NULL");
    COLUMN(sheet, rint(row->flop / row->group->time_ns * 1e9), "flop_per_s", .about = "over its kernels' time");
    COLUMN(sheet, row->bytes, "least_bytes", .about = "that all calls must read and write, from their shapes; or NULL");
    COLUMN(sheet, rint(operator_sum_dram_bytes(row, &margin)), "dram_bytes", .about = "that were measured, or NULL");
    COLUMN(sheet, isnan(operator_sum_dram_bytes(row, &margin)) ? NAN : rint(margin), "dram_bytes_margin",
           .about = "half the width of that value's interval");
}

static const char *describe_bytes(struct sheet *sheet, const struct operator_sum *row, double bytes) {
    return bytes > 0 && row->calls > 0 ? sheet_print(sheet, "%s", units_bytes(rint(bytes / row->calls)).text) : NULL;
}

static const char *describe_time(struct sheet *sheet, const struct operator_sum *row) {
    const double time_ns = row->group->profile->selection ? row->group->step_time_ns : row->group->time_ns;
    const bool is_serialised = group_times(row->group) != &row->group->times;
    return sheet_print(sheet, "%s%s", sheet_mark(sheet, is_serialised, serialised_mark),
                       units_time(rint(time_ns)).text);
}

/* The name needs room, so a table has fewer of the counters than one of kernels. */
static void table_columns(struct sheet *sheet, const struct operator_sum *row) {
    const struct report *report = sheet->context;
    const unsigned width = sheet->width;
    const bool has_steps = report->profile->selection,
               is_brief = !g_str_equal(report->request.view, operator_view.name);
    double margin;
#define FROM(least_width, heading) (width >= (least_width) ? (heading) : NULL)
    COLUMN(sheet, group_share(row->group), NULL, "  time", AS_PERCENT);
    COLUMN(sheet, describe_time(sheet, row), NULL, has_steps ? "a step" : "total");
    COLUMN(sheet, calls_describe(sheet, has_steps ? row->step_calls : row->calls), NULL, FROM(90, "calls"));
    COLUMN(sheet, teraflop_describe(sheet, row->flop, row->group->time_ns), NULL,
           FROM(is_brief ? 130 : 100, "TFLOP/s"));
    COLUMN(sheet, describe_bytes(sheet, row, row->bytes), NULL, FROM(is_brief ? UINT_MAX : 150, "must move"));
    COLUMN(sheet, describe_bytes(sheet, row, operator_sum_dram_bytes(row, &margin)), NULL,
           FROM(is_brief ? UINT_MAX : 150, "moved"));
    COLUMN(sheet, share_describe(sheet, group_counters(row->group)->shares[RESOURCE_DRAM]), NULL, FROM(115, "DRAM"));
    COLUMN(sheet, share_describe(sheet, group_counters(row->group)->shares[RESOURCE_TENSOR]), NULL,
           FROM(115, "tensor"));
    COLUMN(sheet, report->profile->catalog->metrics->len ? limit_describe(sheet, row->group) : NULL, NULL, "<limit");
    COLUMN(sheet, operator_place_describe(sheet, row, CLAMP(width / 4, 16, 44)), NULL, "<in");
    COLUMN(sheet, describe_operator(sheet, row), NULL, "operator");
    COLUMN(sheet, chief_kernel_id(row->group), "id", .only = SHEET_PAGE);
}

static void columns(struct sheet *sheet, const void *pointer) {
    const struct operator_sum *row = pointer;
    if (sheet_is(sheet, SHEET_TABLE)) {
        table_columns(sheet, row);
        return;
    }
    const struct place *line = PART_OF(row, operation_line(row->main));
    operator_identity_columns(sheet, row);
    COLUMN(sheet, row->operation->module ? text_if_any(row->operation->module->class_name) : NULL, "class",
           .about = "the module's");
    COLUMN(sheet, line ? line->file : NULL, "file", .about = "of the user's line that took most of its time, or NULL");
    COLUMN(sheet, number_if(line, line ? line->line : 0), "line", .about = "in that file");
    COLUMN(sheet, row->main->generated, "generated",
           .about = "the file and line that a compiler wrote for it, or NULL");
    COLUMN(sheet, (int64_t)rint(row->calls), "calls", .about = "each may launch several kernels");
    operator_statistics_columns(sheet, PART_OF(row, row->group), 0);
    COLUMN(sheet, row->copy_ns > 0 ? rint(row->copy_ns) : NAN, "copy_ns",
           .about = "in its copies and memsets, which the other times leave out; or NULL");
    COLUMN(sheet, rint(row->inferred_ns), "inferred_ns", .about = "the part of its time whose labels were inferred");
    work_columns(sheet, row);
    if (sheet->object)
        add_details(sheet->object, row);
}

void report_sort_rows(const struct report *report, GPtrArray *rows, size_t group_offset) {
    if (!report->request.sort || report_sorts_by(report, "name"))
        return;
    g_autoptr(GPtrArray) groups = g_ptr_array_sized_new(rows->len);
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    POINTERS_FOREACH(rows, char, row) {
        g_ptr_array_add(groups, *(struct group **)(void *)(row + group_offset));
        g_hash_table_insert(owners, groups->pdata[groups->len - 1], row);
    }
    groups_sort(report->profile, groups, report->request.sort, NULL);
    for (unsigned i = 0; i < rows->len; i++)
        rows->pdata[i] = g_hash_table_lookup(owners, groups->pdata[i]);
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(struct operator_sum *const *)left)->operation->name,
                  (*(struct operator_sum *const *)right)->operation->name);
}

static void add_first(const struct report *report, struct sheet *sheet, uint64_t count) {
    const struct breakdown *breakdown = report_breakdown(report, sheet);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    POINTERS_FOREACH(breakdown->rows, struct operator_sum, row)
        if (breakdown->coverage.named_ns > 0 && (row->group->launches || !sheet_is(sheet, SHEET_TABLE)))
            g_ptr_array_add(rows, row);
    if (report_sorts_by(report, "name"))
        g_ptr_array_sort(rows, compare_names);
    report_sort_rows(report, rows, offsetof(struct operator_sum, group));
    sheet_add_first(sheet, rows, count);
    if (!g_str_equal(report->request.view ?: "", operator_view.name))
        sheet_leave_out(sheet, rows->len - MIN(rows->len, count), ", in `kerntap report --by operator`");
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    add_first(report, sheet, report_most_rows(report));
}

/* The model's FLOP utilisation: what a step needs, against what the GPU could do in a step's whole time. */
struct utilisation {
    double flop, flop_per_s, peak_per_s;
    bool is_lower_bound;
};

static struct utilisation find_utilisation(const struct report *report) {
    const struct session *steady = session_of_steps(report->session);
    if (!steady || steady->request.steps.kind != STEADY_STEPS || !labels_exist(session_labels(steady)))
        return (struct utilisation){0};
    const struct breakdown *breakdown = session_breakdown(steady, BREAKDOWN_FOR_PEOPLE);
    const struct steps *steps = session_steps(steady);
    const double uncounted = coverage_share(&breakdown->coverage, breakdown->coverage.uncounted_ns);
    if (uncounted > MAX_BOUNDED_SHARE)
        return (struct utilisation){0};
    unsigned device_count = 0;
    POINTERS_FOREACH(report->profile->catalog->devices, const struct device, device)
        device_count += session_profile(steady)->activity[device->index].launch_count > 0;
    const double devices_each = MAX((double)device_count / session_selection(steady)->process_count, 1);
    return (struct utilisation){breakdown->step_flop, breakdown->step_flop / steps->mean_ns * 1e9,
                                device_peak_flop_per_s(steps->device) * devices_each, uncounted > MAX_UNCOUNTED_SHARE};
}

static void print_utilisation(const struct report *report, FILE *stream) {
    const struct utilisation use = find_utilisation(report);
    if (!(use.flop_per_s >= LEAST_TOLD_FLOP_PER_S))
        return;
    g_autofree char *share =
        use.peak_per_s > 0 ? g_strdup_printf(", %.2g%% of the %.0f for dense 16-bit products",
                                             MIN(100 * use.flop_per_s / use.peak_per_s, 99), use.peak_per_s / 1e12)
                           : NULL;
    g_autofree char *text =
        g_strdup_printf("A step does %s%sFLOP: %.3g TFLOP/s%s.", use.is_lower_bound ? "at least " : "",
                        units_scaled(use.flop).text, use.flop_per_s / 1e12, share ?: "");
    terminal_paragraph(stream, "  ", text);
}

bool report_leads_with_operators(const struct report *report) {
    const struct operator_coverage *coverage = &report_breakdown(report, NULL)->coverage;
    return coverage_share(coverage, coverage->named_ns) >= LEADING_SHARE;
}

void operators_print_summary(const struct report *report, unsigned row_count, FILE *stream) {
    struct sheet *sheet = table_sheet_new(stream, columns, report);
    add_first(report, sheet, row_count);
    sheet_finish(sheet);
    if (!report_is_brief(report))
        print_utilisation(report, stream);
}

static void print_table(const struct report *report, FILE *stream) {
    const struct operator_coverage *coverage = &report_breakdown(report, NULL)->coverage;
    if (!(coverage->named_ns > 0))
        return;
    view_print_rows(&operator_view, report, stream);
    fputc('\n', stream);
    print_utilisation(report, stream);
    g_autofree char *inferred =
        g_strdup_printf(" The labels of %.0f%% were inferred.", 100 * coverage_share(coverage, coverage->inferred_ns));
    g_autofree char *text = g_strdup_printf(
        "%.0f%% of the kernels' time has an operator, and %.0f%% all its sizes.%s%s",
        floor(100 * coverage_share(coverage, coverage->named_ns)),
        floor(100 * coverage_share(coverage, coverage->shaped_ns)), coverage->inferred_ns > 0 ? inferred : "",
        coverage->named_ns < coverage->total_ns ? " A kernel with none has »." : "");
    terminal_paragraph(stream, "  ", text);
}

static void add_json(const struct report *report, struct json_stream *json) {
    const struct operator_coverage *coverage = &report_breakdown(report, NULL)->coverage;
    if (!(coverage->named_ns > 0))
        return;
    g_autoptr(json_object) head = json_object_new_object();
    json_object *object = json_add_object(head, "operator_coverage");
    json_add_real(object, "total_ns", rint(coverage->total_ns));
    json_add_real(object, "named_ns", rint(coverage->named_ns));
    json_add_real(object, "inferred_ns", rint(coverage->inferred_ns));
    json_add_real(object, "shaped_ns", rint(coverage->shaped_ns));
    json_add_real(object, "partly_shaped_ns", rint(coverage->partly_shaped_ns));
    json_add_real(object, "model_ns", rint(coverage->model_ns));
    json_add_real(object, "in_module_ns", rint(coverage->in_module_ns));
    const struct utilisation use = find_utilisation(report);
    if (use.flop > 0) {
        object = json_add_object(head, "step_flop");
        json_add_real(object, "flop", rint(use.flop));
        json_add_bool(object, "lower_bound", use.is_lower_bound);
        json_add_real(object, "flop_per_s", rint(use.flop_per_s));
        json_add_real(object, "peak_flop_per_s", use.peak_per_s);
        json_add_real(object, "utilisation", use.flop_per_s / use.peak_per_s);
    }
    json_stream_add_all(json, head);
}

char *operators_describe_absence(const struct report *report) {
    return report_breakdown(report, NULL)->coverage.named_ns > 0
               ? NULL
               : g_strdup("No kernel shown has an operator. They are known for PyTorch, unless it was recorded with "
                          "--operators off or by an older release, and for JAX.");
}

const struct view operator_view = {.name = "operator",
                                   .key = "operators",
                                   .detail = DETAIL_OPERATORS | STATISTICS_DETAIL,
                                   .add_rows = add_rows,
                                   .columns = columns,
                                   .sql_name = "operators",
                                   .sql_about = "The calls of one operator with the same shapes, phase and module.",
                                   .warning = operators_describe_absence,
                                   .print_table = print_table,
                                   .add_json = add_json};
