#include "guest/guest.h"

#include "base/clock.h"
#include "base/socket_name.h"
#include "guest/departure.h"
#include "guest/exit_handlers.h"
#include "guest/options.h"
#include "journal/file.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define PERIOD_NS (200 * NS_PER_MS)
#define HURRIED_PERIOD_NS (10 * NS_PER_MS)
#define EXIT_PATIENCE_NS (20 * NS_PER_S)
/* Shorter, because _exit is what a signal handler calls, perhaps while holding a lock that the last flush needs. */
#define DEPARTURE_PATIENCE_NS (3 * NS_PER_S)

enum phase {
    PHASE_RUNNING,
    PHASE_ENDING,
    PHASE_ENDED
};

static struct {
    _Atomic(struct journal *) journal;
    guest_collect_function *collect;
    pid_t pid;
    sem_t wake;
    _Atomic enum phase phase;
    _Atomic bool is_on_standby, is_resting;
    bool is_hurried, has_handlers;
} guest;

__attribute__((hot)) struct journal *guest_journal(void) {
    return atomic_load_explicit(&guest.journal, memory_order_acquire);
}

/* Not through stdio, whose lock and buffer are the program's. A closed pipe must not raise SIGPIPE in the program. */
void guest_say(const char *text) {
    char line[1100];
    if (guest.is_on_standby) /* the job's log is not the visitor's */
        return;
    const int length = snprintf(line, sizeof line, "kerntap: %.1024s\n", text);
    for (int i = 0; i < length - 1; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = '?';
    struct pollfd error_stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&error_stream, 1, 100) == 1 && error_stream.revents == POLLOUT)
        (void)!write(STDERR_FILENO, line, (size_t)length);
}

void guest_warn(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (guest_journal())
        journal_notice(guest_journal(), "%s", text);
    guest_say(text);
}

static void warn_unwritable(const char *folder, int status) {
    char reason[96];
    guest_warn("cannot write the recording %s: %s. The program goes on unrecorded.", folder,
               status == -ENOTEMPTY ? "the folder holds other files"
               : status == -ESTALE  ? "the run that started this process is no longer there"
                                    : strerror_r(-status, reason, sizeof reason));
}

void guest_tell(const char *address, int number) {
    AUTO_CLOSE int fd = address ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    const struct socket_name name = socket_name(address);
    sendto(fd, &number, sizeof number, MSG_DONTWAIT, (const struct sockaddr *)&name.address, name.size);
}

static void wait_for_turn(void) {
    const struct timespec deadline =
        clock_timespec(clock_monotonic_ns() + (guest.is_hurried ? HURRIED_PERIOD_NS : PERIOD_NS));
    guest.is_hurried = false;
    sem_clockwait(&guest.wake, CLOCK_MONOTONIC, &deadline);
    while (guest.is_resting && guest.phase != PHASE_ENDING)
        sem_wait(&guest.wake);
}

static void *guest_run(void *journal) {
    for (bool has_warned = false;;) {
        wait_for_turn();
        const enum phase phase = guest.phase;
        if (phase == PHASE_ENDED)
            continue;
        guest.collect(phase == PHASE_ENDING);
        const int status = phase == PHASE_ENDING ? journal_end(journal, 0, 0) : journal_flush(journal);
        if (status != 0 && !has_warned && !guest.is_on_standby)
            warn_unwritable(journal_folder(journal), status);
        has_warned = status != 0;
        if (status != 0 && phase == PHASE_ENDING && !guest.is_on_standby)
            guest_tell(guest_options()->absence_socket, -status);
        if (phase == PHASE_ENDING)
            atomic_compare_exchange_strong(&guest.phase, &(enum phase){PHASE_ENDING}, PHASE_ENDED);
    }
    return NULL;
}

void guest_wake(void) {
    sem_post(&guest.wake);
}

void guest_hurry(void) {
    guest.is_hurried = true;
}

bool guest_is_on_standby(void) {
    return guest.is_on_standby;
}

bool guest_is_ending(void) {
    return guest.phase != PHASE_RUNNING;
}

bool guest_set_resting(bool is_resting) {
    guest.is_resting = is_resting;
    if (!is_resting)
        guest_wake();
    return !guest_is_ending();
}

/* The pid tells apart a child of vfork, which shares our memory and runs no fork handlers. */
static bool is_recording_process(void) {
    return guest_journal() && getpid() == guest.pid;
}

/* The guest's thread does the work, so that a vendor library that hangs cannot keep the program from ending. */
static void guest_end(uint64_t patience_ns) {
    KEEP_ERRNO;
    if (!is_recording_process())
        return;
    atomic_compare_exchange_strong(&guest.phase, &(enum phase){PHASE_RUNNING}, PHASE_ENDING);
    if (guest.is_resting) {
        guest.phase = PHASE_ENDED;
        return;
    }
    guest_wake();
    const uint64_t deadline_ns = clock_monotonic_ns() + patience_ns;
    while (guest.phase == PHASE_ENDING && clock_monotonic_ns() < deadline_ns)
        nanosleep(&(struct timespec){.tv_nsec = 200 * NS_PER_US}, NULL);
}

static void on_exit_call(void) {
    guest_end(EXIT_PATIENCE_NS);
}

static void on_departure(void) {
    guest_end(DEPARTURE_PATIENCE_NS);
}

static void on_failed_exec(void) {
    if (is_recording_process())
        guest.phase = PHASE_RUNNING;
}

/* The parent's journal is left as it is: another thread may have held its lock. */
static void on_fork_child(void) {
    guest.journal = NULL;
}

int guest_start_thread(const char *name, void *(*run)(void *), void *argument) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!error) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return -error;
}

/* Returns 0 or a negative errno. */
static int start_with(struct journal *journal, guest_collect_function *collect) {
    guest.collect = collect;
    guest.pid = getpid();
    guest.phase = PHASE_RUNNING;
    sem_init(&guest.wake, 0, 0);
    guest.journal = journal;
    const int status = guest_start_thread("kerntap", guest_run, journal);
    if (status == 0 && !guest.has_handlers) {
        guest.has_handlers = true;
        pthread_atfork(NULL, NULL, on_fork_child);
        exit_handlers_add(on_exit_call);
        departure_watch(on_departure, on_failed_exec);
    }
    return status;
}

static void give_up(struct journal *journal) {
    guest.journal = NULL;
    if (journal)
        journal_flush(journal);
    journal_free(journal);
}

bool guest_start(const char *role, guest_collect_function *collect) {
    const char *chosen = getenv(GUEST_OUTPUT_VARIABLE), *folder = chosen && *chosen ? chosen : DEFAULT_RECORDING;
    struct journal *journal = NULL;
    const int status = folder_ensure(folder) ?: journal_open(folder, role, &journal) ?: start_with(journal, collect);
    if (status != 0) {
        warn_unwritable(folder, status);
        guest_tell(guest_options()->absence_socket, -status);
        give_up(journal);
    }
    return status == 0;
}

bool guest_start_parked(guest_collect_function *collect) {
    struct journal *journal = NULL;
    guest.is_on_standby = guest.is_resting = true;
    const int status = journal_open_parked(&journal) ?: start_with(journal, collect);
    if (status != 0)
        give_up(journal);
    return status == 0;
}
