/* The way from launches to steps:
 *
 * 1. excerpt.h holds a bounded run of launches. repeats.h finds what repeats in it, levels.h chooses the step among
 *    those, and pattern.h learns where a step begins. marker.h may find a range to use instead.
 * 2. cutter.h streams all launches, and gives the steps to tally.h, which tells the steady ones from the rest.
 * 3. meter.h reads a bounded number of steps in full, for anatomy.c and causes.c. */
#include "analysis/steps/private.h"
#include "analysis/steps/stretches.h"
#include "recording/progress.h"

#include <inttypes.h>

enum {
    SHORT_EXCERPT = 1 << 17,
    LONG_EXCERPT = 1 << 21,
    MAX_LEADERS = 4, /* processes that are tried for the figures */
    MAX_RULES = 17   /* that are learned, when the processes of a job run different kernels */
};

/* Start-up is likelier to fill the first part of a run than anything else is to fill the last. */
#define EXCERPT_PLACE 0.7

static void rule_clear(void *pointer) {
    struct cut_rule *rule = pointer;
    g_clear_pointer(&rule->pattern, pattern_free);
    g_clear_pointer(&rule->marker, marker_free);
}

static struct track track_of(const struct steps_private *private, struct part *part) {
    struct track track = private->track;
    track.part = part;
    track.device = track_device(track.catalog, part);
    return track;
}

static bool has_trait(const struct track *track, enum trait trait) {
    ARRAY_FOREACH(track->catalog->parts[track->part->index].shapes, const struct binding, shape)
        if (track->traits[((struct shape *)shape->item)->kernel->index] & trait)
            return true;
    return false;
}

/* A longer excerpt may show what this one cannot: a very long step, or the optimizer that ends many micro-batches. */
static bool needs_longer(const struct excerpt *excerpt, struct cut_rule rule) {
    if (excerpt->is_whole || excerpt->count >= LONG_EXCERPT || rule.marker)
        return false;
    if (!rule.pattern)
        return true;
    const uint64_t iterations = excerpt->count / rule.pattern->length;
    return iterations < 8 || (!(rule.pattern->traits & TRAIT_UPDATE) && has_trait(excerpt->track, TRAIT_UPDATE));
}

static struct cut_rule learn_rule(const struct track *track, uint32_t limit, bool seeks_range,
                                  uint64_t *call_spacing_ns) {
    /* A run that is little longer than the excerpt is read whole, since its two ends show where a step begins. */
    OWNED(excerpt)
    excerpt = excerpt_read(track, limit == SHORT_EXCERPT && track_launch_count(track) <= 2 * limit ? 2 * limit : limit,
                           EXCERPT_PLACE);
    struct cut_rule rule = {.pattern = pattern_learn(excerpt)};
    rule.marker = seeks_range ? marker_find(excerpt, rule.pattern) : NULL;
    *call_spacing_ns = excerpt_call_spacing_ns(excerpt);
    if (limit == LONG_EXCERPT || !needs_longer(excerpt, rule))
        return rule;
    rule_clear(&rule);
    return learn_rule(track, LONG_EXCERPT, seeks_range, call_spacing_ns);
}

/* A line for a loop around the steps or inside them. One of about the step's length is the step. */
static void add_loop(struct steps *steps, struct step_loop loop, uint64_t marks, bool is_outer) {
    const double ratio = (double)loop.launches / (double)MAX(steps->private->usual_launches, 1);
    if (is_outer ? ratio < 1.5 || marks < 2 : ratio > 0.67 || ratio == 0)
        return;
    loop.count = marks;
    loop.per_step = is_outer ? 0 : MAX((marks + steps->count / 2) / steps->count, 1);
    g_array_append_val(steps->loops, loop);
}

static void list_loops(struct steps *steps, const struct pattern *pattern, const struct cut_counts *counts) {
    const struct levels *levels = pattern ? &pattern->levels : NULL;
    const bool is_detected = steps->source == STEPS_DETECTED;
    steps->loops = g_array_new(false, false, sizeof(struct step_loop));
    for (int is_outer = 1; is_outer >= 0; is_outer--) {
        if (!is_outer)
            g_array_append_val(steps->loops, ((struct step_loop){steps->count, 0, steps->median_ns,
                                                                 steps->private->usual_launches, true}));
        if (!levels)
            continue;
        for (unsigned i = 0; i < levels->outer_count; i++)
            add_loop(steps, levels->outer[i].loop, counts->marks[i], is_outer);
        const uint64_t count = is_detected ? steps->count : counts->marks[levels->outer_count];
        if (!is_detected)
            add_loop(steps, (struct step_loop){.median_ns = pattern->median_ns, .launches = pattern->length}, count,
                     is_outer);
        for (unsigned i = 0; i < levels->inner_count; i++)
            add_loop(steps, levels->inner[i].loop, count * levels->inner[i].loop.per_step, is_outer);
    }
}

