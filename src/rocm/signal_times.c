#include "rocm/signal_times.h"

#include "rocm/dispatches.h"

#include <stdatomic.h>

enum {
    ENTRY_COUNT = 16381,      /* a prime */
    SIGNAL_STRIDE_BYTES = 128 /* ROCr allocates signals side by side, so neighbours get neighbouring entries */
};

static struct entry {
    _Atomic uint64_t expected_dispatch;
    uint64_t dispatch;
    hsa_signal_t signal;
    hsa_amd_profiling_dispatch_time_t time;
} entries[ENTRY_COUNT];

static struct entry *entry_of(hsa_signal_t signal) {
    return &entries[signal.handle / SIGNAL_STRIDE_BYTES % ENTRY_COUNT];
}

void signal_times_expect(hsa_signal_t signal, uint64_t dispatch) {
    if (signal.handle)
        atomic_store_explicit(&entry_of(signal)->expected_dispatch, dispatch, memory_order_relaxed);
}

void signal_times_keep(hsa_signal_t signal, uint64_t dispatch, hsa_amd_profiling_dispatch_time_t time) {
    struct entry *entry = entry_of(signal);
    if (!signal.handle || entry->expected_dispatch != dispatch)
        return;
    entry->dispatch = dispatch;
    entry->signal = signal;
    entry->time = time;
}

static hsa_status_t on_get_dispatch_time(hsa_agent_t agent, hsa_signal_t signal,
                                         hsa_amd_profiling_dispatch_time_t *time) {
    const hsa_status_t status = hsa.amd_profiling_get_dispatch_time(agent, signal, time);
    const struct entry *entry = entry_of(signal);
    if (status != HSA_STATUS_SUCCESS || !entry->expected_dispatch)
        return status;
    COLLECTOR_LOCK(journal);
    if (journal && entry->dispatch != entry->expected_dispatch)
        dispatches_harvest(journal, HARVEST_OLDEST);
    if (journal && entry->dispatch == entry->expected_dispatch && entry->signal.handle == signal.handle)
        *time = entry->time;
    return status;
}

void signal_times_attach(void) {
    RUNTIME_HOOK(amd_profiling_get_dispatch_time, on_get_dispatch_time);
}

void signal_times_forget(void) {
    for (size_t i = 0; i < ENTRY_COUNT; i++)
        if (entries[i].dispatch || entries[i].expected_dispatch) /* leaves untouched pages untouched */
            entries[i] = (struct entry){0};
}
