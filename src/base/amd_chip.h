/* Facts about AMD's chips, and the kernel descriptors whose meaning depends on them. All is constant and thread-safe.
 */
#pragma once

#include "base/cursor.h"

enum {
    AMD_DESCRIPTOR_BYTES = 64
};

#define AMD_DESCRIPTOR_SUFFIX ".kd"

enum amd_accumulators {
    ACCUMULATORS_NONE,
    ACCUMULATORS_APART,  /* a second register file, of which a wave gets as much as of the first */
    ACCUMULATORS_UNIFIED /* the upper part of a wave's vector registers */
};

struct amd_chip {
    const char *name;
    unsigned machine;    /* the low byte of a code object's ELF flags */
    unsigned generation; /* 9 for gfx90a, 11 for gfx1100 */
    /* For each lane of one SIMD, in waves of 64 threads; waves of 32 have twice the registers and twice the step. */
    unsigned vector_registers, register_step;
    unsigned shared_step_bytes;
    enum amd_accumulators accumulators;
};

/* Both give NULL for a chip that is not known. */
const struct amd_chip *amd_chip_named(const char *name);
const struct amd_chip *amd_chip_of_elf_flags(unsigned flags);

/* Register counts are those that the kernel asks for, which the compiler has rounded up. */
struct amd_kernel {
    uint32_t shared_bytes, local_bytes, argument_bytes;
    int64_t entry_offset; /* of the first instruction, from the descriptor */
    unsigned warp_size;
    unsigned registers, accumulation_registers; /* the first includes the second where they are unified */
    unsigned scalar_registers;                  /* 0 where every wave gets them all */
    bool spans_pair;                            /* WGP mode */
};

/* False when the descriptor is cut. Without a chip, the register counts stay 0. */
bool amd_kernel_parse(struct cursor descriptor, const struct amd_chip *chip, struct amd_kernel *kernel);
/* The length of a kernel's name in the name of its descriptor. */
size_t amd_kernel_name_length(const char *symbol);
