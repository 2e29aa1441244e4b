#include "guest/capture.h"

#include "guest/guest.h"
#include "guest/origin/origin.h"
#include "guest/schedule.h"
#include "journal/loss.h"

#include <pthread.h>
#include <stdatomic.h>
#include <strings.h>

enum condition {
    CONDITION_CLOCK = 1 << 0,
    CONDITION_RANGE = 1 << 1,
    CONDITION_VISIT = 1 << 2
};

enum {
    KEPT_WINDOWS = 1024
};
#define FIRST_REST_NS (3 * NS_PER_S)

static struct gate {
    /* Constant once capture_start has set them: */
    struct journal *journal;
    const struct capture_backend *backend;
    struct schedule schedule;
    const char *range;
    bool follows_profiler_calls;
    _Atomic bool has_windows, has_many_windows;

    pthread_mutex_t lock;
    pthread_cond_t visit_ended;
    bool keeps_time;        /* the gate's thread is running */
    _Atomic unsigned unmet; /* of enum condition */
    _Atomic bool is_open, is_abandoned;
    _Atomic uint32_t window;
    _Atomic uint64_t clock_change_ns;
    _Atomic uint64_t opened_ns[KEPT_WINDOWS], closed_ns[KEPT_WINDOWS]; /* by number, in a ring */
    struct problem refusal;                                            /* why the back end could not open a window */
    uint64_t retry_ns, rest_ns; /* after a refusal that may pass: when to try again, and how long that was put off */
} gate = {.lock = PTHREAD_MUTEX_INITIALIZER, .visit_ended = PTHREAD_COND_INITIALIZER};

__attribute__((hot)) bool capture_is_open(void) {
    return atomic_load_explicit(&gate.is_open, memory_order_acquire) &&
           !atomic_load_explicit(&gate.is_abandoned, memory_order_relaxed);
}

__attribute__((hot)) bool capture_has_windows(void) {
    return gate.has_windows;
}

__attribute__((hot)) uint32_t capture_window(void) {
    return atomic_load_explicit(&gate.window, memory_order_relaxed);
}

bool capture_find_window(uint64_t time_ns, uint32_t *window) {
    const uint32_t last = gate.window;
    uint32_t found = last;
    while (found && last - found < KEPT_WINDOWS && time_ns < gate.opened_ns[found % KEPT_WINDOWS])
        found--;
    const bool is_known = last - found < KEPT_WINDOWS;
    *window = is_known && time_ns < gate.closed_ns[found % KEPT_WINDOWS] ? found : 0;
    return is_known;
}

uint64_t capture_shut_until_ns(void) {
    const unsigned unmet = gate.unmet;
    return unmet & CONDITION_VISIT || gate.is_abandoned ? UINT64_MAX
           : unmet & CONDITION_CLOCK                    ? gate.clock_change_ns
                                                        : 0;
}

bool capture_has_later_windows(void) {
    return gate.has_many_windows && capture_shut_until_ns() != UINT64_MAX;
}

void capture_abandon(const struct problem *problem) {
    if (atomic_exchange(&gate.is_abandoned, true))
        return;
    guest_warn("kernels are not traced from here on: %s.", problem->text);
    journal_loss(gate.journal, LOSS_LAUNCHES, 0, problem->text);
}

/* The thread that waited for the refusal may be the program's, so the rest before the next try doubles. */
static void skip_windows(const struct problem *problem) {
    if (!gate.rest_ns)
        journal_notice(gate.journal, "Windows were skipped: %s.", problem->text);
    gate.rest_ns = gate.rest_ns ? 2 * gate.rest_ns : FIRST_REST_NS;
    gate.retry_ns = clock_monotonic_ns() + gate.rest_ns;
}

static void open_window(void) {
    struct problem problem;
    if (gate.rest_ns && clock_monotonic_ns() < gate.retry_ns)
        return;
    if (gate.backend->open && !gate.backend->open(&problem)) {
        /* A program that ends while its window is being opened has lost nothing. A visit must still be refused. */
        if (guest_is_ending() && !guest_is_on_standby())
            return;
        if (problem.kind == PROBLEM_MAY_PASS && gate.has_many_windows)
            skip_windows(&problem);
        else
            capture_abandon(&problem);
        gate.refusal = problem;
        return;
    }
    gate.rest_ns = 0;
    const uint32_t place = (gate.window + 1) % KEPT_WINDOWS;
    const uint64_t now_ns = clock_recording_ns();
    gate.opened_ns[place] = now_ns;
    gate.closed_ns[place] = UINT64_MAX;
    /* The row comes first, so that no launch of the window is older than the window. */
    JOURNAL_ADD(gate.journal, window, .time_ns = now_ns, .id = ++gate.window);
    origin_set_recording(true);
    gate.is_open = true;
}

static void close_window(void) {
    if (gate.backend->closing)
        gate.backend->closing();
    gate.is_open = false;
    if (gate.backend->closed)
        gate.backend->closed();
    origin_set_recording(false);
    const uint64_t now_ns = clock_recording_ns();
    gate.closed_ns[gate.window % KEPT_WINDOWS] = now_ns;
    JOURNAL_ADD(gate.journal, window, .time_ns = now_ns);
}

/* It needs the lock. */
static void change_condition(enum condition condition, bool is_met) {
    gate.unmet = is_met ? gate.unmet & ~condition : gate.unmet | condition;
    const bool was_open = gate.is_open;
    if (was_open && gate.unmet)
        close_window();
    else if (!was_open && !gate.unmet && !gate.is_abandoned && !guest_is_ending())
        open_window();
    /* This lets the back end react at once, as by starting its counter sampler or by leaving. */
    if (gate.is_open != was_open && (gate.is_open || condition != CONDITION_RANGE))
        guest_wake();
}

