/* The frames of the table and CSV formats: what stands before and after the views. */
#include "analysis/collectives/hang.h"
#include "analysis/model/units.h"
#include "output/formats/format.h"
#include "output/views/function.h"
#include "output/views/memory.h"
#include "output/views/sections.h"
#include "output/views/summary.h"

enum {
    MAX_SUMMARY_WARNINGS = 5,
    MAX_BRIEF_WARNINGS = 3,
    USUAL_ROWS = 40
};

/* "NVIDIA H200", "8 × NVIDIA H200" or "3 GPUs" */
static char *describe_devices(const struct profile *profile) {
    const char *name = NULL;
    unsigned count = 0;
    bool are_alike = true;
    POINTERS_FOREACH(profile->catalog->devices, const struct device, device) {
        if (!profile->activity[device->index].launch_count)
            continue;
        name = name ?: device->row.name;
        are_alike &= strcmp(name, device->row.name) == 0;
        count++;
    }
    return count == 1  ? g_strdup(name)
           : are_alike ? g_strdup_printf("%u × %s", count, name)
                       : g_strdup_printf("%u GPUs", count);
}

const char *session_describe_health(const struct session *session) {
    const struct health *health = session_health(session);
    if (health_is_damaged(health))
        return "recording damaged";
    if (health->is_running)
        return "still running";
    if (health->is_cut_short)
        return "cut short";
    return health->losses->len ? "data lost" : session_is_complete(session) ? "nothing lost" : "ranks missing";
}

/* ", peak memory 44.2 GiB", or nothing. */
static char *describe_memory(const struct session *session) {
    g_autofree char *peak = memory_describe_peak(session);
    return g_strconcat(peak ? ", " : "", peak, NULL);
}

/* Where the line would not fit the screen, the spread of the steps gives way, and then a word of the peak. */
static void print_steps_heading(const struct report *report, const char *devices, FILE *stream) {
    g_autofree char *steps = steps_describe(session_steps(report->session));
    g_autofree char *memory = describe_memory(report->session);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "kerntap: %s, %s%s, %s", devices, steps, memory, session_describe_health(report->session));
    const char *spread = strstr(steps, " (");
    if (spread && terminal_breaks(stream, line->str)) {
        g_autofree char *brackets = g_strndup(spread, strcspn(spread, ")") + 1);
        g_string_replace(line, brackets, "", 1);
    }
    if (terminal_breaks(stream, line->str))
        g_string_replace(line, "peak memory", "peak", 1);
    terminal_paragraph(stream, "", line->str);
}

static void print_heading(const struct report *report, FILE *stream) {
    const struct profile *profile = report->profile;
    const struct activity activity = profile_activity(profile);
    g_autofree char *devices = describe_devices(profile);
    if (session_steps(report->session)->count) {
        print_steps_heading(report, devices, stream);
        return;
    }
    g_autofree char *time = activity_span_ns(&activity)
                                ? g_strdup_printf(" in %s, GPU busy %.0f%%",
                                                  units_time((double)(activity.last_ns - activity.first_ns)).text,
                                                  100 * (double)activity.busy_ns / (double)activity_span_ns(&activity))
                                : NULL;
    g_autofree char *memory = describe_memory(report->session);
    terminal_line(stream, "kerntap: %s, %s kernel%s%s%s, %s", devices, units_count(profile->kernel_count).text,
                  units_plural(profile->kernel_count), time ?: "", memory, session_describe_health(report->session));
}

/* Gives whether there were any. */
static bool print_warnings(const struct report *report, bool has_told_hang, FILE *stream) {
    g_autoptr(GPtrArray) warnings = report_warnings(report, SHEET_TABLE);
    POINTERS_FOREACH(session_hang(report->session)->warnings, const char, sentence) {
        unsigned place;
        if (has_told_hang && g_ptr_array_find_with_equal_func(warnings, sentence, g_str_equal, &place))
            g_ptr_array_remove_index(warnings, place);
    }
    const unsigned most = report_is_brief(report) ? MAX_BRIEF_WARNINGS : MAX_SUMMARY_WARNINGS;
    const unsigned count = report->request.saved_as ? MIN(warnings->len, most) : warnings->len;
    for (unsigned i = 0; i < count; i++) {
        const char *text = warnings->pdata[i], *stop = report->request.is_cramped ? strstr(text, ". ") : NULL;
        g_autofree char *line =
            stop ? g_strdup_printf("kerntap: %.*s. …", (int)(stop - text), text) : g_strconcat("kerntap: ", text, NULL);
        terminal_paragraph(stream, "", line);
    }
    if (count < warnings->len)
        fprintf(stream, "kerntap: … %u more warning%s in the report.\n", warnings->len - count,
                warnings->len - count == 1 ? " is" : "s are");
    return count;
}

