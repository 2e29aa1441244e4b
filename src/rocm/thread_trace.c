#include "rocm/thread_trace.h"

#include "base/clock.h"
#include "base/filter.h"
#include "guest/exit_handlers.h"
#include "guest/options.h"
#include "guest/origin/origin.h"
#include "journal/loss.h"
#include "rocm/code_objects.h"
#include "rocm/dispatches.h"
#include "rocm/trace_buffer.h"
#include "rocm/variables.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#define RUNTIME_KERNEL_PREFIX "__amd_rocclr_"
#define PATIENCE_NS NS_PER_S
/* Of one GPU's memory, for traces that have not ended. A single trace may be larger. */
#define MAX_HELD_BYTES (UINT64_C(1) << 30)

struct trace {
    struct trace *next;
    struct trace_buffer buffer;
    uint64_t stream, symbol;
    struct buffer code_objects;
    hsa_signal_t stopped, ended;
    bool is_overdue; /* a dispatch has waited for it in vain */
};

static struct {
    _Atomic uint64_t remaining;
    uint64_t skip, matched_count, seen_count, started_count;
    bool is_configured, wants_runtime_kernels, has_reported, has_passed_over, is_exiting;
    struct filter filter;
    struct trace_settings settings;
    struct trace *running; /* newest first */
} tracer;

static void refuse(struct journal *journal, const char *where, const char *problem) {
    guest_warn("no thread trace%s%s: %s. Kernels are still timed.", *where ? " on " : "", where, problem);
    journal_loss(journal, LOSS_THREAD_TRACES, 0, problem);
    tracer.has_reported = true;
}

/* Without `record`, AMD's variable is what asks for traces. */
static uint64_t wanted_count(void) {
    const char *text = getenv(TRACE_COUNT_VARIABLE);
    const bool has_variable = text && *text;
    if (guest_is_under_record() ? !guest_options()->wants_thread_trace : !has_variable)
        return 0;
    if (guest_options()->launch_count || !has_variable)
        return guest_options()->launch_count ?: 1;
    char *end;
    const long long count = strtoll(text, &end, 10);
    if (end != text && !end[strspn(end, " \t\r\n")] && count >= 0)
        return count;
    guest_warn(TRACE_COUNT_VARIABLE " is '%s', which is no count. One dispatch will be traced.", text);
    return 1;
}

static const char *read_options(void) {
    const struct guest_options *options = guest_options();
    tracer.skip = options->launch_skip;
    tracer.settings = (struct trace_settings){options->trace_unit, options->trace_engines, options->trace_simds,
                                              options->trace_buffer_bytes};
    static char problem[256];
    for (char *const *pattern = options->kernels; pattern && *pattern; pattern++) {
        tracer.wants_runtime_kernels |= strstr(*pattern, "rocclr") != NULL;
        if (!filter_add(&tracer.filter, *pattern, problem, sizeof problem))
            return problem;
    }
    return NULL;
}

void thread_trace_attach(struct journal *journal) {
    const char *problem = NULL;
    if (!tracer.is_configured)
        tracer.remaining = wanted_count();
    if (tracer.remaining && !tracer.is_configured)
        problem = read_options() ?: trace_buffer_load_library(journal);
    else if (tracer.remaining && tracer.started_count)
        problem = "aqlprofile cannot follow a runtime that was shut down and started again";
    tracer.is_configured = true;
    if (problem) {
        tracer.remaining = 0;
        refuse(journal, "", problem);
    }
}

void thread_trace_forget(enum forgetting why) {
    if (why == AFTER_FORK)
        memset(&tracer, 0, sizeof tracer);
}

void thread_trace_report(struct journal *journal) {
    if (tracer.has_reported || tracer.started_count || !tracer.seen_count)
        return;
    tracer.has_reported = true;
    guest_warn("no thread trace: of %" PRIu64 " dispatches, %" PRIu64 " matched -k, and -s skips %" PRIu64
               ". `kerntap report` lists the kernels.",
               tracer.seen_count, tracer.matched_count, tracer.skip);
    journal_loss(journal, LOSS_THREAD_TRACES, 0, "no dispatch was chosen");
}

static bool is_wanted(struct symbol *symbol) {
    if (symbol->verdict == TRACE_UNDECIDED) {
        const bool is_runtimes = strncmp(symbol->name, RUNTIME_KERNEL_PREFIX, strlen(RUNTIME_KERNEL_PREFIX)) == 0;
        symbol->verdict = (!is_runtimes || tracer.wants_runtime_kernels) && filter_matches(&tracer.filter, symbol->name)
                              ? TRACE_WANTED
                              : TRACE_UNWANTED;
    }
    return symbol->verdict == TRACE_WANTED;
}

static bool is_chosen(uint64_t descriptor) {
    COLLECTOR_LOCK(journal);
    if (!journal)
        return false;
    struct symbol *symbol = code_objects_find(descriptor);
    tracer.seen_count++;
    return symbol && is_wanted(symbol) && origin_is_included() && ++tracer.matched_count > tracer.skip;
}

/* A GPU has one trace unit. Traces on one queue follow each other; those on two would start and stop each other. */
static struct trace *find_obstacle(const struct device *device, uint64_t stream) {
    struct trace *oldest = NULL;
    uint64_t held_bytes = tracer.settings.buffer_bytes;
    for (struct trace *trace = tracer.running; trace; trace = trace->next) {
        if (trace->buffer.device != device)
            continue;
        if (trace->stream != stream)
            return trace;
        held_bytes += tracer.settings.buffer_bytes;
        oldest = trace;
    }
    return held_bytes > MAX_HELD_BYTES ? oldest : NULL;
}

