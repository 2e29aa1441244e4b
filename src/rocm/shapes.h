/* Records each kernel name and each launch configuration once. Every function needs the collector's lock. */
#pragma once

#include "rocm/devices.h"

/* What a dispatch packet asks for. */
struct configuration {
    uint64_t descriptor;
    uint32_t grid[3]; /* blocks */
    uint32_t block[3];
    uint32_t shared_bytes, local_bytes;
};

/* shape.id, or 0 when out of memory. */
uint64_t shapes_id(struct journal *journal, const struct device *device, const struct configuration *configuration);
void shapes_forget(enum forgetting why);
