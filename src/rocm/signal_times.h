/* Keeps a program's own timing right.
 *
 * HIP and OpenCL ask the runtime for the times on a dispatch's signal. We move that signal to a barrier, so we answer
 * with the kernel's times. Signals share a fixed table; one that is pushed out of it gives the barrier's. */
#pragma once

#include "rocm/collector.h"

void signal_times_attach(void);
void signal_times_forget(void);
/* For any thread, without the lock: the signal, which may be null, now belongs to this dispatch, or with 0 to none. */
void signal_times_expect(hsa_signal_t signal, uint64_t dispatch);
/* Needs the collector's lock. */
void signal_times_keep(hsa_signal_t signal, uint64_t dispatch, hsa_amd_profiling_dispatch_time_t time);