static void trace_free(struct trace *trace) {
    signal_destroy(trace->stopped);
    signal_destroy(trace->ended);
    buffer_free(&trace->code_objects);
    free(trace);
}

/* Exit handlers run newest first, so aqlprofile's destructors run before the guest's handler. This one is registered at
 * the first trace, after aqlprofile was loaded, and so can still read the finished traces. */
static void finish_before_exit(void) {
    COLLECTOR_LOCK(journal);
    if (journal)
        dispatches_harvest(journal, HARVEST_ALL);
    tracer.remaining = 0;
    tracer.is_exiting = true;
    trace_buffer_close_library();
}

static struct trace *trace_create(struct journal *journal, struct device *device, uint64_t stream,
                                  uint64_t descriptor) {
    struct trace *trace = calloc(1, sizeof *trace);
    const char *problem = "out of memory";
    if (trace && (trace->stopped = signal_create()).handle && (trace->ended = signal_create()).handle)
        problem = trace_buffer_create(&trace->buffer, device, tracer.settings);
    if (!trace || problem) {
        device->cannot_trace = true;
        refuse(journal, device->architecture, problem);
        if (trace)
            trace_free(trace);
        return NULL;
    }
    const struct symbol *symbol = code_objects_find(descriptor);
    trace->symbol = symbol ? symbol->id : 0;
    trace->stream = stream;
    code_objects_list(device, &trace->code_objects);
    trace->next = tracer.running;
    tracer.remaining--;
    if (!tracer.started_count++)
        exit_handlers_add(finish_before_exit);
    return tracer.running = trace;
}

/* False when the caller should wait and try again, because another trace is in the way. The wait is on the CPU: making
 * the GPU wait could deadlock kernels that wait for each other. */
static bool try_begin(struct device *device, uint64_t stream, uint64_t descriptor, bool is_last_try,
                      struct trace **trace) {
    COLLECTOR_LOCK(journal);
    if (!journal || !tracer.remaining || device->cannot_trace)
        return true;
    if (find_obstacle(device, stream))
        dispatches_harvest(journal, HARVEST_OLDEST);
    struct trace *obstacle = find_obstacle(device, stream);
    if (!obstacle) {
        *trace = trace_create(journal, device, stream, descriptor);
        return true;
    }
    obstacle->is_overdue |= is_last_try;
    if (obstacle->is_overdue && !tracer.has_passed_over) {
        tracer.has_passed_over = true;
        guest_warn("some dispatches were not traced, because an earlier thread trace on their GPU had not ended after "
                   "a second. Later ones take their place.");
    }
    return obstacle->is_overdue;
}

struct trace *trace_begin(struct device *device, uint64_t stream, uint64_t descriptor) {
    if (!atomic_load_explicit(&tracer.remaining, memory_order_relaxed) || !is_chosen(descriptor))
        return NULL;
    struct trace *trace = NULL;
    const uint64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
    while (!try_begin(device, stream, descriptor, clock_monotonic_ns() > deadline_ns, &trace))
        nanosleep(&(struct timespec){.tv_nsec = 100 * NS_PER_US}, NULL);
    return trace;
}

/* aqlprofile leaves the header and the signal to us. */
static union packet command_packet(hsa_ext_amd_aql_pm4_packet_t commands, hsa_signal_t completion) {
    commands.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC | PACKET_WAITS;
    commands.completion_signal = completion;
    return (union packet){.commands = commands};
}

union packet *trace_write_start(const struct trace *trace, union packet *output) {
    *output++ = command_packet(trace->buffer.packets.start_packet, (hsa_signal_t){0});
    return output;
}

/* The barrier holds later packets back until the trace has stopped, and makes its bytes visible to the CPU. */
union packet *trace_write_stop(const struct trace *trace, union packet *output) {
    *output++ = command_packet(trace->buffer.packets.stop_packet, trace->stopped);
    *output = packet_barrier(trace->ended);
    output->barrier.dep_signal[0] = trace->stopped;
    output->barrier.header |= HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    return output + 1;
}

bool trace_has_ended(const struct trace *trace) {
    return signal_has_fired(trace->ended);
}

static void unlist(const struct trace *trace) {
    struct trace **place = &tracer.running;
    while (*place != trace)
        place = &(*place)->next;
    *place = trace->next;
}

void trace_finish(struct journal *journal, struct trace *trace, const struct launch_row *launch) {
    if (tracer.is_exiting) {
        trace_abandon(journal, trace, ENDED_TOO_SOON);
        return;
    }
    const struct uints ids = {(const uint64_t *)trace->code_objects.data, trace->code_objects.size / sizeof(uint64_t)};
    trace_buffer_store(journal, &trace->buffer,
                       (struct thread_trace_row){.start_ns = launch->start_ns,
                                                 .dispatch = launch->correlation,
                                                 .stream = launch->stream,
                                                 .thread = launch->thread,
                                                 .device = trace->buffer.device->id,
                                                 .symbol = trace->symbol,
                                                 .architecture = trace->buffer.device->architecture,
                                                 .code_objects = ids});
    unlist(trace);
    trace_buffer_destroy(&trace->buffer);
    trace_free(trace);
}

void trace_abandon(struct journal *journal, struct trace *trace, const char *cause) {
    journal_loss(journal, LOSS_THREAD_TRACES, 1, cause);
    unlist(trace);
    buffer_free(&trace->code_objects);
    free(trace);
}
