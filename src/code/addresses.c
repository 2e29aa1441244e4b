#include "code/addresses.h"

GArray *addresses_of_keys(GHashTable *table) {
    GArray *addresses = g_array_sized_new(false, false, sizeof(uint64_t), g_hash_table_size(table));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);)
        g_array_append_val(addresses, ((uint64_t){GPOINTER_TO_SIZE(key)}));
    addresses_sort(addresses);
    return addresses;
}

void addresses_sort(GArray *addresses) {
    g_array_sort(addresses, compare_uint64s);
    unsigned count = 0;
    ARRAY_FOREACH(addresses, const uint64_t, address)
        if (!count || *address != g_array_index(addresses, uint64_t, count - 1))
            g_array_index(addresses, uint64_t, count++) = *address;
    g_array_set_size(addresses, count);
}

static int compare_with_range(const void *key, const void *element) {
    const uint64_t *range = key, address = *(const uint64_t *)element;
    return address < range[0] ? 1 : address - range[0] < range[1] ? 0 : -1;
}

bool addresses_meet(const GArray *addresses, uint64_t start, uint64_t size_bytes) {
    const uint64_t range[] = {start, size_bytes};
    return addresses->len && bsearch(range, addresses->data, addresses->len, sizeof(uint64_t), compare_with_range);
}
