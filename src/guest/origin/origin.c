#include "guest/origin/origin.h"

#include "guest/guest.h"
#include "guest/options.h"
#include "guest/origin/paths.h"
#include "guest/origin/python.h"
#include "guest/origin/ranges.h"
#include "guest/origin/stacks.h"

#include <string.h>
#include <sys/prctl.h>

_Atomic(struct origin_thread *) origin_threads;
__thread struct origin_thread *origin_this_thread;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t leave_key;
static bool has_leave_key;
static _Atomic bool wants_stacks;

bool origin_names_autograd(const char *thread_name) {
    return strncmp(thread_name, "pt_autograd", strlen("pt_autograd")) == 0;
}

static void identify(struct origin_thread *thread) {
    char name[17] = "";
    prctl(PR_GET_NAME, name);
    thread->id = gettid();
    thread->is_independent = thread->id == (uint32_t)getpid();
    thread->is_autograd = !thread->is_independent && origin_names_autograd(name);
    thread->launch_count = 0;
    paths_label_thread(thread->id, name, false);
}

static void on_thread_exit(void *pointer) {
    struct origin_thread *thread = pointer;
    ranges_leave(thread);
    stacks_leave(thread);
    origin_this_thread = NULL;
    thread->is_in_use = false;
}

/* Only the forking thread lives on in the child. The others may have been in the middle of a change, so their state is
 * dropped without being read or freed. */
static void on_fork_child(void) {
    KEEP_ERRNO;
    struct origin_thread *thread = origin_this_thread;
    origin_threads = thread;
    paths_restart();
    ranges_restart(thread);
    origin_set_recording(!guest_wants_standby());
    if (thread) {
        thread->next = NULL;
        stacks_leave(thread);
        identify(thread);
    }
}

static void start_once(void) {
    wants_stacks = guest_options()->wants_stacks;
    if (guest_wants_standby())
        origin_set_recording(false);
    has_leave_key = pthread_key_create(&leave_key, on_thread_exit) == 0;
    pthread_atfork(NULL, NULL, on_fork_child);
}

static struct origin_thread *claim_thread(void) {
    ORIGIN_THREADS_FOREACH(thread)
        if (!thread->is_in_use && !atomic_exchange(&thread->is_in_use, true))
            return thread;
    struct origin_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    pthread_mutex_init(&thread->ranges.lock, NULL);
    thread->is_in_use = true;
    thread->next = origin_threads;
    while (!atomic_compare_exchange_weak(&origin_threads, &thread->next, thread))
        continue;
    return thread;
}

struct origin_thread *origin_thread_enter(void) {
    KEEP_ERRNO;
    pthread_once(&once, start_once);
    struct origin_thread *thread = has_leave_key ? claim_thread() : NULL;
    if (thread) {
        identify(thread);
        thread->python = wants_stacks ? python_thread_self() : 0;
        pthread_setspecific(leave_key, thread);
    } else {
        paths_count_loss();
    }
    return origin_this_thread = thread;
}

__attribute__((hot, noinline)) struct origin origin_capture(void) {
    struct origin_thread *thread = origin_thread_self();
    if (!thread)
        return (struct origin){0};
    /* Not an atomic addition, which costs more than all the rest: only this thread writes the count. */
    atomic_store_explicit(&thread->launch_count, atomic_load_explicit(&thread->launch_count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    return (struct origin){ranges_path(thread), wants_stacks ? stacks_capture(thread, UNWIND_CALLER()) : 0, 0};
}

void origin_name_thread(uint64_t thread, const char *name) {
    KEEP_ERRNO;
    pthread_once(&once, start_once);
    paths_label_thread(thread, name, true);
}

void origin_begin_visit(void) {
    pthread_once(&once, start_once);
    ranges_forget_before(clock_recording_ns());
    wants_stacks = guest_options()->wants_stacks;
}

void origin_collect(struct journal *journal, bool last) {
    pthread_once(&once, start_once);
    ranges_tell_window();
    paths_collect(journal);
    ranges_collect(journal, last);
    if (wants_stacks)
        stacks_maintain(last);
}
