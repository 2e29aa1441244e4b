/* Lets a program switch the parts of kerntap's launch path on one by one, between its steps. Two processes differ by
 * more than those parts cost, so they can be told apart only within one.
 *
 * $KERNTAP_CUPTI names this library. It stands before the real CUPTI, which it links to, and notes the collector's
 * subscription as it passes. */
#include <cupti.h>
#include <dlfcn.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* Each level adds to the one before. leaving.py has their names. */
enum level {
    LEVEL_RECORDS, /* no calls are reported, as under floor.c */
    LEVEL_EMPTY_CALLBACKS,
    LEVEL_CALLBACKS,
    LEVEL_CPU_TIMER
};

enum {
    MAX_CALLS = 2048,
    MAX_TIMERS = 16,
    TIMER_HZ = 397 /* as in `kerntap record` */
};

static struct {
    CUpti_SubscriberHandle subscriber;
    CUpti_CallbackFunc callback;
    CUpti_CallbackId calls[MAX_CALLS];
    int timers[MAX_TIMERS];
    size_t call_count, timer_count;
    atomic_int level;
} dimmer = {.level = LEVEL_CALLBACKS};

static void relay(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (dimmer.level >= LEVEL_CALLBACKS || domain != CUPTI_CB_DOMAIN_DRIVER_API)
        dimmer.callback(user, domain, id, data);
}

EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata) {
    dimmer.callback = callback;
    const CUptiResult result = REAL(cuptiSubscribe)(subscriber, relay, userdata);
    dimmer.subscriber = *subscriber;
    return result;
}

EXPORT CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                       CUpti_CallbackId cbid) {
    const CUptiResult result = REAL(cuptiEnableCallback)(enable, subscriber, domain, cbid);
    if (result == CUPTI_SUCCESS && domain == CUPTI_CB_DOMAIN_DRIVER_API && dimmer.call_count < MAX_CALLS)
        dimmer.calls[dimmer.call_count++] = cbid;
    return result;
}

/* The recorder's timers cannot be reached from here, so these stand in for them. */
EXPORT void dimmer_add_timer(pid_t thread) {
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof timer,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / TIMER_HZ,
                                    .disabled = 1,
                                    .exclude_kernel = 1};
    const int fd = (int)syscall(SYS_perf_event_open, &timer, thread, -1, -1, 0);
    if (fd < 0 || dimmer.timer_count == MAX_TIMERS)
        err(EXIT_FAILURE, "dimmer: cannot make a timer");
    dimmer.timers[dimmer.timer_count++] = fd;
}

EXPORT void dimmer_set(enum level level) {
    if (!dimmer.call_count || cuptiEnableDomain(0, dimmer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API) != CUPTI_SUCCESS)
        errx(EXIT_FAILURE, "dimmer: kerntap is not listening through this library");
    for (size_t i = 0; i < dimmer.call_count && level > LEVEL_RECORDS; i++)
        REAL(cuptiEnableCallback)(1, dimmer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, dimmer.calls[i]);
    for (size_t i = 0; i < dimmer.timer_count; i++)
        ioctl(dimmer.timers[i], level == LEVEL_CPU_TIMER ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    dimmer.level = level;
}
