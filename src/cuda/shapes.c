#include "cuda/shapes.h"

#include "base/intern.h"
#include "guest/memo.h"

#include <string.h>

enum {
    /* Past this a table starts again, and what comes back gets a second row. */
    MAX_TABLE_BYTES = 8 << 20
};

struct numbering {
    struct intern keys;
    uint64_t forgotten_count;
};

static uint64_t number_of(struct numbering *numbering, const void *key, size_t size, bool *is_new) {
    if (intern_size_bytes(&numbering->keys) > MAX_TABLE_BYTES) {
        numbering->forgotten_count += numbering->keys.count;
        intern_free(&numbering->keys);
    }
    const uint32_t number = intern_add(&numbering->keys, key, size, is_new);
    return number ? numbering->forgotten_count + number : 0;
}

uint64_t shapes_find(struct journal *journal, const char *name, enum kernel_kind kind, struct shape_row shape) {
    static struct numbering kernels, shapes;
    bool is_new;
    shape.kernel = number_of(&kernels, name, strlen(name), &is_new);
    if (!shape.kernel)
        return 0;
    if (is_new)
        JOURNAL_ADD(journal, kernel, .id = shape.kernel, .name = name, .kind = kind);
    shape.id = number_of(&shapes, &shape, sizeof shape, &is_new);
    if (shape.id && is_new)
        journal_add(journal, &shape_table, &shape, 1);
    return shape.id;
}

uint64_t shapes_stream(uint32_t context, uint32_t stream) {
    static struct memo owners;
    const uint64_t owner = memo_get(&owners, stream) ?: memo_put(&owners, stream, context + UINT64_C(1));
    return owner == context + UINT64_C(1) ? stream : (uint64_t)context << 32 | stream;
}
