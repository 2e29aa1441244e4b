#include "cli/top_program.h"

#include "analysis/model/units.h"
#include "analysis/operators/plain_names.h"
#include "analysis/session.h"
#include "attach/rights.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/socket_name.h"
#include "base/tree.h"
#include "cli/options.h"
#include "cli/visit_link.h"
#include "cpu/process.h"
#include "cuda/vendor/lull.h"
#include "output/render/terminal.h"
#include "output/views/operators.h"
#include "output/views/sections.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SHORTEST_WINDOW_NS NS_PER_S
#define LONGEST_WINDOW_NS (9 * NS_PER_S)
#define OPERATOR_SHARE 0.75 /* of the kernels' time must have an operator, for operators to be shown */

enum {
    WINDOW_GROWTH = 3,
    WINDOW_STEPS = 16,    /* enough to find the loop, and to leave some beside those that following operators slows */
    PAUSE_IN_WINDOWS = 9, /* so the program is traced for a tenth of the time */
    MAX_ROWS = 10
};

struct row {
    char *name;  /* as a report's JSON has it */
    char *label; /* for people */
    double share, step_ns;
};

/* What one window showed. */
struct findings {
    uint64_t end_ns, duration_ns; /* the first is on the clock of recordings, and 0 until there are findings */
    uint64_t step_count, step_ns; /* of the steady steps, or 0 */
    double busy_share;
    const char *bound, *verdict;
    bool has_operators;
    unsigned row_count;
    struct row rows[MAX_ROWS];
};

struct top_program {
    char *pid_list, *folder;
    GStrv pids;
    pid_t recorder; /* or 0 between windows */
    int window_fd;  /* has TOP_WINDOW_NAME during a window, or is -1 */
    bool is_giving_way;
    uint64_t window_ns, due_ns;
    bool may_grow;
    unsigned window_count;
    struct findings findings;
    char *failure; /* of the last window, or NULL */
};

struct top_program *top_program_new(char *const *pids, GError **error) {
    char *folder = g_dir_make_tmp("kerntap-top-XXXXXX", error);
    if (!folder)
        return NULL;
    struct top_program *program = g_new(struct top_program, 1);
    *program = (struct top_program){.folder = folder,
                                    .pids = option_list(pids) ?: g_new0(char *, 1),
                                    .window_ns = SHORTEST_WINDOW_NS,
                                    .may_grow = true,
                                    .window_fd = -1};
    program->pid_list = g_strjoinv(",", program->pids);
    return program;
}

static void findings_clear(struct findings *findings) {
    for (unsigned i = 0; i < findings->row_count; i++) {
        g_free(findings->rows[i].name);
        g_free(findings->rows[i].label);
    }
    *findings = (struct findings){0};
}

void top_program_free(struct top_program *program) {
    if (program->recorder) {
        kill(program->recorder, SIGTERM);
        waitpid(program->recorder, NULL, 0);
    }
    cleanup_close(&program->window_fd);
    tree_remove(program->folder);
    findings_clear(&program->findings);
    g_strfreev(program->pids);
    g_free(program->pid_list);
    g_free(program->folder);
    g_free(program->failure);
    g_free(program);
}

/* Ctrl-Z must not stop a recorder whose window is open, and our end must end it. */
static void prepare_recorder(G_GNUC_UNUSED void *nothing) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    AUTO_CLOSE const int log = open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(log, STDERR_FILENO);
}

/* The counters stay with the meter. */
static bool open_window(struct top_program *program, GError **error) {
    g_autofree char *duration = g_strdup_printf("%" PRIu64 "ms", program->window_ns / NS_PER_MS);
    const char *command[] = {"/proc/self/exe",
                             "kerntap",
                             "record",
                             "-p",
                             program->pid_list,
                             "--duration",
                             duration,
                             "--counters",
                             "off",
                             "--cpu",
                             "off",
                             "-o",
                             "window.ktap",
                             NULL};
    program->window_fd = socket_name_listen(TOP_WINDOW_NAME);
    return g_spawn_async(program->folder, (char **)command, NULL,
                         G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_STDOUT_TO_DEV_NULL,
                         prepare_recorder, NULL, &program->recorder, error);
}

static void add_row(struct findings *findings, const char *name, char *label, const struct group *group) {
    findings->rows[findings->row_count++] =
        (struct row){g_strdup(name), label, group_share(group), findings->step_ns ? group->step_time_ns : NAN};
}

