#include "cpu/runtimes.h"

#include "base/tree.h"
#include "cpu/libxsmm_files.h"
#include "cpu/node_files.h"
#include "cpu/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

#define DUMP_FOLDER_VARIABLE "JITDUMPDIR"

enum runtime_index {
    NODE,
    NODE_MAP,
    ONEDNN,
    PYTHON,
    JAVA,
    ERLANG,
    DOTNET,
    LIBXSMM,
    RUNTIME_COUNT
};

static const struct runtime {
    enum jit_level level;
    const char *variable, *value; /* the value joins what the variable holds */
    const char *for_stacks;       /* more of the value, or NULL */
    const char *users_setting;    /* matches a NAME=VALUE or an argument with which the user has decided */
    const char *module;           /* how the name starts of a file that its processes map; NULL when not needed */
    const char *other_module;
} known[RUNTIME_COUNT] = {
    [NODE] = {JIT_AUTO, "NODE_OPTIONS", NODE_DUMP_OPTION, "--interpreted-frames-native-stack",
              .users_setting = "--(no[-_]?)?perf[-_]prof(?![-_])"},
    /* node buffers megabytes of its dump, which a signal such as Ctrl-C's loses. The map names those functions. */
    [NODE_MAP] = {JIT_AUTO, "NODE_OPTIONS", "--perf-basic-prof", NULL, "perf[-_]basic[-_]prof", "node", "libnode."},
    [ONEDNN] = {JIT_AUTO, "ONEDNN_JIT_PROFILE", "4", NULL, .users_setting = "\\b(ONEDNN|DNNL|MKLDNN)_JIT_PROFILE="},
    /* The map, because 3.13's dump does not survive a fork. */
    [PYTHON] = {JIT_ALL, "PYTHONPERFSUPPORT", "1", NULL, "^PYTHON(PERF|_PERF_JIT_)SUPPORT=|(^| )-X[ \\n]?perf",
                "python3", "libpython3"},
    [JAVA] = {JIT_ALL, "JAVA_TOOL_OPTIONS",
              "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
              "-XX:+PreserveFramePointer", .users_setting = "DumpPerfMapAtExit", "libjvm.so"},
    [ERLANG] = {JIT_ALL, "ERL_FLAGS", "+JPperf true", NULL, .users_setting = "\\+JPperf", "beam."},
    [DOTNET] = {JIT_ALL, "DOTNET_PerfMapEnabled", "1", NULL,
                .users_setting = "^(DOTNET|COMPlus)_PerfMapEnabled=", "libcoreclr.so"},
    [LIBXSMM] = {JIT_ALL, "LIBXSMM_VERBOSE", "-1", NULL, .users_setting = "^LIBXSMM_VERBOSE="},
};

struct runtimes {
    struct journal *journal;
    unsigned switched_on;      /* a set of enum runtime_index */
    char *own_folder;          /* $JITDUMPDIR when we set it */
    GPtrArray *new_folders;    /* those that oneDNN will make below the user's $JITDUMPDIR, innermost first */
    struct node_files *node;   /* or NULL */
    GHashTable *libxsmm_files; /* those from before the run, or NULL */
    bool has_warned_of_node;
};

static bool is_on(unsigned set, enum runtime_index index) {
    return set >> index & 1;
}

