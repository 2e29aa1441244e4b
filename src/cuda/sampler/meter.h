/* The meter: a child of `top` that samples every GPU for as long as no recording wants it, and keeps only sums.
 *
 * It is a process of its own so that it goes on giving way while `top` is stopped or cannot print. It dies with `top`.
 */
#pragma once

#include "base/problem.h"

#include <stdint.h>
#include <sys/types.h>

enum {
    METER_MAX_GPUS = 64
};

enum meter_state {
    METER_SAMPLING,
    METER_GIVING_WAY, /* to a recording */
    METER_SECOND,     /* another `top` has the counters */
    METER_FAILED      /* `problem` says why; it tries again now and then */
};

/* One GPU since the reading before. What was not measured is NAN. */
struct gpu_reading {
    unsigned index;
    char name[96], uuid[48];
    enum meter_state state;
    struct problem problem;
    /* From the counters, over the time that their samples cover. */
    uint64_t sampled_ns;
    double sm_active_share, tensor_share, dram_share;
    double dram_bytes_per_s, pcie_read_bytes_per_s, pcie_write_bytes_per_s;
    double clock_hz; /* from the driver, when there are no samples */
    bool lacks_lull; /* for so long that a kernel seems persistent; see vendor/lull.h */
    /* From the driver, as nvidia-smi shows them. */
    double busy_share, memory_used_bytes, memory_total_bytes;
};

struct meter_reading {
    struct problem problem; /* why there are no GPUs */
    unsigned gpu_count;
    struct gpu_reading gpus[METER_MAX_GPUS];
};

struct meter {
    pid_t pid;
    int fd; /* can be read when an answer is there */
};

/* Forks, so call it before any thread is started. The first reading comes unasked, once sampling has begun. With
 * `seeks_lulls`, it comes once `lacks_lull` is known. */
bool meter_start(struct meter *meter, bool seeks_lulls, struct problem *problem);
void meter_ask(const struct meter *meter);
/* Waits for the answer. False when there is no GPU, or the meter has died. */
bool meter_read(const struct meter *meter, struct meter_reading *reading, struct problem *problem);
void meter_stop(const struct meter *meter);
