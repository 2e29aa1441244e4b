#include "analysis/collectives/lateness.h"

#include "analysis/model/launches.h"
#include "analysis/model/sorted.h"
#include "analysis/model/units.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_EXPLAINED_STEPS = 1000,
    MAX_NAMED_STEPS = 5
};
/* Some rank is always the last. It is called late when the others lose this much of the step to it. */
#define LEAST_SHARE_OF_STEP 0.05
#define LEAST_DELAY_NS (50.0 * NS_PER_US)
/* Ranks that share a GPU also wait for their turns on it. By chance one then waits less than the others, by up to two
 * thirds of a step, and its kernels seem longer too. So a rank must also show the delay in its own doing: by giving the
 * GPU nothing to do, or by computing, for this much more of the step than the others. */
#define LEAST_UNFED_SHARE 0.1
#define LEAST_COMPUTING_SHARE 0.25

/* One rank in one step. */
struct presence {
    double waiting_ns, computing_ns, unfed_ns;
    double doubt_ns;   /* communication that was not matched, and so may be waiting too */
    double awaited_ns; /* for how long others waited for it */
    bool is_matched;
};

/* The rank with the highest score among those that others waited for. */
struct suspect {
    struct part *part; /* or NULL */
    struct presence presence;
    double score_ns;
    double highest_ns[2]; /* the two highest scores of any ranks */
};

/* All ranks in one step. */
struct contest {
    unsigned count;
    double waiting_ns, computing_ns, unfed_ns;
    struct suspect least_waiting, most_unfed;
};

struct lateness_sums {
    GArray *contests;    /* struct contest, as the list of steps */
    GHashTable *devices; /* those that communicated so far */
    bool shares_gpu;
};

struct lateness *lateness_new(const struct meetings *meetings, const struct steps *steps) {
    struct lateness *lateness = g_new(struct lateness, 1);
    *lateness = (struct lateness){meetings, steps, .late_steps = g_array_new(false, false, sizeof(struct late_step)),
                                  .late_ranks = g_array_new(false, false, sizeof(struct late_rank)),
                                  .sums = g_new0(struct lateness_sums, 1)};
    lateness->sums->contests = g_array_new(false, true, sizeof(struct contest));
    lateness->sums->devices = g_hash_table_new(NULL, NULL);
    g_array_set_size(lateness->sums->contests, steps->count && meetings->parts->len > 1 ? steps->list->len : 0);
    return lateness;
}

void lateness_free(struct lateness *lateness) {
    ARRAY_FOREACH(lateness->late_steps, struct late_step, late)
        g_free(late->delay.cause);
    ARRAY_FOREACH(lateness->late_ranks, struct late_rank, rank) {
        g_ptr_array_unref(rank->steps);
        g_free(rank->delay.cause);
    }
    g_array_unref(lateness->late_steps);
    g_array_unref(lateness->late_ranks);
    g_array_unref(lateness->sums->contests);
    g_hash_table_unref(lateness->sums->devices);
    g_free(lateness->sums);
    g_free(lateness);
}

static struct time_range own_time(const struct step *step, double offset_ns) {
    const uint64_t start_ns = step->start_ns + (uint64_t)(int64_t)offset_ns;
    return (struct time_range){start_ns, start_ns + step->duration_ns};
}

GArray *lateness_marks(const struct lateness *lateness, const struct part *part) {
    GArray *marks = g_array_new(false, false, sizeof(uint64_t));
    const struct steps *steps = lateness->steps;
    const double offset_ns =
        lateness->sums->contests->len ? meetings_offset_ns(lateness->meetings, part, steps->part) : NAN;
    for (unsigned i = 0; !isnan(offset_ns) && i < steps->list->len; i++) {
        const struct time_range time = own_time(&g_array_index(steps->list, struct step, i), offset_ns);
        g_array_append_vals(marks, (uint64_t[]){time.from_ns, time.to_ns}, 2);
    }
    return marks;
}

/* The place in the list of the step that holds a time, or -1. */
static int find_step(const GArray *marks, uint64_t time_ns) {
    const unsigned count = sorted_count_until(marks, 0, time_ns);
    return count % 2 ? (int)(count / 2) : -1;
}

/* The part of an interval that lies after `covered_ns` and in which nothing computed. Exchanges on different streams
 * overlap, and their common time must count once. */
