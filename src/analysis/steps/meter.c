#include "analysis/steps/meter.h"

#include "analysis/model/keys.h"
#include "analysis/model/launches.h"
#include "base/clock.h"

enum {
    BRIDGE_LAUNCHES = 16384, /* reading on through this many is quicker than starting anew */
    DEEP_QUEUE = 512,        /* a launch may block when the driver's queue, of about twice this, is full */
    MAX_SYNC_PLACES = 256,
    SMALLEST_INPUT_BYTES = 256, /* less, in the middle of a step, is a constant */
    LONG_PAUSE_CALLS = 20       /* a pause of the CPU is long when it could have made this many launches */
};

/* From a call, or the end of the launch before, to the start of a launch on an idle GPU. */
#define LATENCY_NS (20 * NS_PER_US)
#define SLOW_LATENCY_NS (200 * NS_PER_US)
/* The most that each node adds to the call that launches a graph. While tracing on an H200 it added up to 4 µs. */
#define LONGEST_NODE_NS (10 * NS_PER_US)
#define SHORTEST_LONG_PAUSE_NS (100 * NS_PER_US)
#define LONGEST_SHORT_PAUSE_NS NS_PER_MS

/* This is a key, and has no padding. */
struct sync_key {
    const char *call;
    uint64_t range, stack;
    const struct kernel *after;
};

struct meter {
    const struct meter_job *job;
    struct step *step, *end; /* the one that holds `now_ns`, and the one after the last */
    const bool *wanted;      /* for `step` */
    struct step_reading reading;
    uint64_t launches_in_step;
    uint64_t long_pause_ns;

    /* The GPU. */
    uint64_t now_ns;                          /* all time before this has been given out */
    uint64_t ends_ns[PART_COMMUNICATION + 1]; /* of the latest work of each part */
    uint64_t busy_until_ns;
    uint64_t starts_ns[DEEP_QUEUE], launch_count; /* a ring */
    struct launch_row copy;                       /* the last one */
    uint64_t before_copy_ns;                      /* when the work before that had ended */
    bool follows_download;
    const struct kernel *last_kernel;
    uint64_t kernel_threads[2]; /* the last two that launched kernels */

    /* The CPU. */
    struct merge *waits;
    const struct wait_row *wait;   /* the next one */
    uint64_t call_ns, correlation; /* of the latest call */
    uint64_t free_ns;              /* the end of the latest call or wait */
    uint64_t copy_until_ns;        /* the end of the latest call that held the CPU for a copy */
    uint64_t elsewhere_ns;         /* since the latest call, it waited this long while this GPU was idle */
    uint64_t lead_ns;              /* how much further it would be, had it not waited */
    struct intern sync_keys;
    int sync;       /* the place of the latest synchronisation in job->syncs, or -1 */
    bool is_costly; /* that has caused a gap */
};

static bool is_counted(const struct meter *meter) {
    return meter->step < meter->end && *meter->wanted && meter->now_ns >= meter->step->start_ns;
}

static void enter_step(struct meter *meter) {
    struct step_reading *reading = &meter->reading;
    reading->step = meter->step;
    memset(reading->facts, 0, sizeof reading->facts);
    ARRAY_FOREACH(reading->used_kernels, const uint32_t, index)
        reading->kernels[*index] = (struct kernel_total){0};
    g_array_set_size(reading->used_kernels, 0);
    g_array_set_size(reading->gaps, 0);
    meter->launches_in_step = 0;
}

static void leave_step(struct meter *meter) {
    meter->step->has_parts |= *meter->wanted;
    if (*meter->wanted)
        meter->job->take(meter->job->context, &meter->reading);
    meter->step++;
    meter->wanted++;
}

