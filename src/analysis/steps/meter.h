/* Reads the launches and waits of some steps, and gives each moment of them to one part of the anatomy.
 *
 * While the GPU works, that is a matter of what runs. An idle gap is told by the launch that ends it:
 *
 * - If that was already queued, the gap is the GPU's own overhead, or a wait for something else when it is long.
 * - If the CPU spent long on something before making it, the gap is a wait for input when the launch is an upload, and
 *   else for other CPU work.
 * - Otherwise the CPU was launching as fast as it could. Had it not waited for the GPU earlier, it would be ahead by
 * the time that it waited. Such gaps are due to that synchronisation until this lead is used up, and then to launching.
 */
#pragma once

#include "analysis/steps/excerpt.h"
#include "analysis/steps/steps.h"

/* What the meter sums up for a step beside its parts. struct step_anatomy explains them. */
enum fact {
    FACT_CPU_LEAST_NS,
    FACT_BLOCKED_NS,
    FACT_BLOCKING_COPY_NS,
    FACT_BLOCKING_COPY_BYTES,
    FACT_ALLOCATION_NS,
    FACT_QUEUED_NS,
    FACT_COPIED_BYTES,
    FACT_CALLS,
    FACT_TIMED_CALLS,
    FACT_GRAPH_LAUNCHES,
    FACT_COSTLY_SYNCS,
    FACTS
};

struct kernel_total {
    double count, time_ns;
};

/* An idle gap that the CPU's own work caused. */
struct cpu_gap {
    enum step_part part; /* PART_INPUT or PART_CPU */
    uint64_t thread;
    struct time_range time;
};

/* One step's measurements, valid during the call that gives them. */
struct step_reading {
    struct step *step; /* its parts are filled in */
    uint64_t facts[FACTS];
    struct kernel_total *kernels; /* by kernel index */
    GArray *used_kernels;         /* uint32_t: the indexes of those that ran */
    GArray *gaps;                 /* struct cpu_gap */
    uint64_t thread;              /* that made its first launch */
};

struct meter_job {
    const struct track *track;
    uint64_t call_spacing_ns; /* as in excerpt.h */
    uint64_t step_ns;         /* of a steady step */
    uint64_t step_launches;   /* likewise */
    GArray *syncs;            /* receives struct step_sync, with sums over the wanted steps; or NULL */
    GStringChunk *strings;
    void (*take)(void *context, const struct step_reading *reading);
    void *context;
};

/* Measures those of `count` consecutive steps for which `wanted` is set, and hands each to `job->take`. */
void meter_run(const struct meter_job *job, struct step *steps, const bool *wanted, size_t count);
