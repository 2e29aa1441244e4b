#include "cuda/sampler/meter.h"

#include "base/socket_name.h"
#include "cuda/sampler/management.h"
#include "cuda/sampler/precedence.h"
#include "cuda/sampler/session.h"
#include "cuda/vendor/plan.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* The counters count all the time, so long samples miss nothing, and they cost little to decode. */
#define INTERVAL_NS (4 * NS_PER_MS)
#define GIVE_WAY_NS (3 * NS_PER_S) /* for the recording to take the name that we have let go */
#define RETRY_NS (5 * NS_PER_S)

enum {
    TICK_MS = 100,
    STOP_PATIENCE_MS = 5000,
    /* Sampling then starts afresh, before it has run for more samples than any burst of a recording does. */
    MAX_RUN_SAMPLES = 25000
};

enum sum {
    SUM_ACTIVE,
    SUM_ELAPSED,
    SUM_DRAM_READ,
    SUM_DRAM_WRITE,
    SUM_TENSOR,
    SUM_PCIE_READ,
    SUM_PCIE_WRITE,
    SUM_COUNT
};

static const char *const sum_names[SUM_COUNT] = {"sm_active_cycles", "sm_elapsed_cycles",    "dram_read_bytes",
                                                 "dram_write_bytes", "tensor_active_cycles", "pcie_read_bytes",
                                                 "pcie_write_bytes"};
/* A session adds the others by itself. */
#define METRICS "dram_read_bytes dram_write_bytes tensor_active_cycles"

struct gauge {
    CUdevice device;
    struct gpu_reading *reading;
    struct session *session;
    int claim_fd;
    uint64_t away_until_ns, run_samples, sampled_ns;
    uint64_t sought_since_ns; /* when the search for a lull began; 0 after one, and while nothing can be told */
    double sums[SUM_COUNT], tensor_peak_per_cycle, dram_peak_bytes_per_s;
};

struct station {
    struct journal *journal; /* a session needs one; it is parked, and so keeps no samples */
    uint64_t last_metric_id;
    int top_fd; /* holds TOP_NAME, or -1 */
    bool has_counters, seeks_lulls;
    struct meter_reading reading;
    struct gauge gauges[METER_MAX_GPUS];
};

static void add_sample(void *context, const struct plan *plan, const struct sample_row *sample, const double *peaks) {
    struct gauge *gauge = context;
    for (enum sum sum = 0; sum < SUM_COUNT; sum++) {
        size_t i = 0;
        while (i < plan->metric_count && strcmp(plan->metrics[i].name, sum_names[sum]) != 0)
            i++;
        gauge->sums[sum] += i < plan->metric_count ? sample->values.items[i] : NAN;
        if (sum == SUM_TENSOR && peaks && i < plan->metric_count && peaks[i] > 0)
            gauge->tensor_peak_per_cycle = peaks[i];
    }
    gauge->sampled_ns += sample->duration_ns;
    gauge->run_samples++;
}

static void let_go(struct gauge *gauge, enum meter_state state, uint64_t for_ns) {
    if (gauge->session)
        session_disable(gauge->session);
    cleanup_close(&gauge->claim_fd);
    gauge->claim_fd = -1;
    gauge->sought_since_ns = 0;
    gauge->reading->state = state;
    gauge->away_until_ns = clock_monotonic_ns() + for_ns;
}

static bool sample(struct station *station, struct gauge *gauge, struct problem *problem) {
    if (!gauge->session) {
        gauge->session = session_open(station->journal, gauge->device, METRICS, &station->last_metric_id, problem);
        if (!gauge->session)
            return false;
        session_listen(gauge->session, add_sample, gauge);
    }
    if (gauge->run_samples > MAX_RUN_SAMPLES)
        session_disable(gauge->session);
    if (!session_is_enabled(gauge->session)) {
        gauge->run_samples = 0;
        if (!session_enable(gauge->session, INTERVAL_NS, problem))
            return false;
    }
    session_seek_lull(gauge->session, station->seeks_lulls);
    const bool has_advanced = session_advance(gauge->session, true, problem);
    const bool is_awaited = session_lull(gauge->session) == LULL_AWAITED;
    gauge->sought_since_ns = is_awaited ? gauge->sought_since_ns ?: clock_monotonic_ns() : 0;
    return has_advanced;
}

