/* The stacks that pprof and folded files hold, each once with its totals. */
#pragma once

#include "export/export.h"

/* What --stacks needs of the profile. */
#define STACKS_DETAIL (DETAIL_RANGES | DETAIL_STACKS | DETAIL_NO_SAMPLES)

/* Its frames are the outermost first, and last only during the visit. */
struct weighed_stack {
    const GArray *frames; /* struct place */
    bool is_cpu;
    uint64_t count, time_ns; /* of launches, or of CPU samples */
};

typedef void stack_visitor(void *context, const struct weighed_stack *stack);

/* Visits the kernels under what --stacks asks for. A kernel's stacks add up to its launches and total time in reports.
 */
void stacks_each_of_gpu(struct exporter *exporter, stack_visitor *visit, void *context);
