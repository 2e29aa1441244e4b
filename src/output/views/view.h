/* A report and its views. A view is one way to group a session into rows, with the columns of those rows.
 *
 * To add a view, write its file, declare it here and list it in view.c. It then has a table, CSV and JSON, and is in
 * the help and in the fuzzer. A report borrows its session and its request's members, and belongs to one thread. */
#pragma once

#include "analysis/session.h"
#include "output/render/sheet.h"
#include "output/render/terminal.h"

struct report_request {
    const char *view;     /* --by, as spelt in the views' table */
    uint64_t top;         /* --top, or UINT64_MAX when it was not given */
    uint64_t usual_rows;  /* the most rows to show in that case, or 0 for all */
    const char *sort;     /* or NULL */
    bool unfolds;         /* --unfold */
    const char *saved_as; /* set in the summary of `record` only */
    bool is_cramped;      /* see summary.h */
};

struct report {
    struct report_request request;
    const struct session *session;
    const struct profile *profile; /* the session's */
    GPtrArray *kernels;            /* struct group: all that match the filter, in the order asked for */
    GPtrArray *views;              /* struct view: those with the name asked for that have data */
    bool has_other_data;           /* one of them does not depend on GPU launches */
};

/* All views with the name asked for are shown, in the table's order. The summary shows those named "kernel". A sheet's
 * context is the report. */
struct view {
    const char *name; /* for --by; NULL for rows that only JSON lists by themselves */
    const char *key;  /* of the rows in JSON, or NULL */
    unsigned detail;  /* enum profile_detail */
    void (*add_rows)(const struct report *report, struct sheet *sheet);
    columns_function *columns;

    /* The rest is optional. */
    const char *sql_name, *sql_about; /* of its table in the SQL exports */
    bool is_always_in_json;
    bool is_compact_in_json;
    bool covers_whole_run; /* also in a table, unless --steps is given */
    bool yields_csv;       /* to an earlier view, so that scripts get one table */
    /* Without it, a view is of GPU launches, and has data when there are some. */
    bool (*has_data)(const struct report *report);
    /* Refuses a request that it cannot serve. Without it, --sort must be one that groups_sort knows. */
    bool (*check)(const struct report *report, GError **error);
    /* What the user should know about these rows, or NULL. The caller frees it. */
    char *(*warning)(const struct report *report);
    /* For a view that has more to show than its rows. The first takes the place of view_print_rows. */
    void (*print_table)(const struct report *report, FILE *stream);
    void (*add_json)(const struct report *report, struct json_stream *json);
};

extern const struct view kernel_view, copy_view, variant_view, site_view, launch_view, process_view;
extern const struct view operator_view, module_view, memory_view;
extern const struct view collective_view;
extern const struct view range_view, launch_stack_view, idle_view, step_view;
extern const struct view functions_beside_kernels_view, function_view, cpu_stack_view;

/* Ends with NULL. */
extern const struct view *const all_views[];
/* Each name once. The caller frees the list with g_free, but not the names. */
const char **report_view_names(void);

/* What the views of this name need of a session, as a set of enum profile_detail. */
unsigned views_detail(const char *name);
/* Whether one of them covers the whole run by default. */
bool views_cover_whole_run(const char *name);

struct report *report_new(const struct session *session, struct report_request request);
void report_free(struct report *report);
DEFINE_OWNER(report)
/* Fills in the views to show. It fails when one of them refuses the request, or when -k matches nothing. */
bool report_choose_views(struct report *report, GError **error);
/* The session's warnings, and those of the views that are shown. The caller frees the array. */
GPtrArray *report_warnings(const struct report *report, enum sheet_format format);
/* Fails, and lists the kernels seen, when there are some and the filter matches none. */
bool profile_check_filter(const struct profile *profile, const struct filter *filter, GError **error);

/* Each writes a view's rows. */
void view_print_rows(const struct view *view, const struct report *report, FILE *stream);
void view_print_csv(const struct view *view, const struct report *report, FILE *stream);
void view_add_json(const struct view *view, const struct report *report, struct json_stream *json);

/* For views. */

bool report_shows(const struct report *report, const struct view *view, enum sheet_format format);
/* The groups that match the filter, in the order asked for. The caller frees the array. */
GPtrArray *report_groups(const struct report *report, enum grouping grouping);
/* Adds the first --top of them. */
void report_add_groups(const struct report *report, enum grouping grouping, struct sheet *sheet);

static inline bool report_has_launches(const struct report *report) {
    return report->profile->kernel_count + report->profile->copy_count > 0;
}

static inline bool report_sorts_by(const struct report *report, const char *key) {
    return report->request.sort && g_ascii_strcasecmp(report->request.sort, key) == 0;
}

static inline uint64_t report_most_rows(const struct report *report) {
    return report->request.top == UINT64_MAX ? report->request.usual_rows ?: UINT64_MAX : report->request.top;
}

/* How many of `count` rows to show. */
static inline unsigned report_row_count(const struct report *report, unsigned count) {
    return (unsigned)MIN(report_most_rows(report), count);
}

/* The same, but with a limit that holds when --top is not given. */
static inline unsigned report_row_count_or(const struct report *report, unsigned count, unsigned usual) {
    return report_row_count(report, report->request.top == UINT64_MAX ? MIN(count, usual) : count);
}

/* Times in a report count from the recording's start. */
static inline uint64_t report_time_ns(const struct report *report, uint64_t time_ns) {
    return time_ns - report->profile->recording->first_ns;
}