static void find_rows(struct findings *findings, const struct session *session) {
    const struct breakdown *breakdown = session_breakdown(session, BREAKDOWN_FOR_PEOPLE);
    findings->has_operators = coverage_share(&breakdown->coverage, breakdown->coverage.named_ns) >= OPERATOR_SHARE;
    if (findings->has_operators) {
        POINTERS_FOREACH(breakdown->rows, const struct operator_sum, row)
            if (row->group->launches && findings->row_count < MAX_ROWS)
                add_row(findings, row->kernel ? row->kernel->name : row->operation->name, operator_sum_describe(row),
                        row->group);
        return;
    }
    POINTERS_FOREACH(session_kernels(session), const struct group, group)
        if (findings->row_count < MAX_ROWS)
            add_row(findings, group_kernel(group)->name, kernel_plain_name(group_kernel(group)->name), group);
}

static bool read_window(struct top_program *program, const char *path, GError **error) {
    OWNED(recording) recording = recording_open((const char *[]){path, NULL}, error);
    if (!recording)
        return false;
    OWNED(session)
    session = session_new(
        recording, (struct session_request){.range = ALL_TIME, .detail = DETAIL_OPERATORS, .steps.kind = STEADY_STEPS});
    const struct steps *steps = session_steps(session);
    struct findings *findings = &program->findings;
    findings_clear(findings);
    findings->end_ns = recording->last_ns ?: clock_recording_ns();
    findings->duration_ns = program->window_ns;
    if (steps->count) {
        findings->step_count = steps->steady_count;
        findings->step_ns = steps->median_ns;
        findings->busy_share = steps->busy_share;
        findings->bound = step_part_name(steps->anatomy.bound);
        findings->verdict = steps_describe_bound(steps);
    }
    find_rows(findings, session);
    return true;
}

/* A window should hold some steps. If even the longest finds none, there are none, and short ones will do. */
static void plan_next_window(struct top_program *program) {
    const struct findings *findings = &program->findings;
    const bool lacks_steps = !program->failure && findings->row_count && !findings->step_ns;
    const bool grows = lacks_steps && program->may_grow && program->window_ns < LONGEST_WINDOW_NS;
    program->due_ns = clock_monotonic_ns() + program->window_ns * (grows ? 1 : PAUSE_IN_WINDOWS);
    if (program->failure || !findings->row_count)
        return;
    program->may_grow = grows || !lacks_steps;
    program->window_ns = CLAMP(grows ? program->window_ns * WINDOW_GROWTH : findings->step_ns * WINDOW_STEPS,
                               SHORTEST_WINDOW_NS, LONGEST_WINDOW_NS);
}

/* The recorder's error is its last line. */
static char *read_failure(const struct top_program *program) {
    g_autofree char *path = g_build_filename(program->folder, "log", NULL), *text = NULL;
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? g_strrstr(text, "kerntap: ") : NULL;
    return g_strchomp(g_strdup(line ? line + strlen("kerntap: ") : "the recorder was killed"));
}

static void close_window(struct top_program *program, int status) {
    g_autofree char *path = g_build_filename(program->folder, "window.ktap", NULL);
    g_autoptr(GError) error = NULL;
    cleanup_close(&program->window_fd);
    program->window_fd = -1;
    g_free(program->failure);
    program->failure = program->is_giving_way               ? g_strdup("a `kerntap record -p` has the program")
                       : status                             ? read_failure(program)
                       : read_window(program, path, &error) ? NULL
                                                            : g_strdup(error->message);
    tree_remove(path);
    program->recorder = 0;
    program->window_count++;
    plan_next_window(program);
}

/* One of the two visitors must go: ours if another asks, and also if ours is the one that has to ask. */
static void hear_visitors(struct top_program *program) {
    if (program->window_fd >= 0 && recv(program->window_fd, &(char){0}, 1, 0) >= 0 && !program->is_giving_way) {
        kill(program->recorder, SIGTERM);
        program->is_giving_way = true;
        cleanup_close(&program->window_fd);
        program->window_fd = -1;
    }
}

