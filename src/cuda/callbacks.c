#include "cuda/callbacks.h"

#include "base/clock.h"
#include "cuda/calls.h"
#include "cuda/contexts.h"
#include "cuda/devices.h"
#include "cuda/exact/exact.h"
#include "cuda/functions.h"
#include "cuda/graphs.h"
#include "cuda/memory.h"
#include "cuda/modules.h"
#include "cuda/parting.h"
#include "cuda/pc_sampling.h"
#include "cuda/sampler_link.h"
#include "cuda/switching.h"
#include "cuda/vendor/device.h"
#include "guest/capture.h"
#include "guest/frameworks/frameworks.h"
#include "guest/guest.h"
#include "guest/origin/memo.h"
#include "guest/profiler_calls.h"
#include "journal/loss.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_CALLBACK_ID = 2048
};

/* By the start of their names, which covers every version and per-thread form in any release. The first match counts.
 */
static const struct {
    const char *prefix;
    enum call_role role;
} prefixes[] = {
    {"cuLaunchHostFunc", CALL_OTHER},
    {"cuLaunch", CALL_KERNEL},
    {"cuGraphLaunch", CALL_GRAPH},
    {"cuMemcpy", CALL_COPY},
    {"cuMemset", CALL_COPY},
    {"cuStreamSynchronize", CALL_WAIT},
    {"cuCtxSynchronize", CALL_WAIT},
    {"cuEventSynchronize", CALL_WAIT},
    {"cuProfilerStart", CALL_PROFILER_START},
    {"cuProfilerStop", CALL_PROFILER_STOP},
    {"cuGraphExecUpdate", CALL_GRAPH_UPDATE},
    {"cuGraphInstantiate", CALL_INSTANTIATE},
    {"cuGraphExecKernelNodeSetParams", CALL_NODE_UPDATE},
    {"cuGraphExecChildGraphNodeSetParams", CALL_NODE_UPDATE},
    {"cuGraphExecNodeSetParams", CALL_NODE_UPDATE},
    {"cuStreamBeginCapture", CALL_BEGIN_CAPTURE},
    {"cuStreamEndCapture", CALL_END_CAPTURE},
};

static const CUpti_CallbackId resource_events[] = {
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,          CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,      CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING};

static struct {
    CUpti_SubscriberHandle subscriber;
    struct journal *journal;
    uint8_t roles[MAX_CALLBACK_ID];
    bool has_roles, is_exact;
    _Atomic bool watches_launches;
    _Atomic uint64_t watched_since_ns;
} callbacks;

/* Set when a call makes a graph node, so that it launches nothing. */
static _Thread_local bool is_captured;

static bool has_succeeded(const CUpti_CallbackData *data) {
    return *(const CUresult *)data->functionReturnValue == CUDA_SUCCESS;
}

#define GRID_HASH(shape)                                                                                               \
    memo_mix((uint64_t)(shape)->gridDimX << 32 | (shape)->gridDimY << 16 | (shape)->gridDimZ, (shape)->blockDimX)

/* The oldest launch calls keep their kernel elsewhere, and give zeros. */
static struct kernel_call {
    CUfunction function;
    uint64_t grid;
} read_kernel_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const cuLaunchKernel_params *plain = data->functionParams; /* a cooperative launch's start the same */
    const cuLaunchKernelEx_params *extended = data->functionParams;
    switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
        return (struct kernel_call){plain->f, GRID_HASH(plain)};
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
        return (struct kernel_call){extended->f, extended->config ? GRID_HASH(extended->config) : 0};
    default:
        return (struct kernel_call){0};
    }
}

