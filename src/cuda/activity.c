#include "cuda/activity.h"

#include "base/clock.h"
#include "cuda/launches.h"
#include "guest/guest.h"
#include "journal/loss.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum {
    BUFFER_BYTES = 512 << 10,
    MAX_BUFFERS = 2048,
    WARM_BUFFERS = 16, /* these keep their pages between uses */
    BUFFERS_FOR_A_WAKE = 4,
    /* When this many buffers wait behind a kernel that does not end, a flush is forced. That kernel loses its time, and
     * the others are saved. */
    BUFFERS_FOR_FORCE = 96,
    OVERDUE_FLUSHES = 2,
    STUCK_FLUSHES = 10,
    HUNG_FLUSHES = 300,
    MIN_RECORD_BYTES = 64,
    MAX_RECORD_BYTES = 512,
    CUPTI_VERSION_THAT_TAKES_NULL = 27
};
#define UNFINISHED_MARK (UINT32_C(1) << 31)
#define FLUSH_PERIOD_NS (150 * NS_PER_MS)
#define EXIT_PATIENCE_NS NS_PER_S

enum buffer_state {
    BUFFER_FREE,
    BUFFER_CLAIMED,
    BUFFER_LENT,
    BUFFER_RETURNED
};

struct record_buffer {
    _Atomic enum buffer_state state;
    _Atomic(uint8_t *) data; /* zeroed while free */
    uint64_t lent_ns;
    size_t valid_bytes;
    /* The guest's thread's own: */
    unsigned age;                    /* in flushes, not counting hurried ones */
    size_t read_bytes, steady_bytes; /* what has been collected, and what had finished at the last look */
    size_t marked_bytes;             /* how far it was filled at `marked_ns` */
    uint64_t marked_ns, settled_ns;  /* all that was in it at `settled_ns` has been collected; both are 0 at first */
};

static struct {
    struct record_buffer buffers[MAX_BUFFERS];
    _Atomic size_t used_count, returned_count;
    _Atomic bool was_switched_on;
    uint64_t flushed_ns;
    _Atomic uint64_t settled_ns;
    size_t lent_count;
    unsigned flushes_without_progress;
    bool is_hurried;
} activity;

static void lend_buffer(uint8_t **data, size_t *size, size_t *max_records) {
    KEEP_ERRNO;
    *data = NULL;
    *size = *max_records = 0;
    for (size_t i = 0; i < MAX_BUFFERS; i++) {
        struct record_buffer *buffer = &activity.buffers[i];
        if (buffer->state != BUFFER_FREE ||
            !atomic_compare_exchange_strong(&buffer->state, &(enum buffer_state){BUFFER_FREE}, BUFFER_CLAIMED))
            continue;
        void *memory =
            buffer->data ?: mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            buffer->state = BUFFER_FREE;
            break;
        }
        for (size_t used = activity.used_count; used <= i;)
            atomic_compare_exchange_weak(&activity.used_count, &used, i + 1);
        buffer->data = memory;
        *data = memory;
        *size = BUFFER_BYTES;
        buffer->lent_ns = clock_recording_ns();
        buffer->state = BUFFER_LENT;
        return;
    }
    /* An older CUPTI can crash when it is refused. What it writes here is counted as lost. */
    if (nv.cupti_version < CUPTI_VERSION_THAT_TAKES_NULL && (*data = calloc(1, BUFFER_BYTES)))
        *size = BUFFER_BYTES;
}

static _Atomic uint64_t discarded_count;

static void take_buffer_back(UNUSED CUcontext context, UNUSED uint32_t stream, uint8_t *data, UNUSED size_t size,
                             size_t valid_bytes) {
    KEEP_ERRNO;
    for (size_t i = 0; data && i < activity.used_count; i++) {
        if (activity.buffers[i].data != data)
            continue;
        activity.buffers[i].valid_bytes = valid_bytes;
        activity.buffers[i].state = BUFFER_RETURNED;
        if (++activity.returned_count % BUFFERS_FOR_A_WAKE == 0)
            guest_wake();
        return;
    }
    for (CUpti_Activity *record = NULL; data && nv.cuptiActivityGetNextRecord(data, valid_bytes, &record) == 0;)
        discarded_count++;
    free(data);
}

/* A release that is older than the attribute refuses it, and does not need it. */
static void set_flag(CUpti_ActivityAttribute attribute, uint8_t value) {
    nv.cuptiActivitySetAttribute(attribute, &(size_t){sizeof value}, &value);
}

