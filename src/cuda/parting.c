#include "cuda/parting.h"

#include "base/clock.h"
#include "cuda/activity.h"
#include "cuda/callers.h"
#include "cuda/calls.h"
#include "cuda/contexts.h"
#include "guest/capture.h"
#include "guest/guest.h"

#include <pthread.h>
#include <stdatomic.h>

#define LOCK_PATIENCE_NS (5 * NS_PER_S)
#define POLL_NS (100 * NS_PER_US)
/* How long a thread waits for the GPU. That costs the program nothing while the GPU has work that can go on, which is
 * nearly always. The time doubles with each try, up to the longest, and then starts again. */
#define FIRST_PATIENCE_NS (50 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (64 * FIRST_PATIENCE_NS)
/* How long it then waits for the other threads to be out of the driver. */
#define QUIET_PATIENCE_NS (5 * NS_PER_MS)
/* There is no try while another thread has launched within this time, since the GPU would not run dry. */
#define RIVALRY_NS (2 * NS_PER_MS)
/* A try that other threads spoil has left the GPU idle for a moment, so the pause after it doubles each time. */
#define FIRST_PAUSE_NS (5 * NS_PER_MS)
#define LONGEST_PAUSE_NS (2 * NS_PER_S)

#define BUSY_THREADS "other threads of the program keep calling the driver, and a shutdown could crash them"

enum {
    /* After a whole series of tries has failed, the next comes after this many times the longest wait. */
    REST_FACTOR = 200,
    /* Starting CUPTI holds all launches until the running kernels have ended, so a kernel that waits for a later launch
     * would hang the program. Programs start such a kernel while they set up, which is taken to last this long. */
    SET_UP_LAUNCHES = 1000
};

static struct {
    pthread_mutex_t lock;
    _Atomic bool is_asked, has_succeeded;
    _Atomic(const char *) prohibition, obstacle;

    _Atomic unsigned capture_count; /* of graphs, among those whose beginning we saw */
    _Atomic bool has_older_capture; /* one that began before CUPTI was started */
    _Atomic uint64_t next_try_ns;
    uint64_t patience_ns, pause_ns;
} parting = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_trying;
static _Thread_local uint64_t launch_count;

bool parting_lock(void) {
    const struct timespec deadline = clock_timespec(clock_recording_ns() + LOCK_PATIENCE_NS);
    return pthread_mutex_timedlock(&parting.lock, &deadline) == 0;
}

void parting_unlock(void) {
    pthread_mutex_unlock(&parting.lock);
}

void parting_ask(void) {
    callers_begin_timing(clock_monotonic_ns());
    parting.pause_ns = FIRST_PAUSE_NS;
    parting.next_try_ns = 0;
    parting.patience_ns = FIRST_PATIENCE_NS;
    parting.obstacle = "the program has launched nothing since. CUPTI can be shut down only at a launch";
    parting.is_asked = true;
}

void parting_cancel(void) {
    parting.is_asked = false;
}

bool parting_take_result(void) {
    return atomic_exchange(&parting.has_succeeded, false);
}

bool parting_is_asked(void) {
    return atomic_load_explicit(&parting.is_asked, memory_order_acquire);
}

void parting_forbid(const char *reason) {
    atomic_compare_exchange_strong(&parting.prohibition, &(const char *){NULL}, reason);
}

void parting_forbid_between_windows(const char *reason) {
    if (capture_has_later_windows())
        parting_forbid(reason);
}

bool parting_is_forbidden(void) {
    return parting.prohibition;
}

const char *parting_obstacle(void) {
    return parting.prohibition ?: parting_is_asked() ? parting.obstacle : "its last kernels have not finished";
}

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
}

static bool is_capturing(void) {
    return parting.capture_count || parting.has_older_capture;
}

/* Waiting is given up as soon as another thread launches. */
static bool may_wait(uint64_t start_ns, uint64_t deadline_ns) {
    return clock_monotonic_ns() < deadline_ns && callers_last_other_work_ns() < start_ns;
}

static bool wait_for_records(uint64_t start_ns) {
    bool has_all;
    while (!(has_all = activity_has_finished_all()) && may_wait(start_ns, start_ns + parting.patience_ns))
        pause_briefly();
    return has_all;
}

/* Work without records may be a kernel that never ends, so this wait is always short. */
static bool wait_for_contexts(uint64_t start_ns) {
    const uint64_t deadline_ns = clock_monotonic_ns() + FIRST_PATIENCE_NS;
    CLEANUP(work_marks_release) struct work_marks marks;
    if (!contexts_mark(&marks)) {
        parting_forbid("the driver cannot tell whether the GPU is idle, as those before CUDA 12.5 cannot");
        return false;
    }
    bool is_idle;
    while (!(is_idle = work_marks_are_reached(&marks)) && may_wait(start_ns, deadline_ns))
        pause_briefly();
    return is_idle;
}

