// A job for soak.py, like soak_job.py. usage: soak_job threads|waking|conditional|full|persistent|late NAME
// Every kernel adds to a counter, which must equal the number of launches in the end.
#include <cudaProfiler.h>
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                                                                                    \
    if (cudaError_t status = (call)) {                                                                                 \
        printf("%s gave %s\n", #call, cudaGetErrorName(status));                                                       \
        exit(1);                                                                                                       \
    }

constexpr unsigned ROUNDS = 10, LOOP_ROUNDS = 300;
__device__ unsigned long long counter;
static std::atomic<unsigned long long> expected;
static std::string name;

__global__ void add() {
    atomicAdd(&counter, 1);
}

__global__ void add_and_decide(cudaGraphConditionalHandle handle) {
    cudaGraphSetConditional(handle, (atomicAdd(&counter, 1) + 1) % LOOP_ROUNDS != 0);
}

template <typename Step> static void repeat(unsigned rounds, Step step) {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (bool is_first = true; access((name + ".stop").c_str(), F_OK) != 0; is_first = false) {
        step(stream);
        CHECK(cudaStreamSynchronize(stream));
        expected += rounds;
        if (is_first)
            fclose(fopen((name + ".ready").c_str(), "w"));
    }
}

// Threads that pause leave gaps in which CUPTI is shut down, and then wake in the middle of that.
static void launch_from_threads(unsigned longest_pause_us) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++)
        threads.emplace_back([=] {
            repeat(ROUNDS, [=](cudaStream_t stream) {
                if (longest_pause_us)
                    usleep(random() % longest_pause_us);
                for (unsigned round = 0; round < ROUNDS; round++)
                    add<<<1, 1, 0, stream>>>();
                CHECK(cudaGetLastError());
            });
        });
    for (std::thread &thread : threads)
        thread.join();
}

static void launch_loop_graph() {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
    CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
    void *arguments[] = {&loop.conditional.handle};
    const cudaKernelNodeParams body = {(void *)add_and_decide, dim3(1), dim3(1), 0, arguments};
    CHECK(cudaGraphAddKernelNode(&node, loop.conditional.phGraph_out[0], nullptr, 0, &body));
    CHECK(cudaGraphInstantiate(&executable, graph));
    repeat(LOOP_ROUNDS, [&](cudaStream_t stream) { CHECK(cudaGraphLaunch(executable, stream)); });
}

__global__ void add_slowly() {
    for (const long long start = clock64(); clock64() - start < 2e6;)
        continue;
    if (!blockIdx.x && !threadIdx.x)
        atomicAdd(&counter, 1);
}

// Long kernels fill the GPU and follow each other at once, so its SMs rest as little as one stream lets them.
static void keep_gpu_full() {
    repeat(ROUNDS, [](cudaStream_t stream) {
        for (unsigned round = 0; round < ROUNDS; round++)
            add_slowly<<<132 * 8 * 4, 256, 0, stream>>>();
    });
}

// It gives up after two minutes, so that a job that is stuck does not hold the GPU.
__global__ void serve(volatile unsigned *mailbox) {
    for (const long long start = clock64(); mailbox[0] != ~0u && clock64() - start < 240e9;)
        mailbox[1] = mailbox[0];
}

// One kernel runs from start to end and answers the host, so that whoever waits for an idle GPU waits for ever.
static void launch_beside_persistent_kernel() {
    volatile unsigned *mailbox;
    cudaStream_t own;
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, add)); // Loading it later would wait for the other kernel.
    CHECK(cudaHostAlloc((void **)&mailbox, 2 * sizeof *mailbox, cudaHostAllocMapped));
    CHECK(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
    mailbox[0] = mailbox[1] = 0;
    serve<<<1, 1, 0, own>>>(mailbox);
    cuProfilerStart();
    repeat(1, [=](cudaStream_t stream) {
        add<<<1, 1, 0, stream>>>();
        for (mailbox[0] = mailbox[0] + 1; mailbox[1] != mailbox[0];)
            usleep(100);
    });
    mailbox[0] = ~0u;
    CHECK(cudaStreamSynchronize(own));
}

// Under --capture-range, CUPTI has come and gone by the end of this.
static void open_window_and_go_on() {
    CHECK(cudaFree(nullptr));
    cuProfilerStart();
    for (const time_t end = time(nullptr) + 4; time(nullptr) < end;) {
        add<<<1, 1>>>();
        CHECK(cudaDeviceSynchronize());
        if (++expected == 2000)
            cuProfilerStop();
    }
}

static void print_stack(int number) {
    void *frames[64];
    backtrace_symbols_fd(frames, backtrace(frames, 64), STDOUT_FILENO);
    signal(number, SIG_DFL);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    name = argv[2];
    signal(SIGSEGV, print_stack);
    const std::string kind = argv[1];
    if (kind == "late")
        open_window_and_go_on();
    if (kind == "conditional")
        launch_loop_graph();
    else if (kind == "full")
        keep_gpu_full();
    else if (kind == "persistent" || kind == "late")
        launch_beside_persistent_kernel();
    else
        launch_from_threads(kind == "waking" ? 80000 : 0);
    unsigned long long count;
    CHECK(cudaMemcpyFromSymbol(&count, counter, sizeof count));
    printf("%llu kernels, %s\n", count, count == expected ? "all right" : "wrong result");
    return count != expected;
}
