/* What a table says of the steps, around the rows of its views. */
#include "analysis/model/units.h"
#include "output/views/sections.h"
#include "output/views/summary.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_SLOW_CAUSES = 2,
    MAX_CAUSE_WIDTH = 56,
    MAX_START_UP_KINDS = 3
};
/* Smaller parts of a step are added up into one row, and smaller parts of the start-up left out. */
#define LEAST_PART 0.02
#define LEAST_START_UP_PART 0.05
#define LEAST_START_UP_NS 10000000
#define NOTABLE_KERNEL_SHARE 0.33
#define LEAST_PHASE_SHARE 0.05

static struct short_text time_of(uint64_t time_ns) {
    return units_time((double)time_ns);
}

char *steps_describe(const struct steps *steps) {
    const struct short_text median = time_of(steps->median_ns);
    struct short_text least = time_of(steps->min_ns), most = time_of(steps->max_ns);
    const char *unit = strrchr(median.text, ' ');
    if (g_str_has_suffix(least.text, unit) && g_str_has_suffix(most.text, unit))
        *strrchr(least.text, ' ') = *strrchr(most.text, ' ') = '\0';
    g_autofree char *spread = g_strdup_printf(" (%s to %s)", least.text, most.text);
    return g_strdup_printf("%s %sstep%s of %s%s, GPU busy %.0f%%", units_count(steps->count).text,
                           steps->has_windows ? "traced " : "", units_plural(steps->count), median.text,
                           g_str_equal(least.text, most.text) ? "" : spread, 100 * steps->busy_share);
}

/* Slow steps that share a cause. */
struct slow_sort {
    const struct step *worst;
    uint64_t count, excess_ns;
};

static int compare_sorts(const void *left, const void *right) {
    return COMPARE(((const struct slow_sort *)right)->excess_ns, ((const struct slow_sort *)left)->excess_ns);
}

/* The costliest first. */
static GArray *sort_slow_steps(const struct steps *steps) {
    GArray *sorts = g_array_new(false, false, sizeof(struct slow_sort));
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    ARRAY_FOREACH(steps->list, const struct step, step) {
        if (step->kind != STEP_SLOW)
            continue;
        char *key = step->activity
                        ? g_strdup(step->activity->name)
                        : g_strdup_printf("%d %" PRIu64 " %" PRIu64, step->work, step->like_count, step->every);
        unsigned place = GPOINTER_TO_UINT(g_hash_table_lookup(places, key));
        place = place ?: g_array_append_val(sorts, ((struct slow_sort){.worst = step}))->len;
        g_hash_table_insert(places, key, GUINT_TO_POINTER(place));
        struct slow_sort *sort = &g_array_index(sorts, struct slow_sort, place - 1);
        sort->worst = step->duration_ns > sort->worst->duration_ns ? step : sort->worst;
        sort->count++;
        sort->excess_ns += step->duration_ns - MIN(step->duration_ns, steps->median_ns);
    }
    g_array_sort(sorts, compare_sorts);
    return sorts;
}

/* "+422 ms in evaluate (train.py:66), every 10 steps" */
static void append_slow_sort(GString *text, const struct slow_sort *sort) {
    const struct step *step = sort->worst;
    if (sort->count > 1)
        g_string_append_printf(text, "%s × ", units_count(sort->count).text);
    g_string_append_printf(text, "+%s", time_of(sort->excess_ns / sort->count).text);
    if (step->work != WORK_OTHER && !(step->activity && step->work == WORK_INPUT))
        g_string_append_printf(text, " %s", work_kind_text(step->work));
    if (step->activity) {
        g_string_append_printf(text, " in %s", step->activity->label);
    } else if (step->work == WORK_OTHER && step->cause) {
        g_autofree char *cause = g_strndup(step->cause, strcspn(step->cause, ";"));
        g_autofree char *shorter = terminal_shorten(cause, MAX_CAUSE_WIDTH);
        g_string_append_printf(text, ", as in step %" PRIu64 ": %s", step->index, shorter);
    }
    if (step->every)
        g_string_append_printf(text, ", every %" PRIu64 " steps", step->every);
}

