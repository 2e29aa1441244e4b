#include "guest/memory/allocator.h"

#include "base/clock.h"
#include "guest/capture.h"
#include "guest/frameworks/call_sites.h"
#include "guest/frameworks/frameworks.h"
#include "guest/frameworks/model.h"
#include "guest/guest.h"
#include "guest/imports.h"
#include "guest/memory/ledger.h"
#include "guest/memory/levels.h"
#include "guest/memory/parameters.h"
#include "guest/memory/tensors.h"
#include "guest/options.h"
#include "guest/origin/modules.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* The mangled names fix the types of the arguments. */
#define REPORT_USE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define BACKWARD_PASS_ID "_ZN5torch8autograd25get_current_graph_task_idEv"

/* Reading Python's frames takes about a microsecond. It is done for each tensor of this size, whose kernels take
 * longer, and for smaller ones once in each period on average, which costs a few percent. */
#define LARGE_TENSOR_BYTES (1 << 20)
#define SITE_PERIOD_NS (50 * NS_PER_US)
#define SITE_BURST_NS (2 * NS_PER_S)

/* c10::Device. scripts/check-torch compares it with each release's headers. ROCm's GPUs have CUDA's type. */
struct torch_device {
    int8_t type, index;
};
enum {
    DEVICE_BYTES = 2,
    DEVICE_INDEX = 1,
    DEVICE_TYPE_CUDA = 1,
};
_Static_assert(sizeof(struct torch_device) == DEVICE_BYTES && offsetof(struct torch_device, index) == DEVICE_INDEX,
               "it matches PyTorch's");

static struct {
    void (*report_use)(void *address, int64_t change_bytes, size_t tensor_bytes, size_t reserved_bytes,
                       struct torch_device device);
    void (*report_failure)(int64_t size_bytes, size_t tensor_bytes, size_t reserved_bytes, struct torch_device device);
    int (*backward_pass_id)(void);
} torch;

static struct {
    _Atomic(struct journal *) journal; /* NULL until PyTorch has been found */
    free_memory_reader *read_free;
    bool follows_tensors, has_key;
    _Atomic bool is_started, has_looked, wants_pool, has_lost_pool;
    pthread_key_t reader_key;
    _Atomic uint64_t sites_paid_until_ns;
    _Atomic uint8_t devices[MAX_TENSOR_DEVICES]; /* by PyTorch's number: ours plus 1, or 0 when not known yet */
} allocator;

/* Origins */

static bool is_in_backward(void) {
    return torch.backward_pass_id && torch.backward_pass_id() >= 0;
}

/* Threads may race here, which only makes the count inexact. */
static bool can_afford_site(uint64_t now_ns) {
    const uint64_t paid_ns = atomic_load_explicit(&allocator.sites_paid_until_ns, memory_order_relaxed);
    if (paid_ns > now_ns + SITE_BURST_NS)
        return false;
    atomic_store_explicit(&allocator.sites_paid_until_ns, (paid_ns > now_ns ? paid_ns : now_ns) + SITE_PERIOD_NS,
                          memory_order_relaxed);
    return true;
}

static void free_reader(void *reader) {
    site_reader_free(reader);
}

static void read_site(struct tensor_origin *origin) {
    struct site_reader *reader = allocator.has_key ? pthread_getspecific(allocator.reader_key) : NULL;
    if (allocator.has_key && !reader && (reader = site_reader_new(&torch_framework)))
        pthread_setspecific(allocator.reader_key, reader);
    if (!reader)
        return;
    const struct call_site site = site_read(reader, false);
    origin->stack = site.stack;
    origin->module = site.module;
    origin->is_described = true;
    if (origin->is_in_backward)
        origin->phase = site.module_depth || site.recomputing_depth ? OPERATOR_PHASE_RECOMPUTATION : origin->phase;
    else if (site.optimizer_depth > site.module_depth)
        origin->phase = OPERATOR_PHASE_OPTIMIZER;
    else if (site.module_depth)
        origin->phase = OPERATOR_PHASE_FORWARD;
}

static void add_tensor(uint32_t device, uint64_t address, uint64_t size_bytes, const struct tensor_totals *totals) {
    const uint64_t now_ns = clock_recording_ns();
    const struct label label = frameworks_label();
    struct tensor_origin origin = {.operator_id = label.id, .is_in_backward = is_in_backward()};
    origin.phase = label.phase ?: origin.is_in_backward ? OPERATOR_PHASE_BACKWARD : OPERATOR_PHASE_NONE;
    origin.is_described = label.id;
    origin.is_whole = !(label.flags & OPERATOR_FORWARD_UNSEEN);
    if (!label.id && (size_bytes >= LARGE_TENSOR_BYTES || (!origin.is_in_backward && can_afford_site(now_ns))))
        read_site(&origin);
    tensors_add(device, address, size_bytes, &origin, totals, now_ns);
}

/* PyTorch's reports. They come under its allocator's lock for the device. */

static bool is_ours(struct torch_device device) {
    return device.type == DEVICE_TYPE_CUDA && (uint8_t)device.index < MAX_TENSOR_DEVICES && allocator.journal &&
           allocator.journal == guest_journal();
}

/* HIP may number the GPUs in another way than ROCr, so the first tensor's address tells which one is meant. */
static uint32_t device_of(struct torch_device device, const void *address) {
    _Atomic uint8_t *known = &allocator.devices[(uint8_t)device.index];
    if (!*known) {
        uint32_t id = (uint8_t)device.index;
        if (!address)
            return id;
        ledger_find_device((uintptr_t)address, &id);
        *known = (uint8_t)(id % MAX_TENSOR_DEVICES + 1);
    }
    return *known - 1U;
}