/* Exact while all steps are listed. Past that it is within the width of the histogram's buckets. */
static uint64_t steady_median_ns(const struct steps *steps, const struct tally *tally) {
    g_autoptr(GArray) times = numbers_new();
    ARRAY_FOREACH(steps->list, const struct step, step)
        if (step->kind == STEP_STEADY && steps->count == steps->list->len)
            numbers_add(times, step->duration_ns);
    if (!times->len)
        return (uint64_t)durations_quantile_ns(&tally->steady, 0.5);
    const uint64_t low_ns = median_of(times);
    return low_ns + (g_array_index(times, uint64_t, times->len / 2) - low_ns) / 2;
}

static void take_totals(struct steps *steps, const struct tally *tally) {
    steps->list = g_array_ref(tally->list);
    steps->stretches = g_array_ref(tally->stretches);
    steps->count = tally->count;
    memcpy(steps->kind_counts, tally->kind_counts, sizeof steps->kind_counts);
    steps->steady_count = tally->steady.count;
    steps->median_ns = steady_median_ns(steps, tally);
    steps->min_ns = tally->steady.min_ns;
    steps->max_ns = tally->steady.max_ns;
    steps->mean_ns = durations_mean_ns(&tally->steady);
    steps->deviation_ns = steps->steady_count > 1 ? durations_deviation_ns(&tally->steady) : 0;
    steps->slow_excess_ns = tally->slow_excess_ns;
    steps->has_windows = part_row_count(steps->part, &window_table);
    const uint64_t end_ns = MIN(steps->part->last_ns, steps->private->track.range.to_ns);
    steps->wind_down_ns = end_ns - MIN(end_ns, tally->end_ns);
    steps->private->usual_launches = tally->usual_launches;
}

static void selection_init(struct step_selection *selection, const struct catalog *catalog) {
    const unsigned count = catalog->recording->parts->len;
    *selection = (struct step_selection){count, g_new0(GArray *, count), g_new0(uint64_t, count)};
}

static void selection_clear(struct step_selection *selection) {
    for (unsigned i = 0; i < selection->part_count; i++)
        g_clear_pointer(&selection->ranges[i], g_array_unref);
    g_free(selection->ranges);
    g_free(selection->step_counts);
}

static void selection_set(struct step_selection *selection, const struct part *part, GArray *ranges, uint64_t count) {
    selection->ranges[part->index] = g_array_ref(ranges);
    selection->step_counts[part->index] = count;
}

/* A process without steps of its own is given those of the leader. */
static void selection_fill(struct step_selection *selection, const struct steps *steps) {
    const unsigned leader = steps->part->index;
    POINTERS_FOREACH(steps->private->track.catalog->recording->parts, const struct part, part)
        if (!selection->ranges[part->index] && part_row_count(part, &launch_table))
            selection_set(selection, part, selection->ranges[leader], selection->step_counts[leader]);
}

/* Tries one process for the figures. `marker` is the user's, which it takes over on success; or NULL. */
static bool lead_with(struct steps *steps, struct part *part, struct marker **marker) {
    struct steps_private *private = steps->private;
    const struct track track = private->track = track_of(private, part);
    CLEANUP(rule_clear) struct cut_rule rule = learn_rule(&track, SHORT_EXCERPT, !*marker, &private->call_spacing_ns);
    if (*marker && rule.pattern &&
        rule.pattern->alphabet != BY_KERNEL) /* a marker knows launches only by their kernels */
        g_clear_pointer(&rule.pattern, pattern_free);
    if (!rule.pattern && !rule.marker && !*marker)
        return false;
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct step));
    g_autoptr(GArray) stretches = g_array_new(false, false, sizeof(struct step_stretch));
    CLEANUP(tally_free) struct tally tally = {.part = track.part, .list = list, .stretches = stretches};
    const struct cut_counts counts = cut_track(&track, (struct cut_rule){rule.pattern, *marker ?: rule.marker}, &tally);
    if (!tally.steady.count || (!*marker && tally.count < 3))
        return false;

    steps->source = *marker ? STEPS_FROM_MARKER : rule.marker ? STEPS_FROM_RANGE : STEPS_DETECTED;
    rule.marker = rule.marker ?: g_steal_pointer(marker);
    steps->marker = rule.marker ? rule.marker->name : NULL;
    steps->part = part;
    steps->device = track.device;
    take_totals(steps, &tally);
    list_loops(steps, rule.pattern, &counts);
    selection_init(&steps->steady, track.catalog);
    selection_set(&steps->steady, part, tally.ranges, tally.selected_count);
    g_array_append_val(private->rules, rule);
    rule = (struct cut_rule){0};
    private->rule_of_part[part->index] = 0;

    steps->trend = trend_find(steps, &tally);
    anatomy_measure_start_up(steps, counts.launches_before, counts.first_ns);
    return true;
}

