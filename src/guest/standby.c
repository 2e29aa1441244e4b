#include "guest/standby.h"

#include "guest/capture.h"
#include "guest/frameworks/frameworks.h"
#include "guest/guest.h"
#include "guest/mailbox.h"
#include "guest/origin/origin.h"
#include "journal/file.h"
#include "journal/loss.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* These count looks at the mailbox and not time, so that a process that was stopped for a while loses nothing. */
enum {
    PULSE_PATIENCE = 300,
    DRAIN_PATIENCE = 500,
    /* After this many, a collector that cannot leave yet looks only once a second. */
    LEAVING_EAGERNESS = 300
};

static struct {
    const struct standby_backend *backend;
    pthread_mutex_t lock;    /* held during a visit, since a process may have several mailboxes */
    struct mailbox *visited; /* under the lock */
    pid_t pid;
} standby;

static int send_bytes(const void *data, size_t size, size_t spare_bytes) {
    struct mailbox *mailbox = standby.visited;
    const uint64_t written = mailbox->written_bytes, waiting = written - mailbox->read_bytes;
    if (waiting > MAILBOX_RING_BYTES || size + spare_bytes + MAILBOX_PAGE_BYTES > MAILBOX_RING_BYTES - waiting)
        return -ENOBUFS;
    const size_t at = written % MAILBOX_RING_BYTES;
    const size_t first_size = size < MAILBOX_RING_BYTES - at ? size : MAILBOX_RING_BYTES - at;
    memcpy(mailbox_ring(mailbox) + at, data, first_size);
    memcpy(mailbox_ring(mailbox), (const char *)data + first_size, size - first_size);
    mailbox->written_bytes = written + size;
    return 0;
}

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = MAILBOX_PERIOD_NS}, NULL);
}

static void set_remark(struct mailbox *mailbox, const struct problem *problem) {
    snprintf(mailbox->remark, sizeof mailbox->remark, "%s", problem->text);
}

static bool resume_journal(struct visit_request *request, struct problem *problem) {
    request->host[sizeof request->host - 1] = request->record_file[sizeof request->record_file - 1] = '\0';
    const struct process_row process = {.start_ns = request->start_ns,
                                        .pid = request->pid,
                                        .parent_pid = request->parent_pid,
                                        .host = request->host,
                                        .role = standby.backend->role,
                                        .record_file = request->record_file};
    const int status = journal_resume(guest_journal(), process, send_bytes);
    if (status == -E2BIG)
        return PROBLEM(problem, "earlier recordings met more kernels, ranges and operators than the process can "
                                "remember. It can be recorded again once it has been restarted");
    return status == 0 || PROBLEM(problem, "it is out of memory");
}

/* A library binds to NVTX's tool before its first range, and never again. */
static void note_late_start(void) {
    const bool has_ranges = guest_wants_standby();
    JOURNAL_ADD(guest_journal(), setting, .name = ATTACHED_SETTING, .value = has_ranges ? "standby" : "ptrace");
    journal_notice(guest_journal(),
                   "The program was running already, so graphs that it had made have no operators or ranges%s%s.",
                   standby.backend->graph_limit ?: "",
                   has_ranges ? "" : ". NVTX ranges are missing, which `kerntap standby` would keep");
}

static void wait_for_end(const struct mailbox *mailbox) {
    uint32_t pulse = mailbox->pulse;
    for (unsigned still_count = 0; !mailbox->wants_end && still_count < PULSE_PATIENCE; pause_briefly()) {
        const uint32_t last_pulse = pulse;
        pulse = mailbox->pulse;
        still_count = pulse == last_pulse ? still_count + 1 : 0;
    }
}

static void drain(void) {
    for (unsigned count = 0; !standby.backend->is_drained(); count++, pause_briefly()) {
        if (count == DRAIN_PATIENCE) {
            journal_loss(guest_journal(), LOSS_LAUNCHES, 0, "they had not finished when the recording ended");
            return;
        }
    }
}

