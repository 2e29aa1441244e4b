/* `report --by kernel`, and the summary: the kernels, the copies, the idle time and the advice. */
#include "analysis/model/units.h"
#include "analysis/operators/plain_names.h"
#include "output/views/kernel_page.h"
#include "output/views/operators.h"
#include "output/views/places.h"
#include "output/views/sections.h"
#include "output/views/summary.h"

#include <math.h>

enum {
    USUAL_DETAILS = 3,
    LEADING_OPERATORS = 10
};

/* A kernel's PC samples, or NULL. They have no times of their own, so there are none under --from or --to. */
static const struct stalls *stalls_of(const struct report *report, const struct group *group) {
    const struct time_range range = report->session->request.range;
    const struct stalls *stalls =
        g_hash_table_lookup(session_pc_samples(report->session)->totals, group_kernel(group)->mangled_name);
    return stalls && stalls->total && !range.from_ns && range.to_ns == UINT64_MAX ? stalls : NULL;
}

static bool has_stalls(const struct report *report) {
    const struct time_range range = report->session->request.range;
    return g_hash_table_size(session_pc_samples(report->session)->totals) && !range.from_ns &&
           range.to_ns == UINT64_MAX;
}

static const char *describe_main_stall(struct sheet *sheet, const struct stalls *stalls) {
    const unsigned reason = stalls ? stalls_main_reason(stalls) : 0;
    return stalls ? sheet_print(sheet, "%3.0f%% %s", 100 * (double)stalls->by_reason[reason] / (double)stalls->total,
                                stall_reasons[reason].heading)
                  : NULL;
}

static void add_stalls(json_object *object, const struct stalls *stalls) {
    json_add_uint(object, "pc_samples", stalls->total);
    json_object *reasons = json_add_object(object, "stall_reasons");
    for (unsigned i = 0; i < STALL_REASON_COUNT; i++)
        if (stalls->by_reason[i])
            json_add_uint(reasons, stall_reasons[i].key, stalls->by_reason[i]);
}

/* The same kernel in the steps, or NULL when it runs in none. */
static const struct group *steady_twin(struct sheet *sheet, const struct group *group) {
    const struct session *of_steps = session_of_steps(((const struct report *)sheet->context)->session);
    if (of_steps && !sheet->memo) {
        sheet->memo = g_hash_table_new(NULL, NULL);
        sheet->free_memo = (GDestroyNotify)g_hash_table_unref;
        POINTERS_FOREACH(session_kernels(of_steps), struct group, twin)
            g_hash_table_insert(sheet->memo, (void *)group_kernel(twin), twin);
    }
    return of_steps ? g_hash_table_lookup(sheet->memo, group_kernel(group)) : NULL;
}

/* Where two kernels of the table would read alike, each gets the start of its id. */
static const char *describe_name(struct sheet *sheet, const struct kernel *kernel) {
    const struct report *report = sheet->context;
    if (!sheet->memo) {
        sheet->memo = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        sheet->free_memo = (GDestroyNotify)g_hash_table_unref;
        for (unsigned i = 0; i < report_row_count(report, report->kernels->len); i++) {
            char *name = kernel_plain_name(group_kernel(report->kernels->pdata[i])->name);
            g_hash_table_insert(sheet->memo, name, GINT_TO_POINTER(g_hash_table_contains(sheet->memo, name)));
        }
    }
    const char *name = sheet_keep(sheet, kernel_plain_name(kernel->name));
    return g_hash_table_lookup(sheet->memo, name) ? sheet_print(sheet, "%s [%.8s]", name, kernel->id) : name;
}

static void columns(struct sheet *sheet, const void *row) {
    const struct report *report = sheet->context;
    struct group *group = (struct group *)row;
    kernel_columns(sheet, group_kernel(group), NULL);
    COLUMN(sheet, describe_name(sheet, group_kernel(group)), NULL, "kernel", .place = PLACE_LAST);
    COLUMN(sheet, group_kernel(group)->mangled_name, "mangled_name", .only = SHEET_JSON);
    device_columns(sheet, group);
    statistics_columns(sheet, group, has_stalls(report) + report->profile->has_stacks);
    COLUMN(sheet, describe_main_stall(sheet, stalls_of(report, group)), NULL, "<mostly");
    COLUMN(sheet, launch_lines_describe(sheet, group), NULL, "<launched at");
    const struct group *in_steps = sheet->object ? steady_twin(sheet, group) : NULL;
    if (in_steps) {
        COLUMN(sheet, in_steps->step_launches, "launches", .within = "per_step");
        COLUMN(sheet, rint(in_steps->step_time_ns), "total_ns", .within = "per_step");
    }
    launch_lines_column(sheet, group);
    ranks_column(sheet, group);
    if (sheet->object && stalls_of(report, group))
        add_stalls(sheet->object, stalls_of(report, group));
    if (sheet->object) {
        variants_add_json(sheet->object, group);
        diagnoses_add_json(sheet->object, group);
    }
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    sheet_add_first(sheet, report->kernels, report_most_rows(report));
}

