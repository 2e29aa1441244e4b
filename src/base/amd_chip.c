#include "base/amd_chip.h"

#include "base/macros.h"

#include <string.h>

#define GCN 9, 256, 4, 512, ACCUMULATORS_NONE
#define CDNA 9, 512, 8, 512, ACCUMULATORS_UNIFIED
#define RDNA1 10, 512, 4, 512, ACCUMULATORS_NONE
#define RDNA(generation) generation, 512, 8, 1024, ACCUMULATORS_NONE
#define LARGE_RDNA(generation) generation, 768, 12, 1024, ACCUMULATORS_NONE

/* clang-format off */
static const struct amd_chip chips[] = {
    {"gfx900", 0x2c, GCN}, {"gfx902", 0x2d, GCN}, {"gfx904", 0x2e, GCN}, {"gfx906", 0x2f, GCN},
    {"gfx909", 0x31, GCN}, {"gfx90c", 0x32, GCN}, {"gfx9-generic", 0x51, GCN},
    {"gfx908", 0x30, 9, 256, 4, 512, ACCUMULATORS_APART},
    {"gfx90a", 0x3f, CDNA}, {"gfx940", 0x40, CDNA}, {"gfx941", 0x4b, CDNA}, {"gfx942", 0x4c, CDNA},
    {"gfx9-4-generic", 0x5f, CDNA},
    {"gfx950", 0x4f, 9, 512, 8, 1280, ACCUMULATORS_UNIFIED},
    {"gfx1010", 0x33, RDNA1}, {"gfx1011", 0x34, RDNA1}, {"gfx1012", 0x35, RDNA1}, {"gfx1013", 0x42, RDNA1},
    {"gfx10-1-generic", 0x52, RDNA1},
    {"gfx1030", 0x36, RDNA(10)}, {"gfx1031", 0x37, RDNA(10)}, {"gfx1032", 0x38, RDNA(10)},
    {"gfx1033", 0x39, RDNA(10)}, {"gfx1034", 0x3e, RDNA(10)}, {"gfx1035", 0x3d, RDNA(10)},
    {"gfx1036", 0x45, RDNA(10)}, {"gfx10-3-generic", 0x53, RDNA(10)},
    {"gfx1100", 0x41, LARGE_RDNA(11)}, {"gfx1101", 0x46, LARGE_RDNA(11)}, {"gfx1151", 0x4a, LARGE_RDNA(11)},
    {"gfx1102", 0x47, RDNA(11)}, {"gfx1103", 0x44, RDNA(11)}, {"gfx1150", 0x43, RDNA(11)},
    {"gfx1152", 0x55, RDNA(11)}, {"gfx1153", 0x58, RDNA(11)}, {"gfx11-generic", 0x54, RDNA(11)},
    {"gfx1200", 0x48, LARGE_RDNA(12)}, {"gfx1201", 0x4e, LARGE_RDNA(12)}, {"gfx12-generic", 0x59, LARGE_RDNA(12)},
};
/* clang-format on */

const struct amd_chip *amd_chip_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (strcmp(chips[i].name, name) == 0)
            return &chips[i];
    return NULL;
}

const struct amd_chip *amd_chip_of_elf_flags(unsigned flags) {
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (chips[i].machine == (flags & 0xff))
            return &chips[i];
    return NULL;
}

static unsigned bits(uint64_t word, unsigned first, unsigned count) {
    return (word >> first) & ((1U << count) - 1);
}

/* The layout is that of "Kernel Descriptor" in LLVM's AMDGPU user guide. */
bool amd_kernel_parse(struct cursor descriptor, const struct amd_chip *chip, struct amd_kernel *kernel) {
    *kernel = (struct amd_kernel){0};
    if (cursor_remaining(&descriptor) < AMD_DESCRIPTOR_BYTES)
        return false;
    kernel->shared_bytes = cursor_uint(&descriptor, 4);
    kernel->local_bytes = cursor_uint(&descriptor, 4);
    kernel->argument_bytes = cursor_uint(&descriptor, 4);
    cursor_bytes(&descriptor, 4);
    kernel->entry_offset = (int64_t)cursor_uint(&descriptor, 8);
    cursor_bytes(&descriptor, 20);
    const uint64_t resources3 = cursor_uint(&descriptor, 4);
    const uint64_t resources1 = cursor_uint(&descriptor, 4);
    cursor_bytes(&descriptor, 4);
    kernel->warp_size = bits(cursor_uint(&descriptor, 2), 10, 1) ? 32 : 64;
    if (!chip)
        return true;
    const bool is_unified = chip->accumulators == ACCUMULATORS_UNIFIED;
    kernel->registers = (bits(resources1, 0, 6) + 1) * (is_unified || kernel->warp_size == 32 ? 8 : 4);
    const unsigned ordinary_registers = (bits(resources3, 0, 6) + 1) * 4;
    if (is_unified && ordinary_registers < kernel->registers)
        kernel->accumulation_registers = kernel->registers - ordinary_registers;
    if (chip->accumulators == ACCUMULATORS_APART)
        kernel->accumulation_registers = kernel->registers;
    if (chip->generation == 9)
        kernel->scalar_registers = (bits(resources1, 6, 4) / 2 + 1) * 16;
    else
        kernel->spans_pair = bits(resources1, 29, 1);
    return true;
}

size_t amd_kernel_name_length(const char *symbol) {
    const size_t length = strlen(symbol), suffix = strlen(AMD_DESCRIPTOR_SUFFIX);
    return length > suffix && strcmp(symbol + length - suffix, AMD_DESCRIPTOR_SUFFIX) == 0 ? length - suffix : length;
}
