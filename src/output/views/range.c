/* `report --by range`: the tree of NVTX and ROCTx ranges, with the time and counters of the kernels launched in each.
 */
#include "analysis/model/units.h"
#include "output/views/places.h"

#define NO_RANGE "(no range)"

/* The root stands for the kernels that lie in no range. */
struct range {
    const struct origin_node *node;
    struct group *group;
};

static void add_own_kernels(json_object *object, const struct origin_node *node) {
    json_object *kernels = json_add_array(object, "kernels");
    POINTERS_FOREACH(node->children, const struct origin_node, child) {
        if (!child->kernel)
            continue;
        json_object *kernel = json_add_object(kernels, NULL);
        json_add_kernel(kernel, child->kernel);
        json_add_uint(kernel, "launches", child->launches);
        json_add_real(kernel, "total_ns", child->time_ns);
    }
}

static void add_path(json_object *object, const struct origin_node *node) {
    json_object *path = json_add_array(object, "path");
    g_autoptr(GPtrArray) places = origin_node_places(node);
    POINTERS_FOREACH(places, const struct place, place)
        json_add_text(path, NULL, place->label);
}

static void columns(struct sheet *sheet, const void *row) {
    const struct range *range = row;
    const struct origin_node *node = PART_OF(range, range->node);
    const struct place *place = PART_OF(node, node->place);
    COLUMN(sheet, place ? sheet_keep(sheet, origin_node_text(node, "/")) : NO_RANGE, "path", .only = SHEET_CSV);
    COLUMN(sheet, place ? place->name : NULL, "name");
    COLUMN(sheet, place ? text_if_any(place->file) : NULL, "domain");
    COLUMN(sheet, place ? node->depth - 1 : 0, "depth");
    COLUMN(sheet, number_if(node->open_count, node->open_count), "opened", "opened", AS_COUNT);
    COLUMN(sheet, number_if(node->open_count, node->open_ns), "open_ns", "open for", AS_TIME);
    COLUMN(sheet, place ? sheet_print(sheet, "%*s%s", tree_indent(node->depth - 1), "", place->label) : NO_RANGE, NULL,
           "range");
    statistics_columns(sheet, PART_OF(range, range->group), 2);
    if (node && sheet->object) {
        add_path(sheet->object, node);
        add_own_kernels(sheet->object, node);
    }
}

static void add_inner(const struct report *report, const struct origin_tree *tree, const struct origin_node *parent,
                      double least_ns, struct sheet *sheet) {
    g_autoptr(GPtrArray) inner = g_ptr_array_new();
    unsigned all_count = 0;
    POINTERS_FOREACH(parent->children, struct origin_node, child) {
        all_count += child->place != NULL;
        if (child->place && (child->time_ns >= least_ns || !parent->parent))
            g_ptr_array_add(inner, child);
    }
    report_sort_nodes(report, tree, inner);
    const unsigned count =
        report_row_count_or(report, inner->len, sheet_is(sheet, SHEET_TABLE) ? USUAL_CHILDREN : UINT_MAX);
    for (unsigned i = 0; i < count; i++) {
        struct group *group = origin_node_group_new(tree, inner->pdata[i]);
        sheet_add(sheet, &(struct range){inner->pdata[i], group});
        group_free(group);
        add_inner(report, tree, inner->pdata[i], least_ns, sheet);
    }
    if (count < all_count)
        sheet_add_text(sheet, "%*s… %s more", tree_indent(parent->depth), "", units_count(all_count - count).text);
}

static struct group *group_outside(const struct origin_tree *tree) {
    struct group *outside = group_new(tree->profile);
    POINTERS_FOREACH(tree->root->children, struct origin_node, child)
        if (child->kernel)
            POINTERS_FOREACH(origin_node_group(tree, child)->cells, const struct cell, cell)
                group_add(outside, cell);
    return outside;
}

static void add_rows(const struct report *report, struct sheet *sheet) {
    const struct origin_tree *tree =
        session_tree(report->session, sheet_is(sheet, SHEET_TABLE) ? TREE_OF_FOLDED_RANGES : TREE_OF_RANGES);
    add_inner(report, tree, tree->root, report_least_time_ns(report, sheet, tree, false), sheet);
    OWNED(group) outside = group_outside(tree);
    if (outside->launches && !sheet_is(sheet, SHEET_JSON))
        sheet_add(sheet, &(struct range){tree->root, outside});
}

static void add_json(const struct report *report, struct json_stream *json) {
    const struct origin_tree *tree = session_tree(report->session, TREE_OF_RANGES);
    OWNED(group) outside = group_outside(tree);
    g_autoptr(json_object) object = json_object_new_object();
    json_add_statistics(object, outside);
    add_own_kernels(object, tree->root);
    json_stream_add(json, "outside_ranges", object, false);
}

static char *warning(const struct report *report) {
    POINTERS_FOREACH(session_tree(report->session, TREE_OF_RANGES)->root->children, const struct origin_node, child)
        if (child->place)
            return NULL;
    return g_strdup("No kernel shown lies in a range. Mark parts of the program with NVTX or ROCTx, as in "
                    "`with torch.cuda.nvtx.range(\"forward\"):`.");
}

const struct view range_view = {.name = "range",
                                .key = "ranges",
                                .detail = DETAIL_RANGES | STATISTICS_DETAIL,
                                .add_rows = add_rows,
                                .columns = columns,
                                .warning = warning,
                                .add_json = add_json};