/* Gives the time up to `to_ns` to a part, in whichever steps it lies. `thread` is the one that the GPU waits for. */
static void give(struct meter *meter, enum step_part part, uint64_t to_ns, uint64_t thread) {
    while (meter->step < meter->end) {
        struct step *step = meter->step;
        const uint64_t end_ns = step->start_ns + step->duration_ns;
        const struct time_range time = {MAX(meter->now_ns, step->start_ns), MIN(to_ns, end_ns)};
        if (meter->reading.step != step && to_ns >= step->start_ns)
            enter_step(meter);
        if (*meter->wanted && time.from_ns < time.to_ns) {
            step->parts_ns[part] += time.to_ns - time.from_ns;
            if (part == PART_INPUT || part == PART_CPU)
                g_array_append_val(meter->reading.gaps, ((struct cpu_gap){part, thread, time}));
        }
        if (to_ns < end_ns)
            break;
        leave_step(meter);
    }
    meter->now_ns = MAX(meter->now_ns, to_ns);
}

static void give_work(struct meter *meter, uint64_t to_ns) {
    static const enum step_part order[] = {PART_KERNELS, PART_COMMUNICATION, PART_COPIES};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++)
        if (meter->ends_ns[order[i]] > meter->now_ns)
            give(meter, order[i], MIN(meter->ends_ns[order[i]], to_ns), 0);
}

static void note_sync(struct meter *meter, const struct wait_row *wait, uint64_t blocked_ns) {
    meter->reading.facts[FACT_BLOCKED_NS] += blocked_ns;
    meter->lead_ns = MIN(meter->lead_ns + blocked_ns, meter->job->step_ns);
    meter->is_costly = false;
    meter->sync = -1;
    GArray *syncs = meter->job->syncs;
    if (!syncs)
        return;
    struct sync_key key = {wait->call ? g_string_chunk_insert_const(meter->job->strings, wait->call) : NULL,
                           wait->range, wait->stack, meter->last_kernel};
    if (meter->sync_keys.count >= MAX_SYNC_PLACES && !intern_find(&meter->sync_keys, &key, sizeof key))
        key = (struct sync_key){0};
    meter->sync = (int)index_of_key(&meter->sync_keys, &key, sizeof key, NULL);
    if ((unsigned)meter->sync == syncs->len)
        g_array_append_val(syncs, ((struct step_sync){key.call, key.range, key.stack, .after = key.after}));
    if (!is_counted(meter))
        return;
    struct step_sync *sync = &g_array_index(syncs, struct step_sync, meter->sync);
    sync->count++;
    sync->blocked_ns += (double)blocked_ns;
    sync->example_ns = wait->start_ns + wait->duration_ns / 2;
}

/* Gives how long the wait blocked the CPU for the GPU's earlier work. A call that was merely slow blocked nothing. */
static uint64_t take_wait(struct meter *meter, const struct wait_row *wait) {
    uint64_t *facts = meter->reading.facts, end_ns = wait->start_ns + wait->duration_ns;
    const struct launch_row *copy = &meter->copy;
    if (g_str_has_prefix(wait->call, "cuMemAlloc") || g_str_has_prefix(wait->call, "cuMemFree")) {
        const uint64_t busy_ns =
            time_range_overlap_ns((struct time_range){0, meter->busy_until_ns}, wait->start_ns, end_ns);
        const uint64_t blocked_ns = end_ns >= meter->busy_until_ns ? busy_ns : 0;
        facts[FACT_ALLOCATION_NS] += wait->duration_ns - blocked_ns;
        return blocked_ns;
    }
    if (g_str_has_prefix(wait->call, "cuMem")) {
        if (wait->start_ns != copy->call_ns || end_ns < copy->start_ns)
            return 0;
        /* The time before the copy began went to earlier work, if there was any, and else to staging. */
        const uint64_t blocked_ns =
            meter->before_copy_ns > wait->start_ns ? MIN(meter->before_copy_ns, end_ns) - wait->start_ns : 0;
        if (wait->duration_ns - blocked_ns > 4 * LATENCY_NS && copy->size_bytes >= SMALLEST_INPUT_BYTES) {
            facts[FACT_BLOCKING_COPY_NS] += wait->duration_ns - blocked_ns;
            facts[FACT_BLOCKING_COPY_BYTES] += copy->size_bytes;
            meter->copy_until_ns = end_ns;
        }
        meter->free_ns = MAX(meter->free_ns, end_ns);
        return blocked_ns;
    }
    if (wait->start_ns < meter->busy_until_ns) {
        meter->free_ns = MAX(meter->free_ns, end_ns);
        return wait->duration_ns;
    }
    /* This GPU was idle already, so the CPU waited for another, or for nothing. */
    meter->elsewhere_ns += wait->duration_ns;
    return 0;
}

