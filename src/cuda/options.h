/* The guest options that `record` hands to the CUDA collector, beside those of guest/options.h and vendor/lease.h. */
#pragma once

#define COUNTERS_OPTION "counters" /* "exact" or "replay"; absent otherwise */
#define METRICS_OPTION "metrics"   /* sets and metrics, with spaces between */
#define EVENT_OPTION "event"       /* repeated */
#define PER_SITE_OPTION "per-site"
#define DEVICES_OPTION "devices" /* a mask of the program's device numbers */
#define PC_SAMPLING_OPTION "pc-sampling"

enum {
    MAX_EVENTS = 32
};

/* Times are on CLOCK_MONOTONIC, so that all processes of a run share their windows. */
#define WINDOW_FROM_OPTION "window-from-ns"
#define WINDOW_TO_OPTION "window-to-ns"
#define DUTY_OPTION "duty-ppm"
#define CAPTURE_RANGE_OPTION "capture-range"
#define CAPTURE_BY_PROFILER_API "cudaProfilerApi"