bool activity_start(struct problem *problem) {
    set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, true);
    /* CUPTI 13 gives each thread its own buffers by default. A flush can then crash a thread that is launching. */
    set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, false);
    return TRY_CUPTI(problem, cuptiActivityRegisterCallbacks, lend_buffer, take_buffer_back);
}

bool activity_switch(bool is_on, struct problem *problem) {
    static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                               CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2};
    activity.was_switched_on |= is_on;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!(is_on ? TRY_CUPTI(problem, cuptiActivityEnable, kinds[i])
                    : TRY_CUPTI(problem, cuptiActivityDisable, kinds[i])))
            return false;
    return true;
}

void activity_ignore_drops(void) {
    nv.cuptiActivityGetNumDroppedRecords(NULL, 0, &(size_t){0});
}

static void read_records(struct record_buffer *buffer, size_t end) {
    uint8_t *start = buffer->data + buffer->read_bytes;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    for (CUpti_Activity *record = NULL;
         end > buffer->read_bytes &&
         (result = nv.cuptiActivityGetNextRecord(start, end - buffer->read_bytes, &record)) == CUPTI_SUCCESS;)
        launches_add(record);
    struct problem problem;
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED && !api_check_cupti(result, "cuptiActivityGetNextRecord", &problem))
        journal_loss(guest_journal(), LOSS_LAUNCHES, 0, problem.text);
    buffer->read_bytes = end;
    activity.flushes_without_progress = 0;
}

static void free_buffer(struct record_buffer *buffer, bool keeps_pages, size_t used_bytes) {
    if (keeps_pages || madvise(buffer->data, BUFFER_BYTES, MADV_DONTNEED) != 0)
        memset(buffer->data, 0, used_bytes);
    buffer->age = 0;
    buffer->read_bytes = buffer->steady_bytes = 0;
    buffer->marked_ns = buffer->settled_ns = 0;
    buffer->state = BUFFER_FREE;
}

static void read_returned(void) {
    for (size_t i = 0; i < activity.used_count; i++) {
        struct record_buffer *buffer = &activity.buffers[i];
        if (buffer->state != BUFFER_RETURNED)
            continue;
        read_records(buffer, buffer->valid_bytes);
        free_buffer(buffer, i < WARM_BUFFERS, buffer->valid_bytes);
    }
}

/* The size of a record of this kind, or 0 when the kind is not one of ours. Records grow from release to release, and
 * only CUPTI knows their size, but it will not step over unfinished ones. So we make up two finished records, at each
 * possible distance in turn, until its step from the first lands on the second. */
static size_t record_size(CUpti_ActivityKind kind) {
    static size_t sizes[CUPTI_ACTIVITY_KIND_MEMCPY2 + 1];
    if (!launches_take_kind(kind))
        return 0;
    for (size_t size = MIN_RECORD_BYTES; !sizes[kind] && size <= MAX_RECORD_BYTES; size += sizeof(uint64_t)) {
        uint64_t scratch[2 * MAX_RECORD_BYTES / sizeof(uint64_t)] = {0};
        CUpti_Activity *next = (void *)scratch, *second = (void *)((char *)scratch + size);
        memcpy(next, &kind, sizeof kind);
        memcpy(second, &kind, sizeof kind);
        if (nv.cuptiActivityGetNextRecord((uint8_t *)scratch, 2 * size, &next) == CUPTI_SUCCESS && next == second)
            sizes[kind] = size;
    }
    return sizes[kind];
}

/* While the GPU is never idle, a buffer always has an unfinished record, and CUPTI may keep it until it is full. */
static void mark_progress(struct record_buffer *buffer, size_t filled_bytes, uint64_t now_ns) {
    if (buffer->marked_ns && buffer->read_bytes < buffer->marked_bytes)
        return;
    buffer->settled_ns = buffer->marked_ns;
    buffer->marked_ns = now_ns;
    buffer->marked_bytes = filled_bytes;
}

/* CUPTI fills a record in when the kernel is launched, and marks its kind until it has added the times. No header says
 * so; should a release differ, the walk ends early and records wait for their buffer. A finished record is taken at the
 * second look, when no thread can still be writing it. */
