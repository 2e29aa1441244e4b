/* CUPTI's callbacks, which run on the program's threads, and whom each one concerns. */
#pragma once

#include "base/problem.h"

#include <stdint.h>

/* What a function of the driver does. */
enum call_role {
    CALL_OTHER,
    CALL_KERNEL,
    CALL_GRAPH,
    CALL_COPY, /* or memset */
    CALL_WAIT,
    CALL_PROFILER_START,
    CALL_PROFILER_STOP,
    CALL_GRAPH_UPDATE,
    /* Only for exact counters: */
    CALL_INSTANTIATE,
    CALL_NODE_UPDATE,
    CALL_BEGIN_CAPTURE,
    CALL_END_CAPTURE
};

/* Becomes CUPTI's subscriber. */
bool callbacks_subscribe(struct problem *problem);
/* Call it once all that the callbacks serve has started. */
bool callbacks_enable(struct problem *problem);
/* For the end: says so when --devices left out every GPU that was used. */
void callbacks_finish(void);
/* Kernels that were launched with success, outside graphs and captures. */
uint64_t callbacks_kernel_count(void);
