#include "cli/visit.h"

#include "attach/inject.h"
#include "cli/backend.h"
#include "cli/options.h"
#include "cli/recorder.h"
#include "cli/visit_family.h"
#include "cli/visit_link.h"
#include "cpu/process.h"
#include "journal/loss.h"
#include "output/render/terminal.h"
#include "recording/seal.h"

#include <signal.h>

/* A collector waits for the counter sampler before it starts, and for its last kernels before it ends. */
#define START_PATIENCE_NS (60 * NS_PER_S)
#define ANSWER_PATIENCE_NS (10 * NS_PER_S)
#define LEAVING_PATIENCE_NS (2 * NS_PER_S)

struct visit {
    struct run *run;
    GPtrArray *links;  /* struct visit_link */
    GPtrArray *misses; /* why other processes with a GPU are not recorded */
    sigset_t endings;  /* the signals that end it */
    bool was_interrupted;
};

static const char *find_unfit_option(const struct guest_options *options) {
    return options->wants_pc_sampling             ? "--pc-sampling"
           : options->counters == COUNTERS_EXACT  ? "Counting exactly"
           : options->counters == COUNTERS_REPLAY ? "--counters replay"
           : options->wants_thread_trace          ? "--thread-trace"
           : options->wants_tensors               ? "--memory"
           : options->capture_range               ? "--capture-range"
           : options->included_ranges             ? "--nvtx-include"
                                                  : NULL;
}

bool visit_read_options(struct run *run, char *const *pid_texts, GError **error) {
    const char *unfit = find_unfit_option(&run->options);
    if (unfit)
        return FAIL(error, "%s does not work with -p. Start the program with `kerntap record` for that", unfit);
    g_auto(GStrv) texts = option_list(pid_texts);
    if (!texts || !*texts)
        return FAIL(error, "-p needs the id of a process, as in `kerntap record -p 4711`");
    for (char **text = texts; *text; text++) {
        uint64_t id;
        if (!g_ascii_string_to_unsigned(*text, 10, 1, INT32_MAX, &id, NULL))
            return FAIL(error, "-p takes the id of a process, not '%s'. `nvidia-smi` and `pgrep` give it", *text);
        const pid_t pid = family_find_process((pid_t)id, error);
        if (!pid)
            return false;
        bool is_new = true;
        ARRAY_FOREACH(run->pids, const pid_t, known)
            is_new &= *known != pid;
        if (is_new)
            g_array_append_val(run->pids, pid);
    }
    return true;
}

/* Reaching the processes */

static bool is_under_record(pid_t pid) {
    g_autofree char *variables = process_read_file(pid, "environ");
    return g_regex_match_simple("^" GUEST_OPTIONS_VARIABLE "=", variables, G_REGEX_RAW | G_REGEX_MULTILINE, 0);
}

/* NULL without an error for a process that uses no GPU. */
static struct visit_link *reach(pid_t pid, GError **error) {
    struct visit_link *link = visit_link_open(pid, error);
    const enum gpu_use use = link || *error ? GPU_UNUSED : family_gpu_use(pid);
    if (use == GPU_UNUSED)
        return link;
    g_autofree char *name = family_describe(pid), *collector = backend_find_library(CUDA_COLLECTOR);
    if (is_under_record(pid))
        (void)FAIL(error, "%s was started by `kerntap record`. `kerntap report` reads that recording while it grows",
                   name);
    else if (use == GPU_OF_AMD)
        (void)FAIL(error,
                   "%s uses an AMD GPU, whose queues can be watched only from their start. Start it with "
                   "`kerntap standby`",
                   name);
    else if (!collector)
        (void)FAIL(error, CUDA_COLLECTOR " is missing. Install kerntap again");
    else if (inject_call(pid, collector, STANDBY_ENTRY, error) && !(link = visit_link_open(pid, error)) && !*error)
        (void)FAIL(error, "%s has ended, or kerntap may not read its files under /proc", name);
    return link;
}

