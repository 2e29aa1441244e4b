/* One device's sampled counters: read from the samplers' files, and split among its cells by attribution.
 *
 * Open it, give it the device's spans, solve, then ask. It borrows the catalog and belongs to one thread. */
#pragma once

#include "analysis/attribution.h"
#include "analysis/coverage.h"

struct sampling {
    uint64_t sample_count, sampled_ns; /* of the samples that were given to attribution */
    double sm_cycles_per_ns;           /* while the SMs worked, or 0 when not known */
    double *totals;                    /* by metric index, over those samples; NAN when not sampled */
    bool has_other_sets;               /* samples of another set of metrics were left out */
    struct attribution_doubts doubts;  /* once solved */
    /* Private. */
    const struct catalog *catalog;
    GPtrArray *metrics; /* struct metric, in attribution's order */
    struct attribution *attribution;
    struct estimate *cell_estimates; /* in place of the attribution, once condensed */
};

/* `samplers` are the parts that may hold the device's samples. NULL when they hold none. */
struct sampling *sampling_open(const struct catalog *catalog, const struct device *device, const GPtrArray *samplers,
                               struct time_range range, struct blind_time *blind);
void sampling_free(struct sampling *sampling);
void sampling_add_span(struct sampling *sampling, const struct span *span);
void sampling_solve(struct sampling *sampling);
/* Keeps an estimate for each cell and frees the solver's memory. Intervals over several cells then come out wider. */
void sampling_condense(struct sampling *sampling, uint32_t cell_count);
/* Fills `estimates`, which are by metric index. The total of a rate is that rate times nanoseconds. */
void sampling_estimate(const struct sampling *sampling, const uint32_t *cells, size_t cell_count,
                       struct estimate *estimates);