/* Takes the waits before a launching call, as one synchronisation. Gives whether there was one. */
static bool take_waits(struct meter *meter, const struct launch_row *row) {
    if (!meter->waits) {
        meter->waits =
            merge_open(&meter->job->track->part, 1, &wait_table, (struct time_range){row->call_ns, UINT64_MAX});
        meter->wait = merge_next(meter->waits, NULL);
    }
    struct wait_row longest = {.start_ns = meter->call_ns};
    uint64_t blocked_ns = 0;
    for (; meter->wait && meter->wait->start_ns < row->call_ns; meter->wait = merge_next(meter->waits, NULL)) {
        const struct wait_row *wait = meter->wait;
        /* A thread that waits beside the launches, as a watchdog does, holds up nothing. */
        const bool holds_up = wait->thread == row->thread || wait->thread == meter->kernel_threads[0] ||
                              wait->thread == meter->kernel_threads[1] || wait->start_ns == meter->copy.call_ns;
        const uint64_t own_ns =
            holds_up && wait->start_ns + wait->duration_ns <= row->call_ns ? take_wait(meter, wait) : 0;
        blocked_ns += own_ns;
        if (own_ns && wait->duration_ns > longest.duration_ns) {
            longest = *wait;
            longest.call = g_string_chunk_insert_const(meter->job->strings, wait->call);
        }
    }
    const bool has_read = meter->follows_download && row->call_ns >= meter->busy_until_ns;
    if (has_read)
        meter->free_ns = MAX(meter->free_ns, meter->busy_until_ns);
    if (blocked_ns || has_read)
        note_sync(meter, &longest, blocked_ns);
    return blocked_ns || has_read;
}

static void give_to_sync(struct meter *meter, uint64_t to_ns) {
    if (to_ns <= meter->now_ns)
        return;
    if (meter->sync >= 0 && is_counted(meter))
        g_array_index(meter->job->syncs, struct step_sync, meter->sync).idle_ns += (double)(to_ns - meter->now_ns);
    meter->reading.facts[FACT_COSTLY_SYNCS] += !meter->is_costly;
    meter->is_costly = true;
    give(meter, PART_SYNCHRONISATION, to_ns, 0);
}

/* The call that launches a graph can take long, but it has surely returned once its thread waits for the GPU. Where no
 * such wait is seen, as in JAX, the graph's size limits it. A graph has at most as many nodes as a step has launches.
 */
static uint64_t graph_call_end_ns(const struct meter *meter, const struct launch_row *row) {
    const struct wait_row *wait = meter->wait;
    const bool is_awaited = wait && wait->thread == row->thread && wait->start_ns < row->start_ns + SLOW_LATENCY_NS;
    return is_awaited ? wait->start_ns : row->call_ns + LONGEST_NODE_NS * meter->job->step_launches;
}

/* The driver stages a pageable copy before it starts, and loads a kernel's code on its first launch. */
static void give_slow_start(struct meter *meter, const struct launch *launch) {
    const struct launch_row *row = launch->row;
    if (launch->shape->kernel->kind == KIND_COPY) {
        give(meter, PART_COPIES, row->start_ns, 0);
        return;
    }
    if (row->graph_node) {
        const uint64_t end_ns = graph_call_end_ns(meter, row);
        give(meter, PART_LAUNCHES, end_ns + SLOW_LATENCY_NS < row->start_ns ? end_ns : row->start_ns, 0);
    }
    give(meter, PART_HELD, row->start_ns, 0);
}

