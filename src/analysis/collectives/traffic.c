#include "analysis/collectives/traffic.h"

#include "analysis/model/launches.h"
#include "analysis/model/sorted.h"
#include "journal/loss.h"

#include <math.h>

static const struct {
    const char *name;
    enum flow flow;
} flows[] = {{"AllReduce", FLOW_ALL},       {"AllGather", FLOW_ALL},     {"ReduceScatter", FLOW_ALL},
             {"AlltoAll", FLOW_ALL},        {"Reduce", FLOW_TO_ROOT},    {"Gather", FLOW_TO_ROOT},
             {"Broadcast", FLOW_FROM_ROOT}, {"Scatter", FLOW_FROM_ROOT}, {"Send", FLOW_SEND},
             {"Recv", FLOW_RECEIVE}};

struct batch {
    struct nccl_call *calls;
    unsigned call_count;
    uint32_t replay_count;
    unsigned exchange;              /* one more than the index of its latest exchange, or 0 */
    uint64_t correlation, launcher; /* of that exchange: the launching call, and the thread that made it */
};

/* Something that is looked up by its owner and a time: a thread's batch, or a graph node's. */
struct dated {
    uint64_t owner, time_ns;
    struct batch *batch;
};

/* A time in which computing kernels ran without a gap, and for how long they had run before it. */
struct stretch {
    uint64_t start_ns, end_ns, before_ns;
};

/* One device's computing. Of the stretches, only those are kept that are the first to end after a time of interest. */
struct busy {
    GArray *stretches;
    struct stretch last;
    uint64_t previous_end_ns, exchanges_end_ns;
    unsigned next_mark;
};

struct reader {
    struct traffic *traffic;
    const GArray *marks;
    GArray *batches;                       /* struct batch, by number */
    GArray *by_thread, *by_time, *by_node; /* struct dated */
    const struct device *device;           /* of the last launch, with its `busy` */
    struct busy *busy;
    uint64_t fed_until_ns;
    unsigned next_pair; /* of marks: the first that ends after that */
};

bool kernel_is_nccl(const struct kernel *kernel) {
    return kernel->work != WORK_COMPUTE && strstr(kernel->name, "nccl") && strstr(kernel->name, "Kernel");
}

double call_bus_bytes(const struct nccl_call *call) {
    const double size = (double)call->size_bytes;
    const struct communicator *communicator = call->seat.communicator;
    const double ranks = communicator && communicator->rank_count ? (double)communicator->rank_count : NAN;
    if (flow_has_peer(call->flow))
        return call->peer == call->seat.rank && call->seat.rank_count == 1 ? 0 : size;
    if (g_str_equal(call->operation, "Broadcast") || g_str_equal(call->operation, "Reduce"))
        return ranks == 1 ? 0 : size;
    if (g_str_equal(call->operation, "AllReduce"))
        return 2 * size * (ranks - 1) / ranks;
    return call->flow ? size * (ranks - 1) : NAN;
}

static int compare_batches(const void *left, const void *right) {
    return COMPARE(((const struct nccl_call *)left)->batch, ((const struct nccl_call *)right)->batch);
}

static void append_call(GArray *calls, const struct catalog *catalog, const struct communicators *communicators,
                        const struct part *part, const struct collective_call_row *row) {
    struct nccl_call call = calls->len ? g_array_index(calls, struct nccl_call, calls->len - 1) : (struct nccl_call){0};
    if (g_strcmp0(row->operation, call.operation) != 0) {
        call.operation = g_string_chunk_insert_const(catalog->strings, row->operation);
        call.flow = FLOW_UNKNOWN;
        for (size_t i = 0; i < G_N_ELEMENTS(flows); i++)
            call.flow = g_str_equal(flows[i].name, call.operation) ? flows[i].flow : call.flow;
    }
    if (!call.seat.communicator || call.seat.communicator->id != row->communicator)
        call.seat = communicators_seat(communicators, part, row->communicator);
    call = (struct nccl_call){call.operation, call.flow,       call.seat,  row->peer,   row->time_ns,
                              row->sequence,  row->size_bytes, row->batch, row->thread, .window = row->window};
    g_array_append_val(calls, call);
}

