/* When tracing is on: always, or in the windows of --delay, --duration, --duty and --capture-range. Any thread may
 * call these functions. */
#pragma once

#include "base/problem.h"
#include "journal/writer.h"

/* Switches tracing on, now or when the first window opens. */
bool windows_start(struct journal *journal, struct problem *problem);
bool windows_are_used(void);
/* Whether launches are traced now. It takes no lock. */
bool windows_is_open(void);
/* The number of the window that is open or was last, or 0 in a run without windows. It takes no lock. */
uint32_t windows_latest(void);
/* Around each launch of a graph, on the launching thread. */
void windows_before_graph(void);
void windows_after_graph(void);
/* The program called cudaProfilerStart or cudaProfilerStop. */
void windows_on_profiler_call(bool is_start);
/* For the end: says why no window ever opened. */
void windows_finish(void);