static char *describe_slow_steps(const struct steps *steps) {
    g_autoptr(GArray) sorts = sort_slow_steps(steps);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s slow step%s", units_count(steps->kind_counts[STEP_SLOW]).text,
                    units_plural(steps->kind_counts[STEP_SLOW]));
    for (unsigned i = 0; i < MIN(sorts->len, MAX_SLOW_CAUSES); i++) {
        g_string_append(text, i ? "; " : " (");
        append_slow_sort(text, &g_array_index(sorts, struct slow_sort, i));
    }
    g_string_append(text, sorts->len > MAX_SLOW_CAUSES ? "; more in --by step)" : sorts->len ? ")" : "");
    return g_string_free(text, false);
}

/* The first line and the anatomy are of one process, but the rows are of all. */
static void append_processes(GString *text, const struct session *session, bool has_means) {
    const struct steps *steps = session_steps(session);
    unsigned count = 0;
    for (unsigned i = 0; steps->count && i < steps->steady.part_count; i++)
        count += steps->steady.step_counts[i] > 0;
    if (count < 2)
        return;
    const struct process_row *process = &steps->part->process;
    g_autofree char *name =
        *process->rank ? g_strconcat("rank ", process->rank, NULL) : g_strdup_printf("process %" PRIu64, process->pid);
    g_string_append_printf(text, "%sSteps are timed in %s", text->len ? " " : "", name);
    if (has_means)
        g_string_append_printf(text, "; rows are means over %u processes", session_selection(session)->process_count);
    g_string_append_c(text, '.');
}

static GString *describe_left_out(const struct session *session, bool has_causes) {
    const struct steps *steps = session_steps(session);
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_free);
    if (steps->start_up.duration_ns)
        g_ptr_array_add(items, g_strdup_printf("%s %s", time_of(steps->start_up.duration_ns).text,
                                               steps->has_windows ? "before the first traced step" : "of start-up"));
    uint64_t learning_count = 0;
    ARRAY_FOREACH(steps->list, const struct step, step)
        learning_count += step->is_learning;
    for (enum step_kind kind = 0; kind < STEP_KINDS; kind++) {
        const uint64_t count = steps->kind_counts[kind] - (kind == STEP_OTHER ? learning_count : 0);
        if (count && kind != STEP_STEADY)
            g_ptr_array_add(items, kind == STEP_SLOW && has_causes
                                       ? describe_slow_steps(steps)
                                       : g_strdup_printf("%s %s step%s", units_count(count).text, step_kind_name(kind),
                                                         units_plural(count)));
    }
    if (learning_count)
        g_ptr_array_add(items, g_strdup_printf("%s step%s of learning operators", units_count(learning_count).text,
                                               units_plural(learning_count)));
    const double all_ns = (double)steps->count * (double)steps->median_ns;
    const struct profile *profile = session_profile(session);
    const double unseen =
        (double)profile->unselected_kernel_ns / ((double)profile->unselected_kernel_ns + profile->kernel_time_ns);
    /* Kernels that the steps left out cannot account for may be another phase of the program, such as a second
     * benchmark. */
    const double unsteady =
        1 - (double)steps->steady_count * (double)steps->median_ns / (all_ns + (double)steps->slow_excess_ns);
    const bool has_other_phase = unseen - unsteady >= LEAST_PHASE_SHARE;
    if ((double)steps->wind_down_ns >
        LEAST_START_UP_PART * (all_ns + (has_other_phase ? 0 : (double)steps->start_up.duration_ns)))
        g_ptr_array_add(items, g_strdup_printf("%s after the last step", time_of(steps->wind_down_ns).text));
    GString *text = g_string_new(items->len ? "Left out: " : "All steps are steady");
    for (unsigned i = 0; i < items->len; i++)
        g_string_append_printf(text, "%s%s",
                               !i                   ? ""
                               : i + 1 < items->len ? ", "
                               : i > 1              ? ", and "
                                                    : " and ",
                               (char *)items->pdata[i]);
    g_string_append_c(text, '.');
    if (unseen >= NOTABLE_KERNEL_SHARE || has_other_phase)
        g_string_append_printf(text, " That is %.0f%% of the kernels' time; --steps all includes it.", 100 * unseen);
    return text;
}

