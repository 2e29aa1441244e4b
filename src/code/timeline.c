/* A segment tree. The pieces' ends cut the addresses into spans, which are its leaves. Each piece is listed in the few
 * nodes that make up its range, so the pieces over an address are those listed on the way from its leaf to the root. */
#include "code/timeline.h"

struct timeline {
    GArray *pieces;  /* by time */
    GArray *borders; /* uint64_t, in order and distinct: leaf N starts at border N */
    size_t *starts;  /* node N's list is lists[starts[N]] up to lists[starts[N + 1]] */
    uint32_t *lists; /* places in `pieces`, in order */
};

static int compare_times(const void *left, const void *right) {
    return COMPARE(((const struct timeline_piece *)left)->time_ns, ((const struct timeline_piece *)right)->time_ns);
}

static int compare_borders(const void *left, const void *right) {
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t end_of(const struct timeline_piece *piece) {
    return piece->address + MIN(piece->size_bytes, UINT64_MAX - piece->address);
}

static GArray *list_borders(const GArray *pieces) {
    GArray *borders = g_array_sized_new(false, false, sizeof(uint64_t), 2 * pieces->len);
    ARRAY_FOREACH(pieces, const struct timeline_piece, piece)
        g_array_append_vals(borders, ((uint64_t[]){piece->address, end_of(piece)}), 2);
    g_array_sort(borders, compare_borders);
    unsigned count = 0;
    ARRAY_FOREACH(borders, const uint64_t, border)
        if (!count || *border != g_array_index(borders, uint64_t, count - 1))
            g_array_index(borders, uint64_t, count++) = *border;
    return g_array_set_size(borders, count);
}

/* The node of the leaf that holds an address, which must not lie before the first border. */
static size_t leaf_of(const GArray *borders, uint64_t address) {
    size_t low = 0;
    for (size_t count = borders->len; count > 1; count -= count / 2)
        low += g_array_index(borders, uint64_t, low + count / 2) <= address ? count / 2 : 0;
    return borders->len + low;
}

/* Without lists it counts. With them it fills each from its end, so the pieces must come latest first. */
static void enter_in_node(struct timeline *timeline, size_t node, uint32_t piece) {
    if (timeline->lists)
        timeline->lists[--timeline->starts[node]] = piece;
    else
        timeline->starts[node]++;
}

static void enter_pieces(struct timeline *timeline) {
    for (uint32_t i = timeline->pieces->len; i--;) {
        const struct timeline_piece *piece = &g_array_index(timeline->pieces, struct timeline_piece, i);
        size_t low = leaf_of(timeline->borders, piece->address), high = leaf_of(timeline->borders, end_of(piece));
        for (; low < high; low /= 2, high /= 2) {
            if (low % 2)
                enter_in_node(timeline, low++, i);
            if (high % 2)
                enter_in_node(timeline, --high, i);
        }
    }
}

struct timeline *timeline_new(GArray *pieces) {
    g_array_sort(pieces, compare_times);
    struct timeline *timeline = g_new(struct timeline, 1);
    *timeline = (struct timeline){.pieces = pieces, .borders = list_borders(pieces)};
    const size_t node_count = 2 * (size_t)timeline->borders->len;
    timeline->starts = g_new0(size_t, node_count + 1);
    enter_pieces(timeline);
    for (size_t node = 1; node <= node_count; node++)
        timeline->starts[node] += timeline->starts[node - 1];
    timeline->lists = g_new(uint32_t, timeline->starts[node_count] + 1);
    enter_pieces(timeline);
    return timeline;
}

void timeline_free(struct timeline *timeline) {
    g_array_unref(timeline->pieces);
    g_array_unref(timeline->borders);
    g_free(timeline->starts);
    g_free(timeline->lists);
    g_free(timeline);
}

struct timeline_answer timeline_find(const struct timeline *timeline, uint64_t address, uint64_t time_ns) {
    struct timeline_answer answer = {0};
    if (!timeline->borders->len || address < g_array_index(timeline->borders, uint64_t, 0))
        return answer;
    const struct timeline_piece *pieces = &g_array_index(timeline->pieces, struct timeline_piece, 0);
    for (size_t node = leaf_of(timeline->borders, address); node; node /= 2) {
        const size_t start = timeline->starts[node], end = timeline->starts[node + 1];
        size_t low = start;
        for (size_t high = end; low < high;) {
            const size_t middle = low + (high - low) / 2;
            if (pieces[timeline->lists[middle]].time_ns <= time_ns)
                low = middle + 1;
            else
                high = middle;
        }
        if (low > start && (!answer.current || &pieces[timeline->lists[low - 1]] > answer.current))
            answer.current = &pieces[timeline->lists[low - 1]];
        if (low < end && (!answer.next || &pieces[timeline->lists[low]] < answer.next))
            answer.next = &pieces[timeline->lists[low]];
    }
    return answer;
}
