/* A small JIT that uses libkerntap-jit: it generates three kernels, announces them, runs them and checks the results.
 * `announce` is the part to copy. Try `kerntap record build/examples/jit-example`. */
#include "kernels.h"
#include "unwinding.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static const char usage[] = "usage: jit-example [--dump] [--map] [--tsc] [--sse] [SECONDS]\n"
                            "  --dump  write a jitdump (the default, unless --map is given)\n"
                            "  --map   write a perf map\n"
                            "  --tsc   stamp the jitdump with the time-stamp counter\n"
                            "  --sse   generate SSE code, as on a processor without AVX2\n";

struct settings {
    unsigned flags;
    bool has_avx2;
    double seconds;
};

static float a[ARRAY_FLOATS], b[ARRAY_FLOATS], out[ARRAY_FLOATS];

/* Profiling is never worth stopping for: a failure gets a message, and the program goes on. */
static void announce(struct kerntap_jit *jit, const char *name, const void *code, const struct assembler *as) {
    const struct leaf_unwinding unwinding = leaf_unwinding(as->size);
    const struct kerntap_jit_function function = {.struct_size = sizeof function,
                                                  .name = name,
                                                  .address = code,
                                                  .size = as->size,
                                                  .lines = as->lines,
                                                  .line_count = as->line_count,
                                                  .unwinding = &unwinding,
                                                  .unwinding_size = sizeof unwinding,
                                                  .unwinding_header_size = UNWINDING_HEADER_SIZE};
    const int64_t id = jit ? kerntap_jit_announce_function(jit, &function) : 0;
    if (id < 0)
        fprintf(stderr, "jit-example: cannot announce %s: %s\n", name, strerror((int)-id));
}

/* The memory is writable, then executable, and never both. */
static void *install(const struct assembler *as) {
    void *code = mmap(NULL, MAX_CODE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || mprotect(memcpy(code, as->code, as->size), MAX_CODE_BYTES, PROT_READ | PROT_EXEC) != 0) {
        perror("jit-example: cannot get executable memory");
        exit(EXIT_FAILURE);
    }
    return code;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Returns the floating-point operations per second. */
__attribute__((noinline)) static double run_kernel(const struct kernel *kernel, kernel_function *function,
                                                   double seconds) {
    const double start = seconds_now();
    double flops = 0;
    do {
        for (int calls = 1 + (int)(1e7 / kernel->flops); calls > 0; calls--, flops += kernel->flops)
            function(a, b, out);
    } while (seconds_now() - start < seconds);
    return flops / (seconds_now() - start);
}

static bool try_kernel(struct kerntap_jit *jit, const struct kernel *kernel, const struct settings *settings) {
    struct assembler as = {.has_avx2 = settings->has_avx2};
    kernel->generate(&as);
    void *code = install(&as);
    char name[64];
    snprintf(name, sizeof name, "%s_%s", kernel->name, as.has_avx2 ? "avx2" : "sse");
    announce(jit, name, code, &as);
    const double speed = run_kernel(kernel, (kernel_function *)code, settings->seconds * kernel->share);
    const bool is_correct = kernel->is_correct(a, b, out);
    printf("%-20s %4zu bytes %7.1f GFLOP/s  %s\n", name, as.size, speed / 1e9, is_correct ? "correct" : "WRONG");
    return is_correct;
}

static bool read_arguments(int argc, char **argv, struct settings *settings) {
    static const struct option options[] = {{"dump", no_argument, NULL, KERNTAP_JIT_DUMP},
                                            {"map", no_argument, NULL, KERNTAP_JIT_MAP},
                                            {"tsc", no_argument, NULL, KERNTAP_JIT_TSC},
                                            {"sse", no_argument, NULL, 's'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return false;
        if (option == 's')
            settings->has_avx2 = false;
        else
            settings->flags |= option;
    }
    if (!(settings->flags & KERNTAP_JIT_MAP))
        settings->flags |= KERNTAP_JIT_DUMP;
    char *end = "";
    if (optind < argc)
        settings->seconds = strtod(argv[optind++], &end);
    return optind == argc && !*end && settings->seconds >= 0;
}

int main(int argc, char **argv) {
    struct settings settings = {.seconds = 1};
#ifdef __x86_64__
    settings.has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    puts("jit-example generates x86-64 code, which this machine cannot run.");
    return EXIT_SUCCESS;
#endif
    if (!read_arguments(argc, argv, &settings)) {
        fputs(usage, stderr);
        return 2;
    }
    for (int i = 0; i < ARRAY_FLOATS; i++) {
        a[i] = (float)(i % 7 - 3);
        b[i] = (float)(i % 11 - 4);
    }
    struct kerntap_jit *jit;
    const int status = kerntap_jit_open(settings.flags, &jit);
    if (status != 0)
        fprintf(stderr, "jit-example: going on without announcing the kernels: %s\n", strerror(-status));
    bool is_correct = true;
    for (int i = 0; i < KERNEL_COUNT; i++)
        is_correct &= try_kernel(jit, &kernels[i], &settings);
    char path[PATH_MAX];
    if (kerntap_jit_dump_path(jit, path, sizeof path) == 0)
        printf("jitdump: %s\n", path);
    kerntap_jit_close(jit);
    return is_correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
