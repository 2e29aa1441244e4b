/* One GPU's metrics, and the way of their values into the journal. Any thread may call these functions. */
#pragma once

#include "cuda/vendor/plan.h"

/* How the passes of a plan come together. */
enum rotation {
    ROTATION_NONE,    /* there is one pass, or CUPTI replays the kernel */
    ROTATION_FREE,    /* each source is whole in one pass, so any launches can share a batch */
    ROTATION_ONE_SITE /* some source spans passes: CUPTI joins them only when they follow each other in one image */
};

struct results {
    struct plan *plan; /* for reading; evaluate through results_read */
    enum rotation rotation;
    size_t passes; /* that take a launch each */
    size_t peak_readings;
};

/* Where values belong. */
struct place {
    uint64_t time_ns;
    uint32_t correlation, ordinal;
};

/* The values that some launches of a site have given. */
struct round {
    struct place last;
    size_t launch_count;
    double sources[];
};

/* Made at the first call for the device. NULL, after one warning, when it cannot be measured. */
struct results *results_for(CUdevice device);
/* Fills in the sources of one range. */
bool results_read(struct results *results, const struct buffer *image, size_t index, double *sources,
                  struct problem *problem);
/* The kernel's duration, or 0 when this pass does not have it. */
uint64_t results_duration_ns(const struct results *results, const double *sources);
void results_save_events(const struct results *results, struct place place, const double *sources);
void results_save_metrics(const struct results *results, struct place place, const double *sources,
                          size_t launch_count);
/* Appends lines for people, each with its NUL. */
void results_describe(const struct results *results, const char *kernel, size_t index, const double *sources,
                      struct buffer *lines);
