#include "analysis/steps/tally.h"

#include "analysis/model/sorted.h"
#include "analysis/steps/excerpt.h"
#include "analysis/steps/stretches.h"
#include "base/clock.h"

enum {
    SMALLEST_BLOCK = 128,
    LARGEST_BLOCK = 8192,
    BLOCK_PICKS = 255,
    LEAST_UNSLOWED = 3,
    /* Past this, later steps are left out of a selection. They still count everywhere else. */
    MAX_RANGES = 1 << 20
};

/* A step is slow when it passes the median by all of these. */
#define SLOW_FRACTION 0.25
#define SLOW_DEVIATIONS 5
#define SLOW_NS (20 * NS_PER_US)
#define WARM_UP_FRACTION 0.1
/* The median distance from the median, times this, is the deviation of a normal distribution. */
#define DEVIATION_FACTOR 1.48

struct usual {
    double median, deviation;
};

struct baseline {
    struct usual time_ns, launches, opening_ns; /* the last is the idle time before the first launch */
};

static struct usual usual_of(GArray *values) {
    const uint64_t median = median_of(values);
    ARRAY_FOREACH(values, uint64_t, value)
        *value = *value > median ? *value - median : median - *value;
    return (struct usual){(double)median, DEVIATION_FACTOR * (double)median_of(values)};
}

static bool is_beyond(double excess, struct usual usual, double fraction) {
    return excess > MAX(fraction * usual.median, SLOW_DEVIATIONS * usual.deviation);
}

/* A step has paid for learning when following operators slowed a twentieth of it. */
static bool is_learning(const struct tally *tally, const struct cut *cut) {
    const struct time_range *slowed = (const struct time_range *)(void *)tally->slowed->data;
    const unsigned first = sorted_count_until(tally->slowed, offsetof(struct time_range, to_ns), cut->from_ns);
    uint64_t time_ns = 0;
    for (unsigned i = first; i < tally->slowed->len && slowed[i].from_ns < cut->to_ns; i++)
        time_ns += time_range_overlap_ns(slowed[i], cut->from_ns, cut->to_ns);
    return time_ns > (cut->to_ns - cut->from_ns) / 20;
}

static bool is_sure(const struct tally *tally, const struct cut *cut) {
    return cut->follows_step && !cut->is_at_edge && !cut->is_serialised && !is_learning(tally, cut);
}

static struct baseline baseline_of(const struct tally *tally, const struct cut *cuts, size_t count) {
    g_autoptr(GArray) times = numbers_new(), launches = numbers_new(), openings = numbers_new();
    for (int takes_all = 0; takes_all < 2 && !times->len; takes_all++) {
        for (size_t turn = 0; turn < MIN(count, BLOCK_PICKS); turn++) {
            const struct cut *cut = &cuts[count > BLOCK_PICKS ? spread_pick(turn, count) : turn];
            if (!takes_all && !is_sure(tally, cut))
                continue;
            numbers_add(times, cut->to_ns - cut->from_ns);
            numbers_add(launches, cut->launches);
            numbers_add(openings, cut->first_ns - cut->from_ns);
        }
    }
    return (struct baseline){usual_of(times), usual_of(launches), usual_of(openings)};
}

/* A checkpoint copies the weights and then writes them, while the GPU idles. That pause belongs to the step that did
 * the extra work, and not to the next, which would otherwise be slow too. */
static void settle_boundary(struct cut *cut, struct cut *next, const struct baseline *usual) {
    const double pause_ns = (double)(next->first_ns - next->from_ns) - usual->opening_ns.median;
    if (next->from_ns == cut->to_ns &&
        is_beyond((double)cut->launches - usual->launches.median, usual->launches, 0.02) && cut->follows_step &&
        is_beyond(pause_ns, usual->opening_ns, 1) && pause_ns > 0.05 * usual->time_ns.median)
        next->from_ns = cut->to_ns += (uint64_t)pause_ns;
}

static enum step_kind kind_of(const struct tally *tally, const struct cut *cut, const struct baseline *usual,
                              bool has_successor) {
    const double excess_ns = (double)(cut->to_ns - cut->from_ns) - usual->time_ns.median;
    const bool is_early = tally->kind_counts[STEP_WARM_UP] == tally->count;
    if (!tally->count && !cut->follows_step && has_successor)
        return STEP_WARM_UP;
    if (is_early && has_successor && excess_ns > SLOW_NS && is_beyond(excess_ns, usual->time_ns, WARM_UP_FRACTION))
        return STEP_WARM_UP;
    /* Learning adds no launches and does not double a step, so either of those is the program's own doing. */
    if (is_learning(tally, cut) && excess_ns < usual->time_ns.median &&
        !is_beyond((double)cut->launches - usual->launches.median, usual->launches, SLOW_FRACTION))
        return STEP_OTHER;
    if (excess_ns > SLOW_NS && is_beyond(excess_ns, usual->time_ns, SLOW_FRACTION))
        return cut->is_serialised ? STEP_OTHER : STEP_SLOW;
    if (!cut->follows_step && usual->opening_ns.median > 0.02 * usual->time_ns.median)
        return STEP_OTHER;
    /* A few small launches more, as for logging, leave a step steady. */
    const bool differs = is_beyond(ABS((double)cut->launches - usual->launches.median), usual->launches, SLOW_FRACTION);
    return differs && is_beyond(ABS(excess_ns), usual->time_ns, WARM_UP_FRACTION) ? STEP_OTHER : STEP_STEADY;
}

