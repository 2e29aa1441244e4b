/* Makes a PyTorch that was built for CPUs launch kernels on the simulated GPU. gpu.py loads it.
 *
 * It adds a callback of the calling thread's own, which PyTorch runs after the collector's. For each operator that
 * would have a kernel, it launches one with the operator's name, so a test can see whether a launch got the right
 * label. */
#include "base/macros.h"
#include "cuda/sim/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

struct callback {
    void *start, *end;
    double probability;
    bool scopes[10], needs_inputs, needs_outputs, needs_ids;
};

static const char *(*name_of)(const void *record);
static const char *launching_names;
static pid_t owner;
static struct CUfunc_st kernels[256];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

EXPORT unsigned torch_gpu_blocks = 4;
EXPORT uint64_t torch_gpu_duration_ns = 2000;

EXPORT void torch_gpu_launch(const char *name) {
    pthread_mutex_lock(&lock);
    struct CUfunc_st *kernel = kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0)
        kernel++;
    if (!kernel->name)
        kernel->name = strdup(name);
    kernel->blocks = torch_gpu_blocks;
    kernel->duration_ns = torch_gpu_duration_ns;
    gpu_call(CALL(cuLaunchKernel), kernel, NULL);
    pthread_mutex_unlock(&lock);
}

static void **on_start(void **context, const void *record) {
    char word[256];
    snprintf(word, sizeof word, " %s ", name_of(record));
    if (getpid() == owner && strstr(launching_names, word))
        torch_gpu_launch(name_of(record));
    *context = NULL;
    return context;
}

/* For each thread that is to launch. `names` has a space before and after each, and must last. */
EXPORT void torch_gpu_attach(const char *extension, const char *names) {
    void *torch = dlopen(extension, RTLD_LAZY | RTLD_NOLOAD);
    uint64_t (*add)(struct callback) = dlsym(torch, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE");
    if (!owner) {
        name_of = dlsym(torch, "_ZNK2at14RecordFunction4nameEv");
        launching_names = names;
        owner = getpid();
        gpu_start();
    }
    gpu_create_context(0);
    add((struct callback){on_start, NULL, 1, .scopes = {true}});
}

EXPORT void torch_gpu_synchronize(void) {
    gpu_call(CALL(cuCtxSynchronize), NULL, NULL);
}

EXPORT void torch_gpu_replay(CUgraphExec executable) {
    gpu_launch_graph(CALL(cuGraphLaunch), executable);
}

EXPORT void torch_gpu_start_profiler(void) {
    gpu_call(CALL(cuProfilerStart), NULL, NULL);
}
