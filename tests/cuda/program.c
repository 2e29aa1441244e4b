/* A program for the simulated driver, whose arguments say what it does. It ends by printing how many kernels ran, or
 * exits with 3 when the driver refused something.
 *
 *   gpu repeat 10 { push step run first:4:20 pop } sync
 *
 * A kernel is NAME[:BLOCKS[:MICROSECONDS[:CODE]]]. `actions` lists the words. */
#include "base/clock.h"
#include "base/macros.h"
#include "sim/gpu.h"
#include "support/await_clock.h"

#include <dlfcn.h>
#include <malloc.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

enum {
    MAX_WORDS = 256,
    MAX_THREADS = 16,
    EXIT_REFUSED = 3
};

/* One word with what follows it. */
struct step {
    const struct action *action;
    char *text;
    long number;
    char **block; /* ends in NULL */
    struct step *steps;
    struct CUfunc_st kernel;
    char name[128];
};

struct action {
    const char *word;
    enum {
        TAKES_TEXT = 1,
        TAKES_BLOCK = 2,
        NEEDS_CUDA = 4
    } form;
    CUpti_CallbackId call; /* or a node's type */
    void (*perform)(struct step *step);
};

static const char self[] = "/proc/self/exe";
static _Thread_local CUcontext context;
static _Thread_local CUstream stream;
static _Thread_local CUgraph graph;
static _Thread_local CUgraphExec executable;

static void check(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "gpu: %s failed\n", what);
    _exit(EXIT_REFUSED);
}

static void start_driver(UNUSED struct step *step) {
    check(gpu_start() == CUDA_SUCCESS, "cuInit");
}

static void create_context(struct step *step) {
    start_driver(step);
    context = gpu_create_context(step ? (CUdevice)step->number : 0);
}

static void perform_all(struct step *steps) {
    for (struct step *step = steps; step->action; step++) {
        if (step->action->form & NEEDS_CUDA && !context)
            create_context(NULL);
        step->action->perform(step);
    }
}

/* A kernel with no blocks is meant to be refused. */
static void call(struct step *step) {
    const CUresult result = gpu_call(step->action->call, step->text ? &step->kernel : NULL, stream);
    check((result == CUDA_SUCCESS) == (!step->text || step->kernel.blocks), step->action->word);
}

static void choose_stream(struct step *step) {
    stream = (CUstream)step->number;
}

static void reset(UNUSED struct step *step) {
    gpu_destroy_context(context);
    context = NULL;
}

static void repeat(struct step *step) {
    for (long i = 0; i < step->number; i++)
        perform_all(step->steps);
}

static void repeat_for(struct step *step) {
    for (const uint64_t end_ns = clock_monotonic_ns() + step->number * NS_PER_MS; clock_monotonic_ns() < end_ns;)
        perform_all(step->steps);
}

struct thread {
    pthread_t id;
    CUcontext context;
    struct step *steps;
};

static struct thread threads[MAX_THREADS];
static size_t thread_count;

static void *run_thread(void *argument) {
    const struct thread *thread = argument;
    if ((context = thread->context))
        cuCtxPushCurrent(context);
    perform_all(thread->steps);
    return NULL;
}

static void start_threads(struct step *step) {
    for (long i = 0; i < step->number; i++) {
        struct thread *thread = &threads[thread_count++];
        *thread = (struct thread){.context = context, .steps = step->steps};
        check(pthread_create(&thread->id, NULL, run_thread, thread) == 0, "a thread");
    }
}

static void join_threads(UNUSED struct step *step) {
    while (thread_count)
        pthread_join(threads[--thread_count].id, NULL);
}

static void capture(struct step *step) {
    if (graph)
        gpu_destroy_graph(graph);
    graph = gpu_begin_capture();
    perform_all(step->steps);
    check(gpu_end_capture() == CUDA_SUCCESS, "capture");
}

static void clone_graph(UNUSED struct step *step) {
    CUgraph original = graph;
    graph = gpu_clone_graph(original);
    gpu_destroy_graph(original);
}

static void nest_graph(struct step *step) {
    graph = gpu_nest_graph(graph, step->action->call);
}

static void instantiate(UNUSED struct step *step) {
    if (executable)
        gpu_destroy_executable(executable);
    executable = gpu_instantiate(graph);
}

static void update(UNUSED struct step *step) {
    gpu_update_graph(executable, graph);
}

/* It does so from a new context on the given GPU. */
static void update_node(struct step *step) {
    gpu_create_context((CUdevice)step->number);
    gpu_update_node(executable, graph);
    cuCtxPushCurrent(context);
}

static void launch_graph(struct step *step) {
    check(gpu_launch_graph(step->action->call, executable) == CUDA_SUCCESS, "a graph's launch");
}

static void name_thread(struct step *step) {
    pthread_setname_np(pthread_self(), step->text);
}

static void push_range(struct step *step) {
    nvtxRangePushA(step->text);
}