static bool reach_all(struct visit *visit, GError **error) {
    GArray *pids = visit->run->pids;
    family_add_descendants(pids);
    ARRAY_FOREACH(pids, const pid_t, pid) {
        g_autoptr(GError) miss = NULL;
        struct visit_link *link = reach(*pid, &miss);
        if (link)
            g_ptr_array_add(visit->links, link);
        else if (miss)
            g_ptr_array_add(visit->misses, g_strdup(miss->message));
    }
    if (visit->links->len)
        return true;
    if (visit->misses->len)
        return FAIL(error, "%s", (const char *)visit->misses->pdata[0]);
    g_autofree char *name = family_describe(g_array_index(pids, pid_t, 0));
    return FAIL(
        error,
        "no GPU is in use by %s%s. If it is still starting, try again; `nvidia-smi` lists the processes that use one",
        name, pids->len > 1 ? " or by the others under it" : "");
}

/* The visit */

/* Serves all links for one period. */
static void serve(struct visit *visit) {
    visit->was_interrupted |= sigtimedwait(&visit->endings, NULL, &(struct timespec){.tv_nsec = MAILBOX_PERIOD_NS}) > 0;
    POINTERS_FOREACH(visit->links, struct visit_link, link)
        visit_link_serve(link);
}

static unsigned count_in(const struct visit *visit, enum visit_stage first, enum visit_stage last) {
    unsigned count = 0;
    POINTERS_FOREACH(visit->links, const struct visit_link, link) {
        const enum visit_stage stage = visit_link_stage(link);
        count += link->was_asked && stage >= first && stage <= last;
    }
    return count;
}

/* Goes on until no process is in one of these stages, the time has passed, or a signal comes. */
static void serve_while(struct visit *visit, enum visit_stage first, enum visit_stage last, uint64_t time_ns) {
    visit->was_interrupted = false;
    for (const uint64_t start_ns = clock_monotonic_ns();
         !visit->was_interrupted && clock_monotonic_ns() - start_ns < time_ns && count_in(visit, first, last);)
        serve(visit);
}

static void ask_all(struct visit *visit, const char *options) {
    const uint64_t deadline_ns = clock_monotonic_ns() + ANSWER_PATIENCE_NS;
    for (bool has_answers = false; !has_answers && !visit->was_interrupted && clock_monotonic_ns() < deadline_ns;) {
        has_answers = true;
        POINTERS_FOREACH(visit->links, struct visit_link, link) {
            if (!link->was_asked)
                visit_link_ask(link, visit->run->journal, options);
            has_answers &= link->was_asked && visit_link_stage(link) != VISIT_ASKED;
        }
        serve(visit);
    }
    if (!visit->was_interrupted)
        serve_while(visit, VISIT_STARTING, VISIT_STARTING, START_PATIENCE_NS);
}

static const char *describe_silence(const struct visit *visit, enum visit_stage stage) {
    if (stage < VISIT_ASKED)
        return "it has ended";
    if (visit->was_interrupted)
        return "it had not begun when kerntap was interrupted";
    return stage == VISIT_ASKED
               ? "it does not answer. It may be stopped"
               : "it is stuck in the driver. On NVIDIA, its launches wait until all its running kernels have ended";
}

static void note_misses(struct visit *visit) {
    POINTERS_FOREACH(visit->links, struct visit_link, link) {
        const enum visit_stage stage = link->was_asked ? visit_link_stage(link) : VISIT_ASKED;
        if (stage == VISIT_RECORDING)
            continue;
        g_autofree char *remark = visit_link_remark(link);
        const char *cause = stage == VISIT_REFUSED ? remark : describe_silence(visit, stage);
        g_ptr_array_add(visit->misses, g_strdup_printf("cannot record %s: %s", link->name, cause));
        link->mailbox->wants_end = true;
    }
}

static void announce(const struct visit *visit, uint64_t duration_ns) {
    const unsigned count = count_in(visit, VISIT_RECORDING, VISIT_RECORDING);
    g_autofree char *name = family_describe(g_array_index(visit->run->pids, pid_t, 0));
    g_autofree char *under = g_strdup_printf("%u processes under %s", count, name);
    const struct visit_link *only = visit->links->len == 1 ? visit->links->pdata[0] : NULL;
    terminal_line(stderr, "kerntap: recording %s. Ctrl-C ends the recording%s, and the program goes on.",
                  only ? only->name : under, duration_ns ? " early" : "");
}

