/* Numbers for kernels, shapes and streams, whose rows are written when they are first seen. For the guest's thread. */
#pragma once

#include "journal/writer.h"

/* `shape` has no id and no kernel. 0 when out of memory. */
uint64_t shapes_find(struct journal *journal, const char *name, enum kernel_kind kind, struct shape_row shape);
/* CUPTI's stream numbers need only be unique within a context. */
uint64_t shapes_stream(uint32_t context, uint32_t stream);
