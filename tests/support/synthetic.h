/* Writes recordings with chosen hosts, ranks and times, for tests and benchmarks. Any failure aborts.
 *
 *     struct synthetic *gpu = synthetic_gpu("run.ktap", (struct process_row){0}, NULL);
 *     synthetic_launch(gpu, synthetic_kernel(gpu, "saxpy", 1024), 5000);
 *     synthetic_end(gpu); */
#pragma once

#include "base/clock.h"
#include "base/host.h"
#include "journal/chunk.h"

#include <stdio.h>

#define SYNTHETIC_START_NS (1800000000 * NS_PER_S)

struct synthetic {
    uint64_t now_ns;                                 /* where the next launch starts; callers may move it */
    uint64_t correlation, shape_count, metric_count; /* the last ones given out */
    char *path;
    FILE *file;
    struct chunk_encoder *encoders[SCHEMA_MAX_TABLES];
};

/* A GPU with round numbers: 100 SMs of 64 warps, and 1,000 bytes of DRAM traffic a nanosecond. */
extern const struct device_row synthetic_device;

/* One process's file, in a folder that is made when needed. Members of `process` that are zero get defaults. */
struct synthetic *synthetic_open(const char *folder, struct process_row process);
/* The same, with a device 0: synthetic_device, one for each rank, and renamed unless `name` is NULL. */
struct synthetic *synthetic_gpu(const char *folder, struct process_row process, const char *name);
/* Each frees the object. The first leaves the file without an ending, as SIGKILL does. */
void synthetic_kill(struct synthetic *part);
void synthetic_end(struct synthetic *part);

#define SYNTHETIC_ADD(part, name, ...) synthetic_add(part, &name##_table, &(struct name##_row){__VA_ARGS__})
void synthetic_add(struct synthetic *part, const struct table *table, const void *row);
/* Writes the rows so far. */
void synthetic_flush(struct synthetic *part);

/* Each gives a new shape's id, which is also its kernel's. A plain kernel has 256 threads of 32 registers. */
uint64_t synthetic_shape(struct synthetic *part, const char *name, enum kernel_kind kind, struct shape_row shape);
uint64_t synthetic_kernel(struct synthetic *part, const char *name, uint64_t blocks);
/* Gives the id of a new count on device 0. */
uint64_t synthetic_metric(struct synthetic *part, const char *name, double peak_per_sm_cycle);

/* Each adds a launch with a new correlation at now_ns, and moves that to its end. */
void synthetic_launch(struct synthetic *part, uint64_t shape, uint64_t duration_ns);
void synthetic_launch_row(struct synthetic *part, struct launch_row row);
