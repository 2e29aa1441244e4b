/* A program's steps: the loop that it spends its time in, how long a steady iteration takes, and where that time goes.
 * README.md describes the method and its limits.
 *
 * A step is an interval on the GPU's timeline. It begins when the work of the step before has ended, so a wait for
 * input belongs to the step that needs the input. The figures are those of one process on one device: the first rank
 * of a job, or else the process with the most launches. Other processes are cut too, but only to select their launches.
 *
 * The object borrows the catalog, owns everything below, and belongs to one thread. */
#pragma once

#include "analysis/cpu/doing.h"
#include "analysis/model/catalog.h"

enum {
    /* Later steps are counted, judged and selected like the others, but are not in the list. */
    STEPS_MAX_LISTED = 100000
};

enum step_source {
    STEPS_NONE,
    STEPS_DETECTED,
    STEPS_FROM_RANGE,
    STEPS_FROM_MARKER
};

enum step_kind {
    STEP_WARM_UP, /* the first step, and the slow ones that follow it directly */
    STEP_STEADY,
    STEP_SLOW,
    STEP_OTHER, /* it does other work without being slow, or kerntap disturbed it or did not see it begin */
    STEP_KINDS
};

/* Each moment of a step belongs to exactly one of these. */
enum step_part {
    PART_KERNELS,       /* a kernel computed */
    PART_COPIES,        /* only copies and memsets ran, or the driver was staging one */
    PART_COMMUNICATION, /* a communication kernel ran, and no other kernel */
    /* In the rest, the GPU was idle. */
    PART_INPUT,           /* the CPU was preparing data for the GPU */
    PART_LAUNCHES,        /* short gaps, because launching takes longer than running */
    PART_SYNCHRONISATION, /* short gaps that the CPU would have been ahead of, had it not waited for the GPU */
    PART_CPU,             /* the CPU was busy with something else for long */
    PART_HELD,            /* work was queued but did not start: it waited for another GPU, process or host function */
    STEP_PARTS
};

/* One level of repetition. */
struct step_loop {
    uint64_t count;    /* iterations in the run */
    uint64_t per_step; /* iterations in one step, for a loop inside the step; else 0 */
    uint64_t median_ns, launches;
    bool is_step;
};

struct step {
    uint64_t index; /* from 1 */
    uint64_t start_ns, duration_ns;
    uint64_t launches; /* with copies and memsets */
    enum step_kind kind;
    bool is_serialised; /* kerntap ran some of its kernels one by one, to measure them */
    bool is_learning;   /* kerntap slowed it by following operators */
    bool has_parts;     /* in a long run only some steps are measured, until steps_measure_all */
    uint64_t parts_ns[STEP_PARTS];
    /* The rest is for steps that are not steady. */
    const char *cause; /* what it had that a steady one lacks: "evaluate (train.py:66): 3,652 more launches" */
    const struct place *activity; /* the function in which the CPU spent the extra time, or NULL */
    enum work_kind work;          /* the kind of that work; WORK_OTHER when it is not known */
    bool is_short_of_memory;      /* refused allocations took much of the extra time */
    uint64_t like_count;          /* the listed slow or other steps that differ in the same way, with this one */
    uint64_t every;               /* those come every so many steps, or 0 when they are not regular */
};

/* A time in each step, over the steady steps that were measured. */
struct step_figure {
    uint64_t typical_ns;
    double mean_ns, deviation_ns;
};

/* One place at which the CPU waits for the GPU. The numbers are means for one steady step. */
struct step_sync {
    const char *call;           /* the vendor's function, or NULL for a read too short for its wait to be recorded */
    uint64_t range, stack;      /* path ids in the steps' process, or 0 */
    const struct kernel *after; /* the last kernel before it, or NULL */
    double count, blocked_ns;
    double idle_ns;      /* its share of PART_SYNCHRONISATION. Near 0, it merely came before a gap, or before none */
    uint64_t example_ns; /* a moment at which the CPU was waiting there */
};

struct step_anatomy {
    uint64_t measured_count;              /* the steady steps behind these figures */
    struct step_figure parts[STEP_PARTS]; /* their typical times add up to the median step exactly */
    /* What slow steps that recur without extra work add to each part, as a mean over all steps. A loader whose workers
     * cannot keep up shows here: most steps are quick, and every few one waits. */
    double stalls_ns[STEP_PARTS];
    enum step_part bound; /* from the parts and the stalls for input; never PART_HELD */

    /* What the CPU did in PART_INPUT and PART_CPU: "tokenize (train.py:31), clean (train.py:25)"; or empty. */
    const char *input_text, *cpu_text;
    bool has_loader;                 /* the input comes from a DataLoader or the like */
    struct doing_summary *gap_doing; /* of both parts, over the measured steps; or NULL when they are slight */