static void hear_recordings(struct station *station) {
    for (struct device_uuid uuid = {""};
         station->top_fd >= 0 && recv(station->top_fd, uuid.text, sizeof uuid.text - 1, 0) >= 0;
         uuid = (struct device_uuid){""})
        for (struct gauge *gauge = station->gauges; gauge < station->gauges + station->reading.gpu_count; gauge++)
            if (gauge->claim_fd >= 0 && strcmp(gauge->reading->uuid, uuid.text) == 0)
                let_go(gauge, METER_GIVING_WAY, GIVE_WAY_NS);
}

static void tend(struct station *station, struct gauge *gauge, bool is_reserved) {
    if (clock_monotonic_ns() < gauge->away_until_ns)
        return;
    if (!is_reserved && station->top_fd >= 0 && gauge->claim_fd < 0)
        gauge->claim_fd = socket_name_listen(gauge->reading->uuid);
    if (is_reserved || gauge->claim_fd < 0)
        let_go(gauge, is_reserved || station->top_fd >= 0 ? METER_GIVING_WAY : METER_SECOND, 0);
    else if (sample(station, gauge, &gauge->reading->problem))
        gauge->reading->state = METER_SAMPLING;
    else
        let_go(gauge, METER_FAILED, RETRY_NS);
}

/* We take TOP_NAME before we look for a reservation, and a recording does the reverse, so one always sees the other.
 * Taking a GPU's counters is slow, so recordings are heard between one GPU and the next. */
static void tend_all(struct station *station) {
    if (!station->has_counters)
        return;
    if (station->top_fd < 0)
        station->top_fd = socket_name_listen(TOP_NAME);
    const bool is_reserved = precedence_is_reserved();
    bool holds_any = false;
    for (unsigned i = 0; i < station->reading.gpu_count; i++) {
        hear_recordings(station);
        tend(station, &station->gauges[i], is_reserved);
        holds_any |= station->gauges[i].claim_fd >= 0;
    }
    if (!holds_any) {
        cleanup_close(&station->top_fd);
        station->top_fd = -1;
    }
}

static bool lacks_lull(const struct gauge *gauge) {
    return gauge->sought_since_ns && clock_monotonic_ns() > gauge->sought_since_ns + LULL_PATIENCE_NS;
}

static bool is_any_lull_in_doubt(const struct station *station) {
    for (unsigned i = 0; i < station->reading.gpu_count; i++)
        if (station->gauges[i].sought_since_ns && !lacks_lull(&station->gauges[i]))
            return true;
    return false;
}

static void take_reading(struct gauge *gauge) {
    struct gpu_reading *reading = gauge->reading;
    const struct managed_gpu managed = management_read(reading->uuid);
    const double *sums = gauge->sums, seconds = gauge->sampled_ns ? (double)gauge->sampled_ns / NS_PER_S : NAN;
    const double cycles = gauge->sampled_ns ? sums[SUM_ELAPSED] : NAN;
    reading->index = managed.index >= 0 ? (unsigned)managed.index : (unsigned)gauge->device;
    reading->sampled_ns = gauge->sampled_ns;
    reading->sm_active_share = sums[SUM_ACTIVE] / cycles;
    reading->tensor_share = (sums[SUM_TENSOR] == 0 ? 0 : sums[SUM_TENSOR] / gauge->tensor_peak_per_cycle) / cycles;
    reading->dram_bytes_per_s = (sums[SUM_DRAM_READ] + sums[SUM_DRAM_WRITE]) / seconds;
    reading->dram_share = reading->dram_bytes_per_s / gauge->dram_peak_bytes_per_s;
    reading->pcie_read_bytes_per_s = sums[SUM_PCIE_READ] / seconds;
    reading->pcie_write_bytes_per_s = sums[SUM_PCIE_WRITE] / seconds;
    reading->clock_hz = cycles > 0 ? cycles / seconds : managed.clock_hz;
    reading->lacks_lull = lacks_lull(gauge);
    reading->busy_share = managed.busy_share;
    reading->memory_used_bytes = managed.memory_used_bytes;
    reading->memory_total_bytes = managed.memory_total_bytes;
    memset(gauge->sums, 0, sizeof gauge->sums);
    gauge->sampled_ns = 0;
}

