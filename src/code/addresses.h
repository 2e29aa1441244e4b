/* Lists of addresses: arrays of uint64_t. There is no state. */
#pragma once

#include "base/host.h"

/* The keys of a table, in order. The caller frees the array. */
GArray *addresses_of_keys(GHashTable *table);
/* Puts them in order, each once. */
void addresses_sort(GArray *addresses);
/* Whether a sorted list has one within a range. */
bool addresses_meet(const GArray *addresses, uint64_t start, uint64_t size_bytes);
