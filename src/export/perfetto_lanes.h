/* Spreads the slices of one stream or thread over as many tracks as they need.
 *
 * Perfetto takes an end to close the newest slice of its track, so slices that cross would get each other's lengths.
 * It shows tracks of one name together. Slices should come in the order of their starts. */
#pragma once

#include "export/perfetto_writer.h"

struct lanes {
    uint64_t first_track;
    /* Private. */
    uint64_t parent;
    char *name;
    bool may_nest;
    GArray *list;
};

/* Further tracks get `parent` and `name`. */
struct lanes *lanes_new(uint64_t first_track, uint64_t parent, const char *name, bool may_nest);
void lanes_free(struct lanes *lanes);
/* Writes the event as a slice, on a track that has room for it. */
void lanes_add_slice(struct lanes *lanes, struct perfetto_writer *writer, struct perfetto_event event, uint64_t end_ns);
