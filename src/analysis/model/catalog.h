/* The devices, kernels, shapes and metrics of a recording, each once.
 *
 * Ids in a file mean nothing outside it, and a collector may write the same thing again under a new id, so the catalog
 * merges by content. It borrows the recording, owns everything below, and belongs to one thread. */
#pragma once

#include "recording/recording.h"

/* The setting in which `record` keeps its program's command line, quoted for a shell. */
#define PROGRAM_SETTING "program"

struct peak {
    double per_sm_cycle, per_ns;
};

struct device {
    unsigned index;
    const char *host;
    struct device_row row; /* its id is not meaningful */
    struct peak *peaks;    /* by metric index */
    bool *is_measured;     /* by metric index: a collector set out to measure it exactly here */
};

enum kernel_work {
    WORK_COMPUTE,
    WORK_COMMUNICATION, /* it moves data between ranks, and waits for them */
    WORK_COLLECTIVE     /* communication that all ranks end together */
};

enum framework {
    FRAMEWORK_ANY,
    FRAMEWORK_PYTORCH,
    FRAMEWORK_JAX,
    FRAMEWORKS
};

struct kernel {
    unsigned index;
    char id[17]; /* the same from run to run */
    enum kernel_kind kind;
    enum kernel_work work;    /* told by its name */
    enum framework framework; /* likewise */
    const char *mangled_name, *name;
};

/* Whether the text contains one of the words, which end with NULL. */
bool text_mentions(const char *text, const char *const *words);
#define KERNEL_MENTIONS(kernel, ...) text_mentions((kernel)->name, (const char *const[]){__VA_ARGS__, NULL})

/* A kernel with its launch configuration, on any device. */
struct shape {
    unsigned index;
    unsigned grid_index;             /* the same for the same kernel, grid and block */
    unsigned code_index;             /* the same for the same function: an autotuner has many of one name */
    unsigned alike_index;            /* the same where both of those are, so that launches may share counters */
    const struct shape *first_alike; /* the first shape with this alike_index */
    const char *config;              /* Triton's, or NULL; equal texts are one pointer */
    const struct kernel *kernel;
    uint64_t blocks, threads_per_block;
    struct shape_row row; /* its id, kernel, device and context are not meaningful; `namesake` counts within a config */
};

/* The metrics that analysis knows by name. */
enum metric_role {
    ROLE_DRAM_READ,
    ROLE_DRAM_WRITE,
    ROLE_L2,
    ROLE_INSTRUCTIONS,
    ROLE_FMA,
    ROLE_FMA_CYCLES,
    ROLE_TENSOR,
    ROLE_FP64,
    ROLE_ACTIVE_CYCLES,
    ROLE_WARP_CYCLES,
    ROLE_ELAPSED_CYCLES, /* from here on, sampled values belong to the device */
    ROLE_PCIE_READ,
    ROLE_PCIE_WRITE,
    ROLE_FLOP_FP64, /* from here on, they are not in the default set */
    ROLE_FLOP_FP32,
    ROLE_FLOP_FP16,
    ROLE_FLOP_TENSOR,
    ROLE_INTENSITY, /* derived */
    ROLE_OTHER
};

struct metric {
    unsigned index;
    enum metric_role role;
    const char *name, *source, *unit, *rollup;
    bool is_rate;
    const struct launch_metric *of_launch; /* when no counter gave it, and it is worked out from each launch */
};

/* What an id in one file stands for. */
struct binding {
    uint64_t id;
    void *item;
    struct device *device; /* of a shape or metric */
    uint64_t context;      /* of a shape */
};

/* Each is a GArray of struct binding, by id. */
struct part_bindings {
    GArray *devices, *shapes, *metrics;
};

struct catalog {
    const struct recording *recording;
    GPtrArray *devices, *kernels, *shapes, *metrics; /* each item's index is its place here */
    const struct metric *roles[ROLE_OTHER];          /* NULL when it was not recorded */
    struct part_bindings *parts;                     /* by part index */
    bool has_launch_metrics;
    const char *program; /* PROGRAM_SETTING, or NULL */
    GStringChunk *strings;
};

struct catalog *catalog_new(const struct recording *recording);
void catalog_free(struct catalog *catalog);
DEFINE_OWNER(catalog)

const struct binding *bindings_search(const GArray *bindings, uint64_t id);

/* NULL for an id that the file does not define. */
static inline const struct binding *bindings_find(const GArray *bindings, uint64_t id) {
    if (id - 1 < bindings->len && g_array_index(bindings, struct binding, id - 1).id == id)
        return &g_array_index(bindings, struct binding, id - 1);
    return bindings_search(bindings, id);
}

/* By kerntap's name or the vendor's, in any letter case; or NULL. */
const struct metric *catalog_find_metric(const struct catalog *catalog, const char *name);
/* FLOP per DRAM byte from values by metric index, where NAN is absent. NAN when a part of it is absent. */
double catalog_intensity(const struct catalog *catalog, const double *values);

static inline bool metric_is_for_device(const struct metric *metric) {
    return metric->role >= ROLE_ELAPSED_CYCLES && metric->role <= ROLE_PCIE_WRITE;
}

static inline bool metric_is_default(const struct metric *metric) {
    return metric->role < ROLE_FLOP_FP64;
}

static inline bool part_is_sampler(const struct part *part) {
    return strcmp(part->process.role, "sampler") == 0;
}
