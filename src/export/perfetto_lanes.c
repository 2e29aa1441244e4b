#include "export/perfetto_lanes.h"

enum {
    /* Past this many, a slice gets a track of its own, which is not used again. */
    MAX_LANES = 256,
    MAX_NESTING = 512
};

struct lane {
    uint64_t track;
    uint64_t floor_ns; /* no slice may start earlier */
    GArray *ends;      /* uint64_t: of the open slices, the innermost last */
};

static void lane_clear(void *lane) {
    g_array_unref(((struct lane *)lane)->ends);
}

static struct lane *add_lane(struct lanes *lanes, uint64_t track) {
    g_array_append_val(lanes->list, ((struct lane){track, 0, g_array_new(false, false, sizeof(uint64_t))}));
    return &g_array_index(lanes->list, struct lane, lanes->list->len - 1);
}

struct lanes *lanes_new(uint64_t first_track, uint64_t parent, const char *name, bool may_nest) {
    struct lanes *lanes = g_new(struct lanes, 1);
    *lanes =
        (struct lanes){first_track, parent, g_strdup(name), may_nest, g_array_new(false, false, sizeof(struct lane))};
    g_array_set_clear_func(lanes->list, lane_clear);
    add_lane(lanes, first_track);
    return lanes;
}

void lanes_free(struct lanes *lanes) {
    g_array_unref(lanes->list);
    g_free(lanes->name);
    g_free(lanes);
}

static bool lane_take(struct lane *lane, bool may_nest, uint64_t start_ns, uint64_t end_ns) {
    if (start_ns < lane->floor_ns)
        return false;
    lane->floor_ns = start_ns;
    GArray *ends = lane->ends;
    while (ends->len && g_array_index(ends, uint64_t, ends->len - 1) <= start_ns)
        g_array_remove_index_fast(ends, ends->len - 1);
    if (ends->len && (!may_nest || ends->len == MAX_NESTING || g_array_index(ends, uint64_t, ends->len - 1) < end_ns))
        return false;
    g_array_append_val(ends, end_ns);
    return true;
}

static uint64_t find_track(struct lanes *lanes, struct perfetto_writer *writer, uint64_t start_ns, uint64_t end_ns) {
    ARRAY_FOREACH(lanes->list, struct lane, lane)
        if (lane_take(lane, lanes->may_nest, start_ns, end_ns))
            return lane->track;
    const uint64_t track = perfetto_add_track(writer, lanes->parent, lanes->name);
    if (lanes->list->len < MAX_LANES)
        lane_take(add_lane(lanes, track), lanes->may_nest, start_ns, end_ns);
    return track;
}

void lanes_add_slice(struct lanes *lanes, struct perfetto_writer *writer, struct perfetto_event event,
                     uint64_t end_ns) {
    event.type = PERFETTO__EVENT__TYPE__TYPE_SLICE_BEGIN;
    event.track = find_track(lanes, writer, event.time_ns, end_ns);
    perfetto_add_event(writer, event);
    perfetto_add_event(writer,
                       (struct perfetto_event){PERFETTO__EVENT__TYPE__TYPE_SLICE_END, event.track, .time_ns = end_ns});
}
