/* Turns the measurements of steady steps into the anatomy of a typical one. */
#include "analysis/steps/private.h"

#include <math.h>

enum {
    STRETCHES = 8, /* of a long run that are measured */
    STRETCH_LAUNCHES = 12000,
    USUAL_DOING_STEPS = 200
};

/* A part that is not the kernels bounds the step when it has this share of it, or when they have less than half. */
#define BOUNDING_SHARE 0.3
/* It also does when the CPU is busy for the first share of a step, and its launches are late for the second. */
#define BUSY_CPU_SHARE 0.9
#define LATE_SHARE 0.15

struct survey {
    struct steps *steps;
    GPtrArray *measured; /* struct step */
    double facts[FACTS];
    GArray *gaps; /* struct cpu_gap */
    uint64_t gap_ns, total_ns;
};

static void take_steady(void *context, const struct step_reading *reading) {
    struct survey *survey = context;
    struct kernel_total *kernels = survey->steps->private->usual_kernels;
    g_ptr_array_add(survey->measured, reading->step);
    for (int fact = 0; fact < FACTS; fact++)
        survey->facts[fact] += (double)reading->facts[fact];
    ARRAY_FOREACH(reading->used_kernels, const uint32_t, index) {
        kernels[*index].count += reading->kernels[*index].count;
        kernels[*index].time_ns += reading->kernels[*index].time_ns;
    }
    if (survey->gaps->len < MEASURED_LAUNCHES)
        g_array_append_vals(survey->gaps, reading->gaps->data, reading->gaps->len);
    survey->gap_ns += reading->step->parts_ns[PART_INPUT] + reading->step->parts_ns[PART_CPU];
    survey->total_ns += reading->step->duration_ns;
}

/* All steady steps, or those of some stretches that are spread over the list. */
static bool *choose_steady(const struct steps *steps, bool takes_all) {
    const struct step *list = listed_steps(steps);
    const size_t count = steps->list->len;
    bool *wanted = g_new0(bool, count);
    const uint64_t launches = MAX(steps->private->usual_launches, 1);
    const bool is_short = takes_all || count * launches <= MEASURED_LAUNCHES;
    const size_t stretches = is_short ? 1 : CLAMP(MEASURED_LAUNCHES / launches, 3, STRETCHES);
    for (size_t stretch = 0; stretch < stretches; stretch++) {
        size_t left = is_short ? count : MAX(STRETCH_LAUNCHES / launches, 1);
        for (size_t i = is_short ? 0 : stretch * count / stretches; i < count && left; i++) {
            wanted[i] = list[i].kind == STEP_STEADY;
            left -= wanted[i];
        }
    }
    return wanted;
}

/* Names the functions of the input's kind, of the other kinds, or of both. Without Python frames the samples are spread
 * over many functions of libraries, and naming two that explain little would mislead. */
static const char *describe(struct steps *steps, const struct doing_summary *summary, bool takes_input,
                            bool takes_others) {
    g_autoptr(GArray) chosen = g_array_new(false, false, sizeof(struct doing_function));
    ARRAY_FOREACH(summary->functions, const struct doing_function, function)
        if ((function->kind == WORK_INPUT ? takes_input : takes_others) &&
            (summary->has_python || function->share.time_ns >= summary->gap_ns / 5))
            g_array_append_vals(chosen, function, 1);
    g_autofree char *text = doing_describe(chosen, WORK_KIND_COUNT, 2);
    return g_string_chunk_insert_const(steps->private->strings, text);
}

static struct doing_summary *summarise_gaps(const struct survey *survey, bool takes_input, bool takes_cpu) {
    const struct steps *steps = survey->steps;
    OWNED(doing_account) account = doing_account_new(steps->private->doing);
    ARRAY_FOREACH(survey->gaps, const struct cpu_gap, gap)
        if (gap->part == PART_INPUT ? takes_input : takes_cpu)
            doing_add(account, steps->part, gap->thread, gap->time.from_ns, gap->time.to_ns);
    return doing_summarise(account, NULL);
}

/* The meter takes a pause before an upload for a wait for input. Python samples know better: where they show a loader,
 * its share of the pauses is the input; and a checkpoint, a compiler or the garbage collector is never input. */
