/* `report --by process`: all the kernels of each process together. */
#include "output/views/places.h"
#include "output/views/sections.h"

static void columns(struct sheet *sheet, const void *row) {
    struct group *group = (struct group *)row;
    const struct process_row *process = PART_OF(group, &group_first(group)->part->process);
    COLUMN(sheet, process->pid, "pid", "pid");
    COLUMN(sheet, process->host, "host", "<host");
    COLUMN(sheet, text_if_any(process->rank), "rank", "rank", .place = -1);
    COLUMN(sheet, process->command, "command", "command");
    COLUMN(sheet, group->communication_ns, "communication_ns", .only = SHEET_CSV);
    device_columns(sheet, group);
    statistics_columns(sheet, group, 3);
    launch_lines_column(sheet, group);
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    report_add_groups(report, BY_PROCESS, sheet);
}

static void print_table(const struct report *report, FILE *stream) {
    view_print_rows(&process_view, report, stream);
    ranks_print_details(report, stream);
}

const struct view process_view = {.name = "process",
                                  .key = "processes",
                                  .detail = STATISTICS_DETAIL,
                                  .add_rows = add_rows,
                                  .columns = columns,
                                  .covers_whole_run = true,
                                  .print_table = print_table};