static bool follow_by(struct steps *steps, const struct track *track, unsigned rule) {
    CLEANUP(tally_free) struct tally tally = {.part = track->part};
    const struct cut_counts counts =
        cut_track(track, g_array_index(steps->private->rules, struct cut_rule, rule), &tally);
    if (!tally.steady.count || tally.launches < counts.launches / 10)
        return false;
    selection_set(&steps->steady, track->part, tally.ranges, tally.selected_count);
    steps->private->rule_of_part[track->part->index] = (int)rule;
    return true;
}

/* Ranks mostly run the same kernels, and then need no study of their own. The stages of a pipeline do not. */
static void follow(struct steps *steps, struct part *part, unsigned *studies_left) {
    GArray *rules = steps->private->rules;
    const struct track track = track_of(steps->private, part);
    if (follow_by(steps, &track, 0) || steps->source == STEPS_FROM_MARKER ||
        (rules->len > 1 && follow_by(steps, &track, rules->len - 1)) || !*studies_left)
        return;
    --*studies_left;
    uint64_t call_spacing_ns;
    const struct cut_rule rule = learn_rule(&track, SHORT_EXCERPT, true, &call_spacing_ns);
    if (rule.pattern || rule.marker) {
        g_array_append_val(rules, rule);
        follow_by(steps, &track, rules->len - 1);
    }
}

struct contender {
    struct part *part;
    uint64_t launches, rank;
    bool is_major; /* it has about as many launches as any process */
};

static int compare_contenders(const void *left, const void *right) {
    const struct contender *a = left, *b = right;
    return COMPARE(b->is_major, a->is_major) ?: (a->is_major ? COMPARE(a->rank, b->rank) : 0)
           ?: COMPARE(b->launches, a->launches) ?: COMPARE(a->part->index, b->part->index);
}

/* The processes that launched anything, in the order in which they are tried for the figures. */
static GArray *list_contenders(const struct steps_private *private, uint64_t *total) {
    GArray *contenders = g_array_new(false, false, sizeof(struct contender));
    uint64_t most = 0;
    POINTERS_FOREACH(private->track.catalog->recording->parts, struct part, part) {
        const struct track track = track_of(private, part);
        const char *rank = part->process.rank;
        const struct contender contender = {part, track_launch_count(&track),
                                            .rank = *rank ? g_ascii_strtoull(rank, NULL, 10) : UINT64_MAX};
        if (contender.launches && track.device)
            g_array_append_val(contenders, contender);
        most = MAX(most, contender.launches);
        *total += contender.launches;
    }
    ARRAY_FOREACH(contenders, struct contender, contender)
        contender->is_major = contender->launches >= most / 4;
    g_array_sort(contenders, compare_contenders);
    return contenders;
}

static void measure(struct steps *steps, bool takes_all) {
    anatomy_measure(steps, takes_all);
    causes_find(steps, takes_all);
    steps->anatomy.bound = anatomy_bound(steps);
}

static struct steps *steps_new(const struct catalog *catalog, struct time_range range) {
    struct steps *steps = g_new0(struct steps, 1);
    struct steps_private *private = steps->private = g_new0(struct steps_private, 1);
    private->traits = traits_new(catalog);
    private->track = (struct track){catalog, private->traits, .range = range};
    private->rules = g_array_new(false, false, sizeof(struct cut_rule));
    g_array_set_clear_func(private->rules, rule_clear);
    int *rule_of_part = private->rule_of_part = g_new(int, catalog->recording->parts->len);
    for (unsigned i = 0; i < catalog->recording->parts->len; i++)
        rule_of_part[i] = -1;
    private->strings = g_string_chunk_new(1024);
    private->origins = origins_new(catalog->recording);
    private->doing = doing_new(catalog->recording, private->origins);
    return steps;
}

