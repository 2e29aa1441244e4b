#include "rocm/collector.h"

#include "guest/capture.h"
#include "guest/frameworks/frameworks.h"
#include "guest/memory/allocator.h"
#include "guest/memory/ledger.h"
#include "guest/options.h"
#include "guest/origin/origin.h"
#include "guest/standby.h"
#include "journal/loss.h"
#include "rocm/code_objects.h"
#include "rocm/dispatches.h"
#include "rocm/memory.h"
#include "rocm/queues.h"
#include "rocm/roctx.h"
#include "rocm/shapes.h"
#include "rocm/signal_times.h"
#include "rocm/thread_trace.h"

#include <pthread.h>

enum phase {
    DETACHED,
    ATTACHED,
    SHUTTING_DOWN
};

static struct {
    pthread_mutex_t lock;
    _Atomic enum phase phase;
    enum entrance entrance;
    bool has_started, has_ended, has_lost_hooks;
    _Atomic bool is_drained; /* a whole turn has come since the visit ended, and no dispatch is left */
} collector = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    pthread_mutex_t lock; /* taken before the collector's */
    uint64_t later_count;
} users = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct journal *collector_lock(void) {
    struct journal *journal = guest_journal();
    if (!journal)
        return NULL;
    pthread_mutex_lock(&collector.lock);
    if (collector.phase == ATTACHED)
        return journal;
    pthread_mutex_unlock(&collector.lock);
    return NULL;
}

/* HIP unloads its code in exit handlers that run after ours, when the guest's thread no longer writes. A journal must
 * finish with an ending row, or the process seems to have been cut short. So every hook that runs this late ends the
 * journal again. */
void collector_unlock(struct journal *const *journal) {
    if (!*journal)
        return;
    if (collector.has_ended)
        journal_end(*journal, 0, 0);
    pthread_mutex_unlock(&collector.lock);
}

static void warn_of_gaps(struct journal *journal) {
    static pid_t has_warned;
    if (has_warned == getpid())
        return;
    if (code_objects_count() && !queues_count()) {
        has_warned = getpid();
        guest_warn("NO AMD KERNELS WERE RECORDED: the program loaded GPU code, but created no queue that kerntap could "
                   "watch. Either it ran no kernel, or another tool or a newer runtime made its queues.");
    }
    thread_trace_report(journal);
}

static void warn_of_lost_hooks(struct journal *journal) {
    if (collector.has_lost_hooks || !runtime_has_lost_hooks())
        return;
    collector.has_lost_hooks = true;
    guest_warn(
        "another tool took kerntap out of the HSA runtime, so kernels on queues made after that are not recorded.");
    journal_loss(journal, LOSS_LAUNCHES, 0, "another tool took kerntap out of the HSA runtime");
}

static void collect(bool last) {
    const bool was_shut = capture_shut_until_ns() == UINT64_MAX;
    origin_collect(guest_journal(), last);
    frameworks_collect(guest_journal(), last);
    allocator_collect(guest_journal(), last);
    if (was_shut && guest_is_on_standby())
        ledger_stop();
    if (last)
        capture_finish();
    COLLECTOR_LOCK(journal);
    if (!journal) {
        collector.is_drained = was_shut;
        return;
    }
    collector.has_ended = last;
    dispatches_harvest(journal, HARVEST_ALL);
    dispatches_report(journal);
    collector.is_drained = was_shut && !dispatches_are_pending();
    if (last) {
        dispatches_give_up(journal, ENDED_TOO_SOON);
        warn_of_lost_hooks(journal);
        warn_of_gaps(journal);
    }
}

/* Records the kernels that exit handlers and destructors launched after our last collection. */
__attribute__((destructor)) static void collect_stragglers(void) {
    COLLECTOR_LOCK(journal);
    if (journal && collector.has_ended) {
        dispatches_harvest(journal, HARVEST_ALL);
        dispatches_give_up(journal, ENDED_TOO_SOON);
    }
}

static void forget(enum forgetting why) {
    queues_forget(why);
    dispatches_forget(why);
    thread_trace_forget(why);
    signal_times_forget();
    code_objects_forget(why);
    shapes_forget(why);
    devices_forget(why);
    collector.phase = DETACHED;
}

/* Needs the lock. */
static void finish_shutdown(struct journal *journal) {
    dispatches_give_up(journal, "they were still running when the program shut the runtime down");
    warn_of_gaps(journal);
    forget(AFTER_SHUTDOWN);
}

static bool begin_shutdown(void) {
    COLLECTOR_LOCK(journal);
    if (journal) {
        dispatches_harvest(journal, HARVEST_ALL);
        warn_of_lost_hooks(journal);
        collector.phase = SHUTTING_DOWN;
    }
    return journal;
}

/* For a call of hsa_shut_down that may be the last. Whether it was shows afterwards, when the runtime no longer
 * answers. Our lock is not held during the call, because ROCr waits for a thread of its own that may be in one of our
 * hooks. */
