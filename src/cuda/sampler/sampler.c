#include "cuda/sampler/sampler.h"

#include "cuda/sampler/worker.h"
#include "journal/loss.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    STOP_PATIENCE_MS = 10000,
    FLUSH_PERIOD_MS = 200
};

struct service {
    struct worker_context context;
    bool trusts_paths; /* not those from a container, which must not choose what its host loads */
    bool has_started;
    int device_count; /* 0 when the vendor's libraries failed */
    struct device_uuid uuids[MAX_DEVICES];
    struct worker *workers[MAX_DEVICES];
    bool has_warned_of_stranger;
};

/* This is a process of its own, so it need not use the program's CUPTI when the machine has a better one. */
static bool load_libraries(struct service *service, const char *cupti_path, struct problem *problem) {
    int count = 0;
    if (!api_load_driver(problem) || !api_load_best_cupti(cupti_path, problem) || !api_prepare_counters(problem) ||
        !TRY_DRIVER(problem, cuInit, 0) || !TRY_DRIVER(problem, cuDeviceGetCount, &count))
        return false;
    service->device_count = count < MAX_DEVICES ? count : MAX_DEVICES;
    for (int device = 0; device < service->device_count; device++)
        service->uuids[device] = device_uuid(device);
    PARAMETERS(CUpti_Profiler_Initialize_Params, start);
    nv.cuptiProfilerInitialize(start); /* only to save time: a worker repeats it, and reports a failure */
    return true;
}

static void start_service(struct service *service, const char *cupti_path) {
    service->has_started = true;
    if (journal_open(service->context.options->folder, "sampler", &service->context.journal) != 0)
        _exit(EXIT_FAILURE);
    struct problem problem;
    if (!load_libraries(service, cupti_path, &problem)) {
        journal_notice(service->context.journal, "Counters were not sampled: %s.", problem.text);
        return;
    }
    JOURNAL_ADD(service->context.journal, setting, .name = "sampler_cupti_path", .value = nv.cupti_path);
    JOURNAL_ADD(service->context.journal, setting, .name = "sampler_cupti_release", .value = nv.cupti_release);
}

static struct worker *find_worker(struct service *service, const char *uuid) {
    for (int device = 0; device < service->device_count; device++) {
        if (strcmp(service->uuids[device].text, uuid) != 0)
            continue;
        if (!service->workers[device] && !(service->workers[device] = worker_start(&service->context, device)))
            journal_loss(service->context.journal, LOSS_COUNTER_SAMPLES, 0, "the sampler could not start a thread");
        return service->workers[device];
    }
    if (service->device_count && !service->has_warned_of_stranger)
        journal_notice(service->context.journal,
                       "Counters were not sampled on %s: the sampler cannot see that GPU, as "
                       "happens under MIG. Try --counters exact.",
                       uuid);
    service->has_warned_of_stranger = true;
    return NULL;
}

/* Any user can write to an abstract socket, and a lease names a library to load. */
static bool receive_lease(int fd, struct lease *lease, struct socket_name *sender) {
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_name = &sender->address,
                             .msg_namelen = sizeof sender->address,
                             .msg_iov = &(struct iovec){lease, sizeof *lease},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(fd, &message, MSG_DONTWAIT) != sizeof *lease || control.header.cmsg_type != SCM_CREDENTIALS)
        return false;
    struct ucred credentials;
    memcpy(&credentials, CMSG_DATA(&control.header), sizeof credentials);
    sender->size = message.msg_namelen;
    lease->uuid.text[sizeof lease->uuid.text - 1] = '\0';
    lease->cupti_path[credentials.uid == getuid() ? sizeof lease->cupti_path - 1 : 0] = '\0';
    return credentials.uid == getuid() || credentials.uid == 0 || getuid() == 0;
}

/* Gives a descriptor of the process's namespace of this kind, or -1 when that is ours too. */
static int open_other_namespace(pid_t pid, const char *kind) {
    char own_path[64], path[64];
    snprintf(own_path, sizeof own_path, "/proc/self/ns/%s", kind);
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, kind);
    struct stat own, other;
    const bool differs = stat(own_path, &own) == 0 && stat(path, &other) == 0 && own.st_ino != other.st_ino;
    return differs ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static void serve_lease(struct service *service) {
    struct lease lease;
    struct socket_name sender;
    if (!receive_lease(service->context.socket_fd, &lease, &sender))
        return;
    if (!service->has_started)
        start_service(service, *lease.cupti_path && service->trusts_paths ? lease.cupti_path : NULL);
    struct worker *worker = lease.kind == LEASE_WARM_UP ? NULL : find_worker(service, lease.uuid.text);
    if (worker)
        worker_lease(worker, &lease, &sender);
    else
        worker_answer(&service->context, &sender, LULL_UNKNOWN);
}

