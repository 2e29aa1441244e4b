#include "base/clock.h"
#include "cli/backend.h"
#include "cli/command.h"
#include "cli/guest_flags.h"
#include "cli/options.h"
#include "cli/program.h"
#include "cli/recorder.h"
#include "cli/streams.h"
#include "cli/visit.h"
#include "guest/guest.h"
#include "journal/file.h"
#include "output/render/terminal.h"
#include "recording/predecessor.h"
#include "recording/recording.h"

#include <sys/wait.h>

/* After this long the program has surely started, and the recording that was there before can go. */
#define START_NS (2 * NS_PER_S)

static struct {
    char *output;
    gboolean force;
    char **pids;
} given;

static const GOptionEntry entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &given.output,
     "The recording's folder (" DEFAULT_RECORDING "); %h is the host, %p the pid, %q{NAME} a variable", "FOLDER"},
    {"force", 'f', 0, G_OPTION_ARG_NONE, &given.force, "Replace an existing recording", NULL},
    {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &given.pids,
     "Record these running processes and their children, until --duration or Ctrl-C", "PID,…"},
    {0}};

static void run_free(struct run *run) {
    g_strfreev(run->environment);
    g_array_unref(run->pids);
    journal_free(run->journal);
    folder_release(&run->folder);
}

static bool read_options(struct run *run, GOptionContext *context, char ***arguments, GError **error) {
    if (!backend_parse_options(context, entries, arguments, error))
        return false;
    run->program = *arguments;
    run->output = given.output;
    run->replaces = given.force;
    run->is_visit = given.pids;
    if (!run->program[0] && !run->is_visit)
        return FAIL(error, "record needs a program to run, as in `kerntap record python train.py`, or -p and a pid");
    if (run->program[0] && run->is_visit)
        return FAIL(error, "-p takes no program, but '%s' follows. Put commas between pids", run->program[0]);
    CLEANUP(filter_free) struct filter filter = {0};
    if (!guest_flags_read(&run->options, error) || !option_filter(run->options.kernels, &filter, error))
        return false;
    if (run->options.wants_tensors && run->options.operators == OPERATORS_OFF)
        return FAIL(error, "--memory needs PyTorch's operators. Leave out --operators off");
    for (const struct backend *const *backend = backends; *backend; backend++)
        if ((*backend)->validate && !(*backend)->validate(run, error))
            return false;
    return !run->is_visit || visit_read_options(run, given.pids, error);
}

/* These are the statuses with which `env`, a shell or the dynamic loader give up on a program. */
static bool has_failed_to_start(const struct run *run, int status) {
    const bool is_given_up = status == W_EXITCODE(EXIT_CANNOT_RUN, 0) || status == W_EXITCODE(EXIT_NOT_FOUND, 0);
    g_autoptr(GPtrArray) paths =
        is_given_up && predecessor_exists(run->folder->path) ? recording_list_files(run->folder->path, NULL) : NULL;
    if (!paths)
        return false;
    POINTERS_FOREACH(paths, const char, path)
        if (!g_str_has_suffix(path, RECORD_FILE_SUFFIX))
            return false;
    return true;
}

/* Runs the program to its end, and gives its wait status. False when it never really started. */
static bool follow(struct run *run, struct program *program, int *status) {
    g_array_append_val(run->pids, program->relay.program);
    recorder_attach(run);
    if (!program_start(program, run->environment)) {
        relay_serve(&program->relay, UINT64_MAX, status);
        return false;
    }
    const bool has_ended = relay_serve(&program->relay, clock_monotonic_ns() + START_NS, status);
    if (has_ended && has_failed_to_start(run, *status)) {
        terminal_line(stderr, "kerntap: the program did not start, so %s stays as it was.", run->folder->name);
        return false;
    }
    recorder_commit(run);
    return has_ended || relay_serve(&program->relay, UINT64_MAX, status);
}

/* The other ranks of a job would wait for ever for one that did not start. */
static bool must_start(GError **error) {
    if (!launcher_place().is_shared)
        return false;
    terminal_line(stderr, "kerntap: %s. This rank runs unrecorded.", (*error)->message);
    g_clear_error(error);
    return true;
}

/* It always waits for the program's end, at which the supervisor sends it SIGCONT. Were it exiting by then, that signal
 * could cancel the stop that LeakSanitizer waits for. */
static void be_recorder(struct run *run, struct program *program, GError **error) {
    int status = 0;
    if (!recorder_open(run, program->relay.supervisor, error)) {
        if (!must_start(error))
            program_cancel(program);
        else
            program_start(program, run->environment);
        relay_serve(&program->relay, UINT64_MAX, &status);
        return;
    }
    run->access_fd = program->access_fd;
    g_autofree char *options = recorder_prepare(run);
    run_set_variable(run, GUEST_OUTPUT_VARIABLE, run->folder->path);
    run_set_variable(run, GUEST_OPTIONS_VARIABLE, options);
    const bool has_run = follow(run, program, &status);
    recorder_finish(run);
    if (has_run)
        recorder_conclude(run, status, error);
    else
        folder_abandon(run->folder, journal_path(run->journal));
}

static int record_run(GOptionContext *context, char ***arguments, GError **error) {
    CLEANUP(run_free)
    struct run run = {
        .environment = g_get_environ(), .pids = g_array_new(false, false, sizeof(pid_t)), .access_fd = -1};
    if (!read_options(&run, context, arguments, error))
        return EXIT_ERROR;
    if (run.is_visit)
        return visit_record(&run, error) ? EXIT_SUCCESS : EXIT_ERROR;
    const int refusal = program_check(run.program[0], error);
    if (refusal)
        return refusal;
    streams_limit_patience();
    struct program program;
    if (!program_create(&program, run.program, error))
        return must_start(error) ? program_exec(run.program, run.environment) : EXIT_CANNOT_RUN;
    be_recorder(&run, &program, error);
    return EXIT_SUCCESS; /* The caller sees the supervisor's status, not this one. */
}

const struct command record_command = {
    .name = "record",
    .operands = "[--] PROGRAM [ARGUMENT…]",
    .summary = "Record the kernels of a new or a running program, and print a summary",
    .examples = "Examples:\n"
                "  kerntap record python train.py\n"
                "  kerntap record -o before.ktap ./solver --size 4096\n"
                "  kerntap record -p 4711 --duration 10s\n\n"
                "The summary goes to stderr. The exit status is the program's, also when a signal ends it.",
    .run = record_run};
