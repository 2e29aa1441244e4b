/* `report --by stack` for GPU kernels: a tree of the user's own frames, or with -k of all; and whole stacks as data. */
#include "analysis/model/units.h"
#include "output/views/places.h"

/* In a table, any node of the tree. Otherwise a leaf, which is one kernel at the end of one stack. */
struct stack {
    const struct origin_node *node;
    struct group *group;
    unsigned level;
};

static const char *describe_node(struct sheet *sheet, const struct origin_node *node, unsigned level) {
    return sheet_print(sheet, "%*s%s%s", tree_indent(level), "", node->kernel ? "» " : "",
                       node->kernel ? node->kernel->name : node->place->label);
}

static void add_frames(json_object *frames, const struct origin_node *leaf) {
    g_autoptr(GPtrArray) places = origin_node_places(leaf);
    POINTERS_FOREACH(places, const struct place, place) {
        json_object *frame = json_add_object(frames, NULL);
        json_add_text(frame, "kind", place_kind_name(place));
        json_add_place(frame, place);
        json_add_bool(frame, "own_code", place->is_users);
    }
}

static void columns(struct sheet *sheet, const void *row) {
    const struct stack *stack = row;
    kernel_columns(sheet, PART_OF(stack, stack->node->kernel), NULL);
    COLUMN(sheet, launch_lines_describe(sheet, stack->group), "line", .only = SHEET_CSV);
    COLUMN(sheet, sheet_keep(sheet, origin_node_text(stack->node, ";")), "stack", .only = SHEET_CSV);
    COLUMN(sheet, describe_node(sheet, stack->node, stack->level), NULL, "launch stack, » kernel");
    if (sheet_is_row(stack) && sheet->object)
        add_frames(json_add_array(sheet->object, "frames"), stack->node);
    statistics_columns(sheet, PART_OF(stack, stack->group), 0);
}

/* A chain of calls that does not branch stays at one level, and only its first row has the numbers. */
static void add_branches(const struct report *report, const struct origin_tree *tree, const struct origin_node *parent,
                         unsigned level, double least_ns, struct sheet *sheet) {
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    POINTERS_FOREACH(parent->children, struct origin_node, child)
        if (child->time_ns >= least_ns)
            g_ptr_array_add(children, child);
    report_sort_nodes(report, tree, children);
    const unsigned count = report_row_count_or(report, children->len, USUAL_CHILDREN);
    for (unsigned i = 0; i < count; i++) {
        struct origin_node *node = children->pdata[i];
        const bool continues = parent->place && parent->children->len == 1 && node->place;
        if (continues)
            sheet_add_text(sheet, "%s", describe_node(sheet, node, level - 1));
        else
            sheet_add(sheet, &(struct stack){node, origin_node_group(tree, node), level});
        if (node->place)
            add_branches(report, tree, node, level + !continues, least_ns, sheet);
    }
    if (count < parent->children->len)
        sheet_add_text(sheet, "%*s… %s more", tree_indent(level), "", units_count(parent->children->len - count).text);
}

static void list_leaves(const struct origin_node *node, GPtrArray *leaves) {
    POINTERS_FOREACH(node->children, struct origin_node, child) {
        if (child->place)
            list_leaves(child, leaves);
        else if (node->place)
            g_ptr_array_add(leaves, child);
    }
}

static int compare_times(const void *left, const void *right) {
    return COMPARE((*(struct origin_node *const *)right)->time_ns, (*(struct origin_node *const *)left)->time_ns);
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    const bool is_table = sheet_is(sheet, SHEET_TABLE);
    const struct origin_tree *tree =
        session_tree(report->session, is_table && !report->session->request.filter ? TREE_OF_OWN_CODE : TREE_OF_STACKS);
    if (is_table) {
        add_branches(report, tree, tree->root, 0, report_least_time_ns(report, sheet, tree, true), sheet);
        return;
    }
    g_autoptr(GPtrArray) leaves = g_ptr_array_new();
    list_leaves(tree->root, leaves);
    g_ptr_array_sort(leaves, compare_times);
    report_sort_nodes(report, tree, leaves);
    for (unsigned i = 0; i < report_row_count(report, leaves->len); i++)
        sheet_add(sheet, &(struct stack){leaves->pdata[i], origin_node_group(tree, leaves->pdata[i]), 0});
}

static void print_table(const struct report *report, FILE *stream) {
    if (!report->profile->has_stacks) {
        fputs("  No launch stacks.\n", stream);
        return;
    }
    view_print_rows(&launch_stack_view, report, stream);
    if (!report->session->request.filter)
        fputs("  Libraries' frames are left out. Choose kernels with -k to see them.\n", stream);
}

static char *warning(const struct report *report) {
    return report->profile->has_stacks
               ? NULL
               : g_strdup("The GPU kernels have no launch stacks. Record with --launch-stacks to get them.");
}

const struct view launch_stack_view = {.name = "stack",
                                       .key = "launch_stacks",
                                       .detail = DETAIL_STACKS | STATISTICS_DETAIL,
                                       .add_rows = add_rows,
                                       .columns = columns,
                                       .warning = warning,
                                       .print_table = print_table};
