/* CUPTI's range profiler on one context. From start to stop, every kernel is measured, as one range of one pass.
 *
 * The caller holds the GPU's lock. Starting and stopping wait for the GPU, and take about 13 ms together. */
#pragma once

#include "cuda/exact/results.h"

struct profiler {
    CUcontext context;
    const struct results *results;
    CUpti_RangeProfiler_Object *object;
    struct buffer image;
    size_t capacity; /* the most ranges between a start and a stop; CUPTI takes time for each at every pass */
    size_t pass;     /* that runs, or is next */
    bool is_running, has_records;
};

/* Empties the image, and makes it fit this many ranges. It is also what enables the profiler. */
bool profiler_clear(struct profiler *profiler, size_t range_count, struct problem *problem);
/* Tracing as usual would add instructions to each kernel, so it is off until the stop. With `has_records`, CUPTI traces
 * in its other way, which adds only about a microsecond. */
bool profiler_start(struct profiler *profiler, bool has_records, struct problem *problem);
/* Gives the number of ranges in the image. */
bool profiler_stop(struct profiler *profiler, size_t *range_count, struct problem *problem);
void profiler_disable(struct profiler *profiler);
