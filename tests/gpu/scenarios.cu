// Programs whose profiles are known, for check.py: `scenarios NAME`. Each prints "ok" when CUDA saw no error.
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <mma.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define KERNEL(name)                                                                                                   \
    extern "C" __global__ void name(int rounds) {                                                                      \
        double x = threadIdx.x;                                                                                        \
        for (int i = 0; i < rounds; i++)                                                                               \
            x = fma(x, 0.5, 1.0);                                                                                      \
        sink = x;                                                                                                      \
    }
__device__ double sink;
KERNEL(first)
KERNEL(second)
KERNEL(third)
KERNEL(by_driver)
KERNEL(by_ex)
KERNEL(cooperative)
KERNEL(per_thread)
KERNEL(in_graph)

extern "C" __global__ void hung() {
    while (*(volatile double *)&sink != -1) {
    }
}

extern "C" __global__ void uneven() {
    double x = threadIdx.x;
    for (unsigned i = 0; i < 100 * (blockIdx.x + 1); i++)
        x = fma(x, 0.5, 1.0);
    sink = x;
}

__device__ __noinline__ double callee(double x, int rounds) {
    for (int i = 0; i < rounds; i++)
        x = fma(x, 0.25, 2.0);
    return x;
}

extern "C" __global__ void caller(int rounds) {
    sink = callee(threadIdx.x, rounds);
}

// An array that is indexed at run time lives on the stack, as spilled registers do.
template <int kWords> __global__ void spills(int step) {
    __shared__ float tile[1500];
    float words[kWords];
    for (int i = 0; i < kWords; i++)
        words[i * step % kWords] = threadIdx.x + i;
    tile[threadIdx.x] = words[threadIdx.x * step % kWords];
    __syncthreads();
    sink = tile[step];
}

template <typename Body> static cudaGraph_t capture(cudaStream_t stream, Body body) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    body();
    cudaStreamEndCapture(stream, &graph);
    return graph;
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    return stream;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t exec;
    cudaGraphInstantiate(&exec, graph, 0);
    cudaGraphDestroy(graph);
    return exec;
}

static void kinds() {
    int rounds = 10;
    void *arguments[] = {&rounds}, *memory;
    cudaStream_t stream = new_stream();
    first<<<dim3(3, 2), 64, 128>>>(rounds);
    CUfunction function;
    cudaGetFuncBySymbol(&function, (void *)by_driver);
    cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr);
    const cudaLaunchConfig_t config = {1, 32, 0, stream};
    cudaLaunchKernelEx(&config, by_ex, rounds);
    cudaLaunchCooperativeKernel((void *)cooperative, 1, 32, arguments, 0, stream);
    per_thread<<<1, 32, 0, cudaStreamPerThread>>>(rounds);
    cudaGraphExec_t exec = instantiate(capture(stream, [&] { in_graph<<<1, 32, 0, stream>>>(rounds); }));
    for (int i = 0; i < 5; i++)
        cudaGraphLaunch(exec, stream);
    static char host[1 << 20];
    cudaMalloc(&memory, sizeof host);
    cudaMemset(memory, 1, sizeof host);
    cudaMemcpy(host, memory, sizeof host, cudaMemcpyDeviceToHost);
    cudaDeviceSynchronize();
    cudaDeviceReset();
    second<<<1, 32>>>(rounds);
}

// Two contexts with two threads each: 26 launches in each context.
static void contexts() {
    cuInit(0);
    CUcontext made[2];
    std::vector<std::thread> threads;
    for (CUcontext &context : made) {
#if CUDA_VERSION >= 13000
        cuCtxCreate(&context, nullptr, 0, 0);
#else
        cuCtxCreate(&context, 0, 0);
#endif
        for (int i = 0; i < 2; i++)
            threads.emplace_back([context, i] {
                cuCtxSetCurrent(context);
                cudaStream_t stream = new_stream();
                for (int j = 0; j < 13; j++)
                    (i ? second : first)<<<132, 32, 0, stream>>>(i ? 200 : 100);
                cudaStreamSynchronize(stream);
            });
    }
    for (std::thread &thread : threads)
        thread.join();
    cuCtxDestroy(made[0]);
}

static void children() {
    if (fork() == 0) {
        first<<<1, 32>>>(10);
        _exit(cudaDeviceSynchronize());
    }
    second<<<1, 32>>>(10);
    cudaDeviceSynchronize();
    if (fork() == 0)
        exit(0);
    while (wait(nullptr) > 0) {
    }
    execl("/proc/self/exe", "scenarios", "uneven", nullptr);
}

