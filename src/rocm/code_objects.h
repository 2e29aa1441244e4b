/* Records code objects and their kernels as they are loaded and unloaded, and finds a dispatch's kernel.
 *
 * Every function needs the collector's lock, and a symbol is valid only while that is held. */
#pragma once

#include "base/buffer.h"
#include "rocm/devices.h"

enum trace_verdict {
    TRACE_UNDECIDED,
    TRACE_WANTED,
    TRACE_UNWANTED
};

struct symbol {
    struct symbol *next;
    uint64_t id, descriptor;
    struct amd_kernel facts;
    uint32_t kernel;            /* kernel.id, which shapes.c sets at the first dispatch */
    enum trace_verdict verdict; /* thread_trace.c's */
    char name[];
};

void code_objects_attach(void);
/* After a shutdown, it records all that was loaded as unloaded. */
void code_objects_forget(enum forgetting why);
/* How many were ever loaded. */
uint64_t code_objects_count(void);
/* The loaded kernel that a dispatch names, or NULL. */
struct symbol *code_objects_find(uint64_t descriptor);
/* Appends the uint64_t ids of the objects now on a device, oldest first. */
void code_objects_list(const struct device *device, struct buffer *ids);
