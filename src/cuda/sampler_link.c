#include "cuda/sampler_link.h"

#include "cuda/activity.h"
#include "cuda/calls.h"
#include "cuda/vendor/lease.h"
#include "guest/capture.h"
#include "guest/guest.h"
#include "guest/options.h"
#include "journal/loss.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>

enum {
    START_PATIENCE_MS = 3000
};
/* Sampling keeps a core busy, so it pauses when the program has launched nothing for this long. */
#define IDLE_NS (2 * NS_PER_S)
#define RENEWAL_NS (100 * NS_PER_MS)
#define LULL_POLL_NS (2 * NS_PER_MS)

static struct {
    _Atomic(const char *) address;
    struct device_uuid uuids[MAX_DEVICES];
    _Atomic uint64_t claimed_devices, devices;
    _Atomic uint64_t active_ns;
    _Atomic bool is_paused;
    uint32_t call_count;
    uint64_t renewed_ns;
    struct kernel_times kernels[MAX_DEVICES];
} sampler;

/* With `answer`, it waits for one, and leaves it as it was if none comes. */
static bool send_lease(struct lease lease, uint8_t *answer) {
    const bool waits = answer;
    memcpy(lease.cupti_path, nv.cupti_path, sizeof lease.cupti_path);
    const struct socket_name name = socket_name(sampler.address ?: "");
    const struct timeval patience = {.tv_sec = START_PATIENCE_MS / 1000};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* Binding to no name has the kernel choose one. */
    if (waits && (bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) != 0 ||
                  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0))
        return false;
    if (sendto(fd, &lease, sizeof lease, MSG_NOSIGNAL | (waits ? 0 : MSG_DONTWAIT),
               (const struct sockaddr *)&name.address, name.size) < 0)
        return errno == EAGAIN;
    if (waits && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, START_PATIENCE_MS) == 1)
        recv(fd, answer, sizeof *answer, MSG_DONTWAIT);
    return true;
}

void sampler_link_start(void) {
    sampler.address = guest_options()->sampler_socket;
    if (sampler.address && !send_lease((struct lease){.kind = LEASE_WARM_UP}, NULL)) {
        journal_notice(guest_journal(),
                       "Counters were not sampled: this process cannot reach the sampler, as happens on "
                       "another host or in a container. Put `kerntap record` in there too.");
        sampler.address = NULL;
    }
}

void sampler_link_stop(void) {
    sampler.devices = sampler.claimed_devices = 0;
    sampler.address = NULL;
}

void sampler_link_add_device(CUdevice device, bool waits) {
    const uint64_t bit = UINT64_C(1) << device;
    if (!sampler.address || !(guest_options()->devices & bit) || atomic_fetch_or(&sampler.claimed_devices, bit) & bit)
        return;
    sampler.uuids[device] = device_uuid(device);
    const enum lease_kind kind = capture_is_open() ? LEASE_SAMPLE : LEASE_STANDBY;
    if (!send_lease((struct lease){.kind = kind, .uuid = sampler.uuids[device]}, waits ? &(uint8_t){0} : NULL))
        journal_loss(guest_journal(), LOSS_COUNTER_SAMPLES, 0, "the sampler could not be reached");
    sampler.active_ns = clock_monotonic_ns();
    sampler.devices |= bit;
}

static bool is_lull_awaited(unsigned device) {
    uint8_t lull = LULL_UNKNOWN;
    send_lease((struct lease){.kind = LEASE_SEEK_LULL, .uuid = sampler.uuids[device]}, &lull);
    return lull == LULL_AWAITED;
}

bool sampler_link_await_lull(struct problem *problem) {
    for (unsigned device = 0; device < MAX_DEVICES; device++) {
        /* The first answer may be slow, since the sampler has to set up. */
        if (!(sampler.devices >> device & 1) || !is_lull_awaited(device))
            continue;
        for (const uint64_t start_ns = clock_monotonic_ns(); is_lull_awaited(device) && !guest_is_ending();) {
            if (clock_monotonic_ns() > start_ns + LULL_PATIENCE_NS)
                return PROBLEM(problem, LULL_MISSING, device) ||
                       ADVISE(problem, PROBLEM_MAY_PASS, "If it will end without them, add --start-anyway");
            nanosleep(&(struct timespec){.tv_nsec = LULL_POLL_NS}, NULL);
        }
    }
    return true;
}

__attribute__((hot)) void sampler_link_on_launch(void) {
    if (atomic_load_explicit(&sampler.is_paused, memory_order_relaxed) && atomic_exchange(&sampler.is_paused, false))
        guest_wake();
}

void sampler_link_on_kernel(uint64_t device, uint64_t duration_ns) {
    if (device >= MAX_DEVICES)
        return;
    sampler.kernels[device].all_ns += duration_ns;
    sampler.kernels[device].short_ns += duration_ns < SHORT_KERNEL_NS ? duration_ns : 0;
}

void sampler_link_renew(void) {
    static enum lease_kind last_kind;
    const uint64_t now_ns = clock_monotonic_ns(), devices = sampler.devices;
    const uint32_t call_count = calls_count();
    if (call_count != sampler.call_count || activity_is_busy())
        sampler.active_ns = now_ns;
    sampler.call_count = call_count;
    const bool is_wanted = capture_is_open() && now_ns < sampler.active_ns + IDLE_NS;
    const enum lease_kind kind = is_wanted ? LEASE_SAMPLE : LEASE_STANDBY;
    sampler.is_paused = devices && !is_wanted;
    if (kind == last_kind && now_ns < sampler.renewed_ns + RENEWAL_NS)
        return;
    last_kind = kind;
    sampler.renewed_ns = now_ns;
    for (int device = 0; device < MAX_DEVICES; device++) {
        if (devices >> device & 1)
            send_lease((struct lease){.kind = kind, .uuid = sampler.uuids[device], .kernels = sampler.kernels[device]},
                       NULL);
        sampler.kernels[device] = (struct kernel_times){0};
    }
}