/* A call without a function, such as a copy, is told from others only by its id. */
__attribute__((hot)) static void on_enter(enum call_role role, CUpti_CallbackId id, const CUpti_CallbackData *data) {
    if (role == CALL_GRAPH)
        switching_before_graph();
    const bool is_measured = callbacks.is_exact && exact_on_enter(role, data);
    *data->correlationData = 0;
    if (role == CALL_KERNEL)
        is_captured = false;
    if (role > CALL_WAIT || !capture_is_open())
        return;
    const uint64_t now_ns = *data->correlationData = clock_recording_ns();
    if (role == CALL_WAIT)
        return;
    const struct kernel_call kernel = read_kernel_call(id, data);
    struct origin origin = origin_capture();
    origin.operator_id = role == CALL_GRAPH ? 0 : frameworks_on_launch((uintptr_t)kernel.function ?: id, kernel.grid);
    calls_add(&(struct call){now_ns, calls_number(data->correlationId), calls_thread_id(), origin, capture_window(),
                             is_measured});
    sampler_link_on_launch();
}

/* When the call began; or 0 if that was outside a window, or before such calls were watched. */
static uint64_t start_of(const CUpti_CallbackData *data) {
    return *data->correlationData >= callbacks.watched_since_ns ? *data->correlationData : 0;
}

__attribute__((hot)) static void on_kernel_exit(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const bool was_captured = is_captured, is_noted = (start_of(data) || was_captured) && has_succeeded(data);
    if (is_noted)
        functions_on_launch(read_kernel_call(id, data).function, data, was_captured);
    if (callbacks.is_exact)
        exact_on_exit(CALL_KERNEL, data);
    if (is_noted && !was_captured)
        calls_count_kernel();
}

/* A call that came by a way that cannot be redirected, as from a static runtime, is heard only while CUPTI runs. */
static void on_profiler_call(bool is_start) {
    if (!capture_follows_profiler_calls() || profiler_calls_is_inside())
        return;
    if (is_start)
        parting_forbid("the program's calls of cudaProfilerStart can be heard only through it");
    capture_on_profiler_call(is_start);
}

/* A node's kernel is described when it is captured, even before the first window. */
static void on_capture(bool has_begun) {
    struct problem problem;
    if (has_begun && !callbacks_enable_launches(&problem))
        capture_abandon(&problem);
    frameworks_on_capture(has_begun);
}

__attribute__((noinline)) static void on_exit_from(enum call_role role, const CUpti_CallbackData *data) {
    const cuGraphExecUpdate_v2_params *update = data->functionParams;
    if (callbacks.is_exact)
        exact_on_exit(role, data);
    if ((role == CALL_WAIT || role == CALL_COPY) && start_of(data))
        calls_add_wait(data->functionName, start_of(data));
    else if (role == CALL_GRAPH)
        switching_after_graph();
    else if (role == CALL_PROFILER_START || role == CALL_PROFILER_STOP)
        on_profiler_call(role == CALL_PROFILER_START);
    else if (role == CALL_GRAPH_UPDATE && has_succeeded(data))
        graphs_on_update(update->hGraphExec, update->hGraph);
    else if ((role == CALL_BEGIN_CAPTURE && has_succeeded(data)) || role == CALL_END_CAPTURE)
        on_capture(role == CALL_BEGIN_CAPTURE);
}

/* These two wait for the GPU. */
__attribute__((noinline)) static void on_memory_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const bool waits = id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2 || id == CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2;
    if (waits && data->callbackSite == CUPTI_API_ENTER)
        *data->correlationData = capture_is_open() ? clock_recording_ns() : 0;
    else if (waits && *data->correlationData)
        calls_add_wait(data->functionName, *data->correlationData);
    memory_on_call(id, data);
}

static void on_new_context(CUcontext context) {
    uint32_t device;
    struct problem problem;
    if (!device_of_context(context, &device, &problem)) {
        guest_warn("a context has no counters or PC samples: %s.", problem.text);
        return;
    }
    devices_add(device, true);
    pc_sampling_on_new_context(context, device);
}

__attribute__((cold)) static void on_resource(CUpti_CallbackId event, const CUpti_ResourceData *data) {
    switch (event) {
    case CUPTI_CBID_RESOURCE_CONTEXT_CREATED:
        on_new_context(data->context);
        break;
    case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
        pc_sampling_on_context_end(data->context);
        memory_on_context_end(data->context);
        contexts_on_end(data->context);
        if (callbacks.is_exact)
            exact_on_context_end(data->context);
        break;
    case CUPTI_CBID_RESOURCE_MODULE_LOADED:
        memory_on_load();
        modules_on_load(callbacks.journal, data->context, data->resourceDescriptor, pc_sampling_is_on());
        break;
    case CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
        functions_on_unload();
        pc_sampling_drain(); /* samples of a module that is gone cannot be named */
        modules_on_unload(callbacks.journal, data->resourceDescriptor);
        break;
    default:
        is_captured |= event == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED;
        graphs_on_resource(event, data->resourceDescriptor);
    }
}

