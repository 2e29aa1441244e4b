/* Finds a sample's callers, from its copy of the stack or from the kernel's chain of frame pointers. */
#pragma once

#include "cpu/process.h"

enum {
    MAX_STACK_FRAMES = 512
};

/* Fills in the sampled address and then the callers', and returns their number. The last is 0 when the rest were not
 * found. */
size_t callers_find(const struct cpu_process *process, const struct cpu_event *sample,
                    uint64_t addresses[MAX_STACK_FRAMES]);