static double uncovered_ns(const struct traffic *traffic, const struct exchange *exchange, uint64_t to_ns,
                           uint64_t *covered_ns) {
    const uint64_t from_ns = CLAMP(*covered_ns, exchange->start_ns, to_ns);
    *covered_ns = MAX(*covered_ns, to_ns);
    return (double)(to_ns - from_ns - traffic_computing_ns(traffic, exchange->device, from_ns, to_ns));
}

static void compete(struct suspect *suspect, struct part *part, struct presence own, double score_ns, bool is_first) {
    if (is_first)
        suspect->highest_ns[0] = suspect->highest_ns[1] = -INFINITY;
    suspect->highest_ns[1] = CLAMP(score_ns, suspect->highest_ns[1], suspect->highest_ns[0]);
    suspect->highest_ns[0] = MAX(suspect->highest_ns[0], score_ns);
    if (own.awaited_ns > 0 &&
        (!suspect->part || score_ns - own.doubt_ns > suspect->score_ns - suspect->presence.doubt_ns))
        *suspect = (struct suspect){part, own, score_ns, {suspect->highest_ns[0], suspect->highest_ns[1]}};
}

static void enter(struct contest *contest, struct part *part, struct presence own) {
    compete(&contest->least_waiting, part, own, -own.waiting_ns, !contest->count);
    compete(&contest->most_unfed, part, own, own.unfed_ns, !contest->count);
    contest->count++;
    contest->waiting_ns += own.waiting_ns;
    contest->computing_ns += own.computing_ns;
    contest->unfed_ns += own.unfed_ns;
}

void lateness_add_process(struct lateness *lateness, const struct traffic *traffic, const struct split *splits,
                          const GArray *marks) {
    g_autofree struct presence *presences = g_new0(struct presence, marks->len / 2 + 1);
    const struct device *device = NULL;
    uint64_t waited_until_ns = 0, doubted_until_ns = 0;
    for (unsigned i = 0; i < traffic->exchanges->len; i++) {
        const struct exchange *exchange = &g_array_index(traffic->exchanges, struct exchange, i);
        const uint64_t arrival_ns = exchange->start_ns + splits[i].waiting_ns;
        const int place = find_step(marks, splits[i].is_matched ? arrival_ns : exchange->end_ns - 1);
        if (place < 0)
            continue;
        struct presence *own = &presences[place];
        if (!splits[i].is_matched) {
            own->doubt_ns += uncovered_ns(traffic, exchange, exchange->end_ns, &doubted_until_ns);
            continue;
        }
        device = exchange->device;
        own->is_matched = true;
        own->waiting_ns += uncovered_ns(traffic, exchange, arrival_ns, &waited_until_ns);
        own->awaited_ns += (double)splits[i].awaited_ns;
    }
    lateness->sums->shares_gpu |= device && !g_hash_table_add(lateness->sums->devices, (void *)device);
    for (size_t i = 0; i < marks->len / 2; i++) {
        const uint64_t *time_ns = &g_array_index(marks, uint64_t, 2 * i);
        if (!presences[i].is_matched)
            continue;
        presences[i].computing_ns = (double)traffic_computing_ns(traffic, device, time_ns[0], time_ns[1]);
        presences[i].unfed_ns = (double)traffic->unfed_ns[i];
        enter(&g_array_index(lateness->sums->contests, struct contest, i), traffic->part, presences[i]);
    }
}

static double mean_of_others(const struct contest *contest, double sum, double own) {
    return (sum - own) / (contest->count - 1);
}

static double extra_computing_ns(const struct contest *contest, const struct presence *own) {
    return own->computing_ns - mean_of_others(contest, contest->computing_ns, own->computing_ns);
}

/* Gives whether the suspect was named. */
static bool accuse(struct lateness *lateness, const struct step *step, const struct contest *contest,
                   const struct suspect *suspect, double delay_ns, double least_share) {
    if (!suspect->part || delay_ns < MAX(least_share * (double)step->duration_ns, LEAST_DELAY_NS) ||
        suspect->presence.awaited_ns < delay_ns / 2)
        return false;
    const bool is_alone = suspect->score_ns - suspect->highest_ns[1] >= delay_ns / 2;
    const struct delay delay = {rint(delay_ns), rint(extra_computing_ns(contest, &suspect->presence)), NULL};
    g_array_append_val(lateness->late_steps, ((struct late_step){step, suspect->part, is_alone, delay}));
    return true;
}

