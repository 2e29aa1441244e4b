/* The page's flame graphs: trees whose thinnest branches are left out. */
#include "analysis/origin_tree.h"
#include "output/html.h"

enum {
    MAX_DEPTH = 256,
    MAX_NODES = 30000,
    /* A branch is kept when it has at least one part in this many of the whole. */
    FINEST_SHARE = 20000
};

/* The nodes are listed parents first, each with its depth. */
struct flame {
    json_object *nodes;
    double least_value;
};

static struct flame add_flame(json_object *flames, const char *kind, double least_value) {
    json_object *object = json_add_object(flames, kind);
    return (struct flame){json_add_array(object, "nodes"), least_value};
}

static unsigned count_origin_nodes(const struct origin_node *node, double least_ns) {
    if (node->time_ns < least_ns || node->depth > MAX_DEPTH)
        return 0;
    unsigned count = 1;
    if (node->children)
        POINTERS_FOREACH(node->children, const struct origin_node, child)
            count += count_origin_nodes(child, least_ns);
    return count;
}

static void add_origin_node(const struct flame *flame, const struct origin_node *node) {
    if (node->time_ns < flame->least_value || node->depth > MAX_DEPTH)
        return;
    json_object *object = json_add_object(flame->nodes, NULL);
    json_add_uint(object, "depth", node->depth);
    json_add_real(object, "value", node->time_ns);
    json_add_uint(object, "count", node->launches);
    if (node->kernel) {
        html_add_short_name(object, "name", node->kernel->name);
        json_add_text(object, "kernel", node->kernel->id);
        return;
    }
    json_add_text(object, "name", node->place ? node->place->label : "All kernels");
    if (node->place && node->place->kind != FRAME_RANGE && !node->place->is_users)
        json_add_bool(object, "library", true);
    POINTERS_FOREACH(node->children, const struct origin_node, child)
        add_origin_node(flame, child);
}

static void add_origin_flame(const struct report *report, json_object *flames, const char *name,
                             enum origin_tree_kind kind) {
    OWNED(origin_tree) tree = origin_tree_new(report->profile, report->origins, kind, report->request.filter);
    bool has_places = false;
    POINTERS_FOREACH(tree->root->children, const struct origin_node, child)
        has_places |= child->place && child->time_ns > 0;
    if (!has_places)
        return;
    double least_ns = tree->root->time_ns / FINEST_SHARE;
    while (count_origin_nodes(tree->root, least_ns) > MAX_NODES)
        least_ns *= 2;
    const struct flame flame = add_flame(flames, name, least_ns);
    add_origin_node(&flame, tree->root);
}

void html_add_flames(const struct report *report, json_object *page) {
    json_object *flames = json_add_object(page, "flames");
    add_origin_flame(report, flames, "ranges", TREE_OF_RANGES);
    if (profile_has_stacks(report->profile)) {
        add_origin_flame(report, flames, "own_code", TREE_OF_OWN_CODE);
        add_origin_flame(report, flames, "stacks", TREE_OF_STACKS);
    }
}
