#include "recording/progress.h"

#include "base/clock.h"
#include "base/host.h"

#include <stdio.h>

#define FIRST_DRAW_NS (500 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)

static struct {
    const char *label; /* NULL outside a pass */
    uint64_t done, total, next_draw_ns;
    int drawn_bytes;
} line;

static bool is_watched(void) {
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

bool progress_begin(const char *label, uint64_t launch_count) {
    if (line.label || !launch_count)
        return false;
    line = (typeof(line)){label, .total = launch_count, .next_draw_ns = clock_monotonic_ns() + FIRST_DRAW_NS};
    return true;
}

void progress_end(const bool *has_begun) {
    if (!*has_begun)
        return;
    if (line.drawn_bytes && is_watched())
        fprintf(stderr, "\r%*s\r", line.drawn_bytes, "");
    line.label = NULL;
}

void progress_advance(uint64_t launch_count) {
    line.done += launch_count;
    if (!line.label || clock_monotonic_ns() < line.next_draw_ns)
        return;
    line.next_draw_ns = clock_monotonic_ns() + REDRAW_NS;
    if (is_watched())
        line.drawn_bytes =
            fprintf(stderr, "\r%s: %2.0f%%", line.label, MIN(99, 100 * (double)line.done / (double)line.total));
}
