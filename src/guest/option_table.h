/* Every option that `kerntap record` hands to its collectors, one row each.
 *
 * A row is `X(TYPE, member, "name", default, details…)`. From it follow the flag --name and its line of help, the
 * parsing and checking of its value (cli/guest_flags.c), and `member` in struct guest_options (options.h), which
 * `record` and the collectors both read. The details are members of struct flag in cli/guest_flags.c:
 *
 *   .help        the line in --help. A row without it has no flag: `record` works its value out
 *   .value       what --help calls the value. For a CHOICE, the choices with | between them
 *   .letter      the short flag
 *   .min, .max   the limits of a number, or the most items of a list
 *   .rule        what to say, after the flag's name, of a value that is empty or past the limits
 *   .takes_all   a COUNT also takes the word "all", as UINT64_MAX
 *   .within      the row is a setting of that flag, as cu= is in --thread-trace=cu=3
 *
 *   TYPE     users type                            the member is
 *   FLAG     nothing                               bool
 *   COUNT    12                                    uint64_t
 *   SIZE     4096, 0x1000, 4K, 64MiB               uint64_t, in bytes
 *   TIME     200us, 1.5s                           uint64_t, in nanoseconds
 *   SECONDS  the same, or a plain number           uint64_t, in nanoseconds
 *   PERCENT  5%                                    uint64_t, in parts per million
 *   CHOICE   one of the choices, in any case       uint64_t, its place counted from 1
 *   NUMBERS  0,2                                   uint64_t, with those bits set
 *   TEXT     anything                              a string, or NULL
 *   TEXTS    anything, and the flag may repeat     strings that end with NULL, or NULL
 *   NAMES    a,b and the flag may repeat           the same, split and without repeats */
#pragma once

#include "base/clock.h"

#define CAPTURE_BY_PROFILER_API "cudaProfilerApi"
#define PARTS_PER_MILLION 1000000

enum {
    MAX_EVENTS = 32
};

/* In the order of the choices of --counters. */
enum counters_mode {
    COUNTERS_UNCHOSEN,
    COUNTERS_SAMPLED,
    COUNTERS_EXACT,
    COUNTERS_REPLAY,
    COUNTERS_OFF
};

/* In the order of the choices of --operators. */
enum operators_mode {
    OPERATORS_AUTO = 1,
    OPERATORS_ALL,
    OPERATORS_OFF
};