char *steps_describe_left_out(const struct session *session) {
    GString *text = describe_left_out(session, true);
    append_processes(text, session, session_selection(session));
    return g_string_free(text, false);
}

static char *describe_scope(const struct report *report) {
    const struct steps *steps = session_steps(report->session);
    const struct session_request *request = &report->session->request;
    const bool lists_steps = steps->count && g_str_equal(report->request.view, "step");
    const bool has_times = request->range.from_ns || request->range.to_ns != UINT64_MAX;
    const bool has_step_rows = report->profile->selection && !lists_steps;
    const bool is_chosen = has_step_rows && request->steps.kind == CHOSEN_STEPS;
    GString *text = has_step_rows && !is_chosen ? describe_left_out(report->session, !report_is_briefest(report))
                                                : g_string_new(NULL);
    if (!report->profile->selection && !has_times && !steps->count)
        g_string_printf(text, "No steps: %s. This is the whole run.", steps->reason);
    else if (!report->profile->selection && !has_times && !lists_steps)
        g_string_assign(text, "The rows below cover the whole run, with its start-up.");
    else if (is_chosen && request->steps.first == request->steps.last)
        g_string_printf(text, "The rows below cover step %" PRIu64 ".", request->steps.first);
    else if (is_chosen)
        g_string_printf(text, "The rows below cover steps %" PRIu64 " to %" PRIu64 ".", request->steps.first,
                        MIN(request->steps.last, steps->count));
    append_processes(text, report->session, has_step_rows && !g_str_equal(report->request.view, "process"));
    return g_string_free(text, !text->len);
}

void steps_print_scope(const struct report *report, FILE *stream) {
    g_autofree char *text = describe_scope(report);
    if (text)
        terminal_paragraph(stream, "", text);
}

/* The anatomy counts held work with the kernels, but the verdict names the longer of the two. */
static enum step_part leading_part(const struct step_anatomy *anatomy) {
    const bool is_held = anatomy->parts[PART_HELD].typical_ns > anatomy->parts[PART_KERNELS].typical_ns;
    return anatomy->bound == PART_KERNELS && is_held ? PART_HELD : anatomy->bound;
}

const char *steps_describe_bound(const struct steps *steps) {
    static const char *const verdicts[STEP_PARTS] = {
        [PART_KERNELS] = "A step is bound by its kernels.",
        [PART_COPIES] = "A step is bound by its copies.",
        [PART_COMMUNICATION] = "A step is bound by communication.",
        [PART_INPUT] = "A step is bound by its input.",
        [PART_LAUNCHES] = "A step is bound by launches: the CPU cannot start kernels as fast as they run.",
        [PART_SYNCHRONISATION] = "A step is bound by synchronisation: the CPU and the GPU take turns.",
        [PART_CPU] = "A step is bound by work on the CPU.",
        [PART_HELD] =
            "A step is bound by waiting: its kernels are queued behind another GPU, process or host function."};
    return verdicts[leading_part(&steps->anatomy)];
}

const char *step_part_text(enum step_part part) {
    static const char *const texts[STEP_PARTS] = {[PART_KERNELS] = "kernels",
                                                  [PART_COPIES] = "copies and memsets, with no kernel beside them",
                                                  [PART_COMMUNICATION] = "communication that no kernel hides",
                                                  [PART_INPUT] = "GPU waits for input",
                                                  [PART_LAUNCHES] = "GPU waits for launches",
                                                  [PART_SYNCHRONISATION] = "GPU waits after the CPU has waited for it",
                                                  [PART_CPU] = "GPU waits for other work on the CPU",
                                                  [PART_HELD] =
                                                      "queued work waits for another GPU, process or host function"};
    return texts[part];
}