static void hang() {
    for (int i = 0; i < 2000; i++)
        first<<<1, 32>>>(10);
    hung<<<1, 1>>>();
    for (int i = 0; i < 5; i++)
        first<<<1, 32>>>(10);
    sleep(1);
    raise(SIGKILL);
}

static void killed() {
    for (int i = 0; i < 1500; i++) {
        first<<<1, 32>>>(10);
        usleep(1000);
    }
    raise(SIGKILL);
}

static cudaGraph_t ranged_graph(cudaStream_t stream, const char *last_name) {
    return capture(stream, [&] {
        const char *names[] = {"one", "two", last_name};
        for (int i = 0; i < 3; i++) {
            nvtxRangePushA(names[i]);
            (i == 0 ? first : i == 1 ? second : third)<<<i + 1, 32, 0, stream>>>(100 * (i + 1));
            nvtxRangePop();
        }
    });
}

static void graphs() {
    cudaStream_t stream = new_stream();
    cudaGraph_t original = ranged_graph(stream, "three"), clone;
    cudaGraphClone(&clone, original);
    cudaGraphDestroy(original);
    cudaGraphExec_t exec = instantiate(clone);
    for (int i = 0; i < 100; i++)
        cudaGraphLaunch(exec, stream);
    cudaGraphExecUpdateResultInfo result;
    cudaGraphExecUpdate(exec, ranged_graph(stream, "updated"), &result);
    for (int i = 0; i < 7; i++)
        cudaGraphLaunch(exec, stream);
    cudaGraphExecDestroy(exec);
}

// A graph with two branches, whose kernels do 100 FMAs for each block that they have.
static void branches() {
    cudaStream_t stream = new_stream(), side = new_stream();
    cudaEvent_t fork, join;
    cudaEventCreate(&fork);
    cudaEventCreate(&join);
    cudaGraphExec_t exec = instantiate(capture(stream, [&] {
        first<<<1, 32, 0, stream>>>(100);
        cudaEventRecord(fork, stream);
        cudaStreamWaitEvent(side, fork);
        second<<<2, 32, 0, side>>>(100);
        third<<<3, 32, 0, stream>>>(100);
        by_ex<<<4, 32, 0, side>>>(100);
        cudaEventRecord(join, side);
        cudaStreamWaitEvent(stream, join);
        in_graph<<<5, 32, 0, stream>>>(100);
    }));
    for (int i = 0; i < 6; i++) {
        cudaGraphLaunch(exec, stream);
        by_driver<<<6, 32, 0, stream>>>(100);
    }
}

// A graph whose one node is a child graph.
static void nested() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph, child = capture(stream, [&] { in_graph<<<1, 32, 0, stream>>>(100); });
    cudaGraphNode_t node;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child);
    cudaGraphExec_t exec = instantiate(graph);
    for (int i = 0; i < 6; i++)
        cudaGraphLaunch(exec, stream);
}

extern "C" __global__ void ncclLike(int rounds) {
    sink = rounds;
}

// A graph's one node gets other arguments, and then a kernel whose name says that it waits for other GPUs.
static void edits() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = capture(stream, [&] { first<<<1, 32, 0, stream>>>(100); });
    cudaGraphNode_t node;
    cudaGraphExec_t exec;
    size_t count = 1;
    cudaGraphGetNodes(graph, &node, &count);
    cudaGraphInstantiate(&exec, graph, 0);
    int rounds = 200;
    void *arguments[] = {&rounds};
    for (void *kernel : {(void *)first, (void *)ncclLike}) {
        const cudaKernelNodeParams change = {kernel, 1, 32, 0, arguments};
        cudaGraphExecKernelNodeSetParams(exec, node, &change);
        cudaGraphLaunch(exec, stream);
    }
}

static void print_memory() {
    long pages = 0;
    size_t free_bytes, total_bytes;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) == 1 && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess)
        printf("memory %ld %zu\n", pages * getpagesize(), total_bytes - free_bytes);
    fclose(file);
}

// 100 windows with 300 kernels in each, and as many outside.
static void windows() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t exec = instantiate(ranged_graph(stream, "three"));
    for (int window = 0; window < 100; window++) {
        for (int i = 0; i < 200; i++) {
            if (i == 100)
                cudaProfilerStart();
            cudaGraphLaunch(exec, stream);
        }
        cudaProfilerStop();
        usleep(20000);
        if (window == 29 || window == 99)
            print_memory();
    }
}

