#include "base/clock.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/top_view.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)
#define LONGEST_INTERVAL_NS (3600 * NS_PER_S)

enum {
    TURN_MS = 50
};

struct top {
    uint64_t interval_ns, count;
    char **pids;
    struct top_view view;
    struct top_program *program; /* or NULL */
    struct meter meter;
    struct meter_reading reading;
    int signal_fd;
    bool is_over;
};

static bool read_options(struct top *top, GOptionContext *context, char ***arguments, GError **error) {
    g_autofree char *interval = NULL, *count = NULL, *format = NULL;
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &top->pids,
         "Also show the steps and the top operators or kernels of these processes", "PID,…"},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &interval, "The time between refreshes (1s)", "TIME"},
        {"count", 'n', 0, G_OPTION_ARG_FILENAME, &count, "End after this many refreshes", "N"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format, "The format (table); JSON has one line for each refresh",
         "table|json"},
        {0}};
    unsigned is_json = false;
    if (!options_parse(context, entries, arguments, error) ||
        !option_time("--interval", interval, NS_PER_S, &top->interval_ns, error) ||
        !option_count("--count", count, &top->count, error) ||
        !option_choice("--format", format, (const char *[]){"table", "json", NULL}, &is_json, error))
        return false;
    if (**arguments)
        return FAIL(error, "top takes no operand, but was given '%s'. A process is named with -p", **arguments);
    if (top->interval_ns < SHORTEST_INTERVAL_NS || top->interval_ns > LONGEST_INTERVAL_NS)
        return FAIL(error, "--interval takes from 100ms to 1h, not '%s'", interval);
    const bool has_screen = isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    top->view.form = is_json ? TOP_JSON : has_screen ? TOP_SCREEN : TOP_LINES;
    return top->count || FAIL(error, "--count takes at least 1");
}

/* These signals end the loop, so that the program is left and the temporary folder is removed. One that is ignored, as
 * under nohup, stays so. */
static int catch_endings(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    struct sigaction action;
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, endings[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* Looks after the program's windows until the deadline, or until the meter has something to say. */
static bool wait_until(struct top *top, uint64_t deadline_ns, GError **error) {
    struct pollfd watched[] = {{.fd = top->signal_fd, .events = POLLIN}, {.fd = top->meter.fd, .events = POLLIN}};
    for (uint64_t now_ns; !top->is_over && !watched[1].revents && (now_ns = clock_monotonic_ns()) < deadline_ns;) {
        poll(watched, G_N_ELEMENTS(watched), (int)MIN((deadline_ns - now_ns) / NS_PER_MS + 1, TURN_MS));
        top->is_over = watched[0].revents;
        if (top->program && !top->is_over && !top_program_advance(top->program, &top->reading, error))
            return false;
    }
    return true;
}

static bool await_reading(struct top *top, GError **error) {
    struct problem problem;
    return wait_until(top, UINT64_MAX, error) &&
           (top->is_over || meter_read(&top->meter, &top->reading, &problem) || FAIL(error, "%s", problem.text));
}

static bool watch(struct top *top, GError **error) {
    if (!await_reading(top, error) || (top->pids && !(top->program = top_program_new(top->pids, error))))
        return false;
    for (uint64_t last_ns = clock_monotonic_ns(), due_ns = last_ns; top->count;) {
        due_ns = MAX(due_ns + top->interval_ns, last_ns + top->interval_ns / 2); /* it does not catch up after a stop */
        if (!wait_until(top, due_ns, error))
            return false;
        meter_ask(&top->meter);
        if (!await_reading(top, error) || top->is_over)
            return !*error;
        const uint64_t now_ns = clock_monotonic_ns();
        top_view_show(&top->view,
                      &(struct top_refresh){clock_recording_ns(), now_ns - last_ns, &top->reading, top->program});
        last_ns = now_ns;
        if (fflush(stdout) != 0 || ferror(stdout))
            return errno == EPIPE || FAIL(error, "cannot write to stdout: %s", g_strerror(errno));
        if (top->program && top_program_has_ended(top->program))
            return fputs("kerntap: the program has ended.\n", stderr), true;
        top->count -= !top->program || top_program_window_count(top->program);
    }
    return true;
}

static int top_run(GOptionContext *context, char ***arguments, GError **error) {
    g_autofree struct top *top = g_new0(struct top, 1);
    top->interval_ns = NS_PER_S;
    top->count = UINT64_MAX;
    struct problem problem;
    if (read_options(top, context, arguments, error) &&
        (meter_start(&top->meter, top->pids, &problem) || FAIL(error, "%s", problem.text))) {
        top->signal_fd = catch_endings();
        watch(top, error);
        g_clear_pointer(&top->program, top_program_free);
        meter_stop(&top->meter);
        close(top->signal_fd);
    }
    top_view_clear(&top->view);
    g_strfreev(top->pids);
    return *error ? EXIT_ERROR : EXIT_SUCCESS;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch how much of each GPU is really used",
    .examples = "Examples:\n"
                "  kerntap top\n"
                "  kerntap top -p 4711\n"
                "  kerntap top --interval 10s --format json >use.jsonl\n\n"
                "Ctrl-C ends it. `busy` is what nvidia-smi shows: the time in which any kernel ran. `SMs` is the time "
                "in which\n"
                "the mean SM had work. `tensor` and `DRAM` are shares of the peak. `in` and `out` are PCIe traffic.",
    .run = top_run};