static void end_all(struct visit *visit) {
    POINTERS_FOREACH(visit->links, struct visit_link, link)
        link->mailbox->wants_end = true;
    serve_while(visit, VISIT_ASKED, VISIT_RECORDING, ANSWER_PATIENCE_NS);
    serve(visit);
}

static void note_outcome(const struct visit *visit) {
    struct journal *journal = visit->run->journal;
    POINTERS_FOREACH(visit->misses, const char, miss)
        journal_loss(journal, LOSS_LAUNCHES, 0, miss);
    POINTERS_FOREACH(visit->links, const struct visit_link, link) {
        g_autofree char *remark = visit_link_remark(link);
        if (link->write_error)
            journal_notice(journal, "The journal of %s could not be written: %s.", link->name,
                           g_strerror(link->write_error));
        if (link->read_bytes) /* nobody else would seal it, since its process lives */
            seal_file(link->journal_path, NULL);
        if (visit_link_stage(link) == VISIT_LEAVING && *remark)
            journal_notice(journal, "kerntap has not quite left %s: %s.", link->name, remark);
    }
}

static bool record_reached(struct visit *visit, GError **error) {
    struct run *run = visit->run;
    /* These count from when all processes are recording, so we keep them ourselves. */
    const uint64_t duration_ns = run->options.duration_ns;
    run->options.delay_ns = run->options.duration_ns = 0;
    run->neighbour = ((const struct visit_link *)visit->links->pdata[0])->pid;
    g_autofree char *options = recorder_prepare(run);
    ask_all(visit, options);
    note_misses(visit);
    const bool has_begun = count_in(visit, VISIT_RECORDING, VISIT_RECORDING);
    if (has_begun) {
        recorder_commit(run);
        recorder_attach(run);
        announce(visit, duration_ns);
        if (!visit->was_interrupted)
            serve_while(visit, VISIT_RECORDING, VISIT_RECORDING, duration_ns ?: UINT64_MAX);
    }
    end_all(visit);
    recorder_finish(run);
    if (!has_begun)
        return FAIL(error, "%s", (const char *)visit->misses->pdata[visit->misses->len - 1]);
    serve_while(visit, VISIT_LEAVING, VISIT_LEAVING, LEAVING_PATIENCE_NS);
    note_outcome(visit);
    return true;
}

static void abandon(const struct visit *visit) {
    g_autoptr(GPtrArray) paths = recording_list_files(visit->run->folder->path, NULL);
    g_autofree char *own = g_path_get_basename(journal_path(visit->run->journal));
    for (unsigned i = 0; paths && i < paths->len; i++) {
        OWNED(part) part = part_open(paths->pdata[i], NULL);
        if (part && strcmp(part->process.record_file, own) == 0)
            unlink(paths->pdata[i]);
    }
    folder_abandon(visit->run->folder, journal_path(visit->run->journal));
}

bool visit_record(struct run *run, GError **error) {
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func((GDestroyNotify)visit_link_free);
    g_autoptr(GPtrArray) misses = g_ptr_array_new_with_free_func(g_free);
    struct visit visit = {run, links, .misses = misses};
    const struct timespec delay = clock_timespec(run->options.delay_ns);
    nanosleep(&delay, NULL);
    if (!recorder_open(run, g_array_index(run->pids, pid_t, 0), error))
        return false;
    sigemptyset(&visit.endings);
    sigaddset(&visit.endings, SIGINT);
    sigaddset(&visit.endings, SIGTERM);
    sigaddset(&visit.endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &visit.endings, NULL);
    if (!reach_all(&visit, error) || !record_reached(&visit, error)) {
        abandon(&visit);
        return false;
    }
    g_ptr_array_set_size(links, 0);
    recorder_conclude(run, 0, error);
    return !*error;
}
