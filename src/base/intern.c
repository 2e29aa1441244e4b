#include "base/intern.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct entry {
    size_t offset;
    uint32_t size;
    uint32_t hash;
};

void intern_free(struct intern *table) {
    buffer_free(&table->keys);
    buffer_free(&table->entries);
    free(table->slots);
    *table = (struct intern){0};
}

static const struct entry *entry_at(const struct intern *table, uint32_t id) {
    return (const struct entry *)table->entries.data + (id - 1);
}

const void *intern_key(const struct intern *table, uint32_t id) {
    return table->keys.data + entry_at(table, id)->offset;
}

size_t intern_size_bytes(const struct intern *table) {
    return table->keys.size + table->entries.size + table->slot_count * sizeof *table->slots;
}

static uint32_t lookup(const struct intern *table, const void *key, size_t size, uint32_t hash) {
    const uint32_t mask = table->slot_count - 1;
    for (uint32_t slot = hash & mask; table->slots && table->slots[slot]; slot = (slot + 1) & mask) {
        const struct entry *entry = entry_at(table, table->slots[slot]);
        if (entry->hash == hash && entry->size == size && memcmp(table->keys.data + entry->offset, key, size) == 0)
            return table->slots[slot];
    }
    return 0;
}

static void place(struct intern *table, uint32_t id) {
    const uint32_t mask = table->slot_count - 1;
    uint32_t slot = entry_at(table, id)->hash & mask;
    while (table->slots[slot])
        slot = (slot + 1) & mask;
    table->slots[slot] = id;
}

static bool make_room(struct intern *table) {
    if (table->count < table->slot_count / 2)
        return true;
    const uint32_t slot_count = table->slot_count ? table->slot_count * 2 : 64;
    uint32_t *slots = slot_count ? calloc(slot_count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (uint32_t id = 1; id <= table->count; id++)
        place(table, id);
    return true;
}

uint32_t intern_find(const struct intern *table, const void *key, size_t size) {
    return lookup(table, key, size, (uint32_t)hash_bytes(key, size));
}

uint32_t intern_add(struct intern *table, const void *key, size_t size, bool *added) {
    const uint32_t hash = (uint32_t)hash_bytes(key, size);
    const uint32_t known = lookup(table, key, size, hash);
    if (added)
        *added = false;
    if (known || size > UINT32_MAX || !make_room(table))
        return known;

    const size_t offset = table->keys.size, padded = (size + 8) & ~(size_t)7;
    uint8_t *copy = buffer_extend(&table->keys, padded);
    struct entry *entry = copy ? buffer_extend(&table->entries, sizeof *entry) : NULL;
    if (!entry) {
        table->keys.failed = table->entries.failed = false;
        return 0;
    }
    memset(mempcpy(copy, key, size), 0, padded - size);
    *entry = (struct entry){offset, (uint32_t)size, hash};
    place(table, ++table->count);
    if (added)
        *added = true;
    return table->count;
}

uint64_t numbering_add(struct numbering *numbering, size_t max_bytes, const void *key, size_t size, bool *added) {
    if (intern_size_bytes(&numbering->keys) > max_bytes) {
        numbering->forgotten_count += numbering->keys.count;
        intern_free(&numbering->keys);
    }
    const uint32_t number = intern_add(&numbering->keys, key, size, added);
    return number ? numbering->forgotten_count + number : 0;
}
