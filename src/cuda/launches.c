#include "cuda/launches.h"

#include "base/clock.h"
#include "cuda/calls.h"
#include "cuda/devices.h"
#include "cuda/functions.h"
#include "cuda/graphs.h"
#include "cuda/parting.h"
#include "cuda/sampler_link.h"
#include "cuda/shapes.h"
#include "guest/capture.h"
#include "guest/frameworks/frameworks.h"
#include "guest/origin/memo.h"
#include "journal/loss.h"

#include <string.h>

enum {
    BATCH_ROWS = 512,
    MAX_WAITING_CONTEXTS = 64
};

/* Later versions of these only add members at the end. */
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 memset_record;

/* A record, whatever its kind. */
struct work {
    const char *name;
    enum kernel_kind kind;
    struct shape_row shape;
    uint64_t start_ns, end_ns, graph_node, size_bytes;
    uint32_t stream, correlation;
    bool has_no_call; /* it is a round of a graph's loop, or its call began before CUPTI started */
};

struct waiting_contexts {
    struct {
        uint64_t context;
        struct pending_row row;
    } items[MAX_WAITING_CONTEXTS];
    size_t count;
};

static struct {
    struct journal *journal;
    struct launch_row batch[BATCH_ROWS];
    size_t batch_count;
    uint64_t last_start_ns;
    uint64_t plain_kernel_count, dropped_count, unreported_drops, unsaved_count, forgotten_call_count;
    struct waiting_contexts waiting, reported;
} launches;

void launches_start(struct journal *journal) {
    launches.journal = journal;
}

bool launches_take_kind(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_KERNEL || kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ||
           kind == CUPTI_ACTIVITY_KIND_MEMCPY || kind == CUPTI_ACTIVITY_KIND_MEMCPY2 ||
           kind == CUPTI_ACTIVITY_KIND_MEMSET;
}

static const char *copy_name(uint8_t kind) {
    static const char *const names[] = {"memcpy",      "memcpy HtoD", "memcpy DtoH", "memcpy HtoA",
                                        "memcpy AtoH", "memcpy AtoA", "memcpy AtoD", "memcpy DtoA",
                                        "memcpy DtoD", "memcpy HtoH", "memcpy PtoP"};
    return names[kind < COUNT_OF(names) ? kind : 0];
}

#define COMMON_MEMBERS(record)                                                                                         \
    .shape.device = (record)->deviceId, .shape.context = (record)->contextId, .start_ns = (record)->start,             \
    .end_ns = (record)->end, .graph_node = (record)->graphNodeId, .stream = (record)->streamId,                        \
    .correlation = calls_number((record)->correlationId), .has_no_call = !(record)->correlationId

static struct work read_kernel(const kernel_record *kernel) {
    const struct function_facts function = functions_find(kernel);
    return (struct work){kernel->name ?: "unnamed kernel",
                         KIND_KERNEL,
                         COMMON_MEMBERS(kernel),
                         .shape.grid_x = (uint32_t)kernel->gridX,
                         .shape.grid_y = (uint32_t)kernel->gridY,
                         .shape.grid_z = (uint32_t)kernel->gridZ,
                         .shape.block_x = (uint32_t)kernel->blockX,
                         .shape.block_y = (uint32_t)kernel->blockY,
                         .shape.block_z = (uint32_t)kernel->blockZ,
                         .shape.registers = kernel->registersPerThread,
                         .shape.static_shared_bytes = (uint32_t)kernel->staticSharedMemory,
                         .shape.dynamic_shared_bytes = (uint32_t)kernel->dynamicSharedMemory,
                         .shape.local_bytes = function.local_bytes,
                         .shape.namesake = function.namesake,
                         .shape.sm_shared_bytes = kernel->sharedMemoryExecuted};
}

static struct work read_record(const CUpti_Activity *record, CUpti_ActivityKind kind) {
    const copy_record *copy = (const void *)record;
    const peer_copy_record *peer = (const void *)record;
    const memset_record *set = (const void *)record;
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return (struct work){copy_name(copy->copyKind), KIND_COPY, COMMON_MEMBERS(copy), .size_bytes = copy->bytes};
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return (struct work){copy_name(peer->copyKind), KIND_COPY, COMMON_MEMBERS(peer), .size_bytes = peer->bytes};
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return (struct work){"memset", KIND_MEMSET, COMMON_MEMBERS(set), .size_bytes = set->bytes};
    default:
        return read_kernel((const void *)record);
    }
}

static void save_batch(void) {
    journal_add(launches.journal, &launch_table, launches.batch, launches.batch_count);
    launches.batch_count = 0;
}

/* Whether its node has come under the same number before. */
static bool is_repeat(const struct work *work) {
    static struct memo seen;
    const uint64_t key = memo_mix(memo_mix(0, work->correlation), work->graph_node);
    if (memo_get(&seen, key))
        return true;
    memo_put(&seen, key, true);
    return false;
}

/* False for a launch outside the windows, which has a record but no call. */
static bool find_call(const struct work *work, struct call *call) {
    if (work->has_no_call) {
        if (work->graph_node && is_repeat(work))
            parting_forbid_between_windows("once started again, it would record only one round of a graph's loop");
        uint32_t window;
        if (!capture_find_window(work->start_ns, &window))
            launches_count_dropped(1);
        *call = (struct call){.window = window};
        if (capture_has_windows() && !window)
            return false;
    } else if (!calls_find(work->correlation, call)) {
        const bool is_forgotten = work->start_ns < calls_remembered_since_ns();
        launches.forgotten_call_count += is_forgotten;
        *call = (struct call){.window = capture_window()};
        if (capture_has_windows() && !is_forgotten)
            return false;
    }
    if (work->graph_node) {
        const struct origin own = graphs_origin(work->graph_node, call->time_ns ?: UINT64_MAX);
        call->origin =
            (struct origin){own.range ?: call->origin.range, own.stack ?: call->origin.stack, own.operator_id};
    }
    return true;
}