/* clang-format off */
#define GUEST_OPTIONS(X) \
    /* Which launches get the costly treatment: exact counters, or a thread trace. */ \
    X(TEXTS, kernels, "kernel", NULL, .letter = 'k', .value = "TEXT", \
      .help = "Give the costly treatment only to kernels with this in their name, or to regex:RE") \
    X(COUNT, launch_skip, "launch-skip", 0, .letter = 's', .value = "N", \
      .help = "Skip this many matching launches first") \
    X(COUNT, launch_count, "launch-count", 0, .letter = 'c', .value = "N", .min = 1, .rule = "needs at least 1 launch", \
      .help = "Then take this many; the program goes on") \
    X(TEXTS, included_ranges, "nvtx-include", NULL, .value = "NAME[@DOMAIN]", \
      .rule = "needs the name of a range, as in --nvtx-include forward", \
      .help = "Give the costly treatment only to kernels launched in this NVTX or ROCTx range") \
    X(FLAG, wants_stacks, "launch-stacks", false, .help = "Record the native and Python call stack of each launch") \
    X(CHOICE, operators, "operators", OPERATORS_AUTO, .value = "auto|all|off", \
      .help = "Name kernels by PyTorch's operator, shapes and module: following some steps, or all (auto)") \
    X(FLAG, wants_tensors, "memory", false, .help = "Record which of PyTorch's tensors hold the GPU's memory") \
    \
    /* When to record; see capture.h. */ \
    X(SECONDS, delay_ns, "delay", 0, .value = "TIME", \
      .help = "Start recording this long after the program starts") \
    X(SECONDS, duration_ns, "duration", 0, .value = "TIME", .min = 1, .rule = "needs a time of more than 0", \
      .help = "Stop recording after this long; the program goes on") \
    X(PERCENT, duty_ppm, "duty", PARTS_PER_MILLION, .value = "PERCENT", .min = 1000, .max = PARTS_PER_MILLION, \
      .rule = "takes 0.1% to 100%", .help = "Trace the GPU in short windows, for this share of the run") \
    X(TEXT, capture_range, "capture-range", NULL, .value = CAPTURE_BY_PROFILER_API "|NAME", \
      .rule = "needs " CAPTURE_BY_PROFILER_API " or the name of a range", \
      .help = "Trace the GPU only between cudaProfilerStart and Stop, or inside an NVTX or ROCTx range") \
    X(FLAG, wants_stay, "stay", false, \
      .help = "Never shut CUPTI down. Use it with windows if the program starts a persistent kernel") \
    X(FLAG, skips_lull, "start-anyway", false, \
      .help = "Start CUPTI in a running program even while a kernel seems never to end, which can hang it") \
    /* When the program started, on CLOCK_MONOTONIC. All processes of a run count their windows from it. */ \
    X(COUNT, start_ns, "start", 0) \
    /* The socket of `record` to which a collector sends the errno when it cannot start or end its journal. */ \
    X(TEXT, absence_socket, "absences", NULL) \
    /* With --capture-range, the socket at which `record` hears that a window is open; see python/sampler.h. */ \
    X(TEXT, window_socket, "windows", NULL) \
    \
    X(CHOICE, counters, "counters", COUNTERS_UNCHOSEN, .value = "sampled|exact|replay|off", \
      .help = "NVIDIA: how to read hardware counters (sampled)") \
    X(NAMES, metrics, "metrics", NULL, .value = "NAME,…", \
      .rule = "needs at least one name; `kerntap metrics` lists them", \
      .help = "NVIDIA: collect these in place of the default set; see `kerntap metrics`") \
    X(NAMES, sets, "set", NULL, .value = "NAME,…", .rule = "needs the name of a set", \
      .help = "NVIDIA: default, memory, compute, occupancy, stalls, roofline or full") \
    X(NAMES, events, "events", NULL, .value = "NAME,…", .max = MAX_EVENTS, \
      .rule = "needs at least one name; `kerntap metrics` lists them", \
      .help = "NVIDIA: count events such as inst_executed for each launch, by hardware unit") \
    X(TIME, interval_ns, "interval", 0, .value = "TIME", .min = 10 * NS_PER_US, .max = NS_PER_S, \
      .rule = "takes 10us to 1s", .help = "NVIDIA: the time between samples (190us)") \
    X(COUNT, per_site, "per-site", 0, .value = "N|all", .min = 1, .takes_all = true, \
      .rule = "needs at least 1 launch, or all", \
      .help = "NVIDIA: measure this many launches of each site exactly (a few)") \
    X(NUMBERS, devices, "devices", UINT64_MAX, .value = "N,…", .rule = "needs at least one number", \
      .help = "NVIDIA: read counters only on these GPUs, as the program numbers them") \
    X(FLAG, wants_pc_sampling, "pc-sampling", false, \
      .help = "NVIDIA: sample instructions and stall reasons for `annotate`; in turns with the counters of --set") \
    /* What --set and --metrics come to, with spaces between the names. */ \
    X(TEXT, metric_list, "metric-list", NULL) \
    /* Where the counter sampler takes leases; see cuda/vendor/lease.h. */ \
    X(TEXT, sampler_socket, "sampler", NULL) \
    \
    X(FLAG, wants_thread_trace, "thread-trace", false, .value = "cu=1,se=0x1,simd=0xf,buffer=64M", \
      .help = "AMD: trace one dispatch, or those of -k, -s and -c, instruction by instruction. " \
              "The settings are optional") \
    X(COUNT, trace_unit, "cu", 1, .within = "thread-trace", .max = 15, .rule = "takes a compute unit from 0 to 15") \
    X(COUNT, trace_engines, "se", 0x1, .within = "thread-trace", .min = 1, .max = UINT32_MAX, \
      .rule = "takes a mask of shader engines from 0x1 to 0xffffffff") \
    X(COUNT, trace_simds, "simd", 0xf, .within = "thread-trace", .min = 1, .max = 0xf, \
      .rule = "takes a mask of SIMDs from 0x1 to 0xf") \
    X(SIZE, trace_buffer_bytes, "buffer", 64 << 20, .within = "thread-trace", .min = 1 << 20, .max = 1U << 31, \
      .rule = "takes a size from 1M to 2G")
/* clang-format on */
