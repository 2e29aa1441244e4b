/* The key "steps" of every JSON report. docs/steps.md lists what it holds. */
#include "output/views/places.h"
#include "output/views/sections.h"

static void add_sentence(json_object *object, const char *key, char *text) {
    if (text)
        json_add_text(object, key, text);
    g_free(text);
}

static void loop_columns(struct sheet *sheet, const void *row) {
    const struct step_loop *loop = row;
    COLUMN(sheet, loop->count, "count");
    COLUMN(sheet, loop->median_ns, "median_ns");
    COLUMN(sheet, loop->launches, "launches");
    COLUMN(sheet, number_if(loop->per_step, loop->per_step), "per_step");
    COLUMN(sheet, loop->is_step, "is_step");
}

static void add_functions(json_object *parent, const char *key, const GArray *functions, double scale) {
    enum {
        MAX_FUNCTIONS = 10
    };
    json_object *list = functions->len ? json_add_array(parent, key) : NULL;
    for (unsigned i = 0; i < MIN(functions->len, MAX_FUNCTIONS); i++) {
        const struct doing_function *function = &g_array_index(functions, struct doing_function, i);
        json_object *object = json_add_object(list, NULL);
        json_add_place(object, function->place);
        json_add_text(object, "work", work_kind_key(function->kind));
        json_add_uint(object, "time_ns", (uint64_t)(scale * (double)function->share.time_ns));
        json_add_uint(object, "samples", function->share.samples);
    }
}

static void add_anatomy(json_object *object, const struct steps *steps) {
    const struct step_anatomy *anatomy = &steps->anatomy;
    json_add_text(object, "bound", step_part_name(anatomy->bound));
    json_add_text(object, "verdict", steps_describe_bound(steps));
    json_object *parts = json_add_array(object, "parts");
    for (enum step_part part = 0; part < STEP_PARTS; part++) {
        json_object *entry = json_add_object(parts, NULL);
        json_add_text(entry, "name", step_part_name(part));
        json_add_uint(entry, "time_ns", anatomy->parts[part].typical_ns);
        json_add_uint(entry, "stalls_ns", (uint64_t)anatomy->stalls_ns[part]);
        add_sentence(entry, "text", step_part_describe(steps, part));
    }
    if (anatomy->gap_doing && anatomy->measured_count)
        add_functions(object, "cpu_in_gaps", anatomy->gap_doing->functions, 1 / (double)anatomy->measured_count);
}

static void add_start_up(json_object *object, const struct steps *steps) {
    const struct start_up *start_up = &steps->start_up;
    add_sentence(object, "text", steps_describe_start_up(steps));
    json_add_uint(object, "before_gpu_ns", start_up->before_gpu_ns);
    json_add_uint(object, "kernels_ns", start_up->kernels_ns);
    json_add_uint(object, "copies_ns", start_up->copies_ns);
    json_add_uint(object, "idle_ns", start_up->idle_ns);
    json_add_uint(object, "launches", start_up->launches);
    json_object *work = json_add_object(object, "cpu_ns");
    for (enum work_kind kind = 0; start_up->doing && kind < WORK_KIND_COUNT; kind++)
        if (start_up->doing->kinds[kind].samples)
            json_add_uint(work, work_kind_key(kind), start_up->doing->kinds[kind].time_ns);
}

static void steps_columns(struct sheet *sheet, const void *row) {
    const struct report *report = sheet->context;
    const struct steps *steps = row;
    const struct step *typical = steps_typical(steps);
    const struct step_trend *trend = &steps->trend;
    COLUMN(sheet, step_source_name(steps->source), "source");
    COLUMN(sheet, steps->marker, "marker");
    COLUMN(sheet, steps->part->process.pid, "pid");
    COLUMN(sheet, steps->count, "count");
    COLUMN(sheet, steps->steady_count, "steady_count");
    COLUMN(sheet, steps->kind_counts[STEP_WARM_UP], "warm_up_count");
    COLUMN(sheet, steps->kind_counts[STEP_SLOW], "slow_count");
    COLUMN(sheet, steps->median_ns, "median_ns");
    COLUMN(sheet, steps->min_ns, "min_ns");
    COLUMN(sheet, steps->max_ns, "max_ns");
    COLUMN(sheet, steps->busy_share, "busy_share");
    COLUMN(sheet, steps->anatomy.launches, "launches");
    COLUMN(sheet, steps->start_up.duration_ns, "start_up_ns");
    COLUMN(sheet, steps->slow_excess_ns, "slow_excess_ns");
    COLUMN(sheet, sheet_keep(sheet, steps_describe_left_out(report->session)), "left_out");
    if (typical) {
        COLUMN(sheet, typical->index, "index", .within = "typical");
        COLUMN(sheet, report_time_ns(report, typical->start_ns), "start_ns", .within = "typical");
        COLUMN(sheet, typical->duration_ns, "duration_ns", .within = "typical");
    }
    COLUMN(sheet, sheet_keep(sheet, steps_describe_trend(steps)), "text", .within = "trend");
    COLUMN(sheet, trend->is_drifting, "drifting", .within = "trend");
    COLUMN(sheet, number_if(trend->early_ns, trend->early_ns), "early_ns", .within = "trend");
    COLUMN(sheet, number_if(trend->late_ns, trend->late_ns), "late_ns", .within = "trend");
    COLUMN(sheet, trend->is_clock_falling, "clock_falling", .within = "trend");
    COLUMN(sheet, number_if(trend->early_clock_hz > 0, (uint64_t)trend->early_clock_hz), "early_clock_hz",
           .within = "trend");
    COLUMN(sheet, number_if(trend->late_clock_hz > 0, (uint64_t)trend->late_clock_hz), "late_clock_hz",
           .within = "trend");
}

void steps_add_json(const struct report *report, json_object *result) {
    const struct steps *steps = session_steps(report->session);
    if (!steps->count)
        return;
    json_object *object = json_add_object(result, "steps");
    json_add_row(object, steps_columns, report, steps);
    add_anatomy(object, steps);
    json_object *loops = json_add_array(object, "loops");
    ARRAY_FOREACH(steps->loops, const struct step_loop, loop)
        json_add_row(json_add_object(loops, NULL), loop_columns, NULL, loop);
    if (steps->start_up.has_parts)
        add_start_up(json_add_object(object, "start_up"), steps);
}