/* Under the number of a measured launch, the range profiler runs kernels of its own, copies memory to restore it, and
 * repeats the kernel for each pass. */
static bool is_profilers_own(const struct work *work) {
    if (work->kind != KIND_KERNEL)
        return !work->graph_node;
    return strcmp(work->name, "WaitNs") == 0 || strncmp(work->name, "tools_mem", 9) == 0 || is_repeat(work);
}

void launches_add(const CUpti_Activity *record) {
    if (!launches_take_kind(record->kind))
        return;
    const struct work work = read_record(record, record->kind);
    struct call call;
    if (!find_call(&work, &call) || (call.is_measured && is_profilers_own(&work)))
        return;
    devices_add(work.shape.device, false);
    const bool is_serialised = call.is_measured || record->kind == CUPTI_ACTIVITY_KIND_KERNEL;
    const bool is_timed = work.start_ns && work.end_ns >= work.start_ns;
    launches.last_start_ns = is_timed ? work.start_ns : call.time_ns ?: launches.last_start_ns ?: clock_recording_ns();
    launches.plain_kernel_count += work.kind == KIND_KERNEL && !work.graph_node;
    const struct launch_row row = {.start_ns = launches.last_start_ns,
                                   .duration_ns = is_timed ? work.end_ns - work.start_ns : 0,
                                   .shape = shapes_find(launches.journal, work.name, work.kind, work.shape),
                                   .stream = shapes_stream(work.shape.context, work.stream),
                                   .correlation = work.correlation,
                                   .graph_node = work.graph_node,
                                   .size_bytes = work.size_bytes,
                                   .flags = (is_timed ? 0 : LAUNCH_BAD_TIME) | (is_serialised ? LAUNCH_SERIALISED : 0),
                                   .call_ns = call.time_ns,
                                   .thread = call.thread,
                                   .range = call.origin.range,
                                   .stack = call.origin.stack,
                                   .window = call.window,
                                   .operator_id = call.origin.operator_id};
    frameworks_on_row(&row);
    if (work.kind == KIND_KERNEL)
        sampler_link_on_kernel(work.shape.device, row.duration_ns);
    if (!row.shape)
        launches.unsaved_count++;
    else
        launches.batch[launches.batch_count++] = row;
    if (launches.batch_count == BATCH_ROWS)
        save_batch();
}

void launches_count_dropped(uint64_t count) {
    launches.dropped_count += count;
    launches.unreported_drops += count;
}

static void report_loss(uint64_t *count, enum loss_kind kind, const char *cause) {
    if (*count)
        journal_loss(launches.journal, kind, *count, cause);
    *count = 0;
}

void launches_collect(uint64_t expected_kernels) {
    save_batch();
    const uint64_t known = launches.plain_kernel_count + launches.dropped_count;
    uint64_t missing = expected_kernels > known ? expected_kernels - known : 0;
    launches.dropped_count += missing;
    report_loss(&missing, LOSS_LAUNCHES,
                "CUPTI gave no record of them, as happens when another profiler in the program takes its buffers");
    report_loss(&launches.unreported_drops, LOSS_LAUNCHES, "they came faster than they could be saved");
    report_loss(&launches.unsaved_count, LOSS_LAUNCHES, "out of memory");
    report_loss(&launches.forgotten_call_count, LOSS_LAUNCH_ORIGINS,
                "their records came more than 262,144 launches late");
}

/* CUPTI finishes a context's records in order, so nothing is known of those behind the first unfinished one. */
void launches_add_unfinished(const CUpti_Activity *record, CUpti_ActivityKind kind) {
    const struct work work = read_record(record, kind);
    if (capture_has_windows() && !capture_is_open() && !calls_find(work.correlation, &(struct call){0}))
        return;
    struct waiting_contexts *waiting = &launches.waiting;
    size_t i = 0;
    while (i < waiting->count && waiting->items[i].context != work.shape.context)
        i++;
    if (i == MAX_WAITING_CONTEXTS)
        return;
    if (i == waiting->count) {
        waiting->items[waiting->count++].context = work.shape.context;
        waiting->items[i].row =
            (struct pending_row){clock_recording_ns(), shapes_stream(work.shape.context, work.stream),
                                 shapes_find(launches.journal, work.name, work.kind, work.shape), 0};
    }
    waiting->items[i].row.count++;
}

static struct pending_row *find_stream(struct waiting_contexts *contexts, uint64_t stream) {
    for (size_t i = 0; i < contexts->count; i++)
        if (contexts->items[i].row.stream == stream)
            return &contexts->items[i].row;
    return NULL;
}

void launches_report_unfinished(void) {
    for (size_t i = 0; i < launches.reported.count; i++) {
        const uint64_t stream = launches.reported.items[i].row.stream;
        if (!find_stream(&launches.waiting, stream))
            JOURNAL_ADD(launches.journal, pending, .time_ns = clock_recording_ns(), .stream = stream);
    }
    for (size_t i = 0; i < launches.waiting.count; i++) {
        struct pending_row *row = &launches.waiting.items[i].row;
        const struct pending_row *old = find_stream(&launches.reported, row->stream);
        if (old && old->shape == row->shape && old->count <= row->count)
            row->time_ns = old->time_ns;
        if (!old || memcmp(old, row, sizeof *row) != 0)
            journal_add(launches.journal, &pending_table, row, 1);
    }
    launches.reported = launches.waiting;
    launches.waiting.count = 0;
}
