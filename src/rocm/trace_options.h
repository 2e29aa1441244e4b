/* What `record --thread-trace` tells the collector, and the defaults. It needs none of AMD's headers. */
#pragma once

#define TRACE_OPTION "thread-trace"
#define TRACE_UNIT_OPTION "thread-trace-cu"
#define TRACE_ENGINES_OPTION "thread-trace-se"
#define TRACE_SIMDS_OPTION "thread-trace-simd"
#define TRACE_BUFFER_OPTION "thread-trace-buffer"

/* AMD's name for the number of traces, which counts when there is no -c. */
#define TRACE_COUNT_VARIABLE "ROCPROFILER_MAX_ATT_PROFILES"

enum {
    TRACE_DEFAULT_UNIT = 1,
    TRACE_DEFAULT_ENGINES = 0x1,
    TRACE_DEFAULT_SIMDS = 0xf,
    TRACE_DEFAULT_BUFFER_BYTES = 64 << 20
};
