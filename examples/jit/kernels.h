/* The example's kernels. Each is generated for one fixed size, as a numerical library would do. */
#pragma once

#include "assembler.h"

enum {
    ARRAY_FLOATS = 1 << 20, /* no kernel reads or writes more */
    KERNEL_COUNT = 3
};

/* `a` arrives in RDI, `b` in RSI and `out` in RDX. */
typedef void kernel_function(const float *a, const float *b, float *out);

struct kernel {
    const char *name;
    double share; /* of the example's running time */
    double flops; /* in one call */
    void (*generate)(struct assembler *as);
    /* Compares with plain C. The inputs are small whole numbers, so the order of additions does not matter. */
    bool (*is_correct)(const float *a, const float *b, const float *out);
};

extern const struct kernel kernels[KERNEL_COUNT];
