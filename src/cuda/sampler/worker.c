#include "cuda/sampler/worker.h"

#include "base/hash.h"
#include "cuda/sampler/bursts.h"
#include "cuda/sampler/precedence.h"
#include "cuda/sampler/session.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_TICK_SAMPLES = 300,
    MAX_WAITING = 64
};
#define TICK_NS (20 * NS_PER_MS)
/* A lull answers the collectors' questions for this long. */
#define LULL_LIFE_NS (100 * NS_PER_MS)

struct worker {
    struct worker_context *context;
    CUdevice device;
    pthread_t thread;

    pthread_mutex_t lock; /* for this group */
    pthread_cond_t changed;
    uint64_t sample_until_ns, standby_until_ns, seek_until_ns;
    struct socket_name waiting[MAX_WAITING];
    size_t waiting_count;
    struct kernel_times kernels; /* that leases have told of since the last turn */
    bool is_stopping;

    struct session *session;
    int claim_fds[2];
    bool has_failed, has_warned_of_rival;
    uint64_t others_until_ns;
    bool seeks_lull;
    uint64_t lull_ns; /* when the last was found */
    struct bursts bursts;
};

void worker_answer(const struct worker_context *context, const struct socket_name *sender, enum lull lull) {
    if (sender->size > sizeof(sa_family_t))
        sendto(context->socket_fd, &(uint8_t){lull}, 1, MSG_DONTWAIT, (const struct sockaddr *)&sender->address,
               sender->size);
}

static void fail(struct worker *worker, const char *cause) {
    const bool is_late = worker->session && session_busy_count(worker->session);
    journal_notice(worker->context->journal, "Counters %s on GPU %d: %s.", is_late ? "stopped" : "were not sampled",
                   worker->device, cause);
    worker->has_failed = true;
}

/* With `nudges`, whoever has the name gets a byte. */
static int claim_name(struct worker *worker, const char *text, bool nudges) {
    const int fd = socket_name_listen(text);
    if (fd < 0 && errno != EADDRINUSE) {
        fail(worker, strerror(errno));
    } else if (fd < 0 && nudges) {
        const struct socket_name name = socket_name(text);
        AUTO_CLOSE int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        sendto(sender, "", 1, MSG_DONTWAIT, (const struct sockaddr *)&name.address, name.size);
    }
    return fd;
}

static void release_device(struct worker *worker) {
    if (worker->session)
        session_disable(worker->session);
    for (size_t i = COUNT_OF(worker->claim_fds); i-- > 0; worker->claim_fds[i] = -1)
        cleanup_close(&worker->claim_fds[i]);
}

/* A GPU has one sampler at a time. The first name settles which of one recording's samplers stands for it, and the
 * second which recording gets the GPU. The kernel frees both when their holder dies. */
static bool claim_device(struct worker *worker, bool is_wanted) {
    if (worker->claim_fds[1] >= 0)
        return true;
    const struct device_uuid uuid = device_uuid(worker->device);
    const char *folder = journal_folder(worker->context->journal);
    char name[96];
    snprintf(name, sizeof name, "%s/%llx", uuid.text, (unsigned long long)hash_bytes(folder, strlen(folder)));
    if (worker->claim_fds[0] < 0 && (worker->claim_fds[0] = claim_name(worker, name, is_wanted)) < 0)
        return false;
    worker->claim_fds[1] = precedence_claim(uuid.text, !worker->has_warned_of_rival);
    if (worker->claim_fds[1] < 0 && errno != EADDRINUSE)
        fail(worker, strerror(errno));
    if (worker->claim_fds[1] < 0 && !worker->has_failed && !worker->has_warned_of_rival) {
        journal_notice(worker->context->journal,
                       "Counters were not sampled on GPU %d while another kerntap recording "
                       "sampled it. Run one at a time to get them.",
                       worker->device);
        worker->has_warned_of_rival = true;
    }
    return worker->claim_fds[1] >= 0;
}

/* Another rank of the recording may work while ours is idle. */
static bool is_wanted_by_others(struct worker *worker) {
    while (worker->claim_fds[0] >= 0 && recv(worker->claim_fds[0], &(char){0}, 1, 0) > 0)
        worker->others_until_ns = clock_monotonic_ns() + LEASE_SAMPLING_NS;
    return clock_monotonic_ns() < worker->others_until_ns;
}

static bool make_ready(struct worker *worker, struct problem *problem) {
    struct worker_context *context = worker->context;
    if (worker->session && session_is_enabled(worker->session))
        return true;
    pthread_mutex_lock(&context->lock);
    if (!worker->session)
        worker->session = session_open(context->journal, worker->device, context->options->metrics,
                                       &context->last_metric_id, problem);
    const bool is_ready = worker->session && session_enable(worker->session, worker->bursts.interval_ns, problem);
    pthread_mutex_unlock(&context->lock);
    return is_ready;
}

static struct sampler_progress read_progress(const struct worker *worker) {
    const struct session *session = worker->session;
    return (struct sampler_progress){clock_monotonic_ns(), clock_read_ns(CLOCK_THREAD_CPUTIME_ID),
                                     session ? session_sample_count(session) : 0,
                                     session ? session_busy_count(session) : 0};
}

