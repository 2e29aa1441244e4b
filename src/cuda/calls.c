#include "cuda/calls.h"

#include "base/cache_line.h"
#include "base/clock.h"
#include "guest/guest.h"
#include "journal/loss.h"

#include <stdatomic.h>
#include <string.h>

enum {
    CALL_SLOTS = 1 << 18,
    WAIT_SLOTS = 1 << 15,
    OWN_TALLIES = 64
};
#define SHORTEST_WAIT_NS (20 * NS_PER_US)

/* Both rings work alike. A writer takes the next position, clears its slot's stamp, fills the slot, and stamps it with
 * that position. A reader trusts a copy when the stamp is the same before and after it. Positions start at 1. */
struct slot {
    _Atomic uint32_t stamp;
    _Atomic uint32_t older; /* for calls: the position of the one before with the same bucket */
    _Atomic uint64_t words[4];
};

struct wait {
    uint64_t start_ns, duration_ns : 40, thread : 24;
    uint32_t range, stack;
    const char *function;
};

_Static_assert(sizeof(struct call) == sizeof((struct slot){0}.words), "a call fills a slot");
_Static_assert(sizeof(struct wait) == sizeof((struct slot){0}.words), "a wait fills a slot");

static struct rings {
    struct slot calls[CALL_SLOTS], waits[WAIT_SLOTS];
    _Atomic uint32_t buckets[CALL_SLOTS]; /* by correlation: the position of the newest call */
    _Atomic uint32_t last_call, last_wait;
    uint32_t last_wait_read;
} * rings;

bool calls_start(void) {
    rings = rings ?: calloc(1, sizeof *rings);
    return rings;
}

/* The first threads that launch have a tally each, and later ones share the last. An atomic addition would make a
 * launch wait until all its earlier writes had reached the cache. */
static struct tally { _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t kernel_count; } tallies[OWN_TALLIES + 1];

static _Thread_local struct {
    uint32_t id;
    struct tally *tally;
} self;

__attribute__((hot)) uint32_t calls_thread_id(void) {
    return self.id ?: (self.id = (uint32_t)gettid());
}

static struct tally *take_tally(void) {
    static _Atomic uint64_t taken_count;
    const uint64_t index = taken_count++;
    return &tallies[index < OWN_TALLIES ? index : OWN_TALLIES];
}

__attribute__((hot)) void calls_count_kernel(void) {
    struct tally *tally = self.tally ?: (self.tally = take_tally());
    if (tally == &tallies[OWN_TALLIES])
        tally->kernel_count++;
    else
        atomic_store_explicit(&tally->kernel_count,
                              atomic_load_explicit(&tally->kernel_count, memory_order_relaxed) + 1,
                              memory_order_relaxed);
}

uint64_t calls_kernel_count(void) {
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tallies); i++)
        count += tallies[i].kernel_count;
    return count;
}

static _Atomic uint32_t number_offset;

__attribute__((hot)) uint32_t calls_number(uint32_t cupti_number) {
    return cupti_number + atomic_load_explicit(&number_offset, memory_order_relaxed);
}

void calls_renumber(uint32_t last_cupti_number) {
    number_offset += last_cupti_number;
}

static inline void slot_write(struct slot *slot, uint32_t position, uint32_t older, const void *item) {
    uint64_t words[COUNT_OF(slot->words)];
    memcpy(words, item, sizeof words);
    atomic_store_explicit(&slot->stamp, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->older, older, memory_order_release);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        atomic_store_explicit(&slot->words[i], words[i], memory_order_release);
    atomic_store_explicit(&slot->stamp, position, memory_order_release);
}

static bool slot_read(const struct slot *slot, uint32_t position, uint32_t *older, void *item) {
    uint64_t words[COUNT_OF(slot->words)];
    if (slot->stamp != position)
        return false;
    *older = slot->older;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = slot->words[i];
    memcpy(item, words, sizeof words);
    return slot->stamp == position;
}

static uint32_t take_position(_Atomic uint32_t *last) {
    return atomic_fetch_add_explicit(last, 1, memory_order_relaxed) + 1;
}

__attribute__((hot)) void calls_add(const struct call *call) {
    const uint32_t position = take_position(&rings->last_call) ?: take_position(&rings->last_call);
    /* Two threads share a bucket only when their correlation numbers lie a whole ring apart. */
    _Atomic uint32_t *bucket = &rings->buckets[call->correlation % CALL_SLOTS];
    slot_write(&rings->calls[position % CALL_SLOTS], position, atomic_load_explicit(bucket, memory_order_relaxed),
               call);
    atomic_store_explicit(bucket, position, memory_order_release);
    __builtin_prefetch(&rings->calls[(position + 2) % CALL_SLOTS], true); /* the ring is larger than the caches */
}

bool calls_find(uint32_t correlation, struct call *call) {
    for (uint32_t position = rings->buckets[correlation % CALL_SLOTS], older;
         position && slot_read(&rings->calls[position % CALL_SLOTS], position, &older, call) && older != position;
         position = older)
        if (call->correlation == correlation)
            return true;
    return false;
}

uint32_t calls_count(void) {
    return rings->last_call;
}

/* The very oldest slots may be being overwritten by other threads, so this reads one that is a little newer. */
uint64_t calls_remembered_since_ns(void) {
    return rings->calls[(rings->last_call + CALL_SLOTS / 16) % CALL_SLOTS]
        .words[offsetof(struct call, time_ns) / sizeof(uint64_t)];
}

void calls_add_wait(const char *function, uint64_t start_ns) {
    const uint64_t end_ns = clock_recording_ns();
    if (end_ns - SHORTEST_WAIT_NS < start_ns)
        return;
    /* A wait of more than 18 minutes keeps its end, which is what an idle gap is matched with. */
    const uint64_t longest_ns = (UINT64_C(1) << 40) - 1;
    start_ns = end_ns - start_ns > longest_ns ? end_ns - longest_ns : start_ns;
    const struct origin origin = origin_capture();
    const struct wait wait = {start_ns, end_ns - start_ns, calls_thread_id(), origin.range, origin.stack, function};
    const uint32_t position = take_position(&rings->last_wait);
    slot_write(&rings->waits[position % WAIT_SLOTS], position, 0, &wait);
    if (position % (WAIT_SLOTS / 2) == 0)
        guest_wake();
}

void calls_collect_waits(struct journal *journal) {
    uint64_t lost = 0;
    for (uint32_t last = rings->last_wait, ignored; rings->last_wait_read != last; rings->last_wait_read++) {
        const uint32_t position = rings->last_wait_read + 1;
        struct wait wait;
        if (slot_read(&rings->waits[position % WAIT_SLOTS], position, &ignored, &wait) && wait.function)
            JOURNAL_ADD(journal, wait, wait.start_ns, wait.duration_ns, wait.thread, wait.function, wait.range,
                        wait.stack);
        else if (rings->last_wait - position < WAIT_SLOTS)
            break; /* it is being written */
        else
            lost++;
    }
    if (lost)
        journal_loss(journal, LOSS_WAITS, lost, "they came faster than they could be saved");
}