static bool host_visit(struct mailbox *mailbox, struct problem *problem) {
    standby.visited = mailbox;
    guest_options_replace(mailbox->request.options);
    if ((standby.backend->prepare && !standby.backend->prepare(problem)) || !resume_journal(&mailbox->request, problem))
        return false;
    note_late_start();
    origin_begin_visit();
    const bool has_begun =
        guest_set_resting(false) ? standby.backend->begin(problem) : PROBLEM(problem, "it is ending");
    if (has_begun) {
        mailbox->stage = VISIT_RECORDING;
        wait_for_end(mailbox);
    }
    capture_end();
    frameworks_stop(guest_journal());
    if (has_begun)
        drain();
    journal_park(guest_journal());
    return has_begun;
}

/* It returns early when the next visit is asked for. */
static void wait_until_left(struct mailbox *mailbox, enum visit_stage stage) {
    struct problem problem;
    for (unsigned count = 0; standby.backend->has_left && !standby.backend->has_left(&problem); count++) {
        if (mailbox->stage != stage)
            return;
        if (stage == VISIT_LEAVING)
            set_remark(mailbox, &problem);
        if (!*problem.text && atomic_compare_exchange_strong(&mailbox->stage, &(uint32_t){VISIT_LEAVING}, VISIT_NONE))
            stage = VISIT_NONE;
        const struct timespec pause = clock_timespec(count < LEAVING_EAGERNESS ? MAILBOX_PERIOD_NS : NS_PER_S);
        mailbox_wait(mailbox, stage, &pause);
    }
    if (pthread_mutex_trylock(&standby.lock) == 0) {
        guest_set_resting(true);
        pthread_mutex_unlock(&standby.lock);
    }
    atomic_compare_exchange_strong(&mailbox->stage, &(uint32_t){VISIT_LEAVING}, VISIT_NONE);
}

static void serve(struct mailbox *mailbox) {
    struct problem problem = {.text = "another `kerntap record -p` is recording it"};
    bool was_recorded = false;
    if (pthread_mutex_trylock(&standby.lock) == 0) {
        was_recorded = host_visit(mailbox, &problem);
        pthread_mutex_unlock(&standby.lock);
    }
    set_remark(mailbox, was_recorded ? &(struct problem){0} : &problem);
    const enum visit_stage stage = was_recorded ? VISIT_LEAVING : VISIT_REFUSED;
    mailbox->stage = stage;
    wait_until_left(mailbox, stage);
}

static void *wait_for_visits(void *mailbox) {
    for (;;) {
        uint32_t stage = VISIT_ASKED;
        if (atomic_compare_exchange_strong(&((struct mailbox *)mailbox)->stage, &stage, VISIT_STARTING))
            serve(mailbox);
        else
            mailbox_wait(mailbox, stage, NULL);
    }
    return NULL;
}

/* The seals keep anyone from shortening the file, which would make our next look at it a fault. */
static int map_mailbox(int fd, struct mailbox **mailbox) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < MAILBOX_FILE_BYTES)
        return -EFBIG; /* and not SIGXFSZ */
    if (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(fd, MAILBOX_FILE_BYTES) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        (*mailbox = mmap(NULL, MAILBOX_FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        return -errno;
    madvise(*mailbox, MAILBOX_FILE_BYTES, MADV_DONTFORK);
    madvise(*mailbox, MAILBOX_FILE_BYTES, MADV_DONTDUMP);
    return 0;
}

/* A program that has closed its standard streams may go on writing to their numbers. */
static int create_file(void) {
    AUTO_CLOSE const int fd = memfd_create(MAILBOX_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy < 0 ? -errno : copy;
}

/* The descriptor stays open only so that `record` can find the file. We never use it again, so the program may close it
 * and reuse its number. */
int standby_start(const struct standby_backend *backend) {
    if (standby.pid != getpid()) {
        standby.pid = getpid();
        standby.backend = backend;
        pthread_mutex_init(&standby.lock, NULL);
        capture_forget();
    }
    const int fd = create_file();
    if (fd < 0)
        return fd;
    struct mailbox *mailbox = MAP_FAILED;
    const int status = map_mailbox(fd, &mailbox) ?: guest_start_thread("kerntap-standby", wait_for_visits, mailbox);
    if (mailbox == MAP_FAILED || status != 0) {
        if (mailbox != MAP_FAILED)
            munmap(mailbox, MAILBOX_FILE_BYTES);
        close(fd);
        return status;
    }
    mailbox->owner = (uint32_t)getpid();
    snprintf(mailbox->role, sizeof mailbox->role, "%s", backend->role);
    mailbox->version = MAILBOX_VERSION;
    return 0;
}
