/* The floor: the least that timing each kernel through CUPTI can cost.
 *
 * The driver loads this library when $CUDA_INJECTION64_PATH names it. It switches on CUPTI's records of kernels, copies
 * and memsets, counts them, and prints the count at exit. It ends the program when CUPTI refuses, because a floor that
 * records nothing would give a wrong figure. */
#include <cupti.h>
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 4 << 20,
    FLUSH_PERIOD_US = 250000
};

static atomic_size_t record_count;

static void require_success(CUptiResult result, const char *call) {
    if (result != CUPTI_SUCCESS)
        errx(EXIT_FAILURE, "floor: %s failed with CUPTI's error %d", call, (int)result);
}
#define REQUIRE(call) require_success(call, #call)

static void give_buffer(uint8_t **buffer, size_t *size_bytes, size_t *max_records) {
    *buffer = calloc(1, BUFFER_BYTES);
    if (!*buffer)
        err(EXIT_FAILURE, "floor: cannot allocate a buffer");
    *size_bytes = BUFFER_BYTES;
    *max_records = 0; /* as many as fit */
}

static void take_buffer(__attribute__((unused)) CUcontext context, __attribute__((unused)) uint32_t stream,
                        uint8_t *buffer, __attribute__((unused)) size_t size_bytes, size_t valid_bytes) {
    size_t count = 0;
    for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS;)
        count++;
    record_count += count;
    free(buffer);
}

/* Takes the finished buffers back, as any profiler must if its memory is to stay bounded. */
static void *keep_flushing(void *unused) {
    for (;; cuptiActivityFlushAll(0))
        usleep(FLUSH_PERIOD_US);
    return unused;
}

static void print_count(void) {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    fprintf(stderr, "floor: %zu records\n", (size_t)record_count);
}

__attribute__((visibility("default"))) int InitializeInjection(void) {
    /* Our buffers are zeroed already, so CUPTI need not clear them on the launching thread. */
    uint8_t is_zeroed = 1;
    REQUIRE(cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &(size_t){sizeof is_zeroed},
                                      &is_zeroed));
    REQUIRE(cuptiActivityRegisterCallbacks(give_buffer, take_buffer));
    REQUIRE(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    REQUIRE(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
    REQUIRE(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET));
    pthread_t flusher;
    if (pthread_create(&flusher, NULL, keep_flushing, NULL) != 0)
        errx(EXIT_FAILURE, "floor: cannot start a thread");
    atexit(print_count);
    return 1;
}