char *step_part_describe(const struct steps *steps, enum step_part part) {
    const struct step_anatomy *anatomy = &steps->anatomy;
    const char *doing = part == PART_INPUT ? anatomy->input_text : part == PART_CPU ? anatomy->cpu_text : NULL;
    const char *text =
        part == PART_INPUT && anatomy->has_loader ? "GPU waits for the DataLoader" : step_part_text(part);
    if (part == PART_SYNCHRONISATION && anatomy->costly_sync_count >= 1.5)
        return g_strdup_printf("%s, %.0f times a step", text, anatomy->costly_sync_count);
    return doing && *doing ? g_strdup_printf("%s: %s", text, doing) : g_strdup(text);
}

static int compare_parts(const void *left, const void *right, void *context) {
    const struct step_anatomy *anatomy = context;
    const enum step_part a = *(const enum step_part *)left, b = *(const enum step_part *)right;
    return COMPARE(b == leading_part(anatomy), a == leading_part(anatomy))
               ?: COMPARE(anatomy->parts[b].typical_ns, anatomy->parts[a].typical_ns);
}

static void share_clear(void *share) {
    g_free(((struct step_share *)share)->text);
}

static void add_share(GArray *shares, const struct steps *steps, const char *name, uint64_t time_ns, char *text) {
    const double share = (double)time_ns / (double)MAX(steps->median_ns, 1);
    g_array_append_val(shares, ((struct step_share){name, text, time_ns, share}));
}

GArray *steps_list_shares(const struct steps *steps) {
    const struct step_anatomy *anatomy = &steps->anatomy;
    enum step_part order[STEP_PARTS];
    for (enum step_part part = 0; part < STEP_PARTS; part++)
        order[part] = part;
    g_qsort_with_data(order, STEP_PARTS, sizeof *order, compare_parts, (void *)anatomy);
    GArray *shares = g_array_new(false, false, sizeof(struct step_share));
    g_array_set_clear_func(shares, share_clear);
    uint64_t rest_ns = 0;
    for (unsigned i = 0; i < STEP_PARTS; i++) {
        const uint64_t time_ns = anatomy->parts[order[i]].typical_ns;
        if ((double)time_ns >= LEAST_PART * (double)steps->median_ns)
            add_share(shares, steps, step_part_name(order[i]), time_ns, step_part_describe(steps, order[i]));
        else
            rest_ns += time_ns;
    }
    if (rest_ns * 200 >= steps->median_ns)
        add_share(shares, steps, "rest", rest_ns, g_strdup("the rest"));
    return shares;
}

char *steps_describe_stall(const struct steps *steps, enum step_part part) {
    if (steps->anatomy.stalls_ns[part] < 2.5 * LEAST_PART * (double)steps->median_ns)
        return NULL;
    g_autofree char *what = step_part_describe(steps, part);
    return g_strdup_printf("Some steps stall, which adds %s to the mean step: %s.",
                           units_time(steps->anatomy.stalls_ns[part]).text, what);
}

void steps_print_anatomy(const struct report *report, FILE *stream) {
    const struct steps *steps = session_steps(report->session);
    terminal_styled_line(stream, STYLE_HEADING, steps_describe_bound(steps));
    g_autoptr(GArray) shares = steps_list_shares(steps);
    ARRAY_FOREACH(shares, const struct step_share, share) {
        const struct short_text time = time_of(share->time_ns);
        g_autofree char *start = g_strdup_printf("%*s%s %3.0f%%  ", 9 - (int)terminal_text_width(time.text), "",
                                                 time.text, 100 * share->share);
        terminal_paragraph(stream, start, share->text);
        if (report_is_briefest(report))
            return;
    }
    for (enum step_part part = 0; part < STEP_PARTS; part++) {
        g_autofree char *stall = steps_describe_stall(steps, part);
        if (stall)
            terminal_paragraph(stream, "  ", stall);
    }
    g_autofree char *trend = steps_describe_trend(steps);
    if (trend)
        terminal_paragraph(stream, "", trend);
}

