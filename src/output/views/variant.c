/* `report --by variant`: the launches of a kernel with one code, one configuration and one size of work. */
#include "analysis/diagnoses/diagnoses.h"
#include "analysis/model/units.h"
#include "analysis/operators/plain_names.h"
#include "output/views/kernel_page.h"
#include "output/views/statistics.h"

#include <math.h>

enum {
    MAX_IN_KERNELS = 16,
    WIDTH_FOR_RESOURCES = 120
};

struct variant_row {
    const struct variant *variant;
    const GPtrArray *all; /* of its kernel */
};

static const char *tuning_name(const struct variant *variant) {
    return variant->tuning == TUNING_KEPT ? "kept" : variant->tuning == TUNING_TRIED ? "tried" : NULL;
}

static const char *describe(struct sheet *sheet, const struct variant_row *row) {
    return text_if_any(sheet_keep(sheet, variant_describe(row->variant, row->all)));
}

static const char *first_fault(const struct variant *variant) {
    const GPtrArray *diagnoses = group_diagnoses(variant->group);
    const struct diagnosis *first = diagnoses->len ? diagnoses->pdata[0] : NULL;
    return first && first->is_fault ? first->kind : NULL;
}

void variant_identity_columns(struct sheet *sheet, const struct variant *variant, const GPtrArray *all) {
    const struct shape *shape = PART_OF(variant, variant->shape);
    COLUMN(sheet, variant->number, "variant", .about = "its number within its kernel, by time");
    COLUMN(sheet, describe(sheet, &(struct variant_row){variant, all}), "label",
           .about = "what tells it from the others, beside its grid, resources and duration");
    COLUMN(sheet, shape->config, "config", .about = "Triton's");
    grid_columns(sheet, shape);
    COLUMN(sheet, shape->row.registers, "registers", .about = "of a thread");
    COLUMN(sheet, shape->row.static_shared_bytes + shape->row.dynamic_shared_bytes, "shared_bytes",
           .about = "of a block");
    COLUMN(sheet, number_if(shape->row.local_bytes, shape->row.local_bytes), "local_bytes", .about = "of a thread");
    COLUMN(sheet, tuning_name(variant), "tuning", .about = "kept or tried, by an autotuner");
}

/* A table has no room for the shares of peaks, which a variant's limit and first fault stand for. */
static void table_columns(struct sheet *sheet, const struct variant_row *row) {
    const struct variant *variant = PART_OF(row, row->variant);
    const bool is_wide = sheet->width >= WIDTH_FOR_RESOURCES;
    const bool has_metrics = ((const struct report *)sheet->context)->profile->catalog->metrics->len;
    COLUMN(sheet, variant->number, NULL, "variant");
    COLUMN(sheet, group_share(variant->group), NULL, "time", AS_PERCENT);
    COLUMN(sheet, variant->group->launches, NULL, "launches", AS_COUNT);
    COLUMN(sheet, variant_median_ns(variant), NULL, "median", AS_TIME);
    COLUMN(sheet, share_describe(sheet, group_counters(variant->group)->shares[RESOURCE_DRAM]), NULL,
           is_wide ? "DRAM" : NULL);
    COLUMN(sheet, first_fault(variant) ?: has_metrics ? group_limit(variant->group) : NULL, NULL, "<limit");
    COLUMN(sheet, grid_describe(sheet, &variant->shape->row), NULL, "grid / block");
    COLUMN(sheet, variant->shape->row.registers, NULL, is_wide ? "registers" : "regs");
    COLUMN(sheet, tuning_name(variant), NULL, "<tuner");
}

static const char *describe_with_name(struct sheet *sheet, const struct variant_row *row) {
    const char *name = sheet_keep(sheet, kernel_plain_name(row->variant->shape->kernel->name)),
               *label = describe(sheet, row);
    return label ? sheet_print(sheet, "%s: %s", name, label) : name;
}

static void columns(struct sheet *sheet, const void *data) {
    const struct variant_row *row = data;
    struct group *group = PART_OF(row, row->variant->group);
    kernel_columns(sheet, group_kernel(group), NULL);
    if (sheet_is(sheet, SHEET_TABLE)) {
        table_columns(sheet, row);
        COLUMN(sheet, describe_with_name(sheet, row), NULL, "kernel", .place = PLACE_LAST);
        return;
    }
    variant_identity_columns(sheet, PART_OF(row, row->variant), PART_OF(row, row->all));
    COLUMN(sheet, first_fault(row->variant), "diagnosis", .about = "the kind of its first fault");
    device_columns(sheet, group);
    if (sheet_is(sheet, SHEET_SQL))
        timing_columns(sheet, group);
    else
        statistics_columns(sheet, group, 0);
    if (sheet->object)
        diagnoses_add_json(sheet->object, group);
}

/* The kernels come in the order asked for, each with all its variants. */
static void add_rows(const struct report *report, struct sheet *sheet) {
    uint64_t count = 0;
    POINTERS_FOREACH(report->kernels, struct group, kernel)
        POINTERS_FOREACH(group_variants(kernel), const struct variant, variant)
            if (count++ < report_most_rows(report))
                sheet_add(sheet, &(struct variant_row){variant, group_variants(kernel)});
    sheet_leave_out(sheet, count - sheet->row_count, "");
}

static void own_columns(struct sheet *sheet, const void *row) {
    table_columns(sheet, row);
    COLUMN(sheet, describe(sheet, row), NULL, "configuration", .place = PLACE_LAST);
}

void variants_print(const struct report *report, struct group *kernel, FILE *stream) {
    const GPtrArray *all = group_variants(kernel);
    struct sheet *sheet = table_sheet_new(stream, own_columns, report);
    for (unsigned i = 0; i < report_row_count_or(report, all->len, MAX_IN_KERNELS); i++)
        sheet_add(sheet, &(struct variant_row){all->pdata[i], all});
    sheet_leave_out(sheet, all->len - sheet->row_count, ", with --by variant");
    sheet_finish(sheet);
}

static void brief_columns(struct sheet *sheet, const void *data) {
    const struct variant_row *row = data;
    variant_identity_columns(sheet, row->variant, row->all);
    timing_columns(sheet, row->variant->group);
    COLUMN(sheet, group_limit(row->variant->group), "limit");
    COLUMN(sheet, first_fault(row->variant), "diagnosis");
}

void variants_add_json(json_object *object, struct group *kernel) {
    const GPtrArray *all = group_variants(kernel);
    json_add_uint(object, "variant_count", all->len);
    json_object *list = all->len > 1 ? json_add_array(object, "variants") : NULL;
    for (unsigned i = 0; list && i < MIN(all->len, MAX_IN_KERNELS); i++)
        json_add_row(json_add_object(list, NULL), brief_columns, NULL, &(struct variant_row){all->pdata[i], all});
}

const struct view variant_view = {.name = "variant",
                                  .key = "variants",
                                  .detail = DETAIL_VARIANTS | DETAIL_OPERATORS,
                                  .add_rows = add_rows,
                                  .columns = columns,
                                  .sql_name = "variants",
                                  .sql_about =
                                      "The launches of a kernel with one code, configuration and size of work."};
