/* What the fake driver agrees on with the programs and the simulated aqlprofile that run on it.
 *
 * It runs no GPU code. A "kernel" takes the time that its arguments name, and a thread trace is a line of text. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FAKE_MAGIC UINT64_C(0x6b65726e74617021)

enum {
    FAKE_GPU_COUNT = 2,
    FAKE_FIRST_GPU_ID = 4242,
    FAKE_NS_PER_TICK = 10
};

struct fake_arguments {
    uint64_t magic;
    uint64_t duration_ns;
    atomic_bool *gate; /* if set, the kernel runs until it is true */
};

/* While it is started, each kernel of its GPU adds the line "kernel of N ns". */
struct fake_trace {
    char *bytes;
    uint64_t capacity, size;
    bool is_stopped;
};

/* A vendor packet. */
struct fake_command {
    uint16_t header, format;
    uint32_t starts;
    uint64_t magic;
    struct fake_trace *trace;
};

/* Between the driver's two files. */
struct kfd_ioctl_create_queue_args;
uint64_t fake_now_ns(void);
void *fake_cpu_address(uint64_t gpu_address);
void fake_event_fire(unsigned id);
int fake_queue_create(struct kfd_ioctl_create_queue_args *arguments);
void fake_queue_destroy(unsigned id);
/* Adds a line to the file $FAKE_KFD_LOG, if that is set. */
void fake_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