char *steps_describe_trend(const struct steps *steps) {
    const struct step_trend *trend = &steps->trend;
    GString *text = g_string_new(NULL);
    if (trend->is_drifting)
        g_string_printf(text, "Steps get %s during the run, from %s to %s.",
                        trend->late_ns > trend->early_ns ? "slower" : "faster", time_of(trend->early_ns).text,
                        time_of(trend->late_ns).text);
    if (trend->is_clock_falling)
        g_string_append_printf(
            text, "%sThe SM clock falls from %.0f to %.0f MHz: the GPU may be at its limit of power or heat.",
            text->len ? " " : "", trend->early_clock_hz / 1e6, trend->late_clock_hz / 1e6);
    return g_string_free(text, !text->len);
}

char *steps_describe_loops(const struct steps *steps) {
    GString *text = g_string_new(NULL);
    if (steps->marker)
        g_string_printf(text, "A step begins with \"%s\". ", steps->marker);
    g_string_append(text, "Loops, from the outermost:");
    ARRAY_FOREACH(steps->loops, const struct step_loop, loop)
        g_string_append_printf(text, " %s × %s%s;", units_count(loop->per_step ?: loop->count).text,
                               time_of(loop->median_ns).text,
                               loop->is_step    ? " (the step)"
                               : loop->per_step ? " in a step"
                                                : "");
    text->str[text->len - 1] = '.';
    return g_string_free(text, false);
}

void steps_print_loops(const struct report *report, FILE *stream) {
    g_autofree char *text = steps_describe_loops(session_steps(report->session));
    terminal_paragraph(stream, "", text);
}

/* Adds the longest kinds of work that the main thread was seen at. */
static void append_start_up_work(GString *text, const struct start_up *start_up) {
    const struct doing_summary *doing = start_up->doing;
    bool is_told[WORK_KIND_COUNT] = {[WORK_OTHER] = true};
    for (unsigned i = 0; doing && i < MAX_START_UP_KINDS; i++) {
        enum work_kind longest = WORK_OTHER;
        for (enum work_kind kind = 0; kind < WORK_KIND_COUNT; kind++)
            if (!is_told[kind] && (is_told[longest] || doing->kinds[kind].time_ns > doing->kinds[longest].time_ns))
                longest = kind;
        const uint64_t time_ns = doing->kinds[longest].time_ns;
        if (is_told[longest] || (double)time_ns < LEAST_START_UP_PART * (double)start_up->duration_ns)
            return;
        is_told[longest] = true;
        g_string_append_printf(text, "%s %s %s", i ? "," : "; the CPU spent at least", time_of(time_ns).text,
                               work_kind_text(longest));
    }
}

char *steps_describe_start_up(const struct steps *steps) {
    const struct start_up *start_up = &steps->start_up;
    if (!start_up->has_parts || start_up->duration_ns < LEAST_START_UP_NS)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Start-up took %s: %s before the first launch", time_of(start_up->duration_ns).text,
                    time_of(start_up->before_gpu_ns).text);
    if (start_up->kernels_ns)
        g_string_append_printf(text, ", then %s of kernels", time_of(start_up->kernels_ns).text);
    if (start_up->copies_ns * 100 > start_up->duration_ns)
        g_string_append_printf(text, ", %s of copies (%s)", time_of(start_up->copies_ns).text,
                               units_bytes((double)start_up->copied_bytes).text);
    append_start_up_work(text, start_up);
    uint64_t warm_up_ns = 0;
    ARRAY_FOREACH(steps->list, const struct step, step)
        warm_up_ns += step->kind == STEP_WARM_UP ? step->duration_ns - MIN(step->duration_ns, steps->median_ns) : 0;
    if ((double)warm_up_ns >= LEAST_START_UP_PART * (double)start_up->duration_ns)
        g_string_append_printf(text, ". Warming up added %s", time_of(warm_up_ns).text);
    return g_string_free(g_string_append_c(text, '.'), false);
}

void steps_print_start_up(const struct report *report, FILE *stream) {
    g_autofree char *text = steps_describe_start_up(session_steps(report->session));
    if (text && !report_is_brief(report))
        terminal_paragraph(stream, "", text);
}
