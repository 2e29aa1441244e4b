/* Exact counters, as CUPTI 13.0 was seen to give them. One context of a GPU can have the profiler. Each start and stop
 * takes the next pass, and passes are joined only within one cycle and one image. */
#include "sim.h"

#define TRACING_INFLATION 0.25

static struct CUpti_RangeProfiler_Object {
    CUcontext context;
    struct config config;
    struct image *image;
    bool replays, is_running, is_in_range;
    size_t max_ranges, range_count;
    uint64_t turn; /* the passes so far */
    struct reading *ranges;
} profilers[SIM_MAX_GPUS];

static _Atomic bool is_destroyed;

static void destroy_statics(void) {
    is_destroyed = true;
}

static void make_statics(void) {
    atexit(destroy_statics);
}

/* Its libraries load at first use, so their exit handlers run before those that were set earlier. */
#define USES_STATICS                                                                                                   \
    static pthread_once_t once = PTHREAD_ONCE_INIT;                                                                    \
    sim_require(!is_destroyed, "the profiler is not used once its static objects are destroyed");                      \
    pthread_once(&once, make_statics);                                                                                 \
    MAY_FAIL

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *call) {
    USES_STATICS;
    LOCKED;
    CUpti_RangeProfiler_Object *profiler = &profilers[call->ctx->device];
    if (profiler->context || call->ctx->pc_sampler)
        return CUPTI_ERROR_HARDWARE_BUSY;
    profiler->context = call->ctx;
    call->pRangeProfilerObject = profiler;
    return CUPTI_SUCCESS;
}

bool profiler_is_enabled(CUdevice device) {
    return profilers[device].context;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *call) {
    sim_require(!is_destroyed, "the profiler is disabled before its static objects are destroyed");
    MAY_FAIL;
    LOCKED;
    free(call->pRangeProfilerObject->ranges);
    *call->pRangeProfilerObject = (CUpti_RangeProfiler_Object){0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *call) {
    ANSWER(&call->counterDataSize, image_size(call->maxNumOfRanges));
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(CUpti_RangeProfiler_CounterDataImage_Initialize_Params *call) {
    MAY_FAIL;
    return image_initialize(call->pCounterData, call->counterDataSize);
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *call) {
    MAY_FAIL;
    LOCKED;
    CUpti_RangeProfiler_Object *profiler = call->pRangeProfilerObject;
    if (!profiler->image) {
        memcpy(&profiler->config, call->pConfig, sizeof profiler->config);
        profiler->replays = call->replayMode == CUPTI_KernelReplay;
        profiler->max_ranges = call->maxRangesPerPass;
        profiler->ranges = calloc(profiler->max_ranges, sizeof *profiler->ranges);
    }
    profiler->image = (void *)call->pCounterDataImage;
    return CUPTI_SUCCESS;
}

static CUptiResult switch_profiler(CUpti_RangeProfiler_Object *profiler, bool is_on) {
    context_wait(profiler->context);
    LOCKED;
    if (profiler->is_running == is_on)
        return CUPTI_ERROR_INVALID_OPERATION;
    profiler->is_running = is_on;
    profiler->range_count *= !is_on;
    profiler->turn += !is_on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *call) {
    USES_STATICS;
    return switch_profiler(call->pRangeProfilerObject, true);
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *call) {
    USES_STATICS;
    return switch_profiler(call->pRangeProfilerObject, false);
}

static CUptiResult switch_range(CUpti_RangeProfiler_Object *profiler, bool is_open) {
    LOCKED;
    if (!profiler->is_running || profiler->is_in_range == is_open)
        return CUPTI_ERROR_INVALID_OPERATION;
    profiler->is_in_range = is_open;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *call) {
    MAY_FAIL;
    return switch_range(call->pRangeProfilerObject, true);
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *call) {
    MAY_FAIL;
    return switch_range(call->pRangeProfilerObject, false);
}

bool profiler_is_running(CUcontext context) {
    return profilers[context->device].context == context && profilers[context->device].is_running;
}

CUresult profiler_measure(const struct work *work) {
    CUpti_RangeProfiler_Object *profiler = &profilers[work->context->device];
    if (!profiler_is_running(work->context))
        return CUDA_SUCCESS;
    if (work->executable && !(profiler->replays && work->executable->is_seen_by_replay))
        return profiler->replays ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
    if (work->executable && strcmp(work->kernel->name, "clustered") == 0)
        return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    sim_require(!strstr(work->kernel->name, "nccl") || strstr(work->kernel->name, "alone"),
                "a kernel that waits for its peers is not serialised");
    const size_t pass_count = profiler->config.pass_count;
    const size_t run_count = profiler->replays && !sim_has_obstacle("memory") ? pass_count : 1;
    const bool is_traced = work->context->activity_kinds >> CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL & 1;
    const bool is_measured = profiler->is_in_range || sim_cupti_version / 100 == 1300;
    if (is_measured && profiler->range_count < profiler->max_ranges)
        profiler->ranges[profiler->range_count++] = (struct reading){
            work->run.start_ns,
            work->run.end_ns,
            profiler->replays ? (UINT64_C(1) << run_count) - 1 : UINT64_C(1) << profiler->turn % pass_count,
            profiler->replays ? profiler->turn : profiler->turn / pass_count,
            (double)work->kernel->duration_ns,
            work->kernel->blocks,
            is_traced ? TRACING_INFLATION : 0,
            .has_hung_kernel = false};
    activity_trace_extra(work, "WaitNs");
    for (size_t run = 1; run < run_count; run++) {
        activity_trace_extra(work, work->kernel->name);
        activity_trace_extra(work, "tools_memcmp");
    }
    return CUDA_SUCCESS;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *call) {
    USES_STATICS;
    LOCKED;
    const CUpti_RangeProfiler_Object *profiler = call->pRangeProfilerObject;
    struct image *image = profiler->image;
    image->config = profiler->config;
    for (size_t i = 0; i < profiler->range_count && i < image->capacity; i++) {
        const struct reading old = image->readings[i], *new = &profiler->ranges[i];
        const bool is_joined = old.passes && old.cycle == new->cycle;
        sim_require(!is_joined || old.blocks == new->blocks, "the passes of a range come from one kernel");
        image->readings[i] = *new;
        image->readings[i].passes |= is_joined ? old.passes : 0;
        image->count = i < image->count ? image->count : i + 1;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *call) {
    ANSWER(&call->numTotalRanges, ((const struct image *)(const void *)call->pCounterDataImage)->count);
}
