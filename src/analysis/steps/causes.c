/* Says what each step that is not steady had that a steady one lacks, and how often that recurs. */
#include "analysis/model/shortages.h"
#include "analysis/model/sorted.h"
#include "analysis/model/units.h"
#include "analysis/steps/private.h"

#include <math.h>

/* Of a step's extra time, the least that something must take to be called its cause. */
#define LEAST_EXPLAINED 0.3

enum {
    MEASURED_STEPS = 8, /* of a long run: its first and its longest */
    MAX_NAMED_STEPS = 2000,
    MAX_LIKENESSES = 64,
    FEWEST_STALLS = 3
};

/* "void at::native::reduce_kernel<512>(…)" gives "reduce_kernel". */
static char *brief_name(const struct kernel *kernel) {
    g_autoptr(GString) name =
        g_string_new(kernel->name + (g_str_has_prefix(kernel->name, "void ") ? strlen("void ") : 0));
    g_string_replace(name, "(anonymous namespace)", "", 0);
    g_string_truncate(name, strcspn(name->str, "<(") ?: name->len);
    const char *scope = g_strrstr(name->str, "::");
    return g_strdup(scope ? scope + 2 : name->str);
}

static double extra_launches(const struct steps *steps, const struct step *step) {
    return (double)step->launches - (double)steps->private->usual_launches;
}

/* The number of launches varies a little in some programs' steady steps. */
static bool has_other_work(const struct steps *steps, const struct step *step) {
    return fabs(extra_launches(steps, step)) > 0.02 * (double)steps->private->usual_launches;
}

static double excess_ns(const struct steps *steps, const struct step *step, enum step_part part) {
    return (double)step->parts_ns[part] - (double)steps->anatomy.parts[part].typical_ns;
}

static enum step_part most_exceeded(const struct steps *steps, const struct step *step) {
    enum step_part most = PART_KERNELS;
    for (enum step_part part = 0; part < STEP_PARTS; part++)
        most = excess_ns(steps, step, part) > excess_ns(steps, step, most) ? part : most;
    return most;
}

/* The kernel or copy that took the most time beyond its usual. One that steady steps lack tells more. */
static const struct kernel *most_exceeding_kernel(const struct steps *steps, const struct step_reading *reading,
                                                  bool needs_more_launches) {
    const struct kernel *best = NULL;
    double most_ns = 0;
    ARRAY_FOREACH(reading->used_kernels, const uint32_t, index) {
        const struct kernel_total own = reading->kernels[*index], usual = steps->private->usual_kernels[*index];
        const double weight_ns = (own.time_ns - usual.time_ns) * (usual.count < 0.1 ? 4 : 1);
        if (weight_ns > most_ns && (!needs_more_launches || own.count > usual.count + 0.5)) {
            best = steps->private->track.catalog->kernels->pdata[*index];
            most_ns = weight_ns;
        }
    }
    return best;
}

static void append_launches(GString *text, const struct steps *steps, const struct step *step) {
    const double extra = extra_launches(steps, step);
    const uint64_t count = (uint64_t)fabs(extra);
    g_string_append_printf(text, "%s %s launch%s", units_count(count).text, extra > 0 ? "more" : "fewer",
                           count == 1 ? "" : "es");
}

static void append_difference(GString *text, const struct steps *steps, const struct step_reading *reading) {
    static const char *const phrases[STEP_PARTS] = {[PART_KERNELS] = "in kernels",
                                                    [PART_COPIES] = "in copies",
                                                    [PART_COMMUNICATION] = "in communication",
                                                    [PART_INPUT] = "waiting for input",
                                                    [PART_LAUNCHES] = "waiting for launches",
                                                    [PART_SYNCHRONISATION] = "idle after synchronising",
                                                    [PART_CPU] = "waiting for the CPU",
                                                    [PART_HELD] = "with work queued that did not start"};
    const struct step *step = reading->step;
    const enum step_part part = most_exceeded(steps, step);
    const bool has_more = has_other_work(steps, step) && extra_launches(steps, step) > 0;
    const bool is_longer = excess_ns(steps, step, part) > 0.05 * (double)steps->median_ns;
    const struct kernel *kernel =
        has_more || (is_longer && part == PART_KERNELS) ? most_exceeding_kernel(steps, reading, has_more) : NULL;
    g_autofree char *name = kernel ? brief_name(kernel) : NULL;
    if (has_other_work(steps, step))
        append_launches(text, steps, step);
    if (has_more && name)
        g_string_append_printf(text, ", such as %s", name);
    if (!is_longer || (has_more && part <= PART_COPIES))
        return;
    g_string_append_printf(text, "%s%s more %s", has_other_work(steps, step) ? "; " : "",
                           units_time(excess_ns(steps, step, part)).text, phrases[part]);
    if (!has_more && name)
        g_string_append_printf(text, ", most of all %s", name);
}

