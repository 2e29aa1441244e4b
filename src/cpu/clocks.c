#include "cpu/clocks.h"

#include "base/clock.h"

struct reading {
    uint64_t ticks, monotonic_ns;
};

static uint64_t read_ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* The best of a few tries, since the thread may be preempted between the two clocks. */
static struct reading read_pair(uint64_t (*read_other)(void)) {
    struct reading best = {0};
    uint64_t best_gap_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        const uint64_t before_ns = clock_monotonic_ns(), other = read_other();
        const uint64_t gap_ns = clock_monotonic_ns() - before_ns;
        if (gap_ns < best_gap_ns) {
            best = (struct reading){other, before_ns + gap_ns / 2};
            best_gap_ns = gap_ns;
        }
    }
    return best;
}

void cpu_clocks_init(struct cpu_clocks *clocks) {
    const struct reading start = read_pair(clock_recording_ns);
    *clocks = (struct cpu_clocks){start.ticks - start.monotonic_ns, g_array_new(false, false, sizeof(struct reading))};
    cpu_clocks_read(clocks);
}

void cpu_clocks_free(struct cpu_clocks *clocks) {
    g_array_unref(clocks->readings);
}

void cpu_clocks_read(struct cpu_clocks *clocks) {
    const struct reading reading = read_pair(read_ticks);
    g_array_append_val(clocks->readings, reading);
}

uint64_t cpu_clocks_of_ticks(const struct cpu_clocks *clocks, uint64_t ticks) {
    const struct reading *low = &g_array_index(clocks->readings, struct reading, 0);
    const struct reading *high = low + clocks->readings->len - 1;
    if (ticks < low->ticks || ticks >= high->ticks)
        return 0;
    while (high - low > 1) {
        const struct reading *middle = low + (high - low) / 2;
        *(middle->ticks <= ticks ? &low : &high) = middle;
    }
    const double share = (double)(ticks - low->ticks) / (double)(high->ticks - low->ticks);
    return low->monotonic_ns + (uint64_t)(share * (double)(high->monotonic_ns - low->monotonic_ns));
}