static void name_gaps(struct survey *survey) {
    struct steps *steps = survey->steps;
    struct step_anatomy *anatomy = &steps->anatomy;
    anatomy->input_text = anatomy->cpu_text = "";
    if (survey->gap_ns < survey->total_ns / 100)
        return;
    const struct doing_summary *both = anatomy->gap_doing = summarise_gaps(survey, true, true);
    const double loader_share = (double)both->kinds[WORK_INPUT].time_ns / (double)MAX(both->known.time_ns, 1);
    double input_stays = 1, cpu_moves = 0;
    anatomy->has_loader = doing_is_telling(both) && loader_share >= 0.1;
    if (anatomy->has_loader) {
        input_stays = cpu_moves = loader_share;
        anatomy->input_text = describe(steps, both, true, false);
        anatomy->cpu_text = describe(steps, both, false, true);
    } else {
        OWNED(doing_summary) input = summarise_gaps(survey, true, false);
        OWNED(doing_summary) cpu = summarise_gaps(survey, false, true);
        const uint64_t input_ns = input->kinds[WORK_INPUT].time_ns + input->kinds[WORK_OTHER].time_ns +
                                  input->kinds[WORK_SLEEP].time_ns + input->kinds[WORK_RESTORING].time_ns;
        input_stays = doing_is_telling(input) ? MIN((double)input_ns / (double)MAX(input->known.time_ns, 1), 1) : 1;
        anatomy->input_text = describe(steps, input, true, true);
        anatomy->cpu_text = describe(steps, input_stays < 0.5 ? both : cpu, true, true);
    }
    POINTERS_FOREACH(survey->measured, struct step, step) {
        uint64_t *parts_ns = step->parts_ns;
        const uint64_t sum_ns = parts_ns[PART_INPUT] + parts_ns[PART_CPU];
        parts_ns[PART_INPUT] = MIN(
            sum_ns, (uint64_t)(input_stays * (double)parts_ns[PART_INPUT] + cpu_moves * (double)parts_ns[PART_CPU]));
        parts_ns[PART_CPU] = sum_ns - parts_ns[PART_INPUT];
    }
}

static void note_usual_doing(const struct survey *survey) {
    struct steps_private *private = survey->steps->private;
    g_clear_pointer(&private->usual_doing, doing_account_free);
    private->usual_doing = doing_account_new(private->doing);
    private->usual_doing_count = MIN(survey->measured->len, USUAL_DOING_STEPS);
    for (unsigned i = 0; i < private->usual_doing_count && survey->steps->steady_count < survey->steps->count; i++) {
        const struct step *step = survey->measured->pdata[i];
        doing_add(private->usual_doing, survey->steps->part, 0, step->start_ns, step->start_ns + step->duration_ns);
    }
}

static int compare_durations(const void *left, const void *right) {
    return COMPARE((*(const struct step *const *)left)->duration_ns, (*(const struct step *const *)right)->duration_ns);
}

/* The parts' medians would not add up. So a typical step has the proportions of the middle half of the steps. */
static void find_parts(struct step_anatomy *anatomy, GPtrArray *measured, uint64_t median_ns) {
    g_ptr_array_sort(measured, compare_durations);
    const unsigned count = measured->len, quarter = count / 4;
    double middle_ns[STEP_PARTS] = {0}, middle_total_ns = 0;
    for (int part = 0; part < STEP_PARTS; part++) {
        struct step_figure *figure = &anatomy->parts[part];
        double squares = 0;
        for (unsigned i = 0; i < count; i++) {
            const double time_ns = (double)((struct step *)measured->pdata[i])->parts_ns[part];
            const double difference_ns = time_ns - figure->mean_ns;
            figure->mean_ns += difference_ns / (i + 1);
            squares += difference_ns * (time_ns - figure->mean_ns);
            middle_ns[part] += i >= quarter && i < count - quarter ? time_ns : 0;
        }
        figure->deviation_ns = count > 1 ? sqrt(squares / (count - 1)) : 0;
        middle_total_ns += middle_ns[part];
    }
    /* What the median has beyond the middle half's mean is where the steps vary, and not in parts that are constant. */
    const double middle_count = count - 2 * quarter,
                 missing_ns = (double)median_ns - middle_total_ns / MAX(middle_count, 1);
    double weights[STEP_PARTS], total_weight = 0, sum_ns = 0, typical_ns[STEP_PARTS];
    for (int part = 0; part < STEP_PARTS; part++)
        total_weight += weights[part] = middle_ns[part] > 0 ? pow(anatomy->parts[part].deviation_ns, 2) : 0;
    for (int part = 0; part < STEP_PARTS; part++)
        sum_ns += typical_ns[part] =
            MAX(0, middle_ns[part] / MAX(middle_count, 1) + missing_ns * weights[part] / MAX(total_weight, 1));
    uint64_t left_ns = median_ns;
    int largest = PART_KERNELS;
    for (int part = 0; part < STEP_PARTS; part++) {
        anatomy->parts[part].typical_ns =
            MIN(left_ns, (uint64_t)(typical_ns[part] * ((double)median_ns / MAX(sum_ns, 1))));
        left_ns -= anatomy->parts[part].typical_ns;
        largest = typical_ns[part] > typical_ns[largest] ? part : largest;
    }
    anatomy->parts[largest].typical_ns += left_ns;
}

