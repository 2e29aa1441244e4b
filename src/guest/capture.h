/* The capture gate, which decides for every back end when launches are recorded.
 *
 * The gate is open while all of its conditions are met:
 *
 *   the clock   --delay, --duration and --duty (schedule.h), followed by a thread of the gate's own
 *   the range   --capture-range: an NVTX or ROCTx range is open, or the program has called the vendor's "start"
 *   the visit   on standby (standby.h): `record -p` has begun a visit, and not ended it
 *
 * A condition that no option asks for is always met, so without those options the gate opens once and stays open. Each
 * stretch of time in which it is open is a window. The gate writes the table `window`, tells origin/ which ranges are
 * worth storing, and calls the back end's hooks.
 *
 * Calls go one way: a back end asks the gate, and hears from it only through the hooks. Any thread may ask. */
#pragma once

#include "base/problem.h"
#include "journal/writer.h"

/* The hooks run one at a time, under the gate's lock, on whichever thread changed a condition. That may be a thread of
 * the program, inside a call of the vendor's library. Any hook may be NULL. */
struct capture_backend {
    const char *runtime;    /* for messages: "CUDA" */
    const char *start_call; /* for messages: the function behind capture_on_profiler_call */
    /* Before a window opens. When it returns, the vendor's library must be tracing. False shuts the gate for good,
     * unless the problem may pass and later windows are planned. */
    bool (*open)(struct problem *problem);
    /* Before a window closes, while capture_is_open is still true. */
    void (*closing)(void);
    /* After a window has closed. */
    void (*closed)(void);
};

/* Once for each journal, so again in a child of fork, and once for each visit. Opens the gate now, or arranges for
 * it to open. */
bool capture_start(struct journal *journal, const struct capture_backend *backend, struct problem *problem);
/* For a child of fork, whose gate is shut until capture_start. */
void capture_forget(void);
/* Shuts the gate at the end of a visit. */
void capture_end(void);
/* The program asked the vendor's library to start or stop profiling, as with cudaProfilerStart. */
void capture_on_profiler_call(bool is_start);
/* Shuts the gate for good, with a warning and a loss. It takes none of the gate's locks, and calls no hook. */
void capture_abandon(const struct problem *problem);
/* For the end of the process, unless capture_end has come: says why no window ever opened. */
void capture_finish(void);

/* These take no lock, so they suit the launch path. */

bool capture_is_open(void);
/* False when no option limits the recording. */
bool capture_has_windows(void);
/* Whether capture_on_profiler_call has any effect. */
bool capture_follows_profiler_calls(void);
/* Whether another window may follow the one that is open or was open last. */
bool capture_has_later_windows(void);
/* The number of the window that is open or was open last. It is 0 in a run without windows. */
uint32_t capture_window(void);
/* Gives the window that was open at this time of the recording, or 0. False when that is too long ago to tell. */
bool capture_find_window(uint64_t time_ns, uint32_t *window);
/* No window opens before this time of CLOCK_MONOTONIC. It is UINT64_MAX when none will, and 0 when the program
 * decides. */
uint64_t capture_shut_until_ns(void);