static void pop_range(UNUSED struct step *step) {
    nvtxRangePop();
}

static void pause_for(struct step *step) {
    usleep(step->number * 1000);
}

/* Waits until the collector's thread has begun this many more turns, at least 150 ms apart. Each turn ends by writing
 * the journal, so after two the launches so far are on disk. */
static void await_turns(struct step *step) {
    for (const uint64_t wanted = gpu_flush_count() + step->number; gpu_flush_count() < wanted;)
        usleep(1000);
}

/* Repeats the block until CUPTI is running, or for the word "bare" until it is not. */
static void repeat_until(struct step *step) {
    while (gpu_is_watched() == (strcmp(step->text, "bare") == 0))
        perform_all(step->steps);
}

static void print_watch(UNUSED struct step *step) {
    dprintf(STDOUT_FILENO, "%s\n", gpu_is_watched() ? "watched" : "bare");
}

/* Repeats the block until a file of this name exists. */
static void repeat_until_file(struct step *step) {
    while (access(step->text, F_OK) != 0)
        perform_all(step->steps);
}

/* These go through the table of imports, as a real program's calls do. */
static void call_profiler(struct step *step) {
    check((step->action->call == CALL(cuProfilerStart) ? cuProfilerStart() : cuProfilerStop()) == CUDA_SUCCESS,
          step->action->word);
}

static void await_clock(UNUSED struct step *step) {
    await_last_window_edge();
}

static void wait_for_child(pid_t child) {
    int status;
    check(waitpid(child, &status, 0) == child && status == 0, "a child");
}

static void fork_child(struct step *step) {
    const pid_t child = fork();
    if (child == 0) {
        perform_all(step->steps);
        exit(EXIT_SUCCESS);
    }
    wait_for_child(child);
}

static void spawn_child(struct step *step) {
    pid_t child;
    check(posix_spawn(&child, self, NULL, NULL, step->block, environ) == 0, "spawn");
    wait_for_child(child);
}

static void exec_block(struct step *step) {
    execv(self, step->block);
}

/* It goes on when there is no such program. */
static void exec_listed(struct step *step) {
    execl(step->text, step->text, NULL);
}

static void leave_at_once(struct step *step) {
    _exit((int)step->number);
}

static void signal_self(struct step *step) {
    raise((int)step->number);
}

static void run_shell(struct step *step) {
    check(system(step->text) == 0, step->text);
}

static void close_descriptors(struct step *step) {
    closefrom((int)step->number);
}

static void print_memory(UNUSED struct step *step) {
    const struct mallinfo2 heap = mallinfo2();
    dprintf(STDOUT_FILENO, "heap %zu\n", (size_t)heap.uordblks + heap.hblkhd);
}

static void load_library(struct step *step) {
    check(dlopen(step->text, RTLD_NOW), step->text);
}

static void ignore_callback(UNUSED void *user, UNUSED CUpti_CallbackDomain domain, UNUSED CUpti_CallbackId id,
                            UNUSED const void *data) {}

static void subscribe(UNUSED struct step *step) {
    CUpti_SubscriberHandle handle;
    dprintf(STDOUT_FILENO, "subscribing gave %d\n", cuptiSubscribe(&handle, ignore_callback, NULL));
}

static uint64_t own_buffer[1 << 16];

static void lend_buffer(uint8_t **data, size_t *size, UNUSED size_t *max_records) {
    *data = (uint8_t *)own_buffer;
    *size = sizeof own_buffer;
}

/* A real profiler would free it. */
static void drop_buffer(UNUSED CUcontext owner, UNUSED uint32_t stream_id, uint8_t *data, UNUSED size_t size,
                        UNUSED size_t valid_bytes) {
    check(data == (uint8_t *)own_buffer, "getting our own buffer back");
}

static void take_records(UNUSED struct step *step) {
    cuptiActivityRegisterCallbacks(lend_buffer, drop_buffer);
}

#define LAUNCH(word, function)                                                                                         \
    { word, TAKES_TEXT | NEEDS_CUDA, CALL(function), call }
#define PLAIN(word, function)                                                                                          \
    { word, NEEDS_CUDA, CALL(function), call }
#define OTHER(word, form, perform)                                                                                     \
    { word, form, 0, perform }