static int compare_syncs(const void *left, const void *right) {
    const struct step_sync *a = left, *b = right;
    return COMPARE(b->idle_ns, a->idle_ns) ?: COMPARE(b->blocked_ns, a->blocked_ns) ?: COMPARE(b->count, a->count);
}

static void find_facts(struct steps *steps, const struct survey *survey) {
    struct step_anatomy *anatomy = &steps->anatomy;
    const double count = MAX(survey->measured->len, 1);
    uint64_t means[FACTS];
    for (int fact = 0; fact < FACTS; fact++)
        means[fact] = (uint64_t)MIN(round(survey->facts[fact] / count), 0x1p63);
    anatomy->has_calls = survey->facts[FACT_TIMED_CALLS] > 0;
    anatomy->blocked_ns = MIN(means[FACT_BLOCKED_NS], steps->median_ns);
    anatomy->blocking_copy_ns = MIN(means[FACT_BLOCKING_COPY_NS], steps->median_ns - anatomy->blocked_ns);
    anatomy->blocking_copy_bytes = means[FACT_BLOCKING_COPY_BYTES];
    anatomy->cpu_most_ns = anatomy->has_calls ? steps->median_ns - anatomy->blocked_ns - anatomy->blocking_copy_ns : 0;
    anatomy->cpu_least_ns = MIN(means[FACT_CPU_LEAST_NS], anatomy->cpu_most_ns);
    anatomy->allocation_ns = means[FACT_ALLOCATION_NS];
    anatomy->queued_ns = MIN(means[FACT_QUEUED_NS], anatomy->parts[PART_LAUNCHES].typical_ns);
    anatomy->launches = steps->private->usual_launches;
    anatomy->calls = means[FACT_CALLS];
    anatomy->graph_launches = means[FACT_GRAPH_LAUNCHES];
    anatomy->costly_sync_count = survey->facts[FACT_COSTLY_SYNCS] / count;
    ARRAY_FOREACH(anatomy->syncs, struct step_sync, sync) {
        sync->count /= count;
        sync->blocked_ns /= count;
        sync->idle_ns /= count;
        anatomy->sync_count += sync->count;
    }
    g_array_sort(anatomy->syncs, compare_syncs);
    while (anatomy->syncs->len && g_array_index(anatomy->syncs, struct step_sync, anatomy->syncs->len - 1).count == 0)
        g_array_set_size(anatomy->syncs, anatomy->syncs->len - 1);
    for (unsigned i = 0; i < steps->private->track.catalog->kernels->len; i++) {
        steps->private->usual_kernels[i].count /= count;
        steps->private->usual_kernels[i].time_ns /= count;
    }
}

void anatomy_measure(struct steps *steps, bool takes_all) {
    g_autoptr(GPtrArray) measured = g_ptr_array_new();
    g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(struct cpu_gap));
    struct survey survey = {steps, measured, .gaps = gaps};
    g_autofree bool *wanted = choose_steady(steps, takes_all);
    struct meter_job job = meter_job_of(steps, take_steady, &survey);
    g_clear_pointer(&steps->anatomy.syncs, g_array_unref);
    g_clear_pointer(&steps->anatomy.gap_doing, doing_summary_free);
    g_free(steps->private->usual_kernels);
    steps->private->usual_kernels = g_new0(struct kernel_total, job.track->catalog->kernels->len);
    job.syncs = g_array_new(false, false, sizeof(struct step_sync));
    meter_run(&job, listed_steps(steps), wanted, steps->list->len);

    steps->anatomy = (struct step_anatomy){measured->len, .syncs = job.syncs};
    name_gaps(&survey);
    note_usual_doing(&survey);
    find_parts(&steps->anatomy, measured, steps->median_ns);
    find_facts(steps, &survey);
    const struct step_figure *parts = steps->anatomy.parts;
    steps->busy_share = (double)(parts[PART_KERNELS].typical_ns + parts[PART_COMMUNICATION].typical_ns) /
                        (double)MAX(steps->median_ns, 1);
}