static void follow_tensor(uint32_t device, uint64_t address, int64_t change_bytes, struct tensor_totals totals) {
    KEEP_ERRNO;
    if (change_bytes > 0)
        add_tensor(device, address, (uint64_t)change_bytes, &totals);
    else
        tensors_remove(address, is_in_backward(), true);
}

static void on_use(void *address, int64_t change_bytes, size_t tensor_bytes, size_t reserved_bytes,
                   struct torch_device device) {
    if (is_ours(device)) {
        const uint32_t id = device_of(device, address);
        levels_note(id, tensor_bytes, reserved_bytes);
        if (allocator.follows_tensors)
            follow_tensor(id, (uintptr_t)address, change_bytes, (struct tensor_totals){tensor_bytes, reserved_bytes});
    }
    torch.report_use(address, change_bytes, tensor_bytes, reserved_bytes, device);
}

static void on_failure(int64_t size_bytes, size_t tensor_bytes, size_t reserved_bytes, struct torch_device device) {
    if (is_ours(device)) {
        KEEP_ERRNO;
        struct allocation_failure_row row = {.kind = MEMORY_PLAIN,
                                             .device = device_of(device, NULL),
                                             .size_bytes = (uint64_t)size_bytes,
                                             .tensor_bytes = tensor_bytes,
                                             .reserved_bytes = reserved_bytes};
        if (!allocator.read_free(row.device, &row.free_bytes, &row.total_bytes))
            row.free_bytes = row.total_bytes = 0;
        if (allocator.follows_tensors)
            row.census = tensors_count_for_failure(row.device, &(struct tensor_totals){tensor_bytes, reserved_bytes});
        ledger_fail((struct memory_call){0}, row);
    }
    torch.report_failure(size_bytes, tensor_bytes, reserved_bytes, device);
}

/* The driver's pool */

bool allocator_wants_pool(void) {
    return allocator.wants_pool && allocator.journal == guest_journal();
}

void allocator_on_pool_allocate(uint32_t device, uint64_t address, uint64_t size_bytes) {
    if (device < MAX_TENSOR_DEVICES && size_bytes)
        add_tensor(device, address, size_bytes, NULL);
}

void allocator_on_pool_free(uint64_t address) {
    tensors_remove(address, is_in_backward(), false);
}

uint64_t allocator_on_pool_failure(uint32_t device) {
    return allocator_wants_pool() && device < MAX_TENSOR_DEVICES ? tensors_count_for_failure(device, NULL) : 0;
}

/* PyTorch reads these once, as it is loaded. */
static bool is_pool_chosen(void) {
    const char *settings = getenv("PYTORCH_CUDA_ALLOC_CONF") ?: getenv("PYTORCH_ALLOC_CONF");
    return settings && strstr(settings, "cudaMallocAsync");
}

void allocator_lose_pool(void) {
    allocator.has_lost_pool = true;
    allocator.wants_pool = false;
}

/* Starting */

static void watch_torch(struct journal *journal) {
    allocator.has_looked = true;
    torch.report_use = imports_find("libc10.", REPORT_USE);
    torch.report_failure = imports_find("libc10.", REPORT_FAILURE);
    if (!torch.report_use || !torch.report_failure)
        return;
    levels_forget();
    allocator.follows_tensors = guest_options()->wants_tensors;
    if (allocator.follows_tensors) {
        torch.backward_pass_id = imports_find("libtorch_cpu.", BACKWARD_PASS_ID);
        allocator.has_key = allocator.has_key || pthread_key_create(&allocator.reader_key, free_reader) == 0;
        tensors_start(journal);
    }
    model_observe(allocator.follows_tensors ? parameters_name : NULL);
    allocator.wants_pool = allocator.follows_tensors && is_pool_chosen() && !allocator.has_lost_pool;
    allocator.journal = journal;
    const struct import_hook hooks[] = {{REPORT_USE, (void *const *)&torch.report_use, on_use},
                                        {REPORT_FAILURE, (void *const *)&torch.report_failure, on_failure}};
    imports_redirect(hooks, COUNT_OF(hooks));
}

/* An earlier visit may have found the framework. */
static bool may_watch(void) {
    return frameworks_found() && guest_options()->operators != OPERATORS_OFF;
}

void allocator_start(free_memory_reader *read_free) {
    allocator.journal = NULL;
    allocator.read_free = read_free;
    allocator.has_looked = false;
    if (may_watch())
        watch_torch(guest_journal());
    allocator.is_started = true;
}

void allocator_stop(void) {
    allocator.has_looked = true;
    allocator.journal = NULL;
}

static void explain_absence(struct journal *journal) {
    if (!allocator.journal)
        journal_notice(journal,
                       "--memory has no tensors: it needs a release of PyTorch whose operators can be followed.");
    else if (is_pool_chosen() && allocator.has_lost_pool)
        journal_notice(journal, "--memory has tensors only while the GPU was traced from its start: with the backend "
                                "cudaMallocAsync, PyTorch does not report them itself.");
}

/* Looking takes the loader's lock, which an exiting program may hold. After a visit of `record -p`, the hooks only pass
 * their calls on. */
void allocator_collect(struct journal *journal, bool last) {
    if (!allocator.is_started)
        return;
    const bool is_leaving = guest_is_on_standby() && capture_shut_until_ns() == UINT64_MAX;
    if (!allocator.has_looked && !last && may_watch())
        watch_torch(journal);
    if (!guest_options()->wants_stacks)
        modules_check();
    if (allocator.journal == journal)
        levels_collect(journal, last || is_leaving);
    if (allocator.journal == journal && allocator.follows_tensors)
        tensors_collect(last || is_leaving);
    if ((last || is_leaving) && guest_options()->wants_tensors)
        explain_absence(journal);
    if (is_leaving) {
        allocator.journal = NULL;
        allocator.is_started = false;
    }
}