static bool is_set_by_user(const struct runtime *runtime, const char *settings) {
    return g_regex_match_simple(runtime->users_setting, settings, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static void switch_on(const struct runtime *runtime, bool wants_stacks, char ***environment) {
    const char *users = g_environ_getenv(*environment, runtime->variable) ?: "";
    const char *more = wants_stacks ? runtime->for_stacks : NULL;
    g_autofree char *value = g_strconcat(users, *users ? " " : "", runtime->value, more ? " " : "", more, NULL);
    *environment = g_environ_setenv(*environment, runtime->variable, value, true);
}

bool runtimes_can_dump_in(const char *folder) {
    struct statvfs status;
    return access(folder, W_OK) == 0 && statvfs(folder, &status) == 0 && !(status.f_flag & ST_NOEXEC);
}

/* Where node cannot write its log, it prints the log on the program's stdout. */
static bool can_switch_on_node(struct journal *journal, const char *arguments) {
    const bool is_safe = runtimes_can_dump_in(".");
    if (!is_safe && g_regex_match_simple("\\b(node|nodejs|npm|npx)\\b", arguments, G_REGEX_RAW, 0))
        journal_notice(journal, "JavaScript functions have no names: node writes them to its working folder, and this "
                                "one is read-only or mounted noexec. Run it from another.");
    return is_safe;
}

/* node aborts when it cannot create its map, which is always in /tmp. */
static bool can_add_node_map(const struct runtimes *runtimes) {
    return is_on(runtimes->switched_on, NODE) && access("/tmp", W_OK) == 0;
}

static void choose_dump_folder(struct runtimes *runtimes, char ***environment) {
    const char *users = g_environ_getenv(*environment, DUMP_FOLDER_VARIABLE);
    if (users && *users) {
        char *folder = g_build_filename(users, ".debug", "jit", NULL);
        for (int i = 0; i < 3 && access(folder, F_OK) != 0; i++, folder = g_path_get_dirname(folder))
            g_ptr_array_add(runtimes->new_folders, folder);
        g_free(folder);
        return;
    }
    const char *parent = runtimes_can_dump_in(g_get_tmp_dir()) ? g_get_tmp_dir() : journal_folder(runtimes->journal);
    g_autofree char *absolute = g_canonicalize_filename(parent, NULL);
    g_autofree char *pattern = g_build_filename(absolute, "kerntap-jit-XXXXXX", NULL);
    if (g_mkdtemp(pattern)) {
        *environment = g_environ_setenv(*environment, DUMP_FOLDER_VARIABLE, pattern, true);
        runtimes->own_folder = g_steal_pointer(&pattern);
    }
}

struct runtimes *runtimes_switch_on(enum jit_level level, bool wants_stacks, char *const *program, char ***environment,
                                    struct journal *journal) {
    struct runtimes *runtimes = g_new(struct runtimes, 1);
    *runtimes = (struct runtimes){.journal = journal, .new_folders = g_ptr_array_new_with_free_func(g_free)};
    g_autofree char *arguments = g_strjoinv("\n", (char **)program), *variables = g_strjoinv("\n", *environment);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++) {
        const bool is_wanted =
            level >= known[i].level || (i == LIBXSMM && level == JIT_AUTO && libxsmm_has_perf_support(program[0]));
        if (!is_wanted || is_set_by_user(&known[i], arguments) || is_set_by_user(&known[i], variables) ||
            (i == NODE && !can_switch_on_node(journal, arguments)) || (i == NODE_MAP && !can_add_node_map(runtimes)))
            continue;
        switch_on(&known[i], wants_stacks, environment);
        runtimes->switched_on |= 1U << i;
    }
    if (is_on(runtimes->switched_on, NODE))
        runtimes->node = node_files_new();
    if (is_on(runtimes->switched_on, ONEDNN))
        choose_dump_folder(runtimes, environment);
    if (is_on(runtimes->switched_on, LIBXSMM))
        runtimes->libxsmm_files = libxsmm_files_list();
    if (is_on(runtimes->switched_on, DOTNET)) /* without it, the dump is cut at its second record */
        *environment = g_environ_setenv(*environment, "DOTNET_PerfMapStubGranularity", "2", false);
    return runtimes;
}

void runtimes_free(struct runtimes *runtimes) {
    if (runtimes->own_folder)
        tree_remove(runtimes->own_folder);
    POINTERS_FOREACH(runtimes->new_folders, const char, folder)
        rmdir(folder);
    g_clear_pointer(&runtimes->libxsmm_files, libxsmm_files_remove_new);
    g_clear_pointer(&runtimes->node, node_files_free);
    g_ptr_array_unref(runtimes->new_folders);
    g_free(runtimes->own_folder);
    g_free(runtimes);
}

/* A script on the way may have set its own options. A process that has gone already tells nothing. */
static unsigned bit_if_ours(const struct runtimes *runtimes, uint32_t pid, enum runtime_index index) {
    g_autofree char *arguments = process_read_file(pid, "cmdline"), *variables = process_read_file(pid, "environ");
    const bool is_inherited = !*variables || strstr(variables, known[index].value);
    return is_inherited && !is_set_by_user(&known[index], arguments) ? runtimes->switched_on & 1U << index : 0;
}

unsigned runtimes_recognise(const struct runtimes *runtimes, uint32_t pid, const char *path) {
    const char *name = strrchr(path, '/');
    for (unsigned i = 0; name && i < RUNTIME_COUNT; i++) {
        const struct runtime *runtime = &known[i];
        if (is_on(runtimes->switched_on, i) && runtime->module &&
            (g_str_has_prefix(name + 1, runtime->module) ||
             (runtime->other_module && g_str_has_prefix(name + 1, runtime->other_module))))
            return bit_if_ours(runtimes, pid, i);
    }
    return 0;
}

void runtimes_note_program(struct runtimes *runtimes, uint32_t pid, const char *name) {
    if (runtimes->node && (g_str_equal(name, "node") || g_str_equal(name, "nodejs")))
        node_files_expect(runtimes->node, pid);
}

void runtimes_note_thread(struct runtimes *runtimes, uint32_t pid) {
    if (runtimes->node)
        node_files_follow(runtimes->node, pid);
}

void runtimes_remove_dump(struct runtimes *runtimes, uint32_t pid, unsigned *present, const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    if (is_on(runtimes->switched_on, ONEDNN) && strstr(folder, "/.debug/jit/dnnl.")) {
        unlink(path);
        rmdir(folder);
    } else if ((is_on(*present, ERLANG) || is_on(*present, DOTNET)) && g_str_equal(folder, "/tmp")) {
        unlink(path);
    } else if (runtimes->node && node_files_claim_dump(runtimes->node, pid, path)) {
        unlink(path);
        *present |= bit_if_ours(runtimes, pid, NODE_MAP); /* whatever its program is called */
    }
}

void runtimes_end_process(struct runtimes *runtimes, uint32_t pid, unsigned present) {
    if (is_on(present, DOTNET)) {
        g_autofree char *images = g_strdup_printf("/tmp/perfinfo-%" PRIu32 ".map", pid);
        unlink(images);
    }
    if (runtimes->node && !node_files_end(runtimes->node, pid) && !runtimes->has_warned_of_node) {
        runtimes->has_warned_of_node = true;
        journal_notice(runtimes->journal,
                       "node ran in a read-only folder, so it printed its log on stdout and its functions have no "
                       "names. Run it from another folder, or record with --jit off.");
    }
}
