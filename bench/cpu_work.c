/* A fixed amount of CPU-bound work, for bench/cpu.py. It prints its wall time, its CPU time, and the share of the time
 * that short interruptions took. The last is hardly affected by other programs, which take the CPU for longer. */
#include "base/clock.h"

#include <stdio.h>

enum {
    PIECES = 3000000,
    STEPS_IN_PIECE = 200,
    SHORTEST_INTERRUPTION_NS = 1500,
    LONGEST_INTERRUPTION_NS = 100000
};

int main(void) {
    uint64_t state = 1, working_ns = 0, interrupted_ns = 0;
    const uint64_t start_ns = clock_monotonic_ns(), cpu_start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t last_ns = start_ns;
    for (int piece = 0; piece < PIECES; piece++) {
        for (int step = 0; step < STEPS_IN_PIECE; step++)
            state = (state ^ state >> 7) * 0x9e3779b97f4a7c15;
        const uint64_t piece_ns = clock_monotonic_ns() - last_ns;
        last_ns += piece_ns;
        if (piece_ns < LONGEST_INTERRUPTION_NS)
            *(piece_ns < SHORTEST_INTERRUPTION_NS ? &working_ns : &interrupted_ns) += piece_ns;
    }
    printf("%f %f %f\n", (double)(last_ns - start_ns) / 1e9,
           (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start_ns) / 1e9,
           (double)interrupted_ns / (double)working_ns);
    return !state;
}
