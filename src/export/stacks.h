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

struct stack_kinds {
    bool has_gpu, has_cpu;
};

/* What --stacks asks for or, without it, what the recording has. At least one is set. */
struct stack_kinds stacks_choose(struct exporter *exporter);
/* A kernel's stacks add up to its launches and total time in reports, and a function's to its own samples. */
void stacks_each(struct exporter *exporter, struct stack_kinds kinds, stack_visitor *visit, void *context);
