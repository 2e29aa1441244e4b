/* Contexts, and the work that they give the GPUs. */
#include "sim.h"

#define COPY_NS (2 * NS_PER_US)

uint32_t sim_cupti_version;
_Atomic unsigned sim_life = 1, sim_disabling_life;
CUcontext sim_contexts;
pthread_mutex_t sim_mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t kernel_count;
static _Thread_local CUcontext stack[8];
static _Thread_local size_t depth;

CUcontext context_current(void) {
    return stack[depth];
}

CUresult cuCtxPushCurrent(CUcontext context) {
    MAY_FAIL;
    sim_require(depth + 1 < COUNT_OF(stack), "each push of a context has its pop");
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

/* Nobody could mend a context that stays pushed, so it is popped even when the call is to fail. */
CUresult cuCtxPopCurrent(CUcontext *context) {
    sim_require(depth, "each pop of a context has its push");
    *context = stack[depth--];
    MAY_FAIL;
    return CUDA_SUCCESS;
}

static void announce_module(CUpti_CallbackId event, CUcontext context) {
    static const char cubin[] = "a simulated cubin";
    announce_resource(event, context, &(CUpti_ModuleResourceData){context->id, sizeof cubin, cubin});
}

CUcontext gpu_create_context(CUdevice device) {
    CUcontext context = calloc(1, sizeof *context);
    {
        LOCKED;
        *context = (struct CUctx_st){device, sim_contexts ? sim_contexts->id + 1 : 1,
                                     .activity_kinds = activity_default_kinds(), .next = sim_contexts};
        stack[depth] = sim_contexts = context;
    }
    announce_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, NULL);
    announce_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, context);
    return context;
}

void gpu_destroy_context(CUcontext context) {
    context_wait(context);
    announce_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    announce_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, context);
    LOCKED;
    context->is_destroyed = true;
}

CUresult context_wait(CUcontext context) {
    uint64_t done_ns;
    {
        LOCKED;
        sim_require(!context->is_destroyed, "a destroyed context is not used");
        if (capture_spoil(context))
            return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        done_ns = context->done_ns;
    }
    const struct timespec deadline = clock_timespec(done_ns);
    while (clock_recording_ns() < done_ns)
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &deadline, NULL);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, UNUSED unsigned *flags, int *is_active) {
    MAY_FAIL;
    LOCKED;
    *is_active = false;
    for (CUcontext context = sim_contexts; context; context = context->next)
        *is_active |= context->device == device && !context->is_destroyed;
    return CUDA_SUCCESS;
}

CUresult cuProfilerStart(void) {
    return gpu_call(CALL(cuProfilerStart), NULL, NULL);
}

CUresult cuProfilerStop(void) {
    return gpu_call(CALL(cuProfilerStop), NULL, NULL);
}

CUresult cuCtxSynchronize(void) {
    MAY_FAIL;
    return context_wait(context_current());
}

struct CUevent_st {
    CUcontext context;
    uint64_t done_ns;
};