/* Shorter kernels would then only make the GPU wait longer. XLA waits on threads of its own, so its CPU always seems
 * busy. */
static bool is_paced_by_cpu(const struct steps *steps) {
    const struct step_anatomy *anatomy = &steps->anatomy;
    POINTERS_FOREACH(steps->private->track.catalog->kernels, const struct kernel, kernel)
        if (kernel->framework == FRAMEWORK_JAX)
            return false;
    const double step_ns = (double)steps->median_ns;
    return (double)anatomy->cpu_least_ns >= BUSY_CPU_SHARE * step_ns &&
           (double)(anatomy->parts[PART_LAUNCHES].typical_ns - anatomy->queued_ns) >= LATE_SHARE * step_ns;
}

enum step_part anatomy_bound(const struct steps *steps) {
    double times_ns[STEP_PARTS], total_ns = 0;
    for (int part = 0; part < STEP_PARTS; part++)
        total_ns += times_ns[part] = (double)steps->anatomy.parts[part].typical_ns;
    /* A loader that cannot keep up sets the pace of all steps, though its queue makes only some of them wait. Other
     * stalls, such as a server's pauses between requests, say nothing about a steady step. */
    times_ns[PART_INPUT] += steps->anatomy.stalls_ns[PART_INPUT];
    total_ns += steps->anatomy.stalls_ns[PART_INPUT];
    /* Held work waits for another GPU's or process's kernels, or for its peers. */
    times_ns[times_ns[PART_COMMUNICATION] > 0 ? PART_COMMUNICATION : PART_KERNELS] += times_ns[PART_HELD];
    enum step_part largest = PART_COPIES;
    for (enum step_part part = PART_COPIES; part < PART_HELD; part++)
        largest = times_ns[part] > times_ns[largest] ? part : largest;
    const bool is_large = times_ns[largest] >= BOUNDING_SHARE * total_ns || times_ns[PART_KERNELS] < total_ns / 2;
    return is_large || is_paced_by_cpu(steps) ? largest : PART_KERNELS;
}

static void take_start_up(void *context, const struct step_reading *reading) {
    struct start_up *start_up = context;
    const uint64_t *parts_ns = reading->step->parts_ns;
    start_up->kernels_ns = parts_ns[PART_KERNELS] + parts_ns[PART_COMMUNICATION];
    start_up->copies_ns = parts_ns[PART_COPIES];
    start_up->idle_ns = reading->step->duration_ns - start_up->kernels_ns - start_up->copies_ns;
    start_up->copied_bytes = reading->facts[FACT_COPIED_BYTES];
}

/* A collector starts only with CUDA, but `record` started the program. Its file is the last to begin before this one.
 */
static uint64_t program_start_ns(const struct track *track) {
    uint64_t start_ns = track->part->first_ns;
    POINTERS_FOREACH(track->catalog->recording->parts, const struct part, part)
        if (strcmp(part->process.role, "record") == 0 && strcmp(part->process.host, track->part->process.host) == 0 &&
            (!part->process.rank[0] || strcmp(part->process.rank, track->part->process.rank) == 0) &&
            part->first_ns <= track->part->first_ns)
            start_ns = part->first_ns;
    return MAX(start_ns, track->range.from_ns);
}

void anatomy_measure_start_up(struct steps *steps, uint64_t launches, uint64_t first_ns) {
    const struct track *track = &steps->private->track;
    const uint64_t end_ns = listed_steps(steps)->start_ns;
    first_ns = MIN(first_ns, end_ns);
    const uint64_t start_ns = MIN(program_start_ns(track), first_ns);
    struct start_up *start_up = &steps->start_up;
    *start_up = (struct start_up){start_ns, end_ns - start_ns, first_ns - start_ns,
                                  !steps->has_windows && launches <= MEASURED_LAUNCHES, .launches = launches};
    OWNED(doing_account) account = doing_account_new(steps->private->doing);
    doing_add(account, steps->part, 0, start_ns, end_ns);
    start_up->doing = doing_summarise(account, NULL);
    const struct meter_job job = meter_job_of(steps, take_start_up, start_up);
    if (start_up->has_parts && first_ns < end_ns)
        meter_run(&job, &(struct step){.start_ns = first_ns, .duration_ns = end_ns - first_ns}, (bool[]){true}, 1);
}