/* Without counters, there is still what the driver says. CUPTI is chosen first, since that forks. */
static void find_gpus(struct station *station) {
    struct problem *problem = &station->reading.problem, lack = {0};
    int count = 0;
    if (!api_load_driver(problem))
        return;
    station->has_counters = api_load_best_cupti(NULL, &lack) && api_prepare_counters(&lack) &&
                            (journal_open_parked(&station->journal) == 0 || PROBLEM(&lack, "out of memory"));
    if (!TRY_DRIVER(problem, cuInit, 0) || !TRY_DRIVER(problem, cuDeviceGetCount, &count))
        return;
    problem_set(problem, "the driver lists none");
    management_start();
    for (CUdevice device = 0; device < count && device < METER_MAX_GPUS; device++) {
        struct gpu_reading *reading = &station->reading.gpus[station->reading.gpu_count++];
        *reading = (struct gpu_reading){.name = "NVIDIA GPU", .state = METER_FAILED, .problem = lack};
        nv.cuDeviceGetName(reading->name, sizeof reading->name, device);
        snprintf(reading->uuid, sizeof reading->uuid, "%s", device_uuid(device).text);
        station->gauges[device] = (struct gauge){device, reading, .claim_fd = -1, .tensor_peak_per_cycle = NAN,
                                                 .dram_peak_bytes_per_s = (double)device_dram_bytes_per_s(device)};
    }
}

static void answer(struct station *station, int fd) {
    for (unsigned i = 0; i < station->reading.gpu_count; i++)
        take_reading(&station->gauges[i]);
    const size_t size = offsetof(struct meter_reading, gpus) + station->reading.gpu_count * sizeof(struct gpu_reading);
    send(fd, &station->reading, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* The terminal's signals are for `top`, and a reader of its output must not wait for us. */
__attribute__((noreturn)) static void serve(int fd, bool seeks_lulls) {
    static struct station station = {.top_fd = -1};
    station.seeks_lulls = seeks_lulls;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "kerntap-meter");
    setpgid(0, 0);
    close(STDOUT_FILENO);
    open("/dev/null", O_WRONLY);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", false); /* as nvidia-smi has them */
    unsetenv("CUDA_INJECTION64_PATH");
    find_gpus(&station);
    for (tend_all(&station); is_any_lull_in_doubt(&station); tend_all(&station))
        poll(NULL, 0, TICK_MS);
    for (bool is_asked = true;;) {
        tend_all(&station);
        if (is_asked)
            answer(&station, fd);
        struct pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = station.top_fd, .events = POLLIN}};
        is_asked = poll(watched, COUNT_OF(watched), TICK_MS) > 0 && watched[0].revents;
        if (is_asked && recv(fd, &(char){0}, 1, 0) <= 0)
            break;
    }
    for (unsigned i = 0; i < station.reading.gpu_count; i++)
        session_close(&station.gauges[i].session);
    _exit(EXIT_SUCCESS);
}

bool meter_start(struct meter *meter, bool seeks_lulls, struct problem *problem) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return PROBLEM(problem, "cannot open a socket: %s", strerror(errno));
    AUTO_CLOSE const int its_end = ends[1];
    *meter = (struct meter){fork(), ends[0]};
    if (meter->pid > 0)
        return true;
    problem_set(problem, "cannot start the sampler: %s", strerror(errno));
    close(ends[0]);
    if (meter->pid == 0)
        serve(its_end, seeks_lulls);
    return false;
}

void meter_ask(const struct meter *meter) {
    send(meter->fd, "", 1, MSG_NOSIGNAL);
}

bool meter_read(const struct meter *meter, struct meter_reading *reading, struct problem *problem) {
    if (recv(meter->fd, reading, sizeof *reading, 0) < (ssize_t)offsetof(struct meter_reading, gpus))
        return PROBLEM(problem, "the sampler has died") ||
               ADVISE(problem, PROBLEM_OTHER, "`kerntap doctor` may say why");
    return reading->gpu_count || PROBLEM(problem, "top needs an NVIDIA GPU, but %s", reading->problem.text);
}

void meter_stop(const struct meter *meter) {
    shutdown(meter->fd, SHUT_WR);
    if (poll(&(struct pollfd){.fd = meter->fd}, 1, STOP_PATIENCE_MS) != 1) /* with no events, it waits for a hang-up */
        kill(meter->pid, SIGKILL);
    waitpid(meter->pid, NULL, 0);
    close(meter->fd);
}
