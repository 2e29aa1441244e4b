#include "guest/frameworks/frameworks.h"

#include "base/clock.h"
#include "guest/capture.h"
#include "guest/exit_handlers.h"
#include "guest/frameworks/framework.h"
#include "guest/frameworks/operators.h"
#include "guest/frameworks/pacer.h"
#include "guest/guest.h"
#include "guest/options.h"
#include "guest/origin/python.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

static const struct framework *const frameworks[] = {&torch_framework};

static struct {
    pthread_mutex_t lock; /* over the pacer's slow functions, and the framework's `follow` */
    _Atomic(const struct framework *) framework;
    _Atomic(struct pacer *) pacer; /* NULL until a framework is found, and in a child of fork */
    struct pacer *last_pacer;      /* it is kept between visits */
    _Atomic bool is_following, is_looking;
    bool has_ended;
    _Atomic unsigned long long libraries_loaded; /* when we last looked */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Makes the framework do as the pacer wishes, and releases the lock. */
static void obey_and_unlock(const struct pacer *pacer) {
    const bool is_wanted = pacer && pacer_is_following(pacer);
    if (is_wanted != state.is_following && !state.has_ended) {
        operators_restart();
        state.framework->follow(is_wanted);
        state.is_following = is_wanted;
    }
    pthread_mutex_unlock(&state.lock);
}

static void lock_state(void) {
    pthread_mutex_lock(&state.lock);
}

static void unlock_state(void) {
    pthread_mutex_unlock(&state.lock);
}

/* The framework's own objects are destroyed after this, so it must not be called again. */
static void on_exit_call(void) {
    lock_state();
    state.has_ended = true;
    unlock_state();
}

/* A child, such as a DataLoader's worker, records nothing and so should not pay for the reports. The framework is not
 * told here, because a thread that did not survive may hold its lock: it stops when it reports its next operator. */
static void on_fork_child(void) {
    state.pacer = state.last_pacer = NULL;
    state.is_following = state.is_looking = false;
    operators_forget();
    unlock_state();
}

/* A later visit starts the same pacer afresh, because a thread may still be looking at it. */
static void start_pacer(void) {
    const bool follows_all = guest_options()->operators == OPERATORS_ALL;
    struct pacer *pacer = state.last_pacer ?: pacer_new(follows_all, clock_recording_ns());
    if (!pacer || (!state.last_pacer && !operators_prepare(state.framework))) {
        free(pacer);
        journal_notice(guest_journal(), "Kernels have no operators: out of memory.");
        return;
    }
    lock_state();
    if (state.last_pacer)
        pacer_restart(pacer, follows_all, operators_count(), clock_recording_ns());
    if (capture_is_open())
        pacer_grant(pacer, PACER_BEGIN, operators_count(), clock_recording_ns());
    state.pacer = state.last_pacer = pacer;
    obey_and_unlock(pacer);
}

static int read_load_count(struct dl_phdr_info *library, UNUSED size_t size, void *count) {
    *(unsigned long long *)count = library->dlpi_adds;
    return 1;
}

static bool look_alone(void) {
    unsigned long long count = 0;
    dl_iterate_phdr(read_load_count, &count);
    const bool has_news = atomic_exchange(&state.libraries_loaded, count) != count;
    for (size_t i = 0; has_news && i < COUNT_OF(frameworks); i++) {
        struct problem problem;
        const enum framework_presence presence = frameworks[i]->find(&problem);
        if (presence == FRAMEWORK_ABSENT)
            continue;
        if (presence == FRAMEWORK_REFUSED) {
            journal_notice(guest_journal(), "Kernels have no %s operators: %s.", frameworks[i]->name, problem.text);
            return true;
        }
        python_look();
        if (python_unknown_version())
            journal_notice(guest_journal(),
                           "Operators have no modules or lines: this is Python %s, and kerntap reads CPython 3.10 to "
                           "3.13.",
                           python_unknown_version());
        state.framework = frameworks[i];
        pthread_atfork(lock_state, unlock_state, on_fork_child);
        exit_handlers_add(on_exit_call);
        start_pacer();
        return true;
    }
    return false;
}

/* True when there is no need to look again. A visit may begin while the guest's thread looks. */
static bool look(void) {
    static atomic_flag is_busy = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_busy))
        return false;
    const bool is_over = state.framework || look_alone();
    atomic_flag_clear(&is_busy);
    return is_over;
}

void frameworks_start(void) {
    if (guest_options()->operators == OPERATORS_OFF)
        return;
    if (state.framework)
        start_pacer();
    else
        state.is_looking = !look();
}

void frameworks_stop(struct journal *journal) {
    state.is_looking = false;
    state.libraries_loaded = 0;
    frameworks_collect(journal, true);
    lock_state();
    state.pacer = NULL;
    obey_and_unlock(NULL);
}

__attribute__((hot)) uint32_t frameworks_on_launch(uint64_t kernel, uint64_t grid) {
    static _Thread_local struct pacer_thread recent;
    struct pacer *pacer = state.pacer;
    if (!pacer)
        return 0;
    const struct label label = state.is_following ? operators_label() : (struct label){0};
    const enum pacer_request request = pacer_on_launch(pacer, &recent, kernel, grid, label);
    if (request != PACER_CARRY_ON) {
        lock_state();
        pacer_grant(pacer, request, operators_count(), clock_recording_ns());
        obey_and_unlock(pacer);
    }
    return label.id;
}

void frameworks_on_capture(bool has_begun) {
    struct pacer *pacer = state.pacer;
    if (!pacer)
        return;
    lock_state();
    pacer_on_capture(pacer, has_begun, operators_count(), clock_recording_ns());
    obey_and_unlock(pacer);
    if (has_begun)
        operators_note_thread();
}

struct label frameworks_label(void) {
    return state.is_following ? operators_label() : (struct label){0};
}

uint32_t frameworks_node_operator(void) {
    return frameworks_label().id;
}

bool frameworks_found(void) {
    return state.framework;
}

void frameworks_on_row(const struct launch_row *row) {
    struct pacer *pacer = state.pacer;
    if (pacer)
        pacer_on_row(pacer, row);
}

void frameworks_collect(struct journal *journal, bool last) {
    /* Looking takes the loader's lock, which an exiting program may hold. */
    if (state.is_looking && !last)
        state.is_looking = !look();
    struct pacer *pacer = state.pacer;
    const bool must_pause = state.is_following && !capture_is_open();
    if (!pacer || !(last || must_pause || pacer_is_tick_due(pacer, clock_recording_ns())))
        return;
    struct following_row rows[PACER_MAX_ROWS];
    lock_state();
    const size_t count = pacer_tick(pacer, capture_is_open(), operators_count(), clock_recording_ns(), rows);
    if (last)
        unlock_state();
    else
        obey_and_unlock(state.pacer);
    journal_add(journal, &following_table, rows, count);
}
