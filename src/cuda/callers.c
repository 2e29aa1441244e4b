#include "cuda/callers.h"

#include "base/cache_line.h"
#include "base/clock.h"
#include "base/macros.h"
#include "cuda/calls.h"
#include "guest/origin/origin.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

/* A thread that made a call more recently than this will probably make another during the shutdown. */
#define QUIET_NS (2 * NS_PER_MS)
/* One that has made none for this long is busy with something else, if it is running. */
#define SILENCE_NS NS_PER_S
/* For this long after two threads have taken turns at launching, they are expected to go on so. */
#define HABIT_NS (5 * NS_PER_S)

enum {
    MAX_CALLERS = 1024
};

/* Only its own thread writes to a caller that is taken. */
struct caller {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint32_t thread; /* 0 while it is free */
    _Atomic unsigned life, depth;                       /* the depth counts only in that life of CUPTI */
    _Atomic uint64_t seen_ns, work_ns;
    bool is_helper;
};

static struct {
    struct caller items[MAX_CALLERS];
    _Atomic size_t used_count;
    _Atomic unsigned life;
    _Atomic uint64_t timed_since_ns;
    _Atomic bool has_stranger; /* a thread that got no caller, and of which nothing can be known */
    _Atomic uint32_t launcher; /* the last thread that gave work, helpers apart */
    _Atomic uint64_t shared_until_ns;
    pthread_key_t key;
} callers;

static _Thread_local struct caller *self;

static void release(void *caller) {
    self = NULL;
    ((struct caller *)caller)->depth = 0;
    ((struct caller *)caller)->thread = 0;
}

static void create_key(void) {
    callers.has_stranger = pthread_key_create(&callers.key, release) != 0;
}

__attribute__((cold)) static struct caller *take_caller(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    for (size_t i = 0; i < MAX_CALLERS && !callers.has_stranger; i++) {
        if (!atomic_compare_exchange_strong(&callers.items[i].thread, &(uint32_t){0}, calls_thread_id()))
            continue;
        for (size_t used = callers.used_count; used <= i;)
            atomic_compare_exchange_weak(&callers.used_count, &used, i + 1);
        char name[17] = "";
        prctl(PR_GET_NAME, name);
        callers.items[i].is_helper = origin_names_autograd(name);
        pthread_setspecific(callers.key, &callers.items[i]);
        return &callers.items[i];
    }
    callers.has_stranger = true;
    return NULL;
}

static unsigned depth_of(const struct caller *caller) {
    return caller->life == callers.life ? caller->depth : 0;
}

/* A call that began before it was watched reports only its end. */
static bool note_call(bool is_start, uint64_t now_ns) {
    if (!self && !(self = take_caller()))
        return false;
    const unsigned depth = depth_of(self), new_depth = is_start ? depth + 1 : depth - (depth > 0);
    atomic_store_explicit(&self->seen_ns, now_ns, memory_order_release);
    atomic_store_explicit(&self->depth, new_depth, memory_order_release);
    atomic_store_explicit(&self->life, callers.life, memory_order_release);
    return depth && !new_depth;
}

void callers_on_enter(bool gives_work, uint64_t now_ns) {
    note_call(true, now_ns);
    if (!gives_work || !self)
        return;
    atomic_store_explicit(&self->work_ns, now_ns, memory_order_relaxed);
    if (!self->is_helper && callers.launcher != self->thread && atomic_exchange(&callers.launcher, self->thread))
        callers.shared_until_ns = clock_monotonic_ns() + HABIT_NS;
}

bool callers_on_exit(uint64_t now_ns) {
    return note_call(false, now_ns);
}

void callers_begin_timing(uint64_t now_ns) {
    callers.timed_since_ns = now_ns;
}

void callers_forget_calls(void) {
    callers.life++;
}

bool callers_am_helper(void) {
    return self && self->is_helper;
}

bool callers_am_only_launcher(uint64_t now_ns) {
    return self && callers.launcher == self->thread && now_ns >= callers.shared_until_ns;
}

uint64_t callers_last_other_work_ns(void) {
    uint64_t last_ns = callers.timed_since_ns;
    for (const struct caller *other = callers.items; other < callers.items + callers.used_count; other++)
        if (other != self && other->work_ns > last_ns)
            last_ns = other->work_ns;
    return last_ns;
}

/* The state follows the thread's name, which is in brackets and may hold any character. */
static bool is_asleep(uint32_t thread) {
    char path[48], text[64] = "";
    snprintf(path, sizeof path, "/proc/self/task/%u/stat", thread);
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strncmp(name_end, ") S", 3) == 0;
}

static bool has_been_out_for(const struct caller *caller, uint64_t time_ns) {
    const uint64_t limit_ns = clock_monotonic_ns() - time_ns;
    return !depth_of(caller) && caller->seen_ns < limit_ns && callers.timed_since_ns < limit_ns;
}

static bool are_others_outside(bool asks_the_system) {
    for (const struct caller *other = callers.items; other < callers.items + callers.used_count; other++) {
        const uint32_t thread = other->thread;
        if (other == self || !thread || has_been_out_for(other, SILENCE_NS))
            continue;
        if (!has_been_out_for(other, QUIET_NS) || (asks_the_system && !is_asleep(thread)))
            return false;
    }
    return !callers.has_stranger;
}

/* Asking the system takes a while, in which a thread may have come in. */
bool callers_are_others_outside(void) {
    return are_others_outside(true) && are_others_outside(false);
}
