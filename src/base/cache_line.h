/* The size of a CPU's cache line, for fetching ahead and for keeping different threads' data apart. */
#pragma once

enum {
    CACHE_LINE_BYTES = 64
};
