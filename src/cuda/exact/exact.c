#include "cuda/exact/exact.h"

#include "base/clock.h"
#include "cuda/exact/batch.h"
#include "cuda/exact/choice.h"
#include "cuda/exact/event_groups.h"
#include "cuda/vendor/device.h"

#include <pthread.h>
#include <stdatomic.h>

/* Under `record`, a batch waits no longer than this for more launches, so that a killed program loses little. */
#define BATCH_PATIENCE_NS (500 * NS_PER_MS)
#define LOCK_PATIENCE_NS (2 * NS_PER_S)

/* Never freed, so that the list needs no lock. One whose context has been destroyed serves the next. */
struct context {
    struct context *next;
    _Atomic(CUcontext) handle;
    pthread_mutex_t lock;
    struct batch batch;
    bool uses_event_api;
    struct event_groups event_groups;
    struct memo graph_sizes; /* by the executable's number: the kernels that replay would measure */
    unsigned capture_count;
};

static _Atomic(struct context *) contexts;
static pthread_mutex_t adding_lock = PTHREAD_MUTEX_INITIALIZER;

/* The call that this thread is in. */
static _Thread_local struct {
    struct context *context;
    const uint64_t *token; /* tells it from calls that CUPTI makes inside it */
    bool is_measured;
    size_t graph_size;
} current;

void exact_start(struct journal *journal) {
    settings_read(journal);
}

bool exact_is_on(void) {
    return settings.method;
}

static struct context *find_context(CUcontext handle) {
    struct context *context = contexts;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}

static struct context *add_context(const CUpti_CallbackData *data) {
    uint32_t device;
    if (nv.cuptiGetDeviceId(data->context, &device) != CUPTI_SUCCESS || device >= MAX_DEVICES ||
        !(settings.devices >> device & 1))
        return NULL;
    pthread_mutex_lock(&adding_lock);
    struct context *context = find_context(data->context) ?: find_context(NULL);
    if (!context && (context = malloc(sizeof *context))) {
        *context = (struct context){.next = contexts, .lock = PTHREAD_MUTEX_INITIALIZER};
        contexts = context;
    }
    if (context && !context->handle) {
        context->batch =
            (struct batch){.context = data->context, .device = (CUdevice)device, .context_id = data->contextUid};
        context->uses_event_api = settings.event_count && device_has_event_api((CUdevice)device);
        context->event_groups = (struct event_groups){0};
        context->capture_count = 0;
        context->handle = data->context;
    }
    pthread_mutex_unlock(&adding_lock);
    return context;
}

static bool measure_kernel(struct context *context, const CUpti_CallbackData *data) {
    struct sites *sites = &context->batch.sites;
    struct request request;
    if (!request_read(data, &request))
        return false;
    const bool is_wanted = choice_judge(request.name) == VERDICT_MATCHED && choice_admit();
    const uint32_t site = sites_add_kernel(sites, &request, is_wanted);
    if (!site || !context->uses_event_api)
        return site && batch_add_kernel(&context->batch, site, &request, data);
    if (!sites_want_more(sites, sites_get(sites, site), 1))
        return false;
    sites_count_measured(sites, sites_get(sites, site));
    return event_groups_start(&context->event_groups, data->context, context->batch.device);
}

static uint32_t graph_number(CUgraphExec executable) {
    uint32_t number = 0;
    nv.cuptiGetGraphExecId(executable, &number);
    return number;
}

static bool measure_graph(struct context *context, const CUpti_CallbackData *data) {
    const uint32_t graph = graph_number(((const cuGraphLaunch_params *)data->functionParams)->hGraph);
    const size_t kernel_count = memo_get(&context->graph_sizes, graph);
    const uint32_t site = kernel_count && choice_admit() ? sites_add_graph(&context->batch.sites, graph) : 0;
    return site && batch_add_graph(&context->batch, site, kernel_count, data);
}

