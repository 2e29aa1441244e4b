/* Says which of many overlapping pieces of code was at an address at a time, in logarithmic time.
 *
 * A piece stays at each of its addresses until another arrives there. Any thread may read a timeline. */
#pragma once

#include "base/host.h"

struct timeline_piece {
    uint64_t time_ns, address, size_bytes;
    void *item;
};

struct timeline_answer {
    const struct timeline_piece *current; /* the last to arrive by that time, or NULL */
    const struct timeline_piece *next;    /* the first to arrive after it, or NULL */
};

struct timeline;

/* Takes the array of struct timeline_piece. Of those with the same time, the later one arrives later. */
struct timeline *timeline_new(GArray *pieces);
void timeline_free(struct timeline *timeline);
DEFINE_OWNER(timeline)
struct timeline_answer timeline_find(const struct timeline *timeline, uint64_t address, uint64_t time_ns);
