#include "cuda/exact/exact.h"

#include "base/clock.h"
#include "cuda/exact/batch.h"
#include "cuda/exact/choice.h"
#include "cuda/exact/event_groups.h"
#include "cuda/exact/graph_scan.h"
#include "cuda/exact/turns.h"
#include "cuda/vendor/device.h"
#include "guest/exit_handlers.h"
#include "guest/guest.h"

#include <pthread.h>
#include <stdatomic.h>

/* A batch waits no longer than this for more launches, so that a killed program loses little. */
#define BATCH_PATIENCE_NS (500 * NS_PER_MS)
#define LOCK_PATIENCE_NS (2 * NS_PER_S)

/* In place of a graph's size. */
#define NO_LONGER_MEASURED UINT64_MAX

enum {
    EARLY_MEASUREMENTS = 256
};

struct context {
    struct context *next;
    struct batch batch;
    struct turns turns;
    bool uses_event_api;
    struct event_groups event_groups;
    struct memo graph_sizes; /* by the executable's number: the kernels that replay would measure */
};

static struct gpu {
    pthread_mutex_t lock;
    struct context *contexts;
    unsigned capture_count;
} gpus[MAX_DEVICES] = {[0 ... MAX_DEVICES - 1].lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic bool is_exiting;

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

static struct context **find_context(struct gpu *gpu, CUcontext handle) {
    struct context **link = &gpu->contexts;
    while (*link && (*link)->batch.context != handle)
        link = &(*link)->next;
    return link;
}

/* A context that has the profiler must be found even when CUPTI fails, or its launches would run into a batch. */
static struct gpu *find_gpu(CUcontext handle) {
    uint32_t device;
    struct problem problem;
    if (!handle)
        return NULL;
    if (device_of_context(handle, &device, &problem))
        return settings.devices >> device & 1 ? &gpus[device] : NULL;
    for (struct gpu *gpu = gpus; gpu < gpus + MAX_DEVICES; gpu++) {
        pthread_mutex_lock(&gpu->lock);
        const bool is_here = *find_context(gpu, handle);
        pthread_mutex_unlock(&gpu->lock);
        if (is_here)
            return gpu;
    }
    measurement_count_loss(problem.text);
    return NULL;
}

static struct context *find_or_add_context(struct gpu *gpu, const CUpti_CallbackData *data) {
    struct context **link = find_context(gpu, data->context);
    const CUdevice device = (CUdevice)(gpu - gpus);
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (struct context){.batch = {.context = data->context, .device = device, .context_id = data->contextUid},
                                  .uses_event_api = settings.event_count && device_has_event_api(device)};
    if (!*link)
        measurement_count_loss("out of memory");
    return *link;
}

static void stay_ahead_of_exit(void);

static void finish_running_batch(const struct gpu *gpu, uint64_t patience_ns) {
    struct batch *running = batch_running_on((CUdevice)(gpu - gpus));
    if (!running || clock_monotonic_ns() < running->started_ns + patience_ns)
        return;
    batch_finish(running);
    stay_ahead_of_exit();
}

/* A launching thread may be waiting for a kernel that never ends, so this does not wait for it for long. */
static bool try_lock(struct gpu *gpu, uint64_t patience_ns) {
    const struct timespec deadline = clock_timespec(clock_recording_ns() + patience_ns);
    return pthread_mutex_timedlock(&gpu->lock, &deadline) == 0;
}

static void collect_gpu(struct gpu *gpu, bool last) {
    if (!try_lock(gpu, last ? LOCK_PATIENCE_NS : 0))
        return;
    if (!is_exiting)
        finish_running_batch(gpu, BATCH_PATIENCE_NS);
    for (struct context *context = gpu->contexts; last && context; context = context->next)
        batch_close(&context->batch);
    pthread_mutex_unlock(&gpu->lock);
}

static void end_early(void) {
    KEEP_ERRNO;
    if (guest_journal() != settings.journal || atomic_exchange(&is_exiting, true))
        return;
    for (struct gpu *gpu = gpus; gpu < gpus + MAX_DEVICES; gpu++)
        collect_gpu(gpu, true);
}

/* The profiler's libraries load, and make their static objects, during the first measurements. Once those objects are
 * destroyed it crashes, and exit handlers run newest first. So ours is set again after each early measurement. */
static void stay_ahead_of_exit(void) {
    static _Atomic uint64_t count;
    const uint64_t number = ++count;
    if (number <= EARLY_MEASUREMENTS || !(number & (number - 1)))
        exit_handlers_add(end_early);
}

static bool measure_kernel(struct context *context, const CUpti_CallbackData *data) {
    struct sites *sites = &context->batch.sites;
    struct request request;
    if (!request_read(data, &request))
        return false;
    const bool matches = choice_judge(request.name) == VERDICT_MATCHED;
    const uint32_t site = sites_add_kernel(sites, &request, matches && choice_admit());
    const enum turn turn =
        matches ? turns_before_launch(&context->turns, &context->batch, site, request.function) : TURN_SAMPLES;
    if (turn != TURN_COUNTERS)
        return turn == TURN_ACCESSES;
    if (!site || !context->uses_event_api)
        return site && batch_add_kernel(&context->batch, site, &request, data);
    if (!sites_want_more(sites, sites_get(sites, site), 1))
        return false;
    sites_count_measured(sites, sites_get(sites, site));
    return event_groups_start(&context->event_groups, data->context, context->batch.device);
}

static uint32_t graph_number(CUgraphExec executable) {
    uint32_t number = 0;
    struct problem problem;
    if (!TRY_CUPTI(&problem, cuptiGetGraphExecId, executable, &number))
        measurement_count_loss(problem.text);
    return number;
}

static bool measure_graph(struct context *context, const CUpti_CallbackData *data) {
    const uint32_t graph = graph_number(((const cuGraphLaunch_params *)data->functionParams)->hGraph);
    const size_t kernel_count = memo_get(&context->graph_sizes, graph);
    const bool is_wanted = kernel_count && kernel_count != NO_LONGER_MEASURED && choice_admit();
    const uint32_t site = is_wanted ? sites_add_graph(&context->batch.sites, graph) : 0;
    turns_before_launch(&context->turns, &context->batch, site, NULL);
    return site && batch_add_graph(&context->batch, site, kernel_count, data);
}

/* Every way to instantiate starts with these two arguments. */
static bool prepare_graph(struct context *context, const CUpti_CallbackData *data) {
    const cuGraphInstantiateWithFlags_params *arguments = data->functionParams;
    current.graph_size = settings.method == MEASURED_BY_REPLAY && !context->uses_event_api
                             ? graph_scan(arguments->hGraph, context->batch.device)
                             : 0;
    return current.graph_size && batch_start_empty(&context->batch, current.graph_size);
}

static void remember_graph(struct context *context, const CUpti_CallbackData *data) {
    const cuGraphInstantiateWithFlags_params *arguments = data->functionParams;
    const uint32_t graph = graph_number(*arguments->phGraphExec);
    memo_put(&context->graph_sizes, graph, current.graph_size);
    if (!memo_get(&context->graph_sizes, graph))
        measurement_count_loss("out of memory");
}

static bool stays_fit(enum call_role role, const CUpti_CallbackData *data, CUdevice device) {
    const cuGraphExecUpdate_v2_params *arguments = data->functionParams;
    return role == CALL_NODE_UPDATE ? graph_scan_update(data, device) : graph_scan(arguments->hGraph, device);
}

/* An update can bring in a kernel that must not be replayed. Every way to update starts with the executable, whose
 * context need not be the caller's. */
static void check_update(enum call_role role, const CUpti_CallbackData *data) {
    const uint32_t graph = graph_number(((const cuGraphExecUpdate_v2_params *)data->functionParams)->hGraphExec);
    for (struct gpu *gpu = gpus; gpu < gpus + MAX_DEVICES; gpu++) {
        pthread_mutex_lock(&gpu->lock);
        for (struct context *context = gpu->contexts; context; context = context->next)
            if (memo_get(&context->graph_sizes, graph) && !stays_fit(role, data, context->batch.device))
                memo_slot(&context->graph_sizes, graph)->value = NO_LONGER_MEASURED;
        pthread_mutex_unlock(&gpu->lock);
    }
}

/* Starting or stopping the profiler waits for the GPU, which would spoil a capture. So it rests during one. */
bool exact_on_enter(enum call_role role, const CUpti_CallbackData *data) {
    if ((role == CALL_GRAPH_UPDATE || role == CALL_NODE_UPDATE) && settings.method == MEASURED_BY_REPLAY &&
        !current.context)
        check_update(role, data);
    const bool matters = role == CALL_KERNEL || role == CALL_GRAPH || role >= CALL_GRAPH_UPDATE;
    struct gpu *gpu = matters && !current.context ? find_gpu(data->context) : NULL;
    if (!gpu)
        return false;
    pthread_mutex_lock(&gpu->lock);
    struct context *context = current.context = find_or_add_context(gpu, data);
    current.token = data->correlationData;
    current.is_measured = context && !gpu->capture_count && !is_exiting &&
                          (role == CALL_KERNEL        ? measure_kernel(context, data)
                           : role == CALL_GRAPH       ? measure_graph(context, data)
                           : role == CALL_INSTANTIATE ? prepare_graph(context, data)
                                                      : false);
    if (!current.is_measured)
        finish_running_batch(gpu, 0);
    if (!context)
        pthread_mutex_unlock(&gpu->lock);
    return current.is_measured;
}

void exact_on_exit(enum call_role role, const CUpti_CallbackData *data) {
    struct context *context = current.context;
    if (!context || current.token != data->correlationData)
        return;
    struct gpu *gpu = &gpus[context->batch.device];
    const CUresult result = *(const CUresult *)data->functionReturnValue;
    const bool has_succeeded = result == CUDA_SUCCESS;
    if (context->turns.is_counting)
        turns_after_launch(&context->turns, &context->batch);
    else if (current.is_measured && context->uses_event_api)
        event_groups_stop(&context->event_groups, data->correlationId, has_succeeded);
    else if (current.is_measured)
        batch_after_call(&context->batch, has_succeeded);
    if (role == CALL_INSTANTIATE && current.is_measured && has_succeeded)
        remember_graph(context, data);
    gpu->capture_count += role == CALL_BEGIN_CAPTURE && has_succeeded;
    gpu->capture_count -= role == CALL_END_CAPTURE && gpu->capture_count &&
                          (has_succeeded || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    if (current.is_measured)
        stay_ahead_of_exit();
    current.context = NULL;
    pthread_mutex_unlock(&gpu->lock);
}

void exact_on_context_end(CUcontext handle) {
    struct gpu *gpu = find_gpu(handle);
    if (!gpu || is_exiting)
        return;
    pthread_mutex_lock(&gpu->lock);
    struct context **link = find_context(gpu, handle), *context = *link;
    if (context) {
        *link = context->next;
        batch_close(&context->batch);
        stay_ahead_of_exit();
        batch_free(&context->batch);
        event_groups_free(&context->event_groups);
        memo_free(&context->graph_sizes);
        memo_free(&context->turns.counted);
        memo_free(&context->turns.sampled);
        free(context);
    }
    pthread_mutex_unlock(&gpu->lock);
}

void exact_on_window_end(void) {
    for (struct gpu *gpu = gpus; exact_is_on() && gpu < gpus + MAX_DEVICES; gpu++) {
        if (!try_lock(gpu, LOCK_PATIENCE_NS))
            continue;
        if (!is_exiting)
            finish_running_batch(gpu, 0);
        pthread_mutex_unlock(&gpu->lock);
    }
}

void exact_collect(bool last) {
    if (!exact_is_on())
        return;
    for (struct gpu *gpu = gpus; gpu < gpus + MAX_DEVICES && !is_exiting; gpu++)
        collect_gpu(gpu, last);
    batch_collect_records();
    if (last)
        choice_finish();
}