/* Every way to instantiate starts with these two arguments. */
static bool prepare_graph(struct context *context, const CUpti_CallbackData *data) {
    const cuGraphInstantiateWithFlags_params *arguments = data->functionParams;
    current.graph_size =
        settings.method == MEASURED_BY_REPLAY && !context->uses_event_api ? request_scan_graph(arguments->hGraph) : 0;
    return current.graph_size && batch_start_empty(&context->batch);
}

/* Starting or stopping the profiler waits for the GPU, which would spoil a capture. So it rests during one. */
bool exact_on_enter(enum call_role role, const CUpti_CallbackData *data) {
    if (current.context || !data->context || (role != CALL_KERNEL && role != CALL_GRAPH && role < CALL_INSTANTIATE))
        return false;
    struct context *context = find_context(data->context) ?: add_context(data);
    if (!context)
        return false;
    pthread_mutex_lock(&context->lock);
    current.context = context;
    current.token = data->correlationData;
    current.is_measured = !context->capture_count && (role == CALL_KERNEL        ? measure_kernel(context, data)
                                                      : role == CALL_GRAPH       ? measure_graph(context, data)
                                                      : role == CALL_INSTANTIATE ? prepare_graph(context, data)
                                                                                 : false);
    if (!current.is_measured)
        batch_finish(&context->batch);
    return current.is_measured;
}

void exact_on_exit(enum call_role role, const CUpti_CallbackData *data) {
    struct context *context = current.context;
    if (!context || current.token != data->correlationData)
        return;
    const CUresult result = *(const CUresult *)data->functionReturnValue;
    const bool has_succeeded = result == CUDA_SUCCESS;
    if (current.is_measured && context->uses_event_api)
        event_groups_stop(&context->event_groups, data->correlationId, has_succeeded);
    else if (current.is_measured)
        batch_after_call(&context->batch, has_succeeded);
    if (role == CALL_INSTANTIATE && current.is_measured && has_succeeded)
        memo_put(&context->graph_sizes,
                 graph_number(*((const cuGraphInstantiateWithFlags_params *)data->functionParams)->phGraphExec),
                 current.graph_size);
    context->capture_count += role == CALL_BEGIN_CAPTURE && has_succeeded;
    context->capture_count -= role == CALL_END_CAPTURE && context->capture_count &&
                              (has_succeeded || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                               result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    current.context = NULL;
    pthread_mutex_unlock(&context->lock);
}

void exact_on_context_end(CUcontext handle) {
    struct context *context = handle ? find_context(handle) : NULL;
    if (!context)
        return;
    pthread_mutex_lock(&context->lock);
    const bool is_pushed = nv.cuCtxPushCurrent(handle) == CUDA_SUCCESS;
    batch_finish_rounds(&context->batch);
    batch_free(&context->batch);
    event_groups_free(&context->event_groups);
    memo_free(&context->graph_sizes);
    if (is_pushed)
        nv.cuCtxPopCurrent(&(CUcontext){0});
    context->handle = NULL;
    pthread_mutex_unlock(&context->lock);
}

static void collect_context(struct context *context, bool last) {
    const struct timespec deadline = clock_timespec(clock_recording_ns() + (last ? LOCK_PATIENCE_NS : 0));
    if (pthread_mutex_timedlock(&context->lock, &deadline) != 0)
        return;
    struct batch *batch = &context->batch;
    CUcontext handle = context->handle;
    const bool is_stale = handle && batch->profiler.is_running && !settings.prints_batches &&
                          clock_monotonic_ns() > batch->started_ns + BATCH_PATIENCE_NS;
    if (handle && (last || is_stale)) {
        const bool is_pushed = nv.cuCtxPushCurrent(handle) == CUDA_SUCCESS;
        (last ? batch_finish_rounds : batch_finish)(batch);
        if (is_pushed)
            nv.cuCtxPopCurrent(&(CUcontext){0});
    }
    pthread_mutex_unlock(&context->lock);
}

void exact_collect(bool last) {
    if (!exact_is_on())
        return;
    for (struct context *context = contexts; context; context = context->next)
        collect_context(context, last);
    batch_collect_records();
    if (last)
        choice_finish();
}
