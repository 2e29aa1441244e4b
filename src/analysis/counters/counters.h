/* A group's hardware counters, its shares of the GPU's peaks, and what limits it. Start here to read this folder.
 *
 * A group (model/group.h) is any set of launches, such as a kernel's or a range's. Its counters come in three steps:
 *
 *   1. A reading is one metric's mean for a launch (readings.h). It comes from launches that were measured exactly
 *      (exact.h), or else from device-wide samples, which analysis/attribution splits among the launches.
 *   2. A share is a reading divided by what the hardware could have done in the same time.
 *   3. The limit is the resource whose share is nearest its peak or, if none is near, the likeliest reason for that.
 *      README.md lists the rules.
 *
 * A value that is not exact has a margin, and one that cannot be given has a state that says why; it is never just 0.
 * model/occupancy.h works out theoretical occupancy from a launch's configuration, and order.h sorts groups by any of
 * these.
 */
#pragma once

#include "analysis/model/group.h"

enum reading_state {
    READING_ABSENT,
    READING_MISSING,    /* it was to be measured exactly, but no measured launch is like these */
    READING_UNRESOLVED, /* sampled, with an interval too wide to show the value */
    READING_KNOWN
};

/* One metric. The numbers are set from READING_UNRESOLVED on. */
struct reading {
    enum reading_state state;
    enum measurement_method method; /* 0 when sampled */
    double value;                   /* the mean for each launch or, of a rate, over time */
    double margin;              /* half the width of the interval, which for a sampled value is of 90%; 0 when exact */
    uint64_t launches;          /* that were sampled, or share their grid and block with a measured launch */
    uint64_t measured_launches; /* that an exact value came from */
    double peak;                /* the value at the hardware's peak, or NAN */
    bool is_estimate;           /* measured exactly, but partly or wholly on other launches than these */
};

enum resource {
    RESOURCE_DRAM,
    RESOURCE_L2,
    RESOURCE_TENSOR,
    RESOURCE_FP32,
    RESOURCE_FP64,
    RESOURCE_ISSUE,
    RESOURCE_COUNT
};

extern const char *const resource_names[RESOURCE_COUNT];

/* A fraction of a peak. It is known when its interval is narrow, against either the value or the peak. */
struct share {
    enum reading_state state;
    double value, margin;
    bool is_estimate; /* as in a reading */
    bool is_sampled;  /* wholly or in part */
};

struct counters {
    struct share shares[RESOURCE_COUNT];
    struct share achieved_occupancy;
    double theoretical_occupancy;  /* weighted by time, or NAN */
    const char *occupancy_limiter; /* of the shape with the most time, or NULL */
    double grid_fill;              /* the share of the SMs that get a block, weighted by time; or NAN */
    bool is_open;                  /* a resource that is unresolved or was not measured may be near its peak */
    const char *limit;             /* a resource's name, "small-grid", "occupancy", "latency" or "unknown" */
    struct reading readings[];     /* by metric index */
};

/* Worked out at the first call, and kept by the group. */
const struct counters *group_counters(struct group *group);
/* "sampled", "exact" or "replay" */
const char *method_name(enum measurement_method method);
/* One of those, or "estimated". */
const char *reading_method_name(const struct reading *reading);