/* The window's recorder has no counters, so it cannot look for a lull itself. Any GPU may be the program's. */
static bool open_window_if_safe(struct top_program *program, const struct meter_reading *reading, GError **error) {
    for (const struct gpu_reading *gpu = reading->gpus; gpu < reading->gpus + reading->gpu_count; gpu++) {
        if (!gpu->lacks_lull)
            continue;
        g_free(program->failure);
        program->failure = g_strdup_printf(
            LULL_MISSING ". If the program does not use that GPU, hide it with CUDA_VISIBLE_DEVICES", gpu->index);
        plan_next_window(program);
        return program->window_count || FAIL(error, "%s", program->failure);
    }
    return open_window(program, error);
}

bool top_program_advance(struct top_program *program, const struct meter_reading *reading, GError **error) {
    int status;
    if (!program->recorder)
        return clock_monotonic_ns() < program->due_ns || open_window_if_safe(program, reading, error);
    hear_visitors(program);
    if (waitpid(program->recorder, &status, WNOHANG) != program->recorder)
        return true;
    close_window(program, status);
    const bool is_first_failure = program->window_count == 1 && program->failure && !program->is_giving_way;
    program->is_giving_way = false;
    return !is_first_failure || FAIL(error, "%s", program->failure);
}

unsigned top_program_window_count(const struct top_program *program) {
    return program->window_count;
}

bool top_program_has_ended(const struct top_program *program) {
    for (char **pid = program->pids; *pid; pid++) {
        g_autofree char *status = process_read_file(strtoul(*pid, NULL, 10), "status");
        if (!strchr("ZX", *status_field(status, "State")))
            return false;
    }
    return !program->recorder && program->window_count;
}

static void print_rows(const struct findings *findings, unsigned most_rows, FILE *stream) {
    OWNED(text_table)
    table = text_table_new((const char *[]){"  time", "a step", findings->has_operators ? "operator" : "kernel", NULL});
    for (const struct row *row = findings->rows; row < findings->rows + MIN(findings->row_count, most_rows); row++) {
        text_table_add(table, "%.1f%%", 100 * row->share);
        text_table_add(table, "%s", isnan(row->step_ns) ? "" : units_time(rint(row->step_ns)).text);
        text_table_add(table, "%s", row->label);
    }
    text_table_print(table, stream);
}

void top_program_print(const struct top_program *program, unsigned most_rows, FILE *stream) {
    const struct findings *findings = &program->findings;
    if (!findings->end_ns) {
        terminal_line(stream, "Process %s: %s", program->pid_list, program->failure ?: "recording the first window…");
        return;
    }
    g_autofree char *step =
        findings->step_ns
            ? g_strdup_printf("%s a step, with the GPU busy for %.0f%% of it. %s",
                              units_time((double)findings->step_ns).text, 100 * findings->busy_share, findings->verdict)
            : g_strdup(findings->row_count ? "no steps were found." : "no kernel ran.");
    g_autofree char *text = g_strdup_printf(
        "Process %s, traced for %s, %.0f s ago: %s", program->pid_list, units_time((double)findings->duration_ns).text,
        MAX((double)clock_recording_ns() - (double)findings->end_ns, 0) / NS_PER_S, step);
    terminal_paragraph(stream, "", text);
    if (program->failure)
        terminal_paragraph(stream, "No newer window: ", program->failure);
    if (findings->row_count && most_rows)
        print_rows(findings, most_rows, stream);
}

void top_program_add_json(const struct top_program *program, json_object *result) {
    const struct findings *findings = &program->findings;
    if (program->failure)
        json_add_text(json_object_object_get(result, "warnings"), NULL, program->failure);
    if (!findings->end_ns)
        return;
    json_object *window = json_add_object(result, "window");
    json_add_uint(window, "end_ns", findings->end_ns);
    json_add_uint(window, "duration_ns", findings->duration_ns);
    if (findings->step_ns) {
        json_object *steps = json_add_object(window, "steps");
        json_add_uint(steps, "steady_count", findings->step_count);
        json_add_uint(steps, "median_ns", findings->step_ns);
        json_add_real(steps, "busy_share", findings->busy_share);
        json_add_text(steps, "bound", findings->bound);
    }
    json_object *list = json_add_array(window, findings->has_operators ? "operators" : "kernels");
    for (const struct row *row = findings->rows; row < findings->rows + findings->row_count; row++) {
        json_object *object = json_add_object(list, NULL);
        json_add_text(object, "name", row->name);
        json_add_text(object, "label", row->label);
        json_add_real(object, "time_share", row->share);
        if (!isnan(row->step_ns))
            json_add_real(json_add_object(object, "per_step"), "total_ns", rint(row->step_ns));
    }
}