/* clang-format off */
static const struct action actions[] = {
    LAUNCH("run", cuLaunchKernel),                     LAUNCH("run-per-thread", cuLaunchKernel_ptsz),
    LAUNCH("run-ex", cuLaunchKernelEx),                LAUNCH("run-ex-per-thread", cuLaunchKernelEx_ptsz),
    LAUNCH("run-together", cuLaunchCooperativeKernel), LAUNCH("run-together-per-thread", cuLaunchCooperativeKernel_ptsz),
    LAUNCH("run-grid", cuLaunchGrid),                  PLAIN("host-function", cuLaunchHostFunc),
    PLAIN("copy", cuMemcpyHtoD_v2),                    PLAIN("peer-copy", cuMemcpyPeerAsync),
    PLAIN("memset", cuMemsetD8Async),                  PLAIN("sync", cuCtxSynchronize),
    PLAIN("start", cuProfilerStart),                   PLAIN("stop", cuProfilerStop),
    OTHER("context", TAKES_TEXT, create_context),      OTHER("reset", NEEDS_CUDA, reset),
    OTHER("stream", TAKES_TEXT, choose_stream),        OTHER("init", 0, start_driver),
    OTHER("capture", TAKES_BLOCK | NEEDS_CUDA, capture), OTHER("clone", 0, clone_graph),
    OTHER("instantiate", 0, instantiate),              OTHER("update", 0, update),
    OTHER("update-node", TAKES_TEXT, update_node),
    {"nest", 0, CU_GRAPH_NODE_TYPE_GRAPH, nest_graph}, {"condition", 0, CU_GRAPH_NODE_TYPE_CONDITIONAL, nest_graph},
    {"graph", 0, CALL(cuGraphLaunch), launch_graph},   {"graph-per-thread", 0, CALL(cuGraphLaunch_ptsz), launch_graph},
    OTHER("push", TAKES_TEXT, push_range),             OTHER("pop", 0, pop_range),
    OTHER("repeat", TAKES_TEXT | TAKES_BLOCK, repeat), OTHER("for-ms", TAKES_TEXT | TAKES_BLOCK, repeat_for),
    OTHER("threads", TAKES_TEXT | TAKES_BLOCK, start_threads), OTHER("join", 0, join_threads),
    OTHER("fork", TAKES_BLOCK, fork_child),            OTHER("spawn", TAKES_BLOCK, spawn_child),
    OTHER("exec", TAKES_BLOCK, exec_block),            OTHER("execl", TAKES_TEXT, exec_listed),
    OTHER("_exit", TAKES_TEXT, leave_at_once),         OTHER("raise", TAKES_TEXT, signal_self),
    OTHER("sleep-ms", TAKES_TEXT, pause_for),          OTHER("shell", TAKES_TEXT, run_shell),
    OTHER("await-turns", TAKES_TEXT, await_turns),     OTHER("await-clock", 0, await_clock),
    OTHER("close-from", TAKES_TEXT, close_descriptors), OTHER("heap", 0, print_memory),
    OTHER("load", TAKES_TEXT, load_library),           OTHER("subscribe", 0, subscribe),
    OTHER("until", TAKES_TEXT | TAKES_BLOCK, repeat_until), OTHER("watch", 0, print_watch),
    OTHER("until-file", TAKES_TEXT | TAKES_BLOCK, repeat_until_file),
    {"linked-start", NEEDS_CUDA, CALL(cuProfilerStart), call_profiler},
    {"linked-stop", NEEDS_CUDA, CALL(cuProfilerStop), call_profiler},
    OTHER("take-records", 0, take_records),            OTHER("name", TAKES_TEXT, name_thread)};
/* clang-format on */

static void read_text(struct step *step, char *text) {
    step->text = text;
    step->number = strtol(text, NULL, 10);
    char *rest = text + strcspn(text, ":");
    snprintf(step->name, sizeof step->name, "%.*s", (int)(rest - text), text);
    const unsigned blocks = *rest ? strtoul(rest + 1, &rest, 10) : 1;
    const uint64_t duration_ns = (*rest ? strtoul(rest + 1, &rest, 10) : 5) * NS_PER_US;
    step->kernel = (struct CUfunc_st){step->name, blocks, *rest ? strtoul(rest + 1, NULL, 10) : 0, duration_ns};
}

/* Up to the closing brace or the end. The steps last as long as the process, as a real kernel's name does. */
static struct step *parse(char ***words) {
    static struct step lists[MAX_WORDS / 8][MAX_WORDS / 4];
    static char *blocks[COUNT_OF(lists)][MAX_WORDS];
    static size_t list_count;
    struct step *steps = lists[list_count++];
    for (struct step *step = steps; **words && strcmp(**words, "}") != 0; step++) {
        for (size_t i = 0; i < COUNT_OF(actions); i++)
            if (strcmp(actions[i].word, **words) == 0)
                step->action = &actions[i];
        check(step->action, *(*words)++);
        if (step->action->form & TAKES_TEXT)
            read_text(step, *(*words)++);
        if (step->action->form & TAKES_BLOCK) {
            char **first = (*words)++; /* the brace stands for the program's name */
            step->block = blocks[list_count];
            step->steps = parse(words);
            memcpy(step->block, first, (size_t)((*words)++ - first) * sizeof *first);
        }
    }
    return steps;
}

int main(UNUSED int count, char **words) {
    words++;
    perform_all(parse(&words));
    dprintf(STDOUT_FILENO, "ran %llu kernels\n", (unsigned long long)gpu_kernel_count());
    return EXIT_SUCCESS;
}