static void churn() {
    cudaStream_t stream = new_stream();
    for (int i = 1; i <= atoi(getenv("GRAPHS") ?: "60000"); i++) {
        cudaGraphExec_t exec = instantiate(ranged_graph(stream, "three"));
        cudaGraphLaunch(exec, stream);
        cudaGraphExecDestroy(exec);
        if (i % 30000 == 0)
            print_memory();
    }
}

static void calls() {
    for (int i = 0; i < 50; i++)
        caller<<<1056, 256>>>(20000);
}

// $SLOWER makes the second kernel do that many percent more.
static void steady() {
    const int extra = atoi(getenv("SLOWER") ?: "0");
    for (int i = 0; i < 200; i++) {
        first<<<1056, 256>>>(8000);
        second<<<1056, 256>>>(4000 + 40 * extra);
        third<<<1, 32>>>(100);
    }
}

template <int kWords> static void print_local_bytes() {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, spills<kWords>);
    printf("local %d %zu\n", kWords, attributes.localSizeBytes);
}

static void spill() {
    for (int i = 0; i < 5; i++) {
        spills<100><<<dim3(50, 3, 2), dim3(96, 2), 3000>>>(1);
        first<<<7, 64>>>(10);
    }
    cudaStream_t stream = new_stream();
    cudaGraphLaunch(instantiate(capture(stream, [&] { spills<300><<<4, 32, 0, stream>>>(1); })), stream);
    print_local_bytes<100>();
    print_local_bytes<300>();
}

// A graph of 1,000 kernels, replayed until $KERNELS have run.
static void marathon() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t exec = instantiate(capture(stream, [&] {
        for (int i = 0; i < 1000; i++)
            (i % 2 ? first : second)<<<1, 32, 0, stream>>>(0);
    }));
    const long replays = atol(getenv("KERNELS") ?: "1000000") / 1000;
    for (long i = 1; i <= replays; i++) {
        cudaGraphLaunch(exec, stream);
        if (i % (replays / 10) == 0)
            print_memory();
    }
}

extern "C" __global__ void multiply(float *result, int rounds) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(a, 1.0f), fill_fragment(b, 0.0f), fill_fragment(c, 0.0f);
    for (int i = 0; i < rounds; i++)
        mma_sync(c, a, b, c);
    store_matrix_sync(result, c, 16, mem_row_major);
}

extern "C" __global__ void move(float4 *words, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[count + i] = words[i];
}

// Each 10 ms, for $SECONDS_OF_LOAD: work for the tensor cores, for DRAM and for a few SMs, and 20 MB from the host.
// The fixed pace makes it the same load whether or not it is recorded.
static void mixture() {
    const size_t count = (1 << 30) / sizeof(float4);
    float4 *words, *host;
    cudaMalloc(&words, 2 * count * sizeof *words), cudaMallocHost(&host, 20000000);
    auto next = std::chrono::steady_clock::now();
    for (int i = 0; i < 100 * atoi(getenv("SECONDS_OF_LOAD") ?: "3"); i++) {
        multiply<<<528, 256>>>((float *)words, 40000);
        for (int k = 0; k < 4; k++)
            move<<<4096, 256>>>(words, count);
        first<<<16, 32>>>(200000);
        cudaMemcpyAsync(words, host, 20000000, cudaMemcpyHostToDevice);
        cudaDeviceSynchronize();
        if (i == 0)
            next = std::chrono::steady_clock::now();
        std::this_thread::sleep_until(next += std::chrono::milliseconds(10));
    }
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)();
    } scenarios[] = {{"kinds", kinds},
                     {"contexts", contexts},
                     {"children", children},
                     {"hang", hang},
                     {"killed", killed},
                     {"graphs", graphs},
                     {"branches", branches},
                     {"windows", windows},
                     {"churn", churn},
                     {"calls", calls},
                     {"edits", edits},
                     {"marathon", marathon},
                     {"spill", spill},
                     {"steady", steady},
                     {"mixture", mixture},
                     {"nested", nested},
                     {"uneven", [] { uneven<<<132, 32>>>(); }}};
    for (const auto &scenario : scenarios) {
        if (argc != 2 || strcmp(argv[1], scenario.name) != 0)
            continue;
        scenario.run();
        const cudaError_t status = cudaDeviceSynchronize() ?: cudaGetLastError();
        puts(status == cudaSuccess ? "ok" : cudaGetErrorName(status));
        return status != cudaSuccess;
    }
    return 2;
}
