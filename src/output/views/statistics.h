/* The columns that views of launches share, so that all show kernels, times and counters alike. As in every function
 * of columns, the thing described is NULL while the sheet learns its headings. */
#pragma once

#include "analysis/counters/counters.h"
#include "output/views/view.h"

/* A view with statistics_columns asks for this, so that all formats tell the same launches apart, and so agree on a
 * row's limit and marks. */
#define STATISTICS_DETAIL DETAIL_VARIANTS

extern const struct mark *const estimated_mark, *const serialised_mark;

/* "launches" and the times, which tables do not get from here. */
void timing_columns(struct sheet *sheet, const struct group *group);
/* The times, shares of peak, limit and metrics. A table gets those that fit beside `other_count` columns and a name.
 * In JSON the sheet needs no report. */
void statistics_columns(struct sheet *sheet, struct group *group, unsigned other_count);
/* "backend" and "devices", in JSON. */
void device_columns(struct sheet *sheet, const struct group *group);
/* "id" and "name". `heading` is the name's in a table, or NULL. */
void kernel_columns(struct sheet *sheet, const struct kernel *kernel, const char *heading);
/* "grid" and "block" as lists in JSON, and "grid_x" to "block_z" in CSV and SQL. */
void grid_columns(struct sheet *sheet, const struct shape *shape);
/* "graph" and "node", which are absent for 0. */
void graph_columns(struct sheet *sheet, uint64_t graph_node);

/* "25% ±1", for a table. */
const char *share_describe(struct sheet *sheet, struct share share);
/* A group's limit, for a table. */
const char *limit_describe(struct sheet *sheet, struct group *group);
/* "128×4 / 256": the grid and the block. */
const char *grid_describe(struct sheet *sheet, const struct shape_row *row);
/* Launches in a step: "24", or "0.5" when they are not the same in each. */
const char *calls_describe(struct sheet *sheet, double count);

/* The same for JSON that is not a view's. */
void json_add_statistics(json_object *object, struct group *group);
void json_add_kernel(json_object *object, const struct kernel *kernel);
void json_add_grid(json_object *object, const struct shape *shape);

/* Lists the metrics that a table has no column for, under `title`. Gives whether there are any. */
bool group_print_metrics(const struct report *report, struct group *group, const char *title, FILE *stream);

/* "128×4", without trailing ones. The caller frees it, as those below. */
char *dimensions_describe(uint64_t x, uint64_t y, uint64_t z);
/* An exact count to the digit, and anything else to six. */
char *value_describe(double value);
/* By kernel index: the names shortened so that no two read alike. */
GPtrArray *kernels_shorten(const struct catalog *catalog, unsigned width);

/* The kernel of a group's first cell, or NULL for no group. */
static inline const struct kernel *group_kernel(const struct group *group) {
    return group ? group_first(group)->shape->kernel : NULL;
}