/* The gap up to a launch that was made during it. `pause_ns` is the CPU's own time since its last call or wait. */
static void give_late_gap(struct meter *meter, const struct launch *launch, uint64_t pause_ns, bool follows_sync) {
    const struct launch_row *row = launch->row;
    const bool is_upload = meter->job->track->traits[launch->shape->kernel->index] & TRAIT_UPLOAD;
    const bool is_input = is_upload && (row->size_bytes >= SMALLEST_INPUT_BYTES || !meter->launches_in_step);
    const uint64_t call_ns = MIN(row->call_ns ?: row->start_ns, row->start_ns);
    const bool starts_slowly = row->start_ns - call_ns > SLOW_LATENCY_NS;
    const uint64_t to_ns = starts_slowly ? call_ns : row->start_ns;
    if (meter->copy_until_ns > meter->now_ns)
        give(meter, PART_COPIES, MIN(meter->copy_until_ns, to_ns), 0);
    if (meter->elsewhere_ns > SLOW_LATENCY_NS)
        give(meter, PART_HELD, MIN(meter->now_ns + meter->elsewhere_ns, to_ns), 0);
    const uint64_t gap_ns = to_ns - MIN(to_ns, meter->now_ns), hidden_ns = MIN(gap_ns, meter->lead_ns);
    meter->lead_ns -= hidden_ns;
    if (pause_ns > (is_input ? MAX(SHORTEST_LONG_PAUSE_NS, meter->long_pause_ns / 4) : meter->long_pause_ns)) {
        give(meter, is_input ? PART_INPUT : PART_CPU, to_ns, row->thread);
    } else {
        give_to_sync(meter, follows_sync ? to_ns : meter->now_ns + hidden_ns);
        give(meter, PART_LAUNCHES, to_ns, 0);
    }
    if (starts_slowly)
        give_slow_start(meter, launch);
}

static void give_queued_gap(struct meter *meter, const struct launch *launch) {
    const uint64_t gap_ns = launch->row->start_ns - meter->now_ns;
    const bool is_staged = launch->shape->kernel->kind == KIND_COPY && meter->wait &&
                           meter->wait->start_ns == launch->row->call_ns &&
                           meter->wait->start_ns + meter->wait->duration_ns >= launch->row->start_ns;
    const enum step_part part = gap_ns <= LATENCY_NS        ? PART_LAUNCHES
                                : is_staged                 ? PART_COPIES
                                : gap_ns <= SLOW_LATENCY_NS ? PART_LAUNCHES
                                                            : PART_HELD;
    meter->reading.facts[FACT_QUEUED_NS] += part == PART_LAUNCHES ? gap_ns : 0;
    give(meter, part, launch->row->start_ns, 0);
}

static void note_launch(struct meter *meter, const struct launch *launch) {
    const struct launch_row *row = launch->row;
    const struct kernel *kernel = launch->shape->kernel;
    struct step_reading *reading = &meter->reading;
    if (!meter->launches_in_step++)
        reading->thread = row->thread;
    if (!reading->kernels[kernel->index].count++)
        g_array_append_val(reading->used_kernels, kernel->index);
    reading->kernels[kernel->index].time_ns += (double)row->duration_ns;
    reading->facts[FACT_CALLS] += !row->graph_node || row->correlation > meter->correlation;
    reading->facts[FACT_TIMED_CALLS] += row->call_ns > 0;
    reading->facts[FACT_GRAPH_LAUNCHES] += row->graph_node > 0;
    reading->facts[FACT_COPIED_BYTES] += kernel->kind == KIND_COPY ? row->size_bytes : 0;
    meter->correlation = MAX(meter->correlation, row->correlation);
    meter->call_ns = MAX(meter->call_ns, row->call_ns);
    meter->free_ns = MAX(meter->free_ns, row->call_ns);
    meter->starts_ns[meter->launch_count++ % DEEP_QUEUE] = row->start_ns;
    meter->elsewhere_ns = 0;
    meter->follows_download = meter->job->track->traits[kernel->index] & TRAIT_DOWNLOAD;
    if (kernel->kind == KIND_COPY) {
        meter->copy = *row;
        meter->before_copy_ns = meter->busy_until_ns;
    } else if (kernel->kind == KIND_KERNEL) {
        meter->last_kernel = kernel;
        if (row->thread != meter->kernel_threads[0]) {
            meter->kernel_threads[1] = meter->kernel_threads[0];
            meter->kernel_threads[0] = row->thread;
        }
    }
    const enum step_part part = kernel->kind != KIND_KERNEL    ? PART_COPIES
                                : kernel->work == WORK_COMPUTE ? PART_KERNELS
                                                               : PART_COMMUNICATION;
    meter->ends_ns[part] = MAX(meter->ends_ns[part], launch_end_ns(launch));
    meter->busy_until_ns = MAX(meter->busy_until_ns, launch_end_ns(launch));
}

