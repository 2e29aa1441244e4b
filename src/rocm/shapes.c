#include "rocm/shapes.h"

#include "base/intern.h"
#include "rocm/code_objects.h"

#include <string.h>

enum {
    MAX_SHAPES_BYTES = 2 << 20
};

static struct {
    struct intern names;
    struct numbering shapes;
} known;

static uint32_t kernel_id(struct journal *journal, const char *name) {
    bool is_new = false;
    const uint32_t id = intern_add(&known.names, name, strlen(name), &is_new);
    if (id && is_new)
        JOURNAL_ADD(journal, kernel, .id = id, .name = name, .kind = KIND_KERNEL);
    return id;
}

static uint64_t intern_shape(struct journal *journal, struct shape_row row) {
    bool is_new = false;
    row.id = numbering_add(&known.shapes, MAX_SHAPES_BYTES, &row, sizeof row, &is_new);
    if (row.id && is_new)
        journal_add(journal, &shape_table, &row, 1);
    return row.id;
}

uint64_t shapes_id(struct journal *journal, const struct device *device, const struct configuration *configuration) {
    struct symbol *symbol = code_objects_find(configuration->descriptor);
    if (symbol && !symbol->kernel)
        symbol->kernel = kernel_id(journal, symbol->name);
    const uint32_t kernel = symbol ? symbol->kernel : kernel_id(journal, "(a kernel in no loaded code object)");
    const struct amd_kernel facts = symbol ? symbol->facts : (struct amd_kernel){0};
    const uint32_t shared_bytes = configuration->shared_bytes;
    const uint32_t static_bytes = facts.shared_bytes < shared_bytes ? facts.shared_bytes : shared_bytes;
    const struct shape_row row = {.kernel = kernel,
                                  .device = device->id,
                                  .grid_x = configuration->grid[0],
                                  .grid_y = configuration->grid[1],
                                  .grid_z = configuration->grid[2],
                                  .block_x = configuration->block[0],
                                  .block_y = configuration->block[1],
                                  .block_z = configuration->block[2],
                                  .registers = facts.registers,
                                  .static_shared_bytes = static_bytes,
                                  .dynamic_shared_bytes = shared_bytes - static_bytes,
                                  .local_bytes = configuration->local_bytes,
                                  .warp_size = facts.warp_size,
                                  .scalar_registers = facts.scalar_registers,
                                  .spans_pair = facts.spans_pair};
    return kernel ? intern_shape(journal, row) : 0;
}

void shapes_forget(enum forgetting why) {
    if (why == AFTER_FORK)
        memset(&known, 0, sizeof known);
}