/* Batches are numbered through all recordings of a process, so those before this one's first are from earlier ones. */
GArray *traffic_read_calls(const struct catalog *catalog, const struct communicators *communicators,
                           struct part *part) {
    GArray *calls = g_array_new(false, false, sizeof(struct nccl_call));
    uint64_t first_batch = UINT64_MAX;
    PART_FOREACH(part, collective_call, row) {
        append_call(calls, catalog, communicators, part, row);
        first_batch = MIN(first_batch, row->batch ?: UINT64_MAX);
    }
    PART_FOREACH(part, captured_call, row)
        if (row->batch < first_batch)
            append_call(calls, catalog, communicators, part,
                        &(struct collective_call_row){row->time_ns, row->thread, row->operation, row->communicator,
                                                      row->sequence, row->size_bytes, row->peer, row->batch,
                                                      row->window});
    g_array_sort(calls, compare_batches);
    return calls;
}

static int compare_dated(const void *left, const void *right) {
    const struct dated *a = left, *b = right;
    return COMPARE(a->owner, b->owner) ?: COMPARE(a->time_ns, b->time_ns);
}

static int compare_number(const void *number, const void *batch) {
    return COMPARE(*(const uint64_t *)number, ((const struct batch *)batch)->calls->batch);
}

static void index_batches(struct reader *reader) {
    GArray *batches = reader->batches;
    struct batch *last = NULL;
    ARRAY_FOREACH(reader->traffic->calls, struct nccl_call, call) {
        if (call->batch && (!last || last->calls->batch != call->batch)) {
            g_array_append_val(batches, (struct batch){.calls = call});
            last = &g_array_index(batches, struct batch, batches->len - 1);
        }
        if (last)
            last->call_count++;
    }
    ARRAY_FOREACH(batches, struct batch, batch) {
        g_array_append_val(reader->by_thread, ((struct dated){batch->calls->thread, batch->calls->time_ns, batch}));
        g_array_append_val(reader->by_time, ((struct dated){0, batch->calls->time_ns, batch}));
    }
    PART_FOREACH(reader->traffic->part, collective_node, row) {
        struct batch *batch =
            batches->len ? bsearch(&row->batch, batches->data, batches->len, sizeof *batch, compare_number) : NULL;
        g_array_append_val(reader->by_node, ((struct dated){row->graph_node, row->time_ns, batch}));
        for (unsigned i = 0; batch && i < batch->call_count && !batch->calls[i].is_captured; i++)
            batch->calls[i].is_captured = true;
    }
    g_array_sort(reader->by_thread, compare_dated);
    g_array_sort(reader->by_time, compare_dated);
    g_array_sort(reader->by_node, compare_dated);
}

