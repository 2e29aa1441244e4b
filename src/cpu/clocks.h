/* Turns the clocks of samples and jitdumps into the recording's. The object belongs to one thread at a time. */
#pragma once

#include "base/host.h"

struct cpu_clocks {
    /* Fixed at the start, so that a step of the system's time cannot put a sample before its code. */
    uint64_t recording_minus_monotonic_ns;
    GArray *readings; /* of the TSC */
};

void cpu_clocks_init(struct cpu_clocks *clocks);
void cpu_clocks_free(struct cpu_clocks *clocks);
/* Relates the TSC to CLOCK_MONOTONIC once more. Call it every few seconds, and before converting recent ticks. */
void cpu_clocks_read(struct cpu_clocks *clocks);
/* CLOCK_MONOTONIC, or 0 for ticks from outside the readings. */
uint64_t cpu_clocks_of_ticks(const struct cpu_clocks *clocks, uint64_t ticks);

static inline uint64_t cpu_clocks_recording_ns(const struct cpu_clocks *clocks, uint64_t monotonic_ns) {
    return monotonic_ns + clocks->recording_minus_monotonic_ns;
}