static hsa_status_t shut_down_perhaps(void) {
    const bool has_begun = begin_shutdown();
    const hsa_status_t status = hsa.shut_down();
    if (!has_begun)
        return status;
    KEEP_ERRNO;
    uint16_t version;
    pthread_mutex_lock(&collector.lock);
    if (collector.phase == SHUTTING_DOWN && hsa.system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) == 0)
        collector.phase = ATTACHED;
    if (collector.phase == SHUTTING_DOWN)
        finish_shutdown(guest_journal());
    collector_unlock(&(struct journal *){guest_journal()});
    return status;
}

/* A program may call hsa_init many times, and only the last matching hsa_shut_down stops the runtime. ROCr does not say
 * which call that is, so we count the calls of hsa_init that we see. As many calls of hsa_shut_down are then known to
 * be harmless, and do not interrupt the recording of other threads. */
static hsa_status_t on_init(void) {
    if (!guest_journal())
        return hsa.init();
    pthread_mutex_lock(&users.lock);
    const bool was_attached = collector.phase == ATTACHED;
    const hsa_status_t status = hsa.init();
    users.later_count += was_attached && status == HSA_STATUS_SUCCESS;
    pthread_mutex_unlock(&users.lock);
    return status;
}

static hsa_status_t on_shut_down(void) {
    if (!guest_journal())
        return hsa.shut_down();
    pthread_mutex_lock(&users.lock);
    const hsa_status_t status = users.later_count ? hsa.shut_down() : shut_down_perhaps();
    users.later_count -= users.later_count > 0;
    pthread_mutex_unlock(&users.lock);
    return status;
}

/* Nothing needs switching: each dispatch asks whether the gate is open. */
static bool start_gate(struct problem *problem) {
    static const struct capture_backend backend = {
        .runtime = "ROCm", .start_call = "roctxProfilerResume or hipProfilerStart after ROCm had started"};
    const bool has_started = capture_start(guest_journal(), &backend, problem);
    frameworks_start();
    allocator_start(memory_read_free);
    return has_started;
}

static bool begin_visit(struct problem *problem) {
    queues_report_unwatched(guest_journal());
    ledger_start(false);
    const bool has_started = start_gate(problem);
    collector.is_drained = false;
    return has_started;
}

static bool is_drained(void) {
    if (!collector.is_drained)
        guest_wake();
    return collector.is_drained;
}

static bool start(void) {
    if (collector.has_started) {
        pthread_mutex_init(&collector.lock, NULL);
        pthread_mutex_init(&users.lock, NULL);
        users.later_count = 0;
        forget(AFTER_FORK);
    }
    collector.has_started = true;
    collector.has_ended = collector.has_lost_hooks = false;
    if (guest_wants_standby())
        return guest_start_parked(collect);
    if (!guest_start("rocm", collect))
        return false;
    struct problem problem;
    if (!start_gate(&problem))
        capture_abandon(&problem);
    return true;
}

/* Whenever another of its tools starts, rocprofiler-sdk puts back the tables as it first saw them, and hands them round
 * again. If we came in through the SDK, that has removed our hooks. If we came through ROCr and the SDK started later,
 * it first saw the tables with our hooks in them: those are still called, and to add them again would make a loop. */
static bool attach(struct journal *journal, struct hsa_tables *tables, enum entrance entrance) {
    if (collector.phase == ATTACHED) {
        if (entrance == FROM_SDK && collector.entrance == FROM_SDK)
            runtime_hook_again();
        return true;
    }
    if (collector.phase == SHUTTING_DOWN) /* another thread has started the runtime again already */
        finish_shutdown(journal);
    if (!runtime_open(tables)) {
        journal_loss(journal, LOSS_LAUNCHES, 0, "the HSA runtime's version is not supported");
        return false;
    }
    devices_attach();
    code_objects_attach();
    queues_attach();
    memory_attach();
    signal_times_attach();
    thread_trace_attach(journal);
    RUNTIME_HOOK(init, on_init);
    RUNTIME_HOOK(shut_down, on_shut_down);
    collector.entrance = entrance;
    collector.phase = ATTACHED;
    return true;
}

/* ROCr starts tools one at a time. Queues can be watched only from their making, so on standby all hooks are in place,
 * and the gate stays shut. Visits may come only after that, because each replaces the options that attaching reads. */
bool collector_attach(struct hsa_tables *tables, enum entrance entrance) {
    KEEP_ERRNO;
    static const struct standby_backend standby_hooks = {"rocm", .begin = begin_visit, .is_drained = is_drained};
    const bool is_first = !guest_journal();
    if (is_first && !start())
        return false;
    roctx_watch_imports();
    pthread_mutex_lock(&collector.lock);
    const bool is_attached = attach(guest_journal(), tables, entrance);
    pthread_mutex_unlock(&collector.lock);
    if (is_first && is_attached && guest_wants_standby())
        standby_start(&standby_hooks);
    return is_attached;
}
