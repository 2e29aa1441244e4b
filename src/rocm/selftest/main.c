/* The program that `kerntap doctor` records: it compiles a kernel with hipRTC, runs it, and prints what came out.
 *
 * It loads HIP at run time, so that kerntap builds without it. Its last line of output says how far it came. */
#include "rocm/selftest/selftest.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCKS = 2048, /* enough to reach every compute unit, and so the traced one */
    THREADS = 256,
    PATIENCE_S = 60,
    HOST_MEMORY_COHERENT = 0x40000000
};

static const char source[] = "extern \"C\" __global__ void " SELFTEST_KERNEL "(unsigned *sums) {\n"
                             "    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "    sums[i] += i;\n"
                             "}\n";

static void *open_library(const char *name) {
    static const char *const suffixes[] = {"", ".7", ".6"};
    const char *const prefixes[] = {getenv("ROCM_PATH"), "", "/opt/rocm"};
    for (size_t p = 0; p < sizeof prefixes / sizeof *prefixes; p++) {
        for (size_t s = 0; prefixes[p] && s < sizeof suffixes / sizeof *suffixes; s++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s%s%s%s", prefixes[p], *prefixes[p] ? "/lib/" : "", name, suffixes[s]);
            void *library = dlopen(path, RTLD_NOW);
            if (library)
                return library;
        }
    }
    printf("cannot load %s\n", name);
    exit(SELFTEST_NO_HIP);
}

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) {
        printf("HIP lacks %s\n", name);
        exit(EXIT_FAILURE);
    }
    return function;
}

static void check(const char *name, int status) {
    if (status != 0) {
        printf("%s failed with status %d\n", name, status);
        exit(EXIT_FAILURE);
    }
}

#define CALL(library, name, parameters, ...) check(#name, ((int(*) parameters)find(library, #name))(__VA_ARGS__))

static void *compile(void *rtc) {
    void *program;
    size_t size;
    CALL(rtc, hiprtcCreateProgram, (void **, const char *, const char *, int, void *, void *), &program, source,
         "selftest.hip", 0, NULL, NULL);
    CALL(rtc, hiprtcCompileProgram, (void *, int, void *), program, 0, NULL);
    CALL(rtc, hiprtcGetCodeSize, (void *, size_t *), program, &size);
    void *code = malloc(size);
    check("malloc", !code);
    CALL(rtc, hiprtcGetCode, (void *, void *), program, code);
    return code;
}

int main(void) {
    alarm(PATIENCE_S);
    void *hip = open_library("libamdhip64.so"), *rtc = open_library("libhiprtc.so"), *module, *kernel;
    int version;
    CALL(hip, hipInit, (unsigned), 0);
    CALL(hip, hipRuntimeGetVersion, (int *), &version);
    CALL(hip, hipModuleLoadData, (void **, const void *), &module, compile(rtc));
    CALL(hip, hipModuleGetFunction, (void **, void *, const char *), &kernel, module, SELFTEST_KERNEL);
    unsigned *sums;
    const size_t count = (size_t)BLOCKS * THREADS;
    CALL(hip, hipHostMalloc, (unsigned **, size_t, unsigned), &sums, count * sizeof *sums, HOST_MEMORY_COHERENT);
    memset(sums, 0, count * sizeof *sums);
    for (int i = 0; i < SELFTEST_LAUNCHES; i++)
        CALL(hip, hipModuleLaunchKernel,
             (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **),
             kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&sums}, NULL);
    CALL(hip, hipStreamSynchronize, (void *), NULL);
    size_t right_count = 0;
    for (size_t i = 0; i < count; i++)
        right_count += sums[i] == SELFTEST_LAUNCHES * i;
    CALL(hip, hipModuleUnload, (void *), module);
    printf("HIP %d.%d.%d, %zu of %zu results right\n", version / 10000000, version / 100000 % 100, version % 100000,
           right_count, count);
    return right_count == count ? EXIT_SUCCESS : SELFTEST_WRONG_RESULTS;
}
