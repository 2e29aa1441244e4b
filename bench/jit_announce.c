/* The cost of announcing a function, against the usual way: fwrite and fflush under a lock. Both write the same records
 * to the same file system, and both survive SIGKILL. Rounds alternate, and each includes opening and closing.
 *
 * usage: bench_jit_announce [FOLDER]; the default is the working folder. Exits with 1 below the target. */
#include "base/clock.h"
#include "base/macros.h"
#include "kerntap/jit.h"

#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TARGET_RATIO 1.4

enum {
    ROUNDS = 15,
    TARGET_SIZE = 256,
    BYTES_PER_ROUND = 32 << 20
};

static const char name[] = "gemm_f32_32x32x32_avx2";
static uint8_t code[1 << 14];

static void announce_with_library(size_t size, unsigned count, char path[PATH_MAX]) {
    struct kerntap_jit *jit;
    int64_t status = kerntap_jit_open(KERNTAP_JIT_DUMP, &jit) ?: kerntap_jit_dump_path(jit, path, PATH_MAX);
    for (unsigned i = 0; status >= 0 && i < count; i++)
        status = kerntap_jit_announce(jit, name, code, size);
    if (status < 0 || (status = kerntap_jit_close(jit)) < 0)
        errx(2, "cannot announce: %s", strerror((int)-status));
}

/* At its best: the ids are looked up once, and nothing guards against closed descriptors or a file-size limit. */
static void announce_with_stdio(size_t size, unsigned count, char path[PATH_MAX]) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    FILE *file = fopen(strcpy(path, "stdio.dump"), "we");
    const uint64_t ids = (uint64_t)gettid() << 32 | getpid(), record_size = 56 + sizeof name + size;
    for (unsigned i = 0; file && i < count; i++) {
        pthread_mutex_lock(&lock);
        const uint64_t fields[] = {
            record_size << 32, clock_monotonic_ns(), ids, (uintptr_t)code, (uintptr_t)code, size, i};
        fwrite(fields, sizeof fields, 1, file);
        fwrite(name, sizeof name, 1, file);
        fwrite(code, size, 1, file);
        fflush(file);
        pthread_mutex_unlock(&lock);
    }
    if (!file || ferror(file) || fclose(file) != 0)
        err(2, "cannot write %s", path);
}

/* CPU time for one function, so that other programs disturb it less. */
static double measure_ns(void (*announce)(size_t, unsigned, char[PATH_MAX]), size_t size) {
    const unsigned count = BYTES_PER_ROUND / (size + 256);
    char path[PATH_MAX];
    const uint64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    announce(size, count, path);
    const uint64_t elapsed_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
    unlink(path);
    char *slash = strrchr(path, '/');
    if (slash) {
        *slash = '\0';
        rmdir(path);
    }
    return (double)elapsed_ns / count;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS]) {
    qsort(values, ROUNDS, sizeof *values, compare_doubles);
    return values[ROUNDS / 2];
}

static double compare_at(size_t size) {
    double library_ns[ROUNDS], stdio_ns[ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        library_ns[round] = measure_ns(announce_with_library, size);
        stdio_ns[round] = measure_ns(announce_with_stdio, size);
        ratios[round] = stdio_ns[round] / library_ns[round];
    }
    const double ratio = median(ratios);
    printf("%10zu %11.0f ns %13.0f ns %8.2f (%.2f to %.2f)\n", size, median(library_ns), median(stdio_ns), ratio,
           ratios[0], ratios[ROUNDS - 1]);
    return ratio;
}

int main(int argc, char **argv) {
    char folder[] = "bench-jit-XXXXXX";
    if ((argc > 1 && chdir(argv[1]) != 0) || !mkdtemp(folder) || chdir(folder) != 0)
        err(2, "cannot make a folder to work in");
    setenv("JITDUMPDIR", ".", 1);
    memset(code, 0x90, sizeof code);
    puts("code bytes libkerntap-jit fwrite and fflush    ratio");
    const double ratio = compare_at(TARGET_SIZE);
    compare_at(2048);
    compare_at(sizeof code);
    if (rmdir(".debug/jit") != 0 || rmdir(".debug") != 0 || chdir("..") != 0 || rmdir(folder) != 0)
        warn("cannot remove %s", folder);
    printf("Target: %.1f at %d bytes: %s\n", TARGET_RATIO, TARGET_SIZE, ratio >= TARGET_RATIO ? "met" : "MISSED");
    return ratio < TARGET_RATIO;
}