static void judge(struct lateness *lateness, const struct step *step, const struct contest *contest) {
    if (contest->count < 2)
        return;
    lateness->compared_count += step->kind != STEP_WARM_UP;
    const struct presence *own = &contest->least_waiting.presence, *unfed = &contest->most_unfed.presence;
    const double delay_ns =
        mean_of_others(contest, contest->waiting_ns, own->waiting_ns) - own->waiting_ns - own->doubt_ns;
    if (!lateness->sums->shares_gpu) {
        accuse(lateness, step, contest, &contest->least_waiting, delay_ns, LEAST_SHARE_OF_STEP);
        return;
    }
    const double unfed_ns = MIN(unfed->unfed_ns - mean_of_others(contest, contest->unfed_ns, unfed->unfed_ns),
                                mean_of_others(contest, contest->waiting_ns, unfed->waiting_ns));
    if (!accuse(lateness, step, contest, &contest->most_unfed, unfed_ns, LEAST_UNFED_SHARE))
        accuse(lateness, step, contest, &contest->least_waiting, MIN(delay_ns, extra_computing_ns(contest, own)),
               LEAST_COMPUTING_SHARE);
}

char *lateness_describe_cpu(const struct doing_account *account) {
    OWNED(doing_summary) summary = doing_summarise(account, NULL);
    const struct doing_function *top = summary->functions->len ? (const void *)summary->functions->data : NULL;
    if (!top || top->share.samples < 2 || 3 * top->share.time_ns < summary->gap_ns)
        return NULL;
    return g_strdup_printf("%s%sin %s", top->kind == WORK_OTHER ? "" : work_kind_text(top->kind),
                           top->kind == WORK_OTHER ? "" : " ", top->place->label);
}

static bool is_due_to_kernels(const struct delay *delay) {
    return delay->computing_ns >= delay->waiting_ns / 2;
}

/* `idle` holds the time in which the rank's GPU had nothing to do. */
static char *describe_cause(const struct delay *delay, unsigned step_count, const struct doing_account *idle,
                            double idle_ns) {
    if (is_due_to_kernels(delay))
        return g_strdup_printf("its kernels took %s longer", units_time(delay->computing_ns / step_count).text);
    if (idle_ns < delay->waiting_ns / 2)
        return g_strdup("its GPU was copying or transferring for longer");
    g_autofree char *cpu = lateness_describe_cpu(idle);
    return g_strconcat("its GPU was idle", cpu ? ", and its CPU was " : NULL, cpu, NULL);
}

/* Adds each gap of the process within the time to both accounts, and gives their sum. The cursor goes on from one
 * step to the next. */
struct gap_cursor {
    struct launches *launches;
    const struct launch *next;
    uint64_t busy_until_ns;
};

static double add_gaps(struct gap_cursor *cursor, struct part *part, struct time_range time,
                       struct doing_account *const accounts[2]) {
    double idle_ns = 0;
    for (;; cursor->next = launches_next(cursor->launches)) {
        const struct launch *next = cursor->next;
        const uint64_t from_ns = MAX(cursor->busy_until_ns, time.from_ns);
        const uint64_t to_ns = next ? MIN(next->row->start_ns, time.to_ns) : time.to_ns;
        for (size_t i = 0; from_ns < to_ns && i < 2; i++)
            doing_add(accounts[i], part, next ? next->row->thread : 0, from_ns, to_ns);
        idle_ns += from_ns < to_ns ? (double)(to_ns - from_ns) : 0;
        if (to_ns == time.to_ns)
            return idle_ns;
        cursor->busy_until_ns = MAX(cursor->busy_until_ns, next->is_timed ? launch_end_ns(next) : 0);
    }
}

