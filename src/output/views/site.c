/* `report --by site`: a kernel with one grid and block, after one other kernel or at one node of a graph. */
#include "output/views/places.h"

#include <inttypes.h>

enum {
    USUAL_DETAILS = 5
};

struct site {
    struct group *group;
    const GPtrArray *short_names; /* by kernel index, in a table that has room for the kernel before; else NULL */
};

static const char *describe_place(struct sheet *sheet, const struct site *site) {
    const struct cell *cell = group_first(site->group);
    if (site->short_names && cell->graph_node)
        return sheet_print(sheet, "graph %" PRIu64 " node %" PRIu64, cell->graph_node >> 32,
                           cell->graph_node & UINT32_MAX);
    return site->short_names && cell->previous ? site->short_names->pdata[cell->previous->index] : NULL;
}

static void columns(struct sheet *sheet, const void *row) {
    struct group *group = PART_OF(row, ((const struct site *)row)->group);
    const struct cell *cell = PART_OF(group, group_first(group));
    kernel_columns(sheet, group_kernel(group), "kernel");
    grid_columns(sheet, PART_OF(cell, cell->shape));
    COLUMN(sheet, grid_describe(sheet, &cell->shape->row), NULL, "grid / block");
    COLUMN(sheet, describe_place(sheet, row), NULL, "<after");
    COLUMN(sheet, cell->previous ? cell->previous->name : NULL, "after", .only = SHEET_CSV);
    if (cell && cell->previous && sheet->object)
        json_add_kernel(json_add_object(sheet->object, "after"), cell->previous);
    graph_columns(sheet, sheet_is_row(cell) ? cell->graph_node : 0);
    device_columns(sheet, group);
    statistics_columns(sheet, group, 2);
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    g_autoptr(GPtrArray) sites = report_groups(report, BY_SITE);
    g_autoptr(GPtrArray) short_names =
        sheet->width >= 80 ? kernels_shorten(report->profile->catalog, sheet->width >= 160 ? 28 : 13) : NULL;
    for (unsigned i = 0; i < report_row_count(report, sites->len); i++)
        sheet_add(sheet, &(struct site){sites->pdata[i], short_names});
    sheet_leave_out(sheet, sites->len - sheet->row_count, "");
}

static void print_table(const struct report *report, FILE *stream) {
    view_print_rows(&site_view, report, stream);
    g_autoptr(GPtrArray) sites = report_groups(report, BY_SITE);
    for (unsigned i = 0; i < report_row_count_or(report, sites->len, USUAL_DETAILS); i++) {
        g_autofree char *title = g_strdup_printf("row %u: %s", i + 1, group_kernel(sites->pdata[i])->name);
        group_print_metrics(report, sites->pdata[i], title, stream);
    }
}

const struct view site_view = {.name = "site",
                               .key = "sites",
                               .detail = DETAIL_SITES | STATISTICS_DETAIL,
                               .add_rows = add_rows,
                               .columns = columns,
                               .print_table = print_table};
