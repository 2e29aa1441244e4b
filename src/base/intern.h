/* Gives each distinct byte string a number, counting from 1. Zero is a valid empty table; it belongs to one thread.
 *
 * A struct used as a key must have no padding. Keys are copied, and aligned for any integer. */
#pragma once

#include "base/buffer.h"

struct intern {
    struct buffer keys;
    struct buffer entries;
    uint32_t *slots;
    uint32_t slot_count;
    uint32_t count;
};

void intern_free(struct intern *table);
/* The key's number, or 0 when it is not there. */
uint32_t intern_find(const struct intern *table, const void *key, size_t size);
/* The key's number, or 0 when out of memory. `added`, which may be NULL, tells whether it is new. */
uint32_t intern_add(struct intern *table, const void *key, size_t size, bool *added);
/* The key with this number, followed by a NUL. It is valid until the next intern_add. */
const void *intern_key(const struct intern *table, uint32_t id);
size_t intern_size_bytes(const struct intern *table);

/* Numbers keys in bounded memory, for a program that may bring new ones for weeks. Past `max_bytes` it forgets them
 * all, and a key that comes back gets a new number. Zero is a valid empty one. */
struct numbering {
    struct intern keys;
    uint64_t forgotten_count;
};

/* The key's number, or 0 when out of memory. */
uint64_t numbering_add(struct numbering *numbering, size_t max_bytes, const void *key, size_t size, bool *added);
