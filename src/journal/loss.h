/* The kinds of data that a recording can lose. Readers decide by the kind, and only show the words. */
#pragma once

#include "journal/writer.h"

/* `X(number, KIND, what was lost)`. The numbers are on disk, so never change or reuse one. */
/* clang-format off */
#define LOSS_KINDS(X) \
    X(1, LAUNCHES, "launches") \
    X(2, KERNEL_SYMBOLS, "kernel symbols") \
    X(3, DRIVER_CALLS, "calls of the driver") \
    X(4, WAITS, "waits") \
    X(5, LAUNCH_ORIGINS, "ranges and stacks of launches") \
    X(6, PATHS, "range names and stack frames") \
    X(7, RANGES, "ranges") \
    X(8, RANGE_TIMES, "times of ranges") \
    X(9, COUNTER_SAMPLES, "counter samples") \
    X(10, MEASUREMENTS, "measurements") \
    X(11, EVENT_COUNTS, "event counts") \
    X(12, PC_SAMPLES, "PC samples") \
    X(13, CUBINS, "cubins") \
    X(14, CODE_OBJECTS, "code objects") \
    X(15, CODE_COPIES, "copies of code objects") \
    X(16, THREAD_TRACES, "thread traces") \
    X(17, ENGINE_TRACES, "thread traces of one shader engine") \
    X(18, CPU_SAMPLES, "CPU samples") \
    X(19, OTHER_RECORDS, "records") \
    X(26, COLLECTIVES, "calls of NCCL")
/* clang-format on */

#define LOSS_ENUMERATOR(number, kind, what) LOSS_##kind = (number),
enum loss_kind {
    LOSS_UNKNOWN,
    LOSS_KINDS(LOSS_ENUMERATOR)
};

/* Records a loss. `count` is 0 when it is not known how many were lost. */
void journal_loss(struct journal *journal, enum loss_kind kind, uint64_t count, const char *cause);

/* For readers: the row's kind, also in a recording from before losses had one. */
enum loss_kind loss_kind_of(const struct loss_row *loss);
/* Whether kernels' counts and times are too low or misnamed. Other losses, such as of samples, leave those whole. */
bool loss_is_of_launches(const struct loss_row *loss);
