#include "analysis/occupancy.h"

#include <math.h>

#define UNLIMITED UINT64_MAX

/* How many blocks fit on an SM, by each resource that vendors allocate in their own way. */
struct fit {
    uint64_t by_registers, by_shared_memory;
};

static uint64_t round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}

/* An SM has four register files, and a warp takes its registers from one of them in units of 256. */
static struct fit fit_cuda(const struct device_row *device, const struct shape_row *shape, uint64_t warps_per_block) {
    struct fit fit = {UNLIMITED, UNLIMITED};
    const uint64_t warp_registers = round_up(shape->registers * device->warp_size, 256);
    if (warp_registers && device->registers_per_sm)
        fit.by_registers = device->registers_per_sm / 4 / warp_registers * 4 / warps_per_block;
    const uint64_t block_bytes =
        round_up(shape->static_shared_bytes + shape->dynamic_shared_bytes + device->reserved_shared_bytes,
                 device->reserved_shared_bytes ? 128 : 256);
    const uint64_t sm_bytes =
        shape->sm_shared_bytes >= block_bytes ? shape->sm_shared_bytes : device->shared_bytes_per_sm;
    if (block_bytes && sm_bytes)
        fit.by_shared_memory = sm_bytes / block_bytes;
    return fit;
}

static const struct rule {
    const char *backend;
    struct fit (*fit)(const struct device_row *device, const struct shape_row *shape, uint64_t warps_per_block);
} rules[] = {
    {"cuda", fit_cuda},
};

static struct occupancy apply_rule(const struct rule *rule, const struct device_row *device,
                                   const struct shape *shape) {
    const uint64_t warps_per_block = (shape->threads_per_block - 1) / device->warp_size + 1;
    const uint64_t by_size = MIN(device->max_warps_per_sm / warps_per_block, device->max_blocks_per_sm ?: UNLIMITED);
    const struct fit fit = rule->fit(device, &shape->row, warps_per_block);
    const uint64_t blocks = MIN(by_size, MIN(fit.by_registers, fit.by_shared_memory));
    if (!blocks) /* it ran, so one of our numbers is wrong */
        return (struct occupancy){NAN, NULL};
    const uint64_t warps = blocks * warps_per_block;
    return (struct occupancy){(double)warps / (double)device->max_warps_per_sm, warps == device->max_warps_per_sm ? NULL
                                                                                : blocks == by_size ? "block size"
                                                                                : blocks == fit.by_registers
                                                                                    ? "registers"
                                                                                    : "shared memory"};
}

struct occupancy occupancy_of(const struct device *device, const struct shape *shape) {
    if (shape->kernel->kind == KIND_KERNEL && shape->threads_per_block && device->row.warp_size)
        for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
            if (strcmp(rules[i].backend, device->row.backend) == 0)
                return apply_rule(&rules[i], &device->row, shape);
    return (struct occupancy){NAN, NULL};
}
