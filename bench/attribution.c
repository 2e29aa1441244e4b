/* Prints attribution's error, coverage and time on a capture, as it is and made harder in several ways.
 * usage: bench_attribution FOLDER; docs/counters.md describes the folder. */
#include "analysis/capture.h"
#include "base/clock.h"

#include <stdio.h>

static const struct variant {
    const char *name;
    unsigned joined;
    uint64_t on_ms, period_ms;
    double load, duty;
    int64_t offset_ns;
} variants[] = {{.name = "as captured"},
                {.name = "50 ms sampled in each 500 ms", .on_ms = 50, .period_ms = 500},
                {.name = "samples 5 times as long", .joined = 5},
                {.name = "samples 25 times as long", .joined = 25},
                {.name = "clock off by 20 us", .offset_ns = 20000},
                {.name = "steady foreign load of 20%", .load = 0.2, .duty = 1},
                {.name = "foreign load of 100%, a fifth of the time", .load = 1, .duty = 0.2}};

static void vary(struct capture *capture, const struct variant *variant) {
    if (variant->joined)
        capture_coarsen(capture, variant->joined);
    if (variant->period_ms)
        capture_keep_bursts(capture, g_array_index(capture->spans, struct span, 0).start_ns, variant->on_ms * NS_PER_MS,
                            variant->period_ms * NS_PER_MS);
    if (variant->load > 0)
        capture_add_load(capture, variant->load, variant->duty, 1);
    capture_shift_samples(capture, variant->offset_ns);
}

static void print_score(const struct capture *capture, const char *glob) {
    const struct score score = capture_score(capture, glob);
    printf("  %-22s error %5.1f%%   shown %3.0f%% of values, %5.1f%% of work   covered %3.0f%%\n", glob,
           100 * score.error, 100 * score.shown, 100 * score.shown_work, 100 * score.coverage);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
        return 2;
    }
    for (const struct variant *variant = variants; variant < variants + G_N_ELEMENTS(variants); variant++) {
        g_autoptr(GError) error = NULL;
        OWNED(capture) capture = capture_read(argv[1], &error);
        if (!capture) {
            fprintf(stderr, "%s\n", error->message);
            return 2;
        }
        vary(capture, variant);
        const uint64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
        capture_attribute(capture, false);
        const struct attribution_doubts doubts = capture->doubts;
        printf("%s: %u metrics in %.2f s of CPU time, %.0f%% sampled%s%s%s\n", variant->name, capture->metrics->len,
               (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / NS_PER_S, 100 * doubts.sampled_share,
               doubts.foreign_load ? ", foreign load" : "", doubts.coarse_samples ? ", coarse samples" : "",
               doubts.pooled_shapes ? ", pooled shapes" : "");
        print_score(capture, "dram_*_bytes");
        print_score(capture, "instructions");
        print_score(capture, "tensor_active_cycles");
        for (size_t m = 0; variant == variants && m < capture->metrics->len; m++)
            if (!g_strv_contains((const char *[]){"instructions", "tensor_active_cycles", NULL},
                                 capture->metrics->pdata[m]))
                print_score(capture, capture->metrics->pdata[m]);
    }
    return 0;
}