CUresult cuEventCreate(CUevent *event, UNUSED unsigned flags) {
    MAY_FAIL;
    *event = calloc(1, sizeof **event);
    (*event)->context = context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    MAY_FAIL;
    LOCKED;
    sim_require(!context->is_destroyed && event->context == context, "an event is recorded in its own, living context");
    sim_require(!capture_spoil(context), "cuCtxRecordEvent does not spoil a capture");
    event->done_ns = context->done_ns;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    MAY_FAIL;
    return clock_recording_ns() < event->done_ns ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

static struct run schedule(CUcontext context, CUfunction kernel) {
    struct run run = {.blocks = kernel ? kernel->blocks : 0};
    struct gpu *gpu = device_gpu(context->device);
    if (context->done_ns == NEVER || (kernel && strcmp(kernel->name, "hung") == 0)) {
        gpu->hung_owner = getpid();
        return (struct run){NEVER, context->done_ns = NEVER, run.blocks};
    }
    const uint64_t now_ns = clock_recording_ns();
    uint64_t free_ns = gpu->free_ns;
    do {
        run.start_ns = free_ns > now_ns ? free_ns : now_ns;
        run.end_ns = context->done_ns = run.start_ns + (kernel ? kernel->duration_ns : COPY_NS);
    } while (!atomic_compare_exchange_weak(&gpu->free_ns, &free_ns, run.end_ns));
    if (kernel) {
        gpu->runs[gpu->run_count % SIM_HISTORY] = run;
        gpu->run_count++;
    }
    return run;
}

CUresult work_submit(struct work work) {
    work.run = schedule(work.context, work.kernel);
    const CUresult result = work.kernel ? profiler_measure(&work) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        return result;
    activity_trace(&work);
    if (work.kernel) {
        events_count(&work);
        pc_sampler_sample(&work);
        sass_metrics_count(&work);
        kernel_count++;
    }
    return CUDA_SUCCESS;
}

uint64_t gpu_kernel_count(void) {
    LOCKED;
    return kernel_count;
}

static uint32_t stream_id(CUcontext context, CUstream stream, bool is_per_thread) {
    return is_per_thread ? (uint32_t)gettid() : stream ? (uint32_t)(uintptr_t)stream : 6 + context->id;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t is_per_thread, uint32_t *id) {
    ANSWER(id, stream_id(context, stream, is_per_thread));
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
    ANSWER(device, context->device);
}

static CUresult perform(const CUpti_CallbackData *data, CUfunction kernel, CUstream stream) {
    const char *name = data->functionName;
    const struct work work = {data->context,
                              kernel                         ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
                              : strstr(name, "cuMemcpyPeer") ? CUPTI_ACTIVITY_KIND_MEMCPY2
                              : strstr(name, "cuMemcpy")     ? CUPTI_ACTIVITY_KIND_MEMCPY
                              : strstr(name, "cuMemset")     ? CUPTI_ACTIVITY_KIND_MEMSET
                                                             : CUPTI_ACTIVITY_KIND_INVALID,
                              kernel, data->correlationId,
                              .stream = stream_id(data->context, stream, !stream && strstr(name, "_ptsz"))};
    if (strstr(name, "Synchronize"))
        return context_wait(data->context);
    if (kernel && !kernel->blocks)
        return CUDA_ERROR_INVALID_VALUE;
    if (!work.kind || capture_take(&work))
        return CUDA_SUCCESS;
    LOCKED;
    return work_submit(work);
}

/* The first kernel that was launched of the same function stands for it. */
static CUfunction handle_of(CUfunction kernel) {
    static _Atomic(CUfunction) handles[64];
    for (size_t i = 0; kernel && i < COUNT_OF(handles); i++) {
        CUfunction first = NULL;
        if (atomic_compare_exchange_strong(&handles[i], &first, kernel))
            break;
        if (strcmp(first->name, kernel->name) == 0 && first->code == kernel->code &&
            (first->blocks == kernel->blocks || !strstr(kernel->name, "spills")))
            return first;
    }
    return kernel;
}

CUresult gpu_call(CUpti_CallbackId call, CUfunction kernel, CUstream stream) {
    const unsigned blocks = kernel ? kernel->blocks : 0;
#define SHAPE blocks, 1, 1, SIM_BLOCK_THREADS, 1, 1, SIM_DYNAMIC_SHARED_BYTES, .hStream = stream
    const cuLaunchKernel_params plain = {handle_of(kernel), SHAPE};
    const cuLaunchKernelEx_params extended = {&(CUlaunchConfig){SHAPE}, .f = plain.f};
    const bool is_extended = call == CALL(cuLaunchKernelEx) || call == CALL(cuLaunchKernelEx_ptsz);
    struct call_frame frame;
    call_enter(&frame, call, is_extended ? (const void *)&extended : &plain, kernel);
    return call_leave(&frame, perform(&frame.data, kernel, stream));
}

static int kernel_attribute(CUfunction kernel, CUfunction_attribute attribute) {
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        return SIM_REGISTERS;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return SIM_STATIC_SHARED_BYTES;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return strstr(kernel->name, "spills") ? 4 * (int)kernel->blocks : 0;
    default:
        return 0;
    }
}

/* The runtime's handles are kernels of libraries, which the calls for functions refuse. Here some are of each kind. */
static CUresult check_is_function(CUfunction kernel) {
    return kernel->blocks % 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction kernel) {
    MAY_FAIL;
    return check_is_function(kernel) ?: (*value = kernel_attribute(kernel, attribute), CUDA_SUCCESS);
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel, UNUSED CUdevice device) {
    ANSWER(value, kernel_attribute((CUfunction)kernel, attribute));
}

CUresult cuFuncGetName(const char **name, CUfunction kernel) {
    MAY_FAIL;
    return check_is_function(kernel) ?: (*name = kernel->name, CUDA_SUCCESS);
}

CUresult cuKernelGetName(const char **name, CUkernel kernel) {
    ANSWER(name, ((CUfunction)kernel)->name);
}