/* `all` has the rank's late steps with those of the warm-up, which get a cause but do not count for the rank. */
static void explain(const struct lateness *lateness, struct doing *doing, struct late_rank *rank,
                    const GPtrArray *all) {
    const double offset_ns = meetings_offset_ns(lateness->meetings, rank->part, lateness->steps->part);
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, rank->part);
    OWNED(launches) launches = launches_open(lateness->meetings->catalog, parts, ALL_TIME);
    struct gap_cursor cursor = {launches, launches_next(launches), 0};
    OWNED(doing_account) whole = doing_account_new(doing);
    OWNED(doing_account) warm_up = doing_account_new(doing);
    double whole_idle_ns = 0;
    for (unsigned i = 0; i < all->len; i++) {
        struct late_step *late = all->pdata[i];
        const bool counts = late->step->kind != STEP_WARM_UP;
        OWNED(doing_account) own = doing_account_new(doing);
        const double idle_ns = add_gaps(&cursor, rank->part, own_time(late->step, offset_ns),
                                        (struct doing_account *[]){own, counts ? whole : warm_up});
        if (late - (struct late_step *)(void *)lateness->late_steps->data < MAX_EXPLAINED_STEPS)
            late->delay.cause = describe_cause(&late->delay, 1, own, idle_ns);
        if (!counts)
            continue;
        g_ptr_array_add(rank->steps, late);
        rank->delay.waiting_ns += late->delay.waiting_ns;
        rank->delay.computing_ns += late->delay.computing_ns;
        whole_idle_ns += idle_ns;
    }
    rank->delay.cause = describe_cause(&rank->delay, MAX(rank->steps->len, 1), whole, whole_idle_ns);
}

static int compare_waits(const void *left, const void *right) {
    return COMPARE(((const struct late_rank *)right)->delay.waiting_ns,
                   ((const struct late_rank *)left)->delay.waiting_ns);
}

void lateness_finish(struct lateness *lateness, struct origins *origins) {
    const GArray *contests = lateness->sums->contests;
    for (unsigned i = 0; i < contests->len; i++)
        judge(lateness, &g_array_index(lateness->steps->list, struct step, i),
              &g_array_index(contests, struct contest, i));
    g_autoptr(GHashTable) by_part = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    ARRAY_FOREACH(lateness->late_steps, struct late_step, late) {
        if (!g_hash_table_contains(by_part, late->part))
            g_hash_table_insert(by_part, late->part, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_part, late->part), late);
    }
    OWNED(doing) doing = lateness->late_steps->len ? doing_new(lateness->meetings->catalog->recording, origins) : NULL;
    POINTERS_FOREACH(lateness->meetings->parts, struct part, part) {
        if (!g_hash_table_contains(by_part, part))
            continue;
        struct late_rank rank = {part, .steps = g_ptr_array_new()};
        explain(lateness, doing, &rank, g_hash_table_lookup(by_part, part));
        if (rank.steps->len) {
            g_array_append_val(lateness->late_ranks, rank);
        } else {
            g_ptr_array_unref(rank.steps);
            g_free(rank.delay.cause);
        }
    }
    g_array_sort(lateness->late_ranks, compare_waits);
}

static int compare_step(const void *step, const void *late) {
    return COMPARE(((const struct step *)step)->index, ((const struct late_step *)late)->step->index);
}

const struct late_step *lateness_of_step(const struct lateness *lateness, const struct step *step) {
    const GArray *list = lateness->late_steps;
    return list->len ? bsearch(step, list->data, list->len, sizeof(struct late_step), compare_step) : NULL;
}

char *late_rank_describe(const struct lateness *lateness, const struct late_rank *rank) {
    const unsigned count = rank->steps->len;
    g_autoptr(GString) steps = g_string_new(NULL);
    unsigned alone_count = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct late_step *late = rank->steps->pdata[i];
        alone_count += late->is_alone;
        if (count <= MAX_NAMED_STEPS)
            g_string_append_printf(steps, "%s%" PRIu64 "%s", i ? ", " : " (", late->step->index,
                                   i + 1 == count ? ")" : "");
    }
    return g_strdup_printf("Rank %s on %s is %s in %s of %s steps%s, and the others wait %s for it%s: %s.",
                           rank_name(lateness->meetings->communicators, rank->part), rank->part->process.host,
                           2 * alone_count >= count ? "late" : "the last of several late ranks",
                           units_count(count).text, units_count(lateness->compared_count).text, steps->str,
                           units_time(rank->delay.waiting_ns / count).text, count > 1 ? " in each" : "",
                           rank->delay.cause);
}
