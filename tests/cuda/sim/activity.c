/* Activity records, as CUPTI 13.0 was seen to keep them. A record goes into the lent buffer at the launch, with a mark
 * on its kind and no times. A flush finishes what has ended, and returns the buffers in which all has. */
#include "sim.h"

#define UNFINISHED_MARK (UINT32_C(1) << 31)
#define KIND_BIT(kind) (UINT64_C(1) << (kind))

struct lent {
    struct lent *next;
    uint8_t *data;
    size_t size, used, record_count, unfinished_count;
    struct unfinished {
        uint32_t *kind; /* or NULL once it is finished */
        uint8_t *times; /* the start, and then the end */
        struct work work;
    } records[];
};

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct lent *oldest, *current;
static uint64_t default_kinds;
static size_t dropped_count;
static bool was_told_to_share;

static size_t record_size(uint32_t kind) {
    const bool is_new = sim_cupti_version >= 130000;
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return is_new ? 216 : sizeof(CUpti_ActivityKernel9);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return is_new ? 96 : sizeof(CUpti_ActivityMemcpy5);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return is_new ? 96 : sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return 88;
    default:
        return 0;
    }
}

static void finish_record(struct unfinished *record, bool has_ended) {
    const struct work *work = &record->work;
    const char *name = work->kernel ? work->kernel->name : "";
    const uint64_t times[] = {work->run.start_ns, strcmp(name, "reversed_times") ? work->run.end_ns : 1};
    if (has_ended && strcmp(name, "no_times") != 0)
        memcpy(record->times, times, sizeof times);
    __atomic_store_n(record->kind, work->kind, __ATOMIC_RELEASE);
    record->kind = NULL;
}