/* Ctrl-C is for the program, and a reader of its output must not wait for us. */
static void detach(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "kerntap-sampler");
    setpgid(0, 0);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    /* The program may choose its GPUs in its own way; they are matched by UUID. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("CUDA_INJECTION64_PATH");
}

__attribute__((noreturn)) static void serve(const struct sampler_options *options, int socket_fd, int stop_fd) {
    detach();
    struct service service = {.context = {options, .socket_fd = socket_fd, .lock = PTHREAD_MUTEX_INITIALIZER}};
    const int files_fd = open_other_namespace(options->neighbour, "mnt");
    service.trusts_paths = files_fd < 0;
    struct pollfd watched[] = {{.fd = stop_fd, .events = POLLIN}, {.fd = socket_fd, .events = POLLIN}};
    uint64_t next_flush_ns = 0;
    while (poll(watched, COUNT_OF(watched), service.has_started ? FLUSH_PERIOD_MS : -1) >= 0 || errno == EINTR) {
        if (watched[0].revents)
            break;
        if (watched[1].revents)
            serve_lease(&service);
        if (service.has_started && clock_monotonic_ns() >= next_flush_ns) {
            journal_flush(service.context.journal);
            next_flush_ns = clock_monotonic_ns() + FLUSH_PERIOD_MS * NS_PER_MS;
        }
    }
    workers_stop(service.workers, service.device_count);
    if (service.has_started)
        journal_end(service.context.journal, 0, 0);
    _exit(EXIT_SUCCESS);
}

/* A socket stays in the network in which it was made. The owner of a container without root gets into that network by
 * way of its user namespace, from which there is no way back. So a child goes, which shares our descriptors. */
static int listen_beside(pid_t neighbour, char address[SOCKET_TEXT_BYTES]) {
    AUTO_CLOSE const int network_fd = open_other_namespace(neighbour, "net");
    AUTO_CLOSE const int users_fd = open_other_namespace(neighbour, "user");
    const int fd = socket_name_listen_unique("sampler", address);
    const pid_t child = fd < 0 || network_fd < 0 ? -1 : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        const bool has_moved = setns(network_fd, CLONE_NEWNET) == 0 ||
                               (setns(users_fd, CLONE_NEWUSER) == 0 && setns(network_fd, CLONE_NEWNET) == 0);
        const int inner_fd = has_moved ? socket_name_listen(address) : -1;
        dup3(inner_fd, fd, O_CLOEXEC);
        cleanup_close(&inner_fd);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    return fd;
}

bool sampler_start(struct sampler *sampler, const struct sampler_options *options, struct problem *problem) {
    AUTO_CLOSE int socket_fd = listen_beside(options->neighbour, sampler->address);
    int ends[2];
    if (socket_fd < 0 || setsockopt(socket_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return PROBLEM(problem, "cannot open the sampler's socket: %s", strerror(errno));
    AUTO_CLOSE int its_end = ends[1];
    sampler->pid = fork();
    if (sampler->pid == 0) {
        close(ends[0]);
        serve(options, socket_fd, its_end);
    }
    sampler->stop_fd = ends[0];
    if (sampler->pid > 0)
        return true;
    problem_set(problem, "cannot start the sampler: %s", strerror(errno));
    close(ends[0]);
    return false;
}

bool sampler_stop(struct sampler *sampler, struct problem *problem) {
    AUTO_CLOSE int fd = sampler->stop_fd;
    shutdown(fd, SHUT_WR);
    const bool has_ended = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, STOP_PATIENCE_MS) == 1;
    if (!has_ended)
        kill(sampler->pid, SIGKILL);
    int status = 0;
    waitpid(sampler->pid, &status, 0);
    if (!has_ended)
        return PROBLEM(problem, "the sampler hung, and was killed");
    if (WIFSIGNALED(status))
        return PROBLEM(problem, "the sampler died of signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == EXIT_SUCCESS || PROBLEM(problem, "the sampler could not write to the recording");
}
