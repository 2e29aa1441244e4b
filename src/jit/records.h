/* Encodes jitdump records, in this machine's byte order. Pure functions: each writes at `to`, where the caller has
 * made room, and those that return a pointer return the end of what they wrote. */
#pragma once

#include "jit/format.h"
#include "kerntap/jit.h"

#include <stdbool.h>

enum {
    RECORD_FILLER_BYTES = JITDUMP_PREFIX_SIZE + 16,
    RECORD_MOVE_BYTES = JITDUMP_PREFIX_SIZE + 48,
    RECORD_MAX_BYTES = 1 << 30 /* for all of one function's records; perf keeps sizes in an int */
};

/* A load or a move. */
struct announcement {
    const struct kerntap_jit_function *function;
    const void *old_address;
    uint64_t time, index;
    uint32_t pid, tid;
};

uint8_t *kerntap_record_header(uint8_t *to, uint32_t pid, uint64_t time, bool uses_tsc);
/* The first RECORD_FILLER_BYTES of a record of `size` bytes that says nothing. */
void kerntap_record_filler(uint8_t *to, size_t size, uint64_t time);
void kerntap_record_close(uint8_t *to, uint64_t time);
/* The size of a function's line table, unwinding and load records, or 0 when it is past RECORD_MAX_BYTES. */
size_t kerntap_record_load_size(const struct kerntap_jit_function *function);
/* These two take a struct announcement. */
void kerntap_record_load(uint8_t *to, const void *announcement);
void kerntap_record_move(uint8_t *to, const void *announcement);
