/* Finds the place of a time in a sorted array. bsearch and GLib find only an element that is equal to their key. */
#pragma once

#include "base/host.h"

#include <string.h>

/* How many elements are earlier than `time_ns`. They are sorted by the uint64_t that each has at `offset`. */
static inline unsigned sorted_count_before(const GArray *array, size_t offset, uint64_t time_ns) {
    const size_t element_bytes = g_array_get_element_size((GArray *)array);
    unsigned low = 0;
    for (unsigned high = array->len; low < high;) {
        const unsigned middle = low + (high - low) / 2;
        uint64_t middle_ns;
        memcpy(&middle_ns, array->data + middle * element_bytes + offset, sizeof middle_ns);
        if (middle_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The same, but elements at `time_ns` count too. */
static inline unsigned sorted_count_until(const GArray *array, size_t offset, uint64_t time_ns) {
    return time_ns == UINT64_MAX ? array->len : sorted_count_before(array, offset, time_ns + 1);
}