static double usual_time_in(const struct doing_summary *usual, uint64_t step_count, const struct place *place) {
    ARRAY_FOREACH(usual->activities, const struct doing_function, activity)
        if (activity->place->name == place->name && activity->place->file == place->file)
            return (double)activity->share.time_ns / (double)MAX(step_count, 1);
    return 0;
}

struct refusals {
    uint64_t count, time_ns;
};

/* An allocator that is refused waits for the GPU, empties its cache and tries again. */
static struct refusals refusals_in(const struct steps *steps, const struct step *step) {
    const GArray *shortages = steps->private->shortages;
    const struct shortage *list = (const struct shortage *)(void *)shortages->data;
    unsigned next = sorted_count_before(shortages, offsetof(struct shortage, row.time_ns), step->start_ns);
    struct refusals refusals = {0};
    for (; next < shortages->len && list[next].row.time_ns - step->start_ns < step->duration_ns; next++) {
        refusals.count++;
        refusals.time_ns += list[next].time.to_ns - list[next].time.from_ns;
    }
    return refusals;
}

static double least_explaining_ns(const struct steps *steps, const struct step *step) {
    return LEAST_EXPLAINED * ((double)step->duration_ns - (double)steps->median_ns);
}

/* The CPU then spends the extra time wherever it happens to wait for the GPU, or to refill the allocator's cache. */
static bool has_cause_outside_cpu(const struct steps *steps, const struct step *step) {
    return !has_other_work(steps, step) &&
           (step->is_short_of_memory || most_exceeded(steps, step) == PART_COMMUNICATION);
}

struct inquiry {
    struct steps *steps;
    struct doing_summary *usual;
    unsigned named_count;
};

/* The function and the kind of work that account for much of the step's extra time, if there are any. */
static void name_activity(struct inquiry *inquiry, struct step *step) {
    const struct steps_private *private = inquiry->steps->private;
    const double least_ns = least_explaining_ns(inquiry->steps, step);
    if (least_ns <= 0 || has_cause_outside_cpu(inquiry->steps, step) || inquiry->named_count++ >= MAX_NAMED_STEPS)
        return;
    OWNED(doing_account) account = doing_account_new(private->doing);
    doing_add(account, inquiry->steps->part, 0, step->start_ns, step->start_ns + step->duration_ns);
    OWNED(doing_summary) summary = doing_summarise(account, private->usual_doing);
    double most_ns = least_ns;
    ARRAY_FOREACH(summary->activities, const struct doing_function, activity) {
        const double extra_ns = (double)activity->share.time_ns -
                                usual_time_in(inquiry->usual, private->usual_doing_count, activity->place);
        if (extra_ns > most_ns && activity->share.samples >= 2) {
            most_ns = extra_ns;
            step->activity = activity->place;
        }
    }
    most_ns = least_ns;
    for (enum work_kind kind = 0; kind < WORK_OTHER; kind++) {
        const double extra_ns = (double)summary->kinds[kind].time_ns - (double)inquiry->usual->kinds[kind].time_ns /
                                                                           (double)MAX(private->usual_doing_count, 1);
        if (extra_ns > most_ns && summary->kinds[kind].samples >= 2) {
            most_ns = extra_ns;
            step->work = kind;
        }
    }
}

/* The meter cannot tell a loader from other work before an upload, but the samples can. */
static void correct_parts(const struct steps *steps, struct step *step) {
    if (step->work == WORK_OTHER || step->work == WORK_SLEEP || step->work == WORK_RESTORING)
        return;
    const enum step_part from = step->work == WORK_INPUT ? PART_CPU : PART_INPUT;
    const uint64_t moved_ns = (uint64_t)MAX(excess_ns(steps, step, from), 0);
    step->parts_ns[from] -= moved_ns;
    step->parts_ns[from == PART_CPU ? PART_INPUT : PART_CPU] += moved_ns;
}

