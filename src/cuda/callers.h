/* Keeps track of the threads that call the driver, to tell whether any but the present one may be inside CUPTI.
 *
 * A callback does not show that exactly. A thread runs CUPTI's code before the callback at the start of a call and
 * after the one at its end, and on a busy machine it may lose its processor there for a long time. Shutting CUPTI down
 * under such a thread crashes the program. So a thread counts as outside only if it is also asleep, or has long been
 * silent. And a thread that is outside may come in during the shutdown, which nothing can prevent. So it matters too
 * whether any other thread is in the habit of launching. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the start and the end of each call, on its thread. `now_ns` may be 0 while nobody waits to leave, which saves
 * reading the clock. The second returns true when the thread is now out of all calls. */
void callers_on_enter(bool gives_work, uint64_t now_ns);
bool callers_on_exit(uint64_t now_ns);

/* From now on calls come with their times, which are of CLOCK_MONOTONIC. */
void callers_begin_timing(uint64_t now_ns);
/* CUPTI has been shut down, so calls in progress will not report their ends. */
void callers_forget_calls(void);

/* Whether this thread launches only while another waits for it, as those of PyTorch's autograd do. */
bool callers_am_helper(void);
/* Whether this thread has for some seconds been the only one to give the GPU work, helpers apart.
 */
bool callers_am_only_launcher(uint64_t now_ns);
/* When another thread last began a call that may give the GPU work. */
uint64_t callers_last_other_work_ns(void);
/* Whether all other threads are outside, and have been for a moment. It reads /proc. */
bool callers_are_others_outside(void);