struct steps *steps_find(const struct catalog *catalog, struct time_range range, const char *marker_name,
                         GError **error) {
    OWNED(marker) marker = marker_name ? marker_named(catalog, marker_name, error) : NULL;
    if (marker_name && !marker)
        return NULL;
    struct steps *steps = steps_new(catalog, range);
    uint64_t launch_count = 0;
    g_autoptr(GArray) contenders = list_contenders(steps->private, &launch_count);
    PROGRESS("Finding steps", launch_count);
    const struct contender *list = (struct contender *)(void *)contenders->data;
    for (unsigned i = 0; i < contenders->len && (marker_name || (i < MAX_LEADERS && list[i].is_major)); i++)
        if (lead_with(steps, list[i].part, &marker))
            break;
    if (steps->source == STEPS_NONE) {
        steps->reason = !contenders->len                              ? "nothing was launched"
                        : marker_name                                 ? "the marker begins no whole step"
                        : part_row_count(list[0].part, &window_table) ? "no whole steps repeat inside the windows"
                                                                      : "no pattern of launches looks like a step";
        return steps;
    }
    unsigned studies_left = MAX_RULES - 1;
    ARRAY_FOREACH(contenders, const struct contender, contender)
        if (contender->part != steps->part)
            follow(steps, contender->part, &studies_left);
    selection_fill(&steps->steady, steps);
    measure(steps, false);
    return steps;
}

void steps_free(struct steps *steps) {
    struct steps_private *private = steps->private;
    g_clear_pointer(&steps->loops, g_array_unref);
    g_clear_pointer(&steps->list, g_array_unref);
    g_clear_pointer(&steps->stretches, g_array_unref);
    g_clear_pointer(&steps->anatomy.syncs, g_array_unref);
    g_clear_pointer(&steps->anatomy.gap_doing, doing_summary_free);
    g_clear_pointer(&steps->start_up.doing, doing_summary_free);
    selection_clear(&steps->steady);
    g_clear_pointer(&private->usual_doing, doing_account_free);
    doing_free(private->doing);
    origins_free(private->origins);
    g_string_chunk_free(private->strings);
    g_array_unref(private->rules);
    g_free(private->rule_of_part);
    g_free(private->usual_kernels);
    g_clear_pointer(&private->shortages, g_array_unref);
    g_free(private->traits);
    g_free(private);
    g_free(steps);
}

void steps_measure_all(struct steps *steps) {
    bool is_missing = false;
    for (unsigned i = 0; steps->list && i < steps->list->len; i++)
        is_missing |= !listed_steps(steps)[i].has_parts;
    if (!is_missing)
        return;
    PROGRESS("Measuring steps", track_launch_count(&steps->private->track));
    measure(steps, true);
}

struct step_selection *steps_select(const struct steps *steps, uint64_t first, uint64_t last, GError **error) {
    if (steps->source == STEPS_NONE) {
        (void)FAIL(error, "there are no steps to select, because %s", steps->reason);
        return NULL;
    }
    if (!first || first > steps->count) {
        (void)FAIL(error, "there is no step %" PRIu64 ": they are numbered from 1 to %" PRIu64, first, steps->count);
        return NULL;
    }
    if (last < first) {
        (void)FAIL(error, "cannot select steps %" PRIu64 " to %" PRIu64 ": the first comes after the last", first,
                   last);
        return NULL;
    }
    const struct steps_private *private = steps->private;
    struct step_selection *selection = g_new(struct step_selection, 1);
    selection_init(selection, private->track.catalog);
    POINTERS_FOREACH(private->track.catalog->recording->parts, struct part, part) {
        if (private->rule_of_part[part->index] < 0)
            continue;
        const struct track track = track_of(private, part);
        CLEANUP(tally_free) struct tally tally = {.part = part, .first = first, .last = last};
        cut_track(&track, g_array_index(private->rules, struct cut_rule, private->rule_of_part[part->index]), &tally);
        selection_set(selection, part, tally.ranges, tally.selected_count);
    }
    selection_fill(selection, steps);
    return selection;
}

void step_selection_free(struct step_selection *selection) {
    selection_clear(selection);
    g_free(selection);
}

const struct step *steps_typical(const struct steps *steps) {
    const struct step *best = NULL;
    uint64_t least_ns = UINT64_MAX;
    for (unsigned i = 0; steps->list && i < steps->list->len; i++) {
        const struct step *step = &listed_steps(steps)[i];
        const uint64_t distance_ns =
            MAX(step->duration_ns, steps->median_ns) - MIN(step->duration_ns, steps->median_ns);
        if (step->kind == STEP_STEADY && distance_ns < least_ns) {
            best = step;
            least_ns = distance_ns;
        }
    }
    return best;
}

const char *step_source_name(enum step_source source) {
    return (const char *[]){"none", "detected", "range", "marker"}[source];
}

const char *step_kind_name(enum step_kind kind) {
    return (const char *[STEP_KINDS]){"warm-up", "steady", "slow", "other"}[kind];
}

const char *step_part_name(enum step_part part) {
    return (const char *[STEP_PARTS]){"kernels",  "copies",          "communication", "input",
                                      "launches", "synchronisation", "cpu",           "held"}[part];
}