static void flush(bool is_forced) {
    const uint64_t now_ns = clock_recording_ns();
    if (is_forced || sim_cupti_version >= 130000)
        current = NULL; /* 12.8 seems to go on filling a buffer that it cannot give back */
    for (struct lent **link = &oldest, *buffer; (buffer = *link);) {
        for (struct unfinished *record = buffer->records; record < buffer->records + buffer->record_count; record++) {
            if (record->kind && (is_forced || record->work.run.end_ns <= now_ns)) {
                finish_record(record, record->work.run.end_ns <= now_ns);
                buffer->unfinished_count--;
            }
        }
        if (buffer->unfinished_count) {
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        current = current == buffer ? NULL : current;
        complete(NULL, 0, buffer->data, buffer->size, buffer->used);
        free(buffer);
    }
}

static bool borrow_buffer(void) {
    if (current)
        flush(false);
    struct lent buffer = {0}, **link = &oldest;
    request(&buffer.data, &buffer.size, &(size_t){0});
    sim_require(buffer.data || sim_cupti_version >= 27, "CUPTI before 12.9 gets a buffer when it asks");
    if (!buffer.data)
        return false;
    while (*link)
        link = &(*link)->next;
    *link = current = malloc(sizeof buffer + buffer.size / sizeof(CUpti_ActivityMemcpy5) * sizeof *buffer.records);
    *current = buffer;
    return true;
}

/* The kind comes last, for those who look into a lent buffer. */
#define WRITE(type, ...)                                                                                               \
    ({                                                                                                                 \
        const type filled = {.deviceId = work->context->device,                                                        \
                             .contextId = work->context->id,                                                           \
                             .streamId = work->stream,                                                                 \
                             .correlationId = work->correlation,                                                       \
                             .graphNodeId = work->graph_node,                                                          \
                             __VA_ARGS__};                                                                             \
        memcpy(at + sizeof filled.kind, (const char *)&filled + sizeof filled.kind,                                    \
               sizeof filled - sizeof filled.kind);                                                                    \
        at + offsetof(type, start);                                                                                    \
    })

static uint8_t *write_record(uint8_t *at, const struct work *work, const char *name) {
    switch (work->kind) {
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return WRITE(CUpti_ActivityMemcpy5, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .bytes = SIM_COPY_BYTES);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return WRITE(CUpti_ActivityMemcpyPtoP4, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = SIM_COPY_BYTES);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return WRITE(CUpti_ActivityMemset4, .bytes = SIM_COPY_BYTES);
    default:
        return WRITE(CUpti_ActivityKernel9, .name = name, .gridX = work->run.blocks, .gridY = 1, .gridZ = 1,
                     .blockX = SIM_BLOCK_THREADS, .blockY = 1, .blockZ = 1, .registersPerThread = SIM_REGISTERS,
                     .staticSharedMemory = SIM_STATIC_SHARED_BYTES, .dynamicSharedMemory = SIM_DYNAMIC_SHARED_BYTES);
    }
}

static void add_record(const struct work *work, const char *name) {
    const size_t size = record_size(work->kind);
    if ((!current || current->used + size > current->size) && !borrow_buffer()) {
        dropped_count++;
        return;
    }
    uint8_t *at = current->data + current->used;
    struct unfinished *record = &current->records[current->record_count++];
    *record = (struct unfinished){(uint32_t *)(void *)at, write_record(at, work, name), *work};
    __atomic_store_n(record->kind, work->kind | UNFINISHED_MARK, __ATOMIC_RELEASE);
    current->used += size;
    current->unfinished_count++;
}

void activity_trace_extra(const struct work *work, const char *name) {
    struct work serial = *work;
    serial.kind = CUPTI_ACTIVITY_KIND_KERNEL;
    if (work->context->activity_kinds & KIND_BIT(serial.kind))
        add_record(&serial, name);
}

/* A graph stays instrumented once it was traced. */
static void overwrite_last_traced(const struct work *work) {
    for (struct lent *buffer = oldest; buffer; buffer = buffer->next)
        for (struct unfinished *record = buffer->records; record < buffer->records + buffer->record_count; record++)
            if (record->work.correlation == work->executable->traced_correlation &&
                record->work.graph_node == work->graph_node)
                record->work.run.end_ns = work->run.end_ns;
}

void activity_trace(const struct work *work) {
    const char *name = work->kernel ? work->kernel->name : NULL;
    const bool is_traced = work->context->activity_kinds & KIND_BIT(work->kind);
    if (work->executable && work->executable->traced_life != sim_life) {
        sim_require(!work->executable->traced_life || work->executable->traced_life != sim_disabling_life,
                    "nothing is disabled before cuptiFinalize, once a graph was traced");
        work->executable->traced_correlation = 0;
        work->executable->traced_life = is_traced ? sim_life : 0;
    }
    if (is_traced)
        add_record(work, name);
    else if (name)
        activity_trace_extra(work, name);
    if (work->executable && is_traced)
        work->executable->traced_correlation = work->correlation;
    else if (work->executable && !work->context->activity_kinds)
        overwrite_last_traced(work);
}

uint64_t activity_default_kinds(void) {
    return default_kinds;
}

void activity_shut_down(void) {
    LOCKED;
    flush(true);
    default_kinds = 0;
    was_told_to_share = false;
    request = NULL;
    complete = NULL;
    for (CUcontext context = sim_contexts; context; context = context->next)
        context->activity_kinds = 0;
}

/* NULL stands for all contexts, present and future. */
static CUptiResult switch_kind(CUcontext only, CUpti_ActivityKind kind, bool is_on) {
    LOCKED;
    const uint64_t on = is_on ? KIND_BIT(kind) : 0;
    if (!is_on)
        sim_disabling_life = sim_life;
    if (!only)
        default_kinds = (default_kinds & ~KIND_BIT(kind)) | on;
    for (CUcontext context = sim_contexts; context; context = context->next)
        if (!only || context == only)
            context->activity_kinds = (context->activity_kinds & ~KIND_BIT(kind)) | on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    return switch_kind(NULL, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    return switch_kind(NULL, kind, false);
}

CUptiResult cuptiActivityEnableContext(CUcontext context, CUpti_ActivityKind kind) {
    MAY_FAIL;
    return switch_kind(context, kind, true);
}

CUptiResult cuptiActivityDisableContext(CUcontext context, CUpti_ActivityKind kind) {
    MAY_FAIL;
    return switch_kind(context, kind, false);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requester,
                                           CUpti_BuffersCallbackCompleteFunc completer) {
    MAY_FAIL;
    LOCKED;
    sim_require(was_told_to_share || sim_cupti_version < 130000,
                "threads share their buffers, since a flush can crash a thread that has its own");
    request = requester;
    complete = completer;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
    if (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER)
        was_told_to_share = *size == sizeof(uint8_t) && !*(const uint8_t *)value;
    MAY_FAIL;
    return CUPTI_SUCCESS;
}

static _Atomic uint64_t flush_count;

uint64_t gpu_flush_count(void) {
    return flush_count;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    sim_require(gpu_is_watched() || sim_life == 1,
                "CUPTI is not called after cuptiFinalize, which would start it again");
    flush_count++;
    MAY_FAIL;
    LOCKED;
    flush(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *data, size_t valid_bytes, CUpti_Activity **record) {
    MAY_FAIL;
    uint8_t *next = *record ? (uint8_t *)*record + record_size((*record)->kind) : data;
    if (next >= data + valid_bytes || !record_size(((CUpti_Activity *)(void *)next)->kind))
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (void *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(UNUSED CUcontext context, UNUSED uint32_t stream, size_t *count) {
    MAY_FAIL;
    LOCKED;
    *count = dropped_count;
    dropped_count = 0;
    return CUPTI_SUCCESS;
}