static void add_refusals(GString *text, const struct steps *steps, const struct step *step) {
    const struct refusals refusals = refusals_in(steps, step);
    if (!refusals.count)
        return;
    const gssize place = step->is_short_of_memory ? 0 : -1;
    g_autofree char *words = g_strdup_printf("%s refused allocation%s took %s", units_count(refusals.count).text,
                                             units_plural(refusals.count), units_time((double)refusals.time_ns).text);
    g_string_insert(g_string_insert(text, place, text->len ? "; " : ""), place, words);
}

/* `reading` is NULL for a step that was not measured. */
static void set_cause(const struct steps *steps, struct step *step, const struct step_reading *reading) {
    g_autoptr(GString) text = g_string_new(NULL);
    if (reading)
        append_difference(text, steps, reading);
    else if (has_other_work(steps, step))
        append_launches(text, steps, step);
    add_refusals(text, steps, step);
    if (!text->len)
        g_string_assign(text, step->kind == STEP_WARM_UP && step->index == 1 ? "the first step"
                              : step->duration_ns > steps->median_ns + steps->median_ns / 10
                                  ? "the same launches took longer"
                              : steps->has_windows ? "tracing began just before it"
                                                   : "the same launches took less time");
    /* An evaluation loads its own input, but that is not the news. */
    const bool has_kind =
        step->work != WORK_OTHER && !(step->work == WORK_INPUT && step->activity && has_other_work(steps, step));
    g_autofree char *prefix =
        g_strconcat(has_kind ? work_kind_text(step->work) : "", has_kind && step->activity ? " in " : "",
                    step->activity ? step->activity->label : "", ": ", NULL);
    if (step->is_serialised)
        g_string_assign(text, "kerntap measured some of its kernels one by one");
    else if (step->is_learning)
        g_string_assign(text, "kerntap was learning its operators");
    else if (has_kind || step->activity)
        g_string_prepend(text, prefix);
    step->cause = g_string_chunk_insert_const(steps->private->strings, text->str);
}

static void take_unusual(void *context, const struct step_reading *reading) {
    struct inquiry *inquiry = context;
    name_activity(inquiry, reading->step);
    correct_parts(inquiry->steps, reading->step);
    set_cause(inquiry->steps, reading->step, reading);
}

static int compare_longest_first(const void *left, const void *right) {
    const struct step *a = *(const struct step *const *)left, *b = *(const struct step *const *)right;
    return COMPARE(b->index == 1, a->index == 1) ?: COMPARE(b->duration_ns, a->duration_ns);
}

/* All of them in a short run. Else the first and the longest, and some from among the rest. */
static bool *choose_unusual(const struct steps *steps, bool takes_all) {
    bool *wanted = g_new0(bool, steps->list->len);
    g_autoptr(GPtrArray) unusual = g_ptr_array_new();
    uint64_t launches = 0;
    ARRAY_FOREACH(steps->list, struct step, step) {
        launches += step->launches;
        if (step->kind != STEP_STEADY)
            g_ptr_array_add(unusual, step);
    }
    g_ptr_array_sort(unusual, compare_longest_first);
    takes_all |= launches <= MEASURED_LAUNCHES;
    for (uint64_t turn = 0, used = 0; turn < unusual->len && (takes_all || turn < 2 * MEASURED_STEPS); turn++) {
        const struct step *step =
            unusual->pdata[takes_all || turn < MEASURED_STEPS ? turn : spread_pick(turn, unusual->len)];
        if (!takes_all && used + step->launches > MEASURED_LAUNCHES)
            continue;
        used += step->launches;
        wanted[step->index - 1] = true;
    }
    return wanted;
}

static bool are_alike(const struct steps *steps, const struct step *a, const struct step *b) {
    if (has_other_work(steps, a) != has_other_work(steps, b) || a->is_serialised != b->is_serialised ||
        a->is_learning != b->is_learning)
        return false;
    if (a->is_learning)
        return true;
    if (has_other_work(steps, a))
        return fabs(extra_launches(steps, a) - extra_launches(steps, b)) <= 0.05 * fabs(extra_launches(steps, a));
    if (a->has_parts && b->has_parts)
        return most_exceeded(steps, a) == most_exceeded(steps, b) &&
               (a->work == b->work || a->work == WORK_OTHER || b->work == WORK_OTHER);
    const double ratio =
        ((double)a->duration_ns - (double)steps->median_ns) / ((double)b->duration_ns - (double)steps->median_ns);
    return ratio > 0.5 && ratio < 2;
}

