/* What the files that fill in a struct steps share. */
#pragma once

#include "analysis/steps/cutter.h"
#include "analysis/steps/meter.h"

struct steps_private {
    struct track track; /* of the process that the figures are from */
    uint8_t *traits;
    GArray *rules;     /* struct cut_rule, which it owns; the first is that process's */
    int *rule_of_part; /* by part index: a place in those, or -1 */
    uint64_t call_spacing_ns, usual_launches;
    struct kernel_total *usual_kernels; /* by kernel index: in a steady step */
    GArray *shortages;                  /* struct shortage of that process, once causes are looked for */
    GStringChunk *strings;
    struct origins *origins;
    struct doing *doing;
    struct doing_account *usual_doing; /* of the main thread in some steady steps */
    uint64_t usual_doing_count;
};

/* anatomy.c: measures the steady steps, or with `takes_all` false a bounded sample of them, and fills in the anatomy.
 */
void anatomy_measure(struct steps *steps, bool takes_all);
/* Fills in the start-up, which had this many launches from this time on. */
void anatomy_measure_start_up(struct steps *steps, uint64_t launches, uint64_t first_ns);
/* Needs the stalls, which causes_find gives. */
enum step_part anatomy_bound(const struct steps *steps);

/* causes.c: measures the steps that are not steady, or the longest of them, and says how they differ. */
void causes_find(struct steps *steps, bool takes_all);

/* trend.c */
struct step_trend trend_find(const struct steps *steps, const struct tally *tally);

/* With more launches than this in its steps, a run is measured in part. */
enum {
    MEASURED_LAUNCHES = 400000
};

static inline struct step *listed_steps(const struct steps *steps) {
    return (struct step *)(void *)steps->list->data;
}

static inline struct meter_job meter_job_of(const struct steps *steps,
                                            void (*take)(void *, const struct step_reading *), void *context) {
    const struct steps_private *private = steps->private;
    return (struct meter_job){&private->track,         private->call_spacing_ns,    steps->median_ns,
                              private->usual_launches, .strings = private->strings, .take = take,
                              .context = context};
}

/* Whether Python samples explain enough of some time to go by them. */
static inline bool doing_is_telling(const struct doing_summary *summary) {
    return summary->has_python && summary->known.samples >= 4 && summary->known.time_ns >= summary->gap_ns / 2;
}