static bool wait_for_threads(uint64_t start_ns) {
    const uint64_t deadline_ns = clock_monotonic_ns() + QUIET_PATIENCE_NS;
    for (; callers_last_other_work_ns() < start_ns && clock_monotonic_ns() < deadline_ns; pause_briefly())
        if (callers_are_others_outside())
            return callers_last_other_work_ns() < start_ns && !is_capturing();
    return false;
}

/* A series of failed tries must not go on costing the program, so a long rest follows it. */
static void grow_patience(void) {
    const bool was_last = parting.patience_ns >= LONGEST_PATIENCE_NS;
    parting.next_try_ns = clock_monotonic_ns() + (was_last ? REST_FACTOR : 1) * parting.patience_ns;
    parting.patience_ns = was_last ? FIRST_PATIENCE_NS : 2 * parting.patience_ns;
}

/* Gives what stands in the way, or NULL. Other threads cannot be held back meanwhile, because they would wait inside
 * CUPTI. So a program in which several threads launch is not left until only one does. */
static const char *find_obstacle(void) {
    const uint64_t start_ns = clock_monotonic_ns();
    if (!callers_am_only_launcher(start_ns))
        return "several of its threads launch, and a shutdown could crash one of them";
    if (callers_last_other_work_ns() + RIVALRY_NS > start_ns) {
        parting.next_try_ns = start_ns + RIVALRY_NS / 2;
        return BUSY_THREADS;
    }
    bool is_idle = wait_for_records(start_ns);
    if (is_idle && wait_for_threads(start_ns) && (is_idle = wait_for_contexts(start_ns)) && wait_for_threads(start_ns))
        return NULL;
    if (!is_idle && callers_last_other_work_ns() < start_ns) {
        grow_patience();
        return "a kernel is still running, and may be waiting for the program";
    }
    parting.next_try_ns = clock_monotonic_ns() + parting.pause_ns;
    if (parting.pause_ns < LONGEST_PAUSE_NS)
        parting.pause_ns *= 2;
    return BUSY_THREADS;
}

static void shut_down(const CUpti_CallbackData *data) {
    parting.is_asked = false;
    if (nv.cuptiFinalize() != CUPTI_SUCCESS) {
        parting_forbid("CUPTI refused to shut down");
        return;
    }
    calls_renumber(data->correlationId);
    callers_forget_calls();
    contexts_forget();
    parting.capture_count = 0;
    parting.has_older_capture = false;
    parting.has_succeeded = true;
    guest_wake();
}

static void try_to_part(const CUpti_CallbackData *data) {
    if (is_capturing()) {
        parting.obstacle = "the program is capturing a graph";
        return;
    }
    if (capture_has_later_windows() && launch_count < SET_UP_LAUNCHES) {
        parting.obstacle = "the program may still be setting up";
        return;
    }
    if (clock_monotonic_ns() < parting.next_try_ns || pthread_mutex_trylock(&parting.lock) != 0)
        return;
    is_trying = true;
    if (parting.is_asked && !parting.prohibition && !guest_is_ending()) {
        const char *obstacle = find_obstacle();
        if (obstacle)
            parting.obstacle = obstacle;
        else if (!parting.prohibition && !guest_is_ending())
            shut_down(data);
    }
    is_trying = false;
    parting_unlock();
}

/* Waiting for the GPU would spoil a capture. */
static void follow_captures(enum call_role role, CUresult result, bool is_captured) {
    const bool has_ended = result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (role == CALL_BEGIN_CAPTURE && result == CUDA_SUCCESS)
        parting.capture_count++;
    else if (role == CALL_END_CAPTURE && has_ended && parting.capture_count)
        parting.capture_count--;
    else if (role == CALL_END_CAPTURE && has_ended)
        parting.has_older_capture = false;
    else if (is_captured && !parting.capture_count)
        parting.has_older_capture = true;
}

void parting_on_call(enum call_role role, const CUpti_CallbackData *data, bool is_captured) {
    const bool is_exit = data->callbackSite == CUPTI_API_EXIT, is_asked = parting_is_asked();
    if (is_exit && (is_captured || role == CALL_BEGIN_CAPTURE || role == CALL_END_CAPTURE))
        follow_captures(role, *(const CUresult *)data->functionReturnValue, is_captured);
    if (is_trying)
        return;
    const uint64_t now_ns = is_asked ? clock_monotonic_ns() : 0;
    const bool is_launch = role == CALL_KERNEL || role == CALL_GRAPH;
    if (!is_exit && is_launch) {
        launch_count++;
        contexts_on_launch(data->context);
    }
    if (!is_exit)
        callers_on_enter(is_launch || role == CALL_COPY, now_ns);
    else if (callers_on_exit(now_ns) && is_asked && is_launch && !callers_am_helper())
        try_to_part(data);
}