/* The distance that most neighbours have. Others may be multiples of it, where a step had something else as well. */
static uint64_t find_period(const GPtrArray *alike) {
    g_autoptr(GArray) distances = numbers_new();
    for (unsigned i = 1; i < alike->len; i++)
        numbers_add(distances, ((struct step *)alike->pdata[i])->index - ((struct step *)alike->pdata[i - 1])->index);
    const uint64_t period = median_of(distances), first = ((struct step *)alike->pdata[0])->index;
    unsigned equal = 0, multiples = 0;
    ARRAY_FOREACH(distances, const uint64_t, distance) {
        equal += *distance == period;
        multiples += *distance % period == 0;
    }
    /* Two alone are regular if the first came as long after the start. */
    if (distances->len == 1)
        return period > 2 && (first == period || first == period + 1) ? period : 0;
    return period > 1 && 2 * equal >= distances->len && multiples >= 0.9 * distances->len ? period : 0;
}

static void add_stalls(struct steps *steps, const GPtrArray *alike) {
    double sums_ns[STEP_PARTS] = {0}, measured_ns = 0, total_ns = 0;
    POINTERS_FOREACH(alike, const struct step, step) {
        if (step->kind != STEP_SLOW || has_other_work(steps, step))
            return;
        total_ns += MAX((double)step->duration_ns - (double)steps->median_ns, 0);
        for (enum step_part part = 0; step->has_parts && part < STEP_PARTS; part++) {
            sums_ns[part] += MAX(excess_ns(steps, step, part), 0);
            measured_ns += MAX(excess_ns(steps, step, part), 0);
        }
    }
    for (int part = 0; measured_ns > 0 && part < STEP_PARTS; part++)
        steps->anatomy.stalls_ns[part] += total_ns * sums_ns[part] / measured_ns / steps->list->len;
}

static void find_recurrences(struct steps *steps) {
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    ARRAY_FOREACH(steps->list, struct step, step) {
        if (step->kind != STEP_SLOW && step->kind != STEP_OTHER)
            continue;
        step->like_count = 1;
        unsigned group = 0;
        while (group < groups->len && !are_alike(steps, ((GPtrArray *)groups->pdata[group])->pdata[0], step))
            group++;
        if (group == groups->len && group < MAX_LIKENESSES)
            g_ptr_array_add(groups, g_ptr_array_new());
        if (group < groups->len)
            g_ptr_array_add(groups->pdata[group], step);
    }
    POINTERS_FOREACH(groups, const GPtrArray, alike) {
        const uint64_t every = steps->has_windows ? 0 : find_period(alike);
        POINTERS_FOREACH(alike, struct step, step) {
            step->like_count = alike->len;
            step->every = every;
        }
        if (alike->len >= FEWEST_STALLS)
            add_stalls(steps, alike);
    }
}

void causes_find(struct steps *steps, bool takes_all) {
    if (!steps->private->shortages)
        steps->private->shortages = shortages_of(steps->private->track.catalog->recording, steps->part);
    ARRAY_FOREACH(steps->list, struct step, step) {
        step->work = WORK_OTHER;
        step->activity = NULL;
        step->is_short_of_memory = step->kind == STEP_SLOW && step->duration_ns > steps->median_ns &&
                                   (double)refusals_in(steps, step).time_ns > least_explaining_ns(steps, step);
    }
    OWNED(doing_summary) usual = doing_summarise(steps->private->usual_doing, steps->private->usual_doing);
    struct inquiry inquiry = {steps, .usual = usual};
    g_autofree bool *wanted = choose_unusual(steps, takes_all);
    const struct meter_job job = meter_job_of(steps, take_unusual, &inquiry);
    meter_run(&job, listed_steps(steps), wanted, steps->list->len);
    ARRAY_FOREACH(steps->list, struct step, step)
        if (step->kind != STEP_STEADY && !step->has_parts)
            set_cause(steps, step, NULL);
    find_recurrences(steps);
}
