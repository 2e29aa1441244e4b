#include "cuda/tracing.h"

#include "base/clock.h"
#include "cuda/activity.h"
#include "cuda/callbacks.h"
#include "cuda/contexts.h"
#include "cuda/exact/exact.h"
#include "cuda/functions.h"
#include "cuda/memory.h"
#include "cuda/parting.h"
#include "cuda/pc_sampling.h"
#include "cuda/rivals.h"
#include "cuda/sampler_link.h"
#include "cuda/switching.h"
#include "guest/guest.h"
#include "guest/options.h"

#include <stdatomic.h>

/* A shorter time between two windows would not repay the cost of leaving and coming back. */
#define SHORTEST_ABSENCE_NS NS_PER_S
/* For this long after a window, its records are fetched as soon as they can be. */
#define HURRY_NS NS_PER_S
/* A launch that saw the gate open gets its record a moment later. */
#define LAUNCH_MARGIN_NS NS_PER_MS

enum {
    /* CUPTI 12.6. Earlier ones crash in a program with graphs when they are started again. */
    FIRST_VERSION_THAT_RESTARTS = 24
};

/* It changes under the lock of parting.h. */
static struct {
    _Atomic bool is_running, is_wanted;
    _Atomic uint64_t closed_ns; /* of the last window, or 0 */
    _Atomic uint64_t drained_ns;
    bool has_lock; /* the guest's thread's own */
} tracing;

void tracing_prepare(void) {
    if (nv.cupti_version < FIRST_VERSION_THAT_RESTARTS)
        parting_forbid("a CUPTI before 12.6 cannot be shut down safely");
    if (exact_is_on() || pc_sampling_is_on())
        parting_forbid("exact counters and PC sampling need it to stay");
}

static void notice_shutdown(void) {
    if (!parting_take_result())
        return;
    tracing.is_running = false;
    rivals_set_exclusive(false);
    memory_stop();
    activity_forget();
    switching_forget();
    functions_on_unload(); /* modules come and go unseen from now on */
}

/* Subscribing comes first: taking the records of another subscriber would leave both with nothing. */
static bool start_cupti(bool is_at_start, struct problem *problem) {
    if (!is_at_start && !guest_options()->skips_lull && !sampler_link_await_lull(problem))
        return false;
    if (guest_is_ending())
        return PROBLEM(problem, "the program is ending");
    if (!callbacks_subscribe(problem))
        return false;
    tracing.is_running = true;
    rivals_set_exclusive(true);
    memory_start(is_at_start);
    return activity_start(problem) && callbacks_enable(problem);
}

static bool enter(bool traces, struct problem *problem) {
    if (!parting_lock())
        return PROBLEM(problem, "CUPTI does not answer");
    notice_shutdown();
    parting_cancel();
    if (guest_options()->wants_stay)
        parting_forbid("--stay asked for that");
    const bool was_running = tracing.is_running;
    const bool has_entered = (was_running || start_cupti(!traces, problem)) &&
                             (!traces || (callbacks_enable_launches(problem) && switching_on(problem)));
    tracing.is_wanted = has_entered && traces;
    if (tracing.is_wanted && !was_running)
        activity_ignore_drops();
    parting_unlock();
    return has_entered;
}

bool tracing_listen(struct problem *problem) {
    return enter(false, problem);
}

/* PC samples carry no times. They are fetched at each edge of a window, and kept only if the gate is open then. */
static bool on_open(struct problem *problem) {
    pc_sampling_drain();
    return enter(true, problem);
}

/* A collective on one GPU waits for its launch on the next, and a start of CUPTI would hold that launch back. */
static void on_closed(void) {
    exact_on_window_end();
    if (contexts_are_several())
        parting_forbid_between_windows("starting it again could hang a program that launches in several contexts");
    if (parting_is_forbidden())
        switching_off();
    tracing.closed_ns = clock_recording_ns();
    tracing.is_wanted = false;
}

const struct capture_backend tracing_hooks = {.runtime = "CUDA",
                                              .start_call = "cudaProfilerStart",
                                              .open = on_open,
                                              .closing = pc_sampling_drain,
                                              .closed = on_closed};

/* Where the program opens the windows, nobody knows when the next will come. So we wait and see. */
static bool is_long_absence_ahead(void) {
    const uint64_t until_ns = capture_shut_until_ns(), closed_ns = tracing.closed_ns;
    if (!capture_has_windows() || tracing.is_wanted || (!closed_ns && until_ns != UINT64_MAX))
        return false;
    return until_ns ? until_ns > clock_monotonic_ns() + SHORTEST_ABSENCE_NS
                    : clock_recording_ns() > closed_ns + SHORTEST_ABSENCE_NS;
}

static bool is_in_hurry(void) {
    return !tracing_is_drained() && is_long_absence_ahead() && clock_recording_ns() < tracing.closed_ns + HURRY_NS;
}

bool tracing_begin_turn(void) {
    if (!(tracing.has_lock = parting_lock()))
        return false;
    notice_shutdown();
    if (is_in_hurry())
        activity_hurry();
    return tracing.is_running;
}

static void ask_to_leave(void) {
    struct problem problem;
    if (callbacks_enable_all(&problem))
        parting_ask();
    else
        parting_forbid("CUPTI would not report all calls of the driver");
}

void tracing_end_turn(void) {
    if (!tracing.has_lock)
        return;
    tracing.drained_ns = tracing.is_running ? activity_settled_ns() : clock_recording_ns();
    if (is_in_hurry())
        guest_hurry();
    else if (tracing.is_running && tracing_is_drained() && is_long_absence_ahead() && !parting_is_asked() &&
             !parting_is_forbidden() && !guest_is_ending())
        ask_to_leave();
    parting_unlock();
}

bool tracing_is_drained(void) {
    return tracing.drained_ns > tracing.closed_ns + LAUNCH_MARGIN_NS;
}

bool tracing_has_left(struct problem *problem) {
    return !tracing.is_running ||
           PROBLEM(problem, "CUPTI %s, and slows launches a little, because %s",
                   parting_is_forbidden() ? "stays in it" : "is still in it", parting_obstacle());
}