static void look_inside(struct record_buffer *buffer, uint64_t now_ns) {
    if (buffer->steady_bytes > buffer->read_bytes)
        read_records(buffer, buffer->steady_bytes);
    size_t at = buffer->read_bytes;
    bool has_strange_record = false;
    for (size_t size; at < BUFFER_BYTES; at += size) {
        const CUpti_Activity *record = (const void *)(buffer->data + at);
        const uint32_t marked_kind =
            __atomic_load_n((const uint32_t *)(const void *)(buffer->data + at), __ATOMIC_ACQUIRE);
        const CUpti_ActivityKind kind = marked_kind & ~UNFINISHED_MARK;
        if (!(size = record_size(kind)) || at + size > BUFFER_BYTES) {
            has_strange_record = marked_kind;
            break;
        }
        if (marked_kind & UNFINISHED_MARK)
            launches_add_unfinished(record, kind);
        else if (buffer->steady_bytes == at)
            buffer->steady_bytes += size;
    }
    if (!has_strange_record)
        mark_progress(buffer, at, now_ns);
}

static int compare_ages(const void *left, const void *right) {
    const uint64_t a = (*(struct record_buffer *const *)left)->lent_ns,
                   b = (*(struct record_buffer *const *)right)->lent_ns;
    return (a > b) - (a < b);
}

static void look_at_lent(uint64_t flush_start_ns) {
    static struct record_buffer *overdue[MAX_BUFFERS];
    size_t overdue_count = 0;
    activity.lent_count = 0;
    uint64_t settled_ns = flush_start_ns;
    for (struct record_buffer *buffer = activity.buffers; buffer < activity.buffers + activity.used_count; buffer++) {
        const enum buffer_state state = buffer->state;
        if (state < BUFFER_LENT)
            continue;
        activity.lent_count++;
        const uint64_t own_ns = buffer->settled_ns ?: buffer->lent_ns;
        if (own_ns < settled_ns && buffer->age < HUNG_FLUSHES)
            settled_ns = own_ns;
        if ((buffer->age += !activity.is_hurried) >= OVERDUE_FLUSHES && state == BUFFER_LENT)
            overdue[overdue_count++] = buffer;
    }
    activity.settled_ns = settled_ns;
    qsort(overdue, overdue_count, sizeof *overdue, compare_ages);
    for (size_t i = 0; i < overdue_count; i++)
        look_inside(overdue[i], flush_start_ns);
    launches_report_unfinished();
}

static void flush(struct journal *journal, bool is_forced) {
    const uint64_t start_ns = clock_recording_ns();
    struct problem problem;
    static bool has_warned;
    if (!TRY_CUPTI(&problem, cuptiActivityFlushAll, is_forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0) && !has_warned) {
        journal_loss(journal, LOSS_LAUNCHES, 0, problem.text);
        has_warned = true;
    }
    activity.flushed_ns = clock_monotonic_ns();
    activity.flushes_without_progress++;
    read_returned();
    look_at_lent(start_ns);
    size_t dropped = 0;
    nv.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
    dropped += atomic_exchange(&discarded_count, 0);
    if (dropped)
        launches_count_dropped(dropped);
}

void activity_collect(struct journal *journal, bool last) {
    if (!activity.was_switched_on) {
        activity.settled_ns = clock_recording_ns();
    } else if (last) {
        /* A program may end without waiting for its last kernels. */
        const uint64_t deadline_ns = clock_monotonic_ns() + EXIT_PATIENCE_NS;
        for (flush(journal, false); activity.lent_count && activity.flushed_ns < deadline_ns; flush(journal, false))
            nanosleep(&(struct timespec){.tv_nsec = 5 * NS_PER_MS}, NULL);
        flush(journal, true);
    } else if (activity.is_hurried) {
        flush(journal, false);
    } else if (clock_monotonic_ns() - activity.flushed_ns >= FLUSH_PERIOD_NS) {
        flush(journal, activity.lent_count >= BUFFERS_FOR_FORCE && activity.flushes_without_progress >= STUCK_FLUSHES);
    } else {
        read_returned();
    }
    activity.is_hurried = false;
}

void activity_hurry(void) {
    activity.is_hurried = true;
}

bool activity_has_finished_all(void) {
    if (nv.cuptiActivityFlushAll(0) != CUPTI_SUCCESS)
        return false;
    for (size_t i = 0; i < activity.used_count; i++)
        if (activity.buffers[i].state == BUFFER_CLAIMED || activity.buffers[i].state == BUFFER_LENT)
            return false;
    return true;
}

void activity_forget(void) {
    for (size_t i = 0; i < activity.used_count; i++)
        if (activity.buffers[i].data)
            free_buffer(&activity.buffers[i], false, BUFFER_BYTES);
    activity.was_switched_on = false;
    activity.lent_count = 0;
    launches_report_unfinished();
}

bool activity_is_busy(void) {
    return activity.lent_count;
}

uint64_t activity_settled_ns(void) {
    return activity.settled_ns;
}