/* The owner's last entry that is not later than the time, or NULL. */
static const struct dated *find_dated(const GArray *list, uint64_t owner, uint64_t time_ns) {
    const struct dated *items = (const void *)list->data, key = {owner, time_ns, NULL};
    unsigned low = 0;
    for (unsigned high = list->len; low < high;) {
        const unsigned middle = low + (high - low) / 2;
        if (compare_dated(&items[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && items[low - 1].owner == owner ? &items[low - 1] : NULL;
}

/* A non-blocking communicator launches each batch from a new thread of its own, which has made no call. */
static struct batch *find_batch(const struct reader *reader, const struct launch_row *row) {
    const struct dated *found =
        row->graph_node ? find_dated(reader->by_node, row->graph_node, row->call_ns)
                        : find_dated(reader->by_thread, row->thread, row->call_ns)
                              ?: find_dated(reader->by_time, 0, row->call_ns);
    struct batch *batch = found ? found->batch : NULL;
    return !batch || row->graph_node || (!batch->calls->is_captured && batch->calls->window == row->window) ? batch
                                                                                                            : NULL;
}

static void extend_exchange(struct exchange *exchange, const struct launch *launch) {
    exchange->end_ns = MAX(exchange->end_ns, launch->is_timed ? launch_end_ns(launch) : launch->row->start_ns);
    exchange->time_ns += launch->is_timed ? launch->row->duration_ns : 0;
    exchange->is_timed &= launch->is_timed;
    exchange->device = exchange->device == launch->device ? launch->device : NULL;
}

static void add_communication(struct reader *reader, const struct launch *launch) {
    const struct launch_row *row = launch->row;
    GArray *exchanges = reader->traffic->exchanges;
    struct batch *batch = kernel_is_nccl(launch->shape->kernel) ? find_batch(reader, row) : NULL;
    if (batch && batch->exchange && (!row->graph_node || batch->correlation == row->correlation)) {
        struct exchange *exchange = &g_array_index(exchanges, struct exchange, batch->exchange - 1);
        if (batch->launcher == row->thread) {
            extend_exchange(exchange, launch);
            return;
        }
        /* Two threads seem to have launched for this batch, and it is not known which really did. */
        exchange->call_count = 0;
        batch = NULL;
    }
    struct exchange exchange = {
        .kernel = launch->shape->kernel, .device = launch->device, .start_ns = row->start_ns, .is_timed = true};
    if (batch) {
        batch->replay_count += row->graph_node != 0;
        batch->exchange = exchanges->len + 1;
        batch->correlation = row->correlation;
        batch->launcher = row->thread;
        exchange.calls = batch->calls;
        exchange.call_count = batch->call_count;
        exchange.replay = row->graph_node && !reader->traffic->is_whole ? UNKNOWN_REPLAY : batch->replay_count;
    }
    extend_exchange(&exchange, launch);
    g_array_append_val(exchanges, exchange);
}

static void busy_free(void *pointer) {
    g_autofree struct busy *busy = pointer;
    g_array_unref(busy->stretches);
}

static struct busy *busy_of(struct reader *reader, const struct device *device) {
    if (device != reader->device && !(reader->busy = g_hash_table_lookup(reader->traffic->busy, device))) {
        reader->busy = g_new0(struct busy, 1);
        reader->busy->stretches = g_array_new(false, false, sizeof(struct stretch));
        g_hash_table_insert(reader->traffic->busy, (void *)device, reader->busy);
    }
    reader->device = device;
    return reader->busy;
}

static void add_computing(struct busy *busy, const GArray *marks, uint64_t start_ns, uint64_t end_ns) {
    const struct stretch last = busy->last;
    if (start_ns <= last.end_ns) {
        busy->last.end_ns = MAX(last.end_ns, end_ns);
        return;
    }
    bool is_of_interest = busy->exchanges_end_ns >= busy->previous_end_ns;
    for (; marks && busy->next_mark < marks->len && g_array_index(marks, uint64_t, busy->next_mark) < last.end_ns;
         busy->next_mark++)
        is_of_interest = true;
    if (is_of_interest)
        g_array_append_val(busy->stretches, last);
    busy->previous_end_ns = last.end_ns;
    busy->last = (struct stretch){start_ns, end_ns, last.before_ns + last.end_ns - last.start_ns};
}

/* Work that is launched but waits for its turn on the GPU is not the process's fault, so a gap ends with the call. */
static void add_unfed(struct reader *reader, const struct launch *launch) {
    const uint64_t from_ns = reader->fed_until_ns, to_ns = MIN(launch->row->call_ns, launch->row->start_ns);
    reader->fed_until_ns = MAX(from_ns, launch_end_ns(launch));
    for (; from_ns < to_ns && reader->next_pair < reader->marks->len / 2; reader->next_pair++) {
        const uint64_t *pair = &g_array_index(reader->marks, uint64_t, 2 * reader->next_pair);
        reader->traffic->unfed_ns[reader->next_pair] +=
            CLAMP(to_ns, pair[0], pair[1]) - CLAMP(from_ns, pair[0], pair[1]);
        if (pair[1] > to_ns)
            return;
    }
}

static void read_launches(struct reader *reader, const struct catalog *catalog) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, reader->traffic->part);
    OWNED(launches) launches = launches_open(catalog, parts, ALL_TIME);
    for (struct launch_batch batch = launches_next_batch(launches); batch.first < batch.end;
         batch = launches_next_batch(launches)) {
        for (const struct launch *launch = batch.first; launch < batch.end; launch++) {
            const struct kernel *kernel = launch->shape->kernel;
            if (reader->marks && launch->is_timed)
                add_unfed(reader, launch);
            if (kernel->kind != KIND_KERNEL)
                continue;
            struct busy *busy = busy_of(reader, launch->device);
            if (kernel->work != WORK_COMPUTE)
                add_communication(reader, launch);
            if (launch->is_timed && kernel->work != WORK_COMPUTE)
                busy->exchanges_end_ns = MAX(busy->exchanges_end_ns, launch_end_ns(launch));
            else if (launch->is_timed)
                add_computing(busy, reader->marks, launch->row->start_ns, launch_end_ns(launch));
        }
    }
}

static void mark_ended(struct traffic *traffic) {
    ARRAY_FOREACH(traffic->exchanges, const struct exchange, exchange) {
        struct nccl_call *calls = (struct nccl_call *)exchange->calls;
        for (unsigned i = 0; exchange->is_timed && i < exchange->call_count; i++) {
            calls[i].has_ended = true;
            calls[i].longest_ns = MAX(calls[i].longest_ns, exchange->time_ns);
        }
    }
}

struct traffic *traffic_read(const struct catalog *catalog, const struct communicators *communicators,
                             struct part *part, const GArray *marks) {
    struct traffic *traffic = g_new(struct traffic, 1);
    *traffic = (struct traffic){part,
                                traffic_read_calls(catalog, communicators, part),
                                g_array_new(false, false, sizeof(struct exchange)),
                                !part_row_count(part, &window_table),
                                g_new0(uint64_t, marks ? marks->len / 2 : 0),
                                g_hash_table_new_full(NULL, NULL, NULL, busy_free)};
    /* Where calls are missing, their kernels would be taken for those of the call before. */
    bool lacks_calls = false;
    PART_FOREACH(part, loss, row) {
        lacks_calls |= loss_kind_of(row) == LOSS_COLLECTIVES;
        traffic->is_whole &= !loss_is_of_launches(row) && loss_kind_of(row) != LOSS_LAUNCH_ORIGINS;
    }
    for (unsigned i = 0; i < part->chunks->len; i++) {
        const struct chunk_entry *entry = &g_array_index(part->chunks, struct chunk_entry, i);
        lacks_calls |= entry->is_damaged && entry->header.table == collective_call_table.id;
    }
    traffic->is_whole &= !lacks_calls && !part->damage->len;
    if (lacks_calls)
        g_array_set_size(traffic->calls, 0);
    g_autoptr(GArray) batches = g_array_new(false, false, sizeof(struct batch));
    g_autoptr(GArray) by_thread = g_array_new(false, false, sizeof(struct dated));
    g_autoptr(GArray) by_time = g_array_copy(by_thread), by_node = g_array_copy(by_thread);
    struct reader reader = {traffic, marks, batches, by_thread, by_time, by_node, .device = NULL};
    index_batches(&reader);
    read_launches(&reader, catalog);
    mark_ended(traffic);
    return traffic;
}

void traffic_free(struct traffic *traffic) {
    g_array_unref(traffic->calls);
    g_array_unref(traffic->exchanges);
    g_hash_table_unref(traffic->busy);
    g_free(traffic->unfed_ns);
    g_free(traffic);
}

static uint64_t computed_before_ns(const struct busy *busy, uint64_t time_ns) {
    const struct stretch *stretches = (const void *)busy->stretches->data;
    const unsigned count = sorted_count_until(busy->stretches, offsetof(struct stretch, end_ns), time_ns);
    const struct stretch *next = count < busy->stretches->len ? &stretches[count] : &busy->last;
    return next->before_ns + CLAMP(time_ns, next->start_ns, next->end_ns) - next->start_ns;
}

uint64_t traffic_computing_ns(const struct traffic *traffic, const struct device *device, uint64_t from_ns,
                              uint64_t to_ns) {
    const struct busy *busy = g_hash_table_lookup(traffic->busy, device);
    return busy && from_ns < to_ns
               ? MIN(computed_before_ns(busy, to_ns) - computed_before_ns(busy, from_ns), to_ns - from_ns)
               : 0;
}
