/* Between the parts of the simulated driver and CUPTI. One lock guards their state; no callback but those for activity
 * buffers runs under it. Work takes real time, and a GPU runs one piece of it after the other. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"
#include "gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SIM_MAX_GPUS = 4,
    SIM_HISTORY = 1 << 14,
    SIM_MAX_METRICS = 64,
    SIM_DRAM_BYTES_PER_CYCLE = 100 /* and the driver says that a cycle takes a nanosecond */
};
#define NEVER UINT64_MAX

struct run {
    uint64_t start_ns, end_ns, blocks;
};

/* In the machine's file. */
struct gpu {
    _Atomic uint64_t free_ns, run_count;
    _Atomic pid_t sampler, hung_owner;
    struct run runs[SIM_HISTORY];
};

struct CUctx_st {
    CUdevice device;
    uint32_t id;
    uint64_t done_ns, activity_kinds;
    bool is_destroyed;
    struct CUctx_st *next;
    struct pc_sampler *pc_sampler;
    struct event_group *event_groups;
};

/* One kernel, copy or memset. */
struct work {
    CUcontext context;
    CUpti_ActivityKind kind;
    CUfunction kernel;
    uint32_t correlation, stream;
    uint64_t graph_node;
    CUgraphExec executable;
    struct run run;
};

struct CUgraph_st {
    uint32_t id;
    size_t node_count;
    struct CUgraphNode_st {
        uint64_t id;
        CUgraphNodeType type;
        struct work work;
        CUgraph child;
        bool is_from_device; /* it is inside a conditional node */
    } nodes[16];
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
    bool is_seen_by_replay;
    uint32_t traced_correlation; /* of its last traced launch */
    unsigned traced_life;        /* the value of sim_life then */
};

extern uint32_t sim_cupti_version;
/* CUPTI's lives are counted from 1, and each cuptiFinalize ends one. The last in which something was disabled: */
extern _Atomic unsigned sim_life, sim_disabling_life;
extern CUcontext sim_contexts;
extern pthread_mutex_t sim_mutex;

static inline void sim_unlock(UNUSED const int *guard) {
    pthread_mutex_unlock(&sim_mutex);
}

#define LOCKED CLEANUP(sim_unlock) UNUSED const int guard = pthread_mutex_lock(&sim_mutex)

/* Opens each of the vendor's functions: it may fail here, by SIM_FAIL. */
#define MAY_FAIL                                                                                                       \
    static _Atomic unsigned call_count;                                                                                \
    const int injected = fault_inject(__func__, &call_count);                                                          \
    if (injected)                                                                                                      \
    return injected

/* For the functions that only tell one thing. */
#define ANSWER(place, value)                                                                                           \
    MAY_FAIL;                                                                                                          \
    *(place) = value;                                                                                                  \
    return 0

/* For the structs that later headers have added members to: a library refuses a size that it does not know. */
#define REFUSE_GROWN(call, last)                                                                                       \
    if ((call)->structSize != SIZE_UP_TO(__typeof__(*(call)), last))                                                   \
    return CUPTI_ERROR_INVALID_PARAMETER

/* 0, or the code to fail with. */
int fault_inject(const char *function, _Atomic unsigned *call_count);
bool sim_has_obstacle(const char *name);
/* For what the real libraries would answer with a crash, a hang or wrong data. */
void sim_require(bool condition, const char *rule);

/* driver.c and devices.c */
struct gpu *device_gpu(CUdevice device);
const char *device_chip(void);
CUcontext context_current(void);
/* Without the lock. It spoils any capture in that context. */
CUresult context_wait(CUcontext context);
/* With the lock. */
CUresult work_submit(struct work work);

/* callbacks.c */
struct call_frame {
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t scratch;
};
void call_enter(struct call_frame *frame, CUpti_CallbackId id, const void *arguments, CUfunction kernel);
CUresult call_leave(struct call_frame *frame, CUresult result);
void announce_resource(CUpti_CallbackId event, CUcontext context, void *descriptor);

/* graphs.c */
bool capture_take(const struct work *work);
bool capture_spoil(CUcontext context);

/* What CUPTI's services do with work, under the lock. */
uint64_t activity_default_kinds(void);
void activity_shut_down(void);
void activity_trace(const struct work *work);
void activity_trace_extra(const struct work *work, const char *name);
CUresult profiler_measure(const struct work *work);
bool profiler_is_running(CUcontext context);
bool profiler_is_enabled(CUdevice device);
void sass_metrics_count(const struct work *work);
void events_count(const struct work *work);
void pc_sampler_sample(const struct work *work);

/* catalogue.c: the images that the host and the GPU's side of CUPTI share. */
struct config {
    size_t pass_count;
    uint64_t passes[SIM_MAX_METRICS]; /* of each metric, as a mask */
};

struct reading {
    uint64_t start_ns, end_ns, passes, cycle;
    double busy_ns, blocks, inflation;
    bool has_hung_kernel; /* it keeps one SM busy */
};

struct image {
    struct config config;
    size_t count, capacity;
    struct reading readings[];
};

static inline size_t image_size(size_t reading_count) {
    return sizeof(struct image) + reading_count * sizeof(struct reading);
}

CUptiResult image_initialize(uint8_t *data, size_t size);