static void select_step(struct tally *tally, const struct cut *cut) {
    GArray *ranges = tally->ranges;
    struct time_range *last = ranges->len ? &g_array_index(ranges, struct time_range, ranges->len - 1) : NULL;
    if (last && last->to_ns == cut->from_ns)
        last->to_ns = cut->to_ns;
    else if (ranges->len < MAX_RANGES)
        g_array_append_val(ranges, ((struct time_range){cut->from_ns, cut->to_ns}));
    else
        return;
    tally->selected_count++;
}

static void count_step(struct tally *tally, const struct cut *cut, enum step_kind kind, const struct baseline *usual) {
    const uint64_t index = ++tally->count, duration_ns = cut->to_ns - cut->from_ns;
    tally->kind_counts[kind]++;
    tally->launches += cut->launches;
    tally->end_ns = cut->to_ns;
    tally->slow_excess_ns += kind == STEP_SLOW ? duration_ns - (uint64_t)usual->time_ns.median : 0;
    if (kind == STEP_STEADY) {
        tally->latest_ns[tally->steady.count % TREND_STEPS] = duration_ns;
        tally->steady_span = (struct time_range){tally->steady_span.from_ns ?: cut->from_ns, cut->to_ns};
        durations_add(&tally->steady, duration_ns);
    }
    if (tally->first ? index >= tally->first && index <= tally->last : kind == STEP_STEADY)
        select_step(tally, cut);
    struct step *step = &tally->step;
    step->index = index;
    step->start_ns = cut->from_ns;
    step->duration_ns = duration_ns;
    step->launches = cut->launches;
    step->kind = kind;
    step->is_serialised = cut->is_serialised;
    step->is_learning = kind == STEP_OTHER && is_learning(tally, cut);
    if (tally->list && index <= STEPS_MAX_LISTED)
        g_array_append_vals(tally->list, step, 1);
    if (tally->stretches)
        stretches_add(tally->stretches, step);
}

/* Where too few steps would remain, those that paid for learning count as steady. */
static void keep_some_steady(struct tally *tally) {
    size_t sure_count = 0;
    for (size_t i = 0; i < tally->waiting_count; i++)
        sure_count += is_sure(tally, &tally->waiting[i]);
    if (sure_count < LEAST_UNSLOWED && !tally->steady.count)
        g_array_set_size(tally->slowed, 0);
}

static void judge_block(struct tally *tally, size_t count) {
    struct cut *cuts = tally->waiting, *end = cuts + tally->waiting_count;
    if (tally->slowed->len && count == tally->waiting_count)
        keep_some_steady(tally);
    const struct baseline usual = baseline_of(tally, cuts, count);
    tally->usual_launches = (uint64_t)usual.launches.median;
    for (struct cut *cut = cuts; cut < cuts + count; cut++) {
        if (cut->is_at_edge && is_beyond(usual.launches.median - (double)cut->launches, usual.launches, 0.02))
            continue;
        if (cut + 1 < end)
            settle_boundary(cut, cut + 1, &usual);
        count_step(tally, cut, kind_of(tally, cut, &usual, cut + 1 < end), &usual);
    }
    tally->waiting_count -= count;
    memmove(cuts, cuts + count, tally->waiting_count * sizeof *cuts);
}

static void begin(struct tally *tally) {
    tally->waiting = g_new(struct cut, 2 * LARGEST_BLOCK);
    tally->ranges = g_array_new(false, false, sizeof(struct time_range));
    tally->slowed = g_array_new(false, false, sizeof(struct time_range));
    if (!tally->part)
        return;
    /* With --operators all, every step pays alike. */
    PART_FOREACH(tally->part, following, row)
        if (row->is_slowing && row->reason != FOLLOWING_ALL)
            g_array_append_val(tally->slowed, ((struct time_range){row->start_ns, row->start_ns + row->duration_ns}));
    g_array_sort(tally->slowed, compare_uint64s);
}

void tally_add(struct tally *tally, const struct cut *cut) {
    if (!tally->waiting)
        begin(tally);
    tally->waiting[tally->waiting_count++] = *cut;
    const size_t block = CLAMP(tally->count / 16, SMALLEST_BLOCK, LARGEST_BLOCK);
    if (tally->waiting_count >= 2 * block)
        judge_block(tally, block);
}

void tally_finish(struct tally *tally) {
    if (!tally->waiting)
        begin(tally);
    else if (tally->waiting_count)
        judge_block(tally, tally->waiting_count);
}

void tally_free(struct tally *tally) {
    g_clear_pointer(&tally->slowed, g_array_unref);
    g_clear_pointer(&tally->waiting, g_free);
    g_clear_pointer(&tally->ranges, g_array_unref);
    durations_free(&tally->steady);
}