static void on_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const enum call_role role = id < MAX_CALLBACK_ID ? callbacks.roles[id] : CALL_OTHER;
    if (role == CALL_MEMORY)
        on_memory_call(id, data);
    else if (role != CALL_OTHER && data->callbackSite == CUPTI_API_ENTER)
        on_enter(role, id, data);
    else if (role == CALL_KERNEL)
        on_kernel_exit(id, data);
    else if (role != CALL_OTHER)
        on_exit_from(role, data);
    if (capture_has_windows())
        parting_on_call(role, data, role == CALL_KERNEL && is_captured);
}

__attribute__((hot)) static void on_callback(UNUSED void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                             const void *data) {
    KEEP_ERRNO;
    if (guest_journal() != callbacks.journal)
        return;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_call(id, data);
}

bool callbacks_subscribe(struct problem *problem) {
    callbacks.journal = guest_journal();
    callbacks.watches_launches = false;
    return TRY_CUPTI(problem, cuptiSubscribe, &callbacks.subscriber, on_callback, NULL);
}

static enum call_role role_of(CUpti_CallbackId id) {
    if (memory_wants_call(id))
        return CALL_MEMORY;
    const char *name = NULL;
    struct problem problem;
    const CUptiResult result = nv.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    if (result != CUPTI_ERROR_INVALID_PARAMETER && !api_check_cupti(result, "cuptiGetCallbackName", &problem))
        journal_loss(callbacks.journal, LOSS_DRIVER_CALLS, 0, problem.text);
    for (size_t i = 0; result == CUPTI_SUCCESS && name && i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i].prefix, strlen(prefixes[i].prefix)) == 0)
            return prefixes[i].role < CALL_INSTANTIATE || callbacks.is_exact ? prefixes[i].role : CALL_OTHER;
    return CALL_OTHER;
}

/* A CUPTI that is newer than the driver names calls that the driver does not have, and refuses to watch those. Every
 * driver of CUDA 12 has all up to cuLaunchKernelEx. */
static bool watch_call(CUpti_CallbackId id, struct problem *problem) {
    const CUptiResult result = nv.cuptiEnableCallback(true, callbacks.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    return (result == CUPTI_ERROR_INVALID_PARAMETER && id > CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz) ||
           api_check_cupti(result, "cuptiEnableCallback", problem);
}

static bool watch_calls(bool watches_launches, struct problem *problem) {
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACK_ID; id++)
        if (callbacks.roles[id] && (callbacks.roles[id] <= CALL_WAIT) == watches_launches && !watch_call(id, problem))
            return false;
    return true;
}

bool callbacks_enable(struct problem *problem) {
    if (!callbacks.has_roles) {
        callbacks.has_roles = true;
        callbacks.is_exact = exact_is_on();
        for (CUpti_CallbackId id = 1; id < MAX_CALLBACK_ID; id++)
            callbacks.roles[id] = role_of(id);
    }
    for (size_t i = 0; i < COUNT_OF(resource_events); i++)
        if (!TRY_CUPTI(problem, cuptiEnableCallback, true, callbacks.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                       resource_events[i]))
            return false;
    return watch_calls(false, problem) && (!callbacks.is_exact || callbacks_enable_launches(problem));
}

bool callbacks_enable_launches(struct problem *problem) {
    if (atomic_exchange(&callbacks.watches_launches, true))
        return true;
    callbacks.watched_since_ns = clock_recording_ns();
    return watch_calls(true, problem);
}

bool callbacks_enable_all(struct problem *problem) {
    return callbacks_enable_launches(problem) &&
           TRY_CUPTI(problem, cuptiEnableDomain, true, callbacks.subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}
