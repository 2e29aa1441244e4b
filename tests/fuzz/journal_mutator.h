/* Changes to journal files that get past their checksums. The bytes may be several files, one after another. */
#pragma once

#include "fuzz/fuzz.h"

/* Appends the rows as one chunk. */
void rows_append(struct buffer *bytes, const struct table *table, const void *rows, unsigned count);
/* The size of the first file. */
size_t journals_first_size(const uint8_t *data, size_t size);
/* Makes the checksums right as far as the chunks can be followed, and returns how many rows those claim. */
uint64_t journals_repair(uint8_t *data, size_t size);
/* Changes a value, a column, a row or a chunk, or else just bytes. As in struct fuzz_target. */
size_t journals_mutate(uint8_t *data, size_t size, size_t max_size, unsigned seed, byte_mutator *mutate_bytes);