static void set_condition(enum condition condition, bool is_met) {
    if (guest_journal() != gate.journal) /* in a child of fork, where the lock may be held for ever */
        return;
    KEEP_ERRNO;
    pthread_mutex_lock(&gate.lock);
    change_condition(condition, is_met);
    pthread_mutex_unlock(&gate.lock);
}

static void on_range(bool is_open) {
    set_condition(CONDITION_RANGE, is_open);
}

bool capture_follows_profiler_calls(void) {
    return gate.has_windows && gate.follows_profiler_calls;
}

void capture_on_profiler_call(bool is_start) {
    if (capture_follows_profiler_calls())
        on_range(is_start);
}

/* It needs the lock. False when the clock has had its last word. */
static bool follow_clock(void) {
    uint64_t change_ns;
    const bool is_allowed = schedule_allows(&gate.schedule, clock_monotonic_ns(), &change_ns);
    gate.clock_change_ns = change_ns;
    change_condition(CONDITION_CLOCK, is_allowed);
    return change_ns != UINT64_MAX;
}

static void *keep_time(UNUSED void *argument) {
    pthread_mutex_lock(&gate.lock);
    while (!(gate.unmet & CONDITION_VISIT) && follow_clock()) {
        const struct timespec deadline = clock_timespec(gate.clock_change_ns);
        pthread_cond_clockwait(&gate.visit_ended, &gate.lock, CLOCK_MONOTONIC, &deadline);
    }
    gate.keeps_time = false;
    pthread_mutex_unlock(&gate.lock);
    return NULL;
}

/* Users of NVIDIA's tools know these spellings. They mean the same on every back end. */
static bool names_profiler_calls(const char *range) {
    return strcasecmp(range, CAPTURE_BY_PROFILER_API) == 0 || strcasecmp(range, "cudaProfilerStart") == 0 ||
           strcasecmp(range, "cuda") == 0;
}

static void record_duty(void) {
    char share[32]; /* not with %f, whose decimal point follows the program's locale */
    snprintf(share, sizeof share, "0.%06u", (unsigned)(gate.schedule.duty_ppm % PARTS_PER_MILLION));
    JOURNAL_ADD(gate.journal, setting, .name = "duty", .value = share);
}

/* It needs the lock. */
static bool start_windows(struct problem *problem) {
    if (gate.schedule.duty_ppm)
        record_duty();
    JOURNAL_ADD(gate.journal, window, .time_ns = clock_recording_ns());
    origin_set_recording(false);
    gate.unmet = CONDITION_CLOCK | (gate.range ? CONDITION_RANGE : 0);
    gate.follows_profiler_calls = gate.range && names_profiler_calls(gate.range);
    gate.has_many_windows = gate.schedule.duty_ppm || gate.range;
    gate.has_windows = true;
    pthread_cond_signal(&gate.visit_ended); /* the last visit's thread may still be there */
    const bool needs_thread = follow_clock() && !gate.keeps_time;
    if (gate.is_abandoned && guest_is_on_standby()) {
        *problem = gate.refusal;
        return false;
    }
    if (!needs_thread)
        return true;
    gate.keeps_time = guest_start_thread("kerntap-windows", keep_time, NULL) == 0;
    return gate.keeps_time || PROBLEM(problem, "cannot start a thread");
}

void capture_forget(void) {
    gate = (struct gate){.lock = PTHREAD_MUTEX_INITIALIZER, .visit_ended = PTHREAD_COND_INITIALIZER};
}

bool capture_start(struct journal *journal, const struct capture_backend *backend, struct problem *problem) {
    if (gate.journal != journal) {
        if (gate.journal) /* it is the parent's, in a child of fork */
            capture_forget();
        gate.journal = journal;
        gate.backend = backend;
    }
    pthread_mutex_lock(&gate.lock);
    gate.is_abandoned = false;
    gate.window = 0;
    gate.rest_ns = 0;
    gate.schedule = schedule_of(guest_options());
    gate.range = guest_options()->capture_range;
    const bool has_windows = gate.schedule.from_ns || gate.range || guest_is_on_standby();
    const bool has_started = has_windows ? start_windows(problem) : !backend->open || backend->open(problem);
    if (!has_windows)
        gate.is_open = has_started;
    pthread_mutex_unlock(&gate.lock);
    if (gate.range && !gate.follows_profiler_calls)
        origin_watch_range(gate.range, on_range);
    return has_started;
}

void capture_end(void) {
    set_condition(CONDITION_VISIT, false);
    capture_finish();
    pthread_cond_signal(&gate.visit_ended);
}

void capture_finish(void) {
    if (!gate.has_windows || gate.window || gate.is_abandoned || gate.rest_ns)
        return;
    if ((gate.unmet & ~CONDITION_VISIT) != CONDITION_RANGE)
        journal_notice(gate.journal,
                       "Nothing was traced: no window of --delay, --duration or --duty came while the process used %s.",
                       gate.backend->runtime);
    else if (gate.follows_profiler_calls)
        journal_notice(gate.journal, "A process was not traced, because it never called %s.", gate.backend->start_call);
    else
        journal_notice(gate.journal, "Nothing was traced: no range '%s' opened after %s started.", gate.range,
                       gate.backend->runtime);
}
