/* The CUDA collector's entry points, and its turn on the guest's thread. */
#include "base/clock.h"
#include "cuda/activity.h"
#include "cuda/calls.h"
#include "cuda/devices.h"
#include "cuda/exact/exact.h"
#include "cuda/graphs.h"
#include "cuda/launches.h"
#include "cuda/memory.h"
#include "cuda/pc_sampling.h"
#include "cuda/sampler_link.h"
#include "cuda/tracing.h"
#include "guest/collectives.h"
#include "guest/frameworks/frameworks.h"
#include "guest/guest.h"
#include "guest/mailbox.h"
#include "guest/memory/allocator.h"
#include "guest/profiler_calls.h"
#include "guest/standby.h"
#include "journal/loss.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

/* A graph's records may be made a little after its launch. */
#define GRAPH_GRACE_NS NS_PER_S

static _Atomic(struct journal *) tracing_journal;

static void collect(bool last) {
    struct journal *journal = guest_journal();
    if (tracing_journal != journal)
        return;
    const uint64_t expected_kernels = last && !capture_has_windows() ? calls_kernel_count() : 0;
    sampler_link_renew();
    const bool has_cupti = tracing_begin_turn();
    if (has_cupti) {
        exact_collect(last);
        pc_sampling_collect(last);
        activity_collect(journal, last);
    }
    collectives_collect(journal);
    calls_collect_waits(journal);
    origin_collect(journal, last);
    launches_collect(expected_kernels);
    frameworks_collect(journal, last);
    memory_collect(journal, has_cupti, last);
    graphs_forget(activity_settled_ns() - GRAPH_GRACE_NS);
    tracing_end_turn();
    if (last && devices_count()) { /* a compiler's worker starts the driver, and uses no GPU */
        capture_finish();
        devices_finish();
    }
}

/* Once for each process. It calls nothing in CUPTI. */
static bool prepare_parts(struct journal *journal, struct problem *problem) {
    if (!calls_start())
        return PROBLEM(problem, "out of memory");
    launches_start(journal);
    exact_start(journal);
    pc_sampling_start(journal);
    tracing_prepare();
    tracing_journal = journal;
    return true;
}

/* Once for each recording. */
static void begin_recording(void) {
    JOURNAL_ADD(guest_journal(), setting, .name = "cupti_path", .value = nv.cupti_path);
    JOURNAL_ADD(guest_journal(), setting, .name = "cupti_version", .value = nv.cupti_release);
    collectives_begin_recording();
    sampler_link_start();
}

static bool start_gate(struct problem *problem) {
    if (!capture_start(guest_journal(), &tracing_hooks, problem))
        return false;
    profiler_calls_watch(tracing_hooks.runtime);
    frameworks_start();
    allocator_start(memory_read_free);
    return true;
}

/* CUPTI is loaded before the guest starts, so that the guest's exit handler runs before CUPTI's destructors. */
static bool load_libraries(struct problem *problem) {
    return api_load_driver(problem) && api_load_cupti(problem);
}

static void record_from_start(void) {
    struct problem problem;
    const bool is_loaded = load_libraries(&problem);
    if (!guest_start("cuda", collect))
        return;
    if (is_loaded)
        begin_recording();
    if (!is_loaded || !prepare_parts(guest_journal(), &problem) || !tracing_listen(&problem) || !start_gate(&problem)) {
        guest_warn("NVIDIA kernels are not recorded: %s.", problem.text);
        journal_loss(guest_journal(), LOSS_LAUNCHES, 0, "CUPTI could not be started");
    }
}

/* Standby */

/* The driver refuses even to count its devices before it has started, after it has ended, and in a child of fork. */
static bool prepare_visit(struct problem *problem) {
    if (!api_load_driver(problem) || nv.cuDeviceGetCount(&(int){0}) != CUDA_SUCCESS)
        return PROBLEM(problem, "it is not using an NVIDIA GPU");
    if (!load_libraries(problem))
        return false;
    if (!guest_journal() && !guest_start_parked(collect))
        return PROBLEM(problem, "it cannot start a thread");
    return tracing_journal || prepare_parts(guest_journal(), problem);
}

static bool begin_visit(struct problem *problem) {
    sampler_link_stop();
    begin_recording();
    devices_add_used();
    return start_gate(problem);
}

/* A launcher such as torchrun starts the driver only to count the GPUs. CUPTI stays in it, and costs it nothing. */
static bool has_left(struct problem *problem) {
    sampler_link_stop();
    allocator_stop();
    if (tracing_has_left(problem))
        return true;
    if (!devices_count())
        *problem = (struct problem){0};
    return false;
}

static const struct standby_backend standby_hooks = {
    "cuda",      prepare_visit,
    begin_visit, tracing_is_drained,
    has_left,    .graph_limit = ", and their loops show only one round"};

static _Atomic bool is_recorded_from_start;

/* `record -p` has a thread of the program call this. It returns 0 or a negative errno. */
EXPORT int kerntap_stand_by(void) {
    KEEP_ERRNO;
    return is_recorded_from_start ? -EBUSY : standby_start(&standby_hooks);
}

/* The driver calls this from cuInit. A child of fork cannot use CUDA once its parent has, so there is no second call.
 */
EXPORT int InitializeInjection(void) {
    KEEP_ERRNO;
    static atomic_flag was_called = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&was_called))
        return 1;
    is_recorded_from_start = !guest_wants_standby();
    if (is_recorded_from_start)
        record_from_start();
    else
        standby_start(&standby_hooks);
    return 1;
}

/* Under LD_PRELOAD, this makes the driver and NVTX come back to us. Loaded in any other way, the variables are set
 * already, and the program may have threads that read its environment. */
__attribute__((constructor)) static void on_preload(void) {
    KEEP_ERRNO;
    Dl_info self;
    const char *preloads = getenv("LD_PRELOAD");
    if (!preloads || !dladdr(on_preload, &self) || !strstr(preloads, basename(self.dli_fname)))
        return;
    AUTO_FREE char *path = realpath(self.dli_fname, NULL);
    setenv("CUDA_INJECTION64_PATH", path ?: self.dli_fname, false);
    setenv("NVTX_INJECTION64_PATH", path ?: self.dli_fname, false);
}