static void print_unmeasured(const struct report *report, FILE *stream) {
    unsigned unmeasured_count = 0, partial_count = 0;
    POINTERS_FOREACH(report->kernels, struct group, group) {
        bool lacks = false, has = false;
        for (unsigned i = 0; i < report->profile->catalog->metrics->len; i++) {
            if (!group_first(group)->device->is_measured[i])
                continue;
            lacks |= group_counters(group)->readings[i].state == READING_MISSING;
            has |= group_counters(group)->readings[i].state == READING_KNOWN;
        }
        unmeasured_count += lacks && !has;
        partial_count += lacks && has;
    }
    if (unmeasured_count)
        fprintf(stream, "  %u kernel%s not measured.\n", unmeasured_count, unmeasured_count == 1 ? " was" : "s were");
    if (partial_count)
        fprintf(stream, "  %u kernel%s some metrics%s.\n", partial_count, partial_count == 1 ? " lacks" : "s lack",
                report->request.saved_as ? ", which `kerntap report` names" : "");
}

static bool is_page(const struct report *report) {
    return report->session->request.filter && report->kernels->len == 1;
}

static void print_kernels(const struct report *report, FILE *stream) {
    view_print_rows(&kernel_view, report, stream);
    if (has_stalls(report))
        fputs("  mostly: what sampled warps were doing; `kerntap annotate -k NAME` shows where\n", stream);
    if (recording_row_count(report->profile->recording, &event_table))
        fputs("  `kerntap report --by launch` shows the counted events\n", stream);
    print_unmeasured(report, stream);
    if (is_page(report)) {
        kernel_page_print(report, report->kernels->pdata[0], stream);
        return;
    }
    diagnoses_print_brief(report, stream);
    const bool is_chosen =
        !report->request.saved_as && (report->session->request.filter || report->request.top != UINT64_MAX);
    const unsigned count =
        report_row_count(report, is_chosen ? report->kernels->len : MIN(report->kernels->len, USUAL_DETAILS));
    bool has_listed = false;
    for (unsigned i = 0; i < count && !report->request.is_cramped && !(has_listed && report_is_brief(report)); i++)
        has_listed |= group_print_metrics(report, report->kernels->pdata[i],
                                          group_kernel(report->kernels->pdata[i])->name, stream);
    if (has_listed && !is_chosen && count < report->kernels->len && !report_is_brief(report))
        fputs("\n  `kerntap report -k NAME` lists the metrics of another kernel.\n", stream);
    fputc('\n', stream);
}

/* Operators come first, unless the user has asked for something about kernels. Gives whether they are all that a
 * summary needs, which is not so when it has measurements or samples of kernels to show. */
static bool print_operators(const struct report *report, FILE *stream) {
    const struct recording *recording = report->profile->recording;
    const bool is_summary = report->request.saved_as;
    const bool has_kernel_data = has_stalls(report) || recording_row_count(recording, &measurement_table) ||
                                 recording_row_count(recording, &event_table);
    if (report->session->request.filter || report->request.sort || (is_summary && has_kernel_data) ||
        (!is_summary && report->request.top != UINT64_MAX) || !report_leads_with_operators(report))
        return false;
    operators_print_summary(report, (unsigned)MIN(report_most_rows(report), LEADING_OPERATORS), stream);
    fputc('\n', stream);
    return is_summary;
}

/* Steps have their anatomy in place of the idle time, and their summary leaves the copies to that too. */
static void print_table(const struct report *report, FILE *stream) {
    const bool has_steps = session_steps(report->session)->count;
    if (has_steps && !report->session->request.filter && report->session->request.steps.kind != CHOSEN_STEPS) {
        steps_print_anatomy(report, stream);
        fputc('\n', stream);
    }
    if (report->kernels->len && !print_operators(report, stream))
        print_kernels(report, stream);
    if (is_page(report))
        return;
    g_autoptr(GPtrArray) copies = report_groups(report, BY_COPY);
    if (copies->len && !(has_steps && report->request.saved_as) && !report_is_brief(report)) {
        view_print_rows(&copy_view, report, stream);
        fputc('\n', stream);
    }
    if (!report_is_brief(report))
        ranks_print_spread(report, stream);
    if (!has_steps || (report->session->request.steps.kind != STEADY_STEPS && !report->request.saved_as)) {
        idle_print_time(report, stream);
        idle_print_summary(report, stream);
    }
    advice_print(report, stream);
    if (has_steps && !report->session->request.filter)
        steps_print_start_up(report, stream);
}

static void add_json(const struct report *report, struct json_stream *json) {
    if (g_ptr_array_find(report->views, &kernel_view, NULL))
        idle_add_json(report, json);
}

const struct view kernel_view = {.name = "kernel",
                                 .key = "kernels",
                                 .detail = DETAIL_STACKS | DETAIL_GAPS | DETAIL_OPERATORS | DETAIL_VARIANTS,
                                 .add_rows = add_rows,
                                 .columns = columns,
                                 .is_always_in_json = true,
                                 .print_table = print_table,
                                 .add_json = add_json};
