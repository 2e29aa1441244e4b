/* `report --by module`: the tree of the model's modules, with the time and counters of the kernels in each. */
#include "analysis/model/units.h"
#include "output/views/operators.h"
#include "output/views/places.h"

#include <math.h>

#define NO_MODULE "(no module)"
/* A module's FLOP are left out when kernels with more of its time have none that are known. */
#define MAX_UNCOUNTED_SHARE 0.02

struct module_row {
    const struct module_node *node;
    const struct module_node
        *first; /* a table has one row for modules that only wrap the next; this is the outermost */
    unsigned depth;
};

static double known_flop(const struct module_node *node) {
    return node->flop > 0 && node->uncounted_ns <= MAX_UNCOUNTED_SHARE * node->group->time_ns ? node->flop : NAN;
}

static const char *describe_module(struct sheet *sheet, const struct module_row *row) {
    const struct model_part *module = row->node->module, *first = row->first->module;
    if (!module)
        return NO_MODULE;
    const bool is_named = module->parent && *module->class_name;
    return sheet_print(sheet, "%*s%s%s%s%s%s%s", tree_indent(row->depth), "",
                       !first->parent && module != first ? first->path : "",
                       !first->parent && module != first ? " " : "", module->path + module_prefix_length(first),
                       is_named ? " (" : "", is_named ? module->class_name : "", is_named ? ")" : "");
}

static const char *describe_backward(struct sheet *sheet, const struct module_node *node) {
    const double time_ns = node->phase_ns[OPERATOR_PHASE_BACKWARD];
    return time_ns > 0 ? sheet_print(sheet, "%.0f%%", 100 * time_ns / node->group->time_ns) : NULL;
}

static void columns(struct sheet *sheet, const void *pointer) {
    const struct module_row *row = pointer;
    const struct model_part *module = PART_OF(row, row->node->module);
    COLUMN(sheet, module ? module->path : NO_MODULE, "path", .about = "with * for the numbers of repeated layers");
    COLUMN(sheet, module ? text_if_any(module->class_name) : NULL, "class", .about = "NULL for a scope of JAX");
    COLUMN(sheet, module ? module->depth - 1 : 0, "depth",
           .about = "0 for an outermost module, whose path is its class");
    operator_statistics_columns(sheet, PART_OF(row, row->node->group), 3);
    COLUMN(sheet, rint(row->node->own_ns), "own_ns", .about = "the part of its time outside the modules in it");
    for (enum operator_phase phase = OPERATOR_PHASE_FORWARD; phase <= OPERATOR_PHASE_RECOMPUTATION; phase++)
        COLUMN(sheet, row->node->phase_ns[phase] > 0 ? rint(row->node->phase_ns[phase]) : NAN,
               sheet_print(sheet, "%s_ns", phase_name(phase)), .about = "the part in this phase, or NULL");
    COLUMN(sheet, known_flop(row->node), "flop",
           .about = "of its matrix products, convolutions and attention; or NULL");
    COLUMN(sheet, describe_backward(sheet, row->node), NULL, sheet->width >= 100 ? "backward" : NULL);
    COLUMN(sheet, teraflop_describe(sheet, known_flop(row->node), row->node->group->time_ns), NULL,
           sheet->width >= 100 ? "TFLOP/s" : NULL);
    COLUMN(sheet, describe_module(sheet, row), NULL, "module");
    if (sheet->object && row->node->group->profile->selection)
        COLUMN(sheet, rint(row->node->group->step_time_ns), "total_ns", .within = "per_step");
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(struct module_node *const *)left)->module->name,
                  (*(struct module_node *const *)right)->module->name);
}

static void add_inner(const struct report *report, const struct module_node *parent, unsigned depth,
                      struct sheet *sheet) {
    const bool is_table = sheet_is(sheet, SHEET_TABLE);
    g_autoptr(GPtrArray) inner = g_ptr_array_new();
    g_ptr_array_extend(inner, parent->children, NULL, NULL);
    if (report_sorts_by(report, "name"))
        g_ptr_array_sort(inner, compare_names);
    report_sort_rows(report, inner, offsetof(struct module_node, group));
    const bool is_limited = is_table && !report->request.unfolds;
    const unsigned count = is_limited || report->request.top != UINT64_MAX
                               ? report_row_count_or(report, inner->len, USUAL_CHILDREN)
                               : inner->len;
    for (unsigned i = 0; i < count; i++) {
        struct module_row row = {inner->pdata[i], inner->pdata[i], depth};
        while (is_table && row.node->children->len == 1 && !row.node->rows->len)
            row.node = row.node->children->pdata[0];
        sheet_add(sheet, &row);
        add_inner(report, row.node, depth + 1, sheet);
    }
    if (count < inner->len)
        sheet_add_text(sheet, "%*s… %s more", tree_indent(depth), "", units_count(inner->len - count).text);
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    const struct module_node *root = report_breakdown(report, sheet)->modules;
    if (!root->children->len)
        return;
    add_inner(report, root, 0, sheet);
    OWNED(group) outside = group_new(report->profile);
    struct module_node rest = {.group = outside, .own_ns = root->own_ns};
    POINTERS_FOREACH(root->rows, const struct operator_sum, row) {
        rest.phase_ns[row->operation->phase] += row->group->time_ns;
        POINTERS_FOREACH(row->group->cells, const struct cell, cell)
            group_add(outside, cell);
    }
    if (outside->launches && !sheet_is(sheet, SHEET_JSON))
        sheet_add(sheet, &(struct module_row){&rest, &rest, 0});
}

static void print_table(const struct report *report, FILE *stream) {
    if (report_breakdown(report, NULL)->modules->children->len)
        view_print_rows(&module_view, report, stream);
}

static char *warning(const struct report *report) {
    if (report_breakdown(report, NULL)->modules->children->len)
        return NULL;
    return operators_describe_absence(report)
               ?: g_strdup("No kernel shown lies in a torch.nn.Module or a scope of JAX. Try --by operator.");
}

const struct view module_view = {.name = "module",
                                 .key = "modules",
                                 .detail = DETAIL_OPERATORS | STATISTICS_DETAIL,
                                 .add_rows = add_rows,
                                 .columns = columns,
                                 .sql_name = "modules",
                                 .sql_about = "A module of the model, with the modules inside it.",
                                 .warning = warning,
                                 .print_table = print_table};