    /* What limits the gain of a fix. All are for a typical step. */
    bool has_calls;        /* the recording has the times of launching calls; without them the CPU's figures are 0 */
    uint64_t cpu_most_ns;  /* the step less the CPU's recorded waits and blocking copies */
    uint64_t cpu_least_ns; /* that, less the time in which it may have been blocked unseen, as by a full queue */
    uint64_t blocked_ns;   /* the CPU waited for the GPU's earlier work */
    uint64_t blocking_copy_ns; /* the CPU was held in copy calls while their data moved, as with pageable memory */
    uint64_t blocking_copy_bytes;
    uint64_t allocation_ns;                   /* the CPU was in the driver, allocating or freeing */
    uint64_t queued_ns;                       /* the share of PART_LAUNCHES between launches that were already queued */
    uint64_t launches, calls, graph_launches; /* a graph is one call; the last counts the launches inside graphs */
    double sync_count, costly_sync_count;     /* all the waits, and those after which the GPU idled because of them */
    GArray *syncs;                            /* struct step_sync, the most idle time first */
};

/* From the start of the program to its first step. */
struct start_up {
    uint64_t start_ns, duration_ns;
    uint64_t before_gpu_ns; /* until the first launch */
    bool has_parts;         /* false when tracing was off for some of it, or it has too many launches */
    uint64_t launches, kernels_ns, copies_ns, copied_bytes, idle_ns; /* the three times and before_gpu_ns add up */
    struct doing_summary *doing;                                     /* of the main thread, over all of it */
};

/* The early steady steps against the late ones. */
struct step_trend {
    bool is_drifting; /* by more than 5%, and more than chance */
    uint64_t early_ns, late_ns;
    bool is_clock_falling;
    double early_clock_hz, late_clock_hz; /* of the SMs, or 0 when it was not sampled */
};

/* Some steps, as the times in which their launches start. */
struct step_selection {
    unsigned part_count;
    GArray **ranges;       /* by part index: struct time_range, apart and in order; NULL for a part without launches */
    uint64_t *step_counts; /* by part index: the steps in those ranges. Divide by this for figures a step */
};

struct steps {
    enum step_source source;
    const char *reason; /* with STEPS_NONE, why, as in "nothing was launched". Then nothing below is set */
    const char *marker; /* the range or kernel that begins a step, unless they were detected */
    struct part *part;
    const struct device *device;
    GArray *loops;     /* struct step_loop, outermost first */
    GArray *list;      /* struct step, in order */
    GArray *stretches; /* struct step_stretch of stretches.h, which cover the unlisted steps too */
    uint64_t count, steady_count, kind_counts[STEP_KINDS];
    uint64_t median_ns, min_ns, max_ns; /* of the steady steps, of which there is at least one */
    double mean_ns, deviation_ns;
    uint64_t slow_excess_ns; /* what all slow steps took beyond a steady one */
    double busy_share;       /* of a typical step, in which a kernel ran */
    bool has_windows;        /* only whole steps inside the windows are counted and numbered */
    struct step_anatomy anatomy;
    struct start_up start_up;
    uint64_t wind_down_ns; /* from the last step to the end of the process */
    struct step_trend trend;
    struct step_selection steady; /* a process without steps of its own has those of `part` */
    struct steps_private *private;
};

/* Looks at the launches that start within `range`. `marker` is NULL, or names a range or kernel that begins each step.
 * It fails only when nothing has that name. */
struct steps *steps_find(const struct catalog *catalog, struct time_range range, const char *marker, GError **error);
void steps_free(struct steps *steps);
DEFINE_OWNER(steps)

/* Gives every listed step its parts and its full cause. In a long run this costs a pass over the launches. */
void steps_measure_all(struct steps *steps);
/* Steps `first` to `last`, of any kind, as each process counts them. It fails when there is no step `first`. */
struct step_selection *steps_select(const struct steps *steps, uint64_t first, uint64_t last, GError **error);
void step_selection_free(struct step_selection *selection);
DEFINE_OWNER(step_selection)
/* The listed steady step that is nearest to the median, or NULL. */
const struct step *steps_typical(const struct steps *steps);

/* "none", "detected", "range" or "marker" */
const char *step_source_name(enum step_source source);
/* "warm-up", "steady", "slow" or "other" */
const char *step_kind_name(enum step_kind kind);
/* "kernels", "copies", "communication", "input", "launches", "synchronisation", "cpu" or "held" */
const char *step_part_name(enum step_part part);