static bool take_turn(struct worker *worker, bool is_wanted, struct problem *problem) {
    if (!make_ready(worker, problem))
        return false;
    const bool is_due = is_wanted && (worker->seeks_lull || clock_monotonic_ns() >= worker->bursts.due_ns);
    session_seek_lull(worker->session, worker->seeks_lull);
    if (!session_advance(worker->session, is_due, problem))
        return false;
    if (session_lull(worker->session) == LULL_SEEN)
        worker->lull_ns = clock_monotonic_ns();
    if (!bursts_is_complete(&worker->bursts, read_progress(worker)))
        return true;
    const bool is_drained = session_advance(worker->session, false, problem);
    session_disable(worker->session); /* the only way to change the interval */
    bursts_advance(&worker->bursts, read_progress(worker), worker->context->worker_count);
    return is_drained;
}

static void work(struct worker *worker, bool is_leased, bool is_wanted) {
    struct problem problem;
    if (worker->has_failed)
        return;
    const bool is_running = worker->session && session_is_enabled(worker->session);
    if ((is_leased ? claim_device(worker, is_wanted) : is_running) && !take_turn(worker, is_wanted, &problem))
        fail(worker, problem.text);
    if (!is_leased || worker->has_failed)
        release_device(worker);
}

static enum lull last_lull(const struct worker *worker) {
    if (worker->claim_fds[1] < 0 || !worker->session)
        return LULL_UNKNOWN;
    return clock_monotonic_ns() < worker->lull_ns + LULL_LIFE_NS ? LULL_SEEN : session_lull(worker->session);
}

static uint64_t tick_ns(const struct worker *worker) {
    const uint64_t samples_ns = MAX_TICK_SAMPLES * worker->bursts.interval_ns;
    return samples_ns < TICK_NS ? samples_ns : TICK_NS;
}

static void *worker_run(void *argument) {
    struct worker *worker = argument;
    worker->context->worker_count++;
    worker->bursts = bursts_start(worker->context->options->interval_ns, read_progress(worker));
    pthread_mutex_lock(&worker->lock);
    while (!worker->is_stopping) {
        const uint64_t now_ns = clock_monotonic_ns();
        const size_t answerable = worker->waiting_count;
        const bool is_leased = now_ns < worker->standby_until_ns;
        const bool is_wanted = is_wanted_by_others(worker) || now_ns < worker->sample_until_ns;
        worker->seeks_lull = now_ns < worker->seek_until_ns;
        bursts_add_kernels(&worker->bursts, worker->kernels, now_ns);
        worker->kernels = (struct kernel_times){0};
        pthread_mutex_unlock(&worker->lock);
        work(worker, is_leased, is_wanted);
        pthread_mutex_lock(&worker->lock);
        if (answerable && is_wanted) /* setting up takes longer than a lease lasts */
            worker->sample_until_ns = clock_monotonic_ns() + LEASE_SAMPLING_NS;
        for (size_t i = 0; i < answerable; i++)
            worker_answer(worker->context, &worker->waiting[i], last_lull(worker));
        worker->waiting_count -= answerable;
        memmove(worker->waiting, worker->waiting + answerable, worker->waiting_count * sizeof *worker->waiting);
        const bool has_news = worker->waiting_count || (!is_wanted && now_ns < worker->sample_until_ns);
        const struct timespec deadline = clock_timespec(now_ns + (is_wanted ? tick_ns(worker) : 10 * TICK_NS));
        if (!has_news && !worker->is_stopping)
            pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline);
    }
    pthread_mutex_unlock(&worker->lock);
    work(worker, false, false);
    session_close(&worker->session);
    return NULL;
}

struct worker *worker_start(struct worker_context *context, CUdevice device) {
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (struct worker){.context = context,
                              .device = device,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .claim_fds = {-1, -1}};
    if (pthread_create(&worker->thread, NULL, worker_run, worker) == 0)
        return worker;
    free(worker);
    return NULL;
}

void worker_lease(struct worker *worker, const struct lease *lease, const struct socket_name *sender) {
    const enum lease_kind kind = lease->kind;
    pthread_mutex_lock(&worker->lock);
    worker->kernels.all_ns += lease->kernels.all_ns;
    worker->kernels.short_ns += lease->kernels.short_ns;
    const uint64_t now_ns = clock_monotonic_ns();
    const bool is_waiting = sender->size > sizeof(sa_family_t) && worker->waiting_count < MAX_WAITING;
    if (is_waiting)
        worker->waiting[worker->waiting_count++] = *sender;
    if (is_waiting || now_ns >= (kind == LEASE_SAMPLE ? worker->sample_until_ns : worker->standby_until_ns))
        pthread_cond_signal(&worker->changed);
    worker->standby_until_ns = now_ns + LEASE_STANDBY_NS;
    if (kind >= LEASE_SAMPLE)
        worker->sample_until_ns = now_ns + LEASE_SAMPLING_NS;
    if (kind == LEASE_SEEK_LULL)
        worker->seek_until_ns = now_ns + LEASE_SAMPLING_NS;
    pthread_mutex_unlock(&worker->lock);
}

void workers_stop(struct worker *const *workers, int count) {
    for (int i = 0; i < count; i++) {
        if (!workers[i])
            continue;
        pthread_mutex_lock(&workers[i]->lock);
        workers[i]->is_stopping = true;
        pthread_cond_signal(&workers[i]->changed);
        pthread_mutex_unlock(&workers[i]->lock);
    }
    for (int i = 0; i < count; i++) {
        if (workers[i])
            pthread_join(workers[i]->thread, NULL);
        free(workers[i]);
    }
}