/* A collector names the vendor's library that it chose in the settings NAME_path and NAME_version. */
static void print_libraries(const struct health *health, FILE *stream) {
    ARRAY_FOREACH(health->settings, const struct setting_row, setting) {
        if (!g_str_has_suffix(setting->name, "_path"))
            continue;
        g_autofree char *library = g_strndup(setting->name, strlen(setting->name) - strlen("_path"));
        g_autofree char *version_name = g_strconcat(library, "_version", NULL), *title = g_ascii_strup(library, -1);
        const char *version = health_setting(health, version_name);
        if (version && setting->value == health_setting(health, setting->name))
            terminal_line(stream, "Traced with %s %s from %s", title, version, setting->value);
    }
}

static void print_next_step(const struct report *report, FILE *stream) {
    const char *name = report->request.saved_as;
    const bool is_plain = !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_./+-")];
    g_autofree char *path = g_strconcat(name[0] == '-' ? "./" : "", name, NULL);
    g_autofree char *operand = is_plain ? g_strdup(path) : g_shell_quote(path);
    if (session_health(report->session)->has_thread_traces ||
        g_hash_table_size(session_pc_samples(report->session)->totals))
        terminal_line(stream, "Saved %s. Next: kerntap annotate %s", name, operand);
    else if (report->views->len)
        terminal_line(stream, "Saved %s. Next: kerntap report %s --format html -o report.html", name, operand);
    else
        terminal_line(stream, "Saved %s. `kerntap doctor` shows what can be profiled on this machine.", name);
}

static void print_report(const void *subject, FILE *stream) {
    const struct report *report = subject;
    const bool is_overview = g_str_equal(report->request.view, kernel_view.name) && !report->session->request.filter;
    const bool has_died =
        (is_overview || report_shows(report, &memory_view, SHEET_TABLE)) && memory_print_death(report, stream);
    const bool has_hung = is_overview && !has_died && hang_print(report, stream);
    const bool has_failed = has_died || (has_hung && session_health(report->session)->is_cut_short);
    if (report_has_launches(report)) {
        print_heading(report, stream);
        steps_print_scope(report, stream);
    } else if (report->views->len && !report_shows(report, &memory_view, SHEET_TABLE) &&
               !report_shows(report, &collective_view, SHEET_TABLE)) {
        cpu_print_first_line(report, stream);
    }
    if (is_overview)
        memory_print_troubles(report, stream);
    const bool has_text = print_warnings(report, has_hung, stream) || report_has_launches(report) || report->views->len;
    POINTERS_FOREACH(report->views, const struct view, view) {
        if (has_failed && report->request.saved_as) /* how fast it ran until then is for `kerntap report` */
            continue;
        if (view == &functions_beside_kernels_view && report_has_launches(report) && report_is_brief(report))
            continue;
        fputc('\n', stream);
        if (view->print_table)
            view->print_table(report, stream);
        else
            view_print_rows(view, report, stream);
    }
    if (report->request.saved_as) {
        if (has_text)
            fputc('\n', stream);
        if (!report_is_brief(report))
            print_libraries(session_health(report->session), stream);
        print_next_step(report, stream);
    }
}

/* Gives the text, and in `excess` the number of rows that do not fit. One row stays free for the shell's prompt. */
static GString *draft_summary(const struct report *report, FILE *stream, unsigned *excess) {
    unsigned row_count;
    g_autofree char *draft = terminal_draft(stream, print_report, report, &row_count);
    GString *text = g_string_new(draft);
    row_count -= g_string_replace(text, "\n\n\n", "\n\n", 0); /* where a section had nothing to say */
    if (report->request.is_cramped)
        row_count -= g_string_replace(text, "\n\n", "\n", 0);
    *excess = row_count - MIN(row_count, terminal_height(stream) - 1);
    return text;
}

/* A summary is cramped only if that makes it fit, since one that scrolls anyway may as well be easy to read. */
static void print_summary(struct report report, FILE *stream) {
    for (;;) {
        unsigned excess;
        g_autoptr(GString) text = draft_summary(&report, stream, &excess);
        const uint64_t top = report.request.top;
        if (excess && top > LEAST_SUMMARY_ROWS) {
            report.request.top = report_is_brief(&report) ? top - 1 : MAX(top - MIN(excess, top), BRIEF_SUMMARY_ROWS);
            continue;
        }
        report.request.is_cramped = true;
        g_autoptr(GString) cramped = excess ? draft_summary(&report, stream, &excess) : NULL;
        fputs(cramped && !excess ? cramped->str : text->str, stream);
        return;
    }
}

static bool write_table(const struct report *report, FILE *stream, G_GNUC_UNUSED GError **error) {
    if (report->request.saved_as)
        print_summary(*report, stream);
    else
        print_report(report, stream);
    return true;
}

static bool write_csv(const struct report *report, FILE *stream, G_GNUC_UNUSED GError **error) {
    bool has_text = false;
    POINTERS_FOREACH(report->views, const struct view, view) {
        if (has_text && view->yields_csv)
            continue;
        if (has_text)
            fputc('\n', stream);
        view_print_csv(view, report, stream);
        has_text = true;
    }
    print_warnings(report, false, stderr);
    return true;
}

const struct report_format table_format = {
    .name = "table", .usual_rows = USUAL_ROWS, .is_for_people = true, .write = write_table};
const struct report_format csv_format = {.name = "csv", .write = write_csv};
