/* `--thread-trace`: chooses dispatches, and gives the packets that go around them.
 *
 * The interceptor calls trace_begin and trace_write_* without the collector's lock; all else needs it. A trace belongs
 * to its dispatch until trace_finish or trace_abandon. */
#pragma once

#include "rocm/devices.h"

enum {
    TRACE_PACKETS = 3 /* what trace_write_start and trace_write_stop write together */
};

struct trace;

void thread_trace_attach(struct journal *journal);
void thread_trace_forget(enum forgetting why);
/* At the end: says so when the options chose nothing. */
void thread_trace_report(struct journal *journal);

/* NULL unless this dispatch is to be traced. It may wait up to a second for earlier traces to end. */
struct trace *trace_begin(struct device *device, uint64_t stream, uint64_t descriptor);
/* Both return the end of what they wrote. */
union packet *trace_write_start(const struct trace *trace, union packet *output);
union packet *trace_write_stop(const struct trace *trace, union packet *output);
bool trace_has_ended(const struct trace *trace);
/* Stores and frees a trace that has ended. */
void trace_finish(struct journal *journal, struct trace *trace, const struct launch_row *launch);
/* Counts it as lost. Its buffer stays, because the GPU may still write there. It does not call the runtime. */
void trace_abandon(struct journal *journal, struct trace *trace, const char *cause);