static void take_launch(struct meter *meter, const struct launch *launch) {
    const struct launch_row *row = launch->row;
    give_work(meter, row->start_ns);
    const bool is_new_call = row->call_ns > meter->call_ns;
    const bool follows_sync = is_new_call && take_waits(meter, row);
    const uint64_t free_ns = meter->free_ns ?: meter->now_ns;
    const uint64_t pause_ns = !row->call_ns ? row->start_ns - MIN(row->start_ns, meter->now_ns)
                                            : row->call_ns - MIN(row->call_ns, free_ns + meter->elsewhere_ns);
    if (is_new_call && meter->starts_ns[meter->launch_count % DEEP_QUEUE] <= meter->call_ns &&
        (!(meter->job->track->traits[launch->shape->kernel->index] & TRAIT_DOWNLOAD) ||
         row->thread == meter->kernel_threads[0]))
        meter->reading.facts[FACT_CPU_LEAST_NS] += pause_ns;
    if (row->start_ns > meter->now_ns && row->call_ns && row->call_ns <= meter->now_ns)
        give_queued_gap(meter, launch);
    else if (row->start_ns > meter->now_ns)
        give_late_gap(meter, launch, pause_ns, follows_sync);
    give(meter, PART_LAUNCHES, row->start_ns, 0); /* only leaves the steps that end here */
    note_launch(meter, launch);
}

/* Measures the steps from `meter->step` up to `meter->end`. */
static void read_steps(struct meter *meter) {
    const struct track *track = meter->job->track;
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, track->part);
    meter->now_ns = meter->step->start_ns;
    OWNED(launches)
    launches = launches_open(track->catalog, parts, (struct time_range){meter->now_ns, track->range.to_ns});
    for (const struct launch *launch; meter->step < meter->end && (launch = launches_next(launches));)
        if (launch->is_timed && launch->device == track->device)
            take_launch(meter, launch);
    give_work(meter, UINT64_MAX);
    give(meter, PART_CPU, UINT64_MAX, 0);
    g_clear_pointer(&meter->waits, merge_free);
}

void meter_run(const struct meter_job *job, struct step *steps, const bool *wanted, size_t count) {
    g_autofree struct kernel_total *kernels = g_new0(struct kernel_total, job->track->catalog->kernels->len);
    g_autoptr(GArray) used_kernels = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(struct cpu_gap));
    CLEANUP(intern_free) struct intern sync_keys = {0};
    for (size_t i = 0; i < count; i++)
        if (wanted[i])
            memset(steps[i].parts_ns, 0, sizeof steps[i].parts_ns);
    for (size_t first = 0, end; first < count; first = end) {
        end = first + 1;
        if (!wanted[first])
            continue;
        for (uint64_t next = end, unwanted = 0; next < count && unwanted < BRIDGE_LAUNCHES; next++) {
            unwanted = wanted[next] ? 0 : unwanted + steps[next].launches;
            end = wanted[next] ? next + 1 : end;
        }
        /* The step before is read too, since it decides how far ahead the CPU is. */
        first -= first && steps[first - 1].launches < 4 * BRIDGE_LAUNCHES && !wanted[first - 1];
        struct meter meter = {job,
                              steps + first,
                              steps + end,
                              wanted + first,
                              .reading = {.kernels = kernels, .used_kernels = used_kernels, .gaps = gaps},
                              .long_pause_ns = job->call_spacing_ns
                                                   ? CLAMP(LONG_PAUSE_CALLS * job->call_spacing_ns,
                                                           SHORTEST_LONG_PAUSE_NS, LONGEST_SHORT_PAUSE_NS)
                                                   : LONGEST_SHORT_PAUSE_NS / 2,
                              .sync_keys = sync_keys,
                              .sync = -1};
        read_steps(&meter);
        sync_keys = meter.sync_keys;
    }
}
