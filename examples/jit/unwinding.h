/* Unwinding data for a function that never moves the stack pointer, so that profilers can find its callers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct leaf_unwinding {
    /* .eh_frame: a common entry, the function's entry, and an end mark */
    uint32_t common_size, common_id;
    uint8_t common[16];
    uint32_t entry_size, distance_to_common;
    int32_t code_start;
    uint32_t code_size, no_instructions;
    uint32_t end_mark;
    /* .eh_frame_hdr: a search table with one row */
    uint8_t header[4];
    int32_t frame_start;
    uint32_t row_count;
    int32_t row_code_start, row_entry;
};

#define UNWINDING_OFFSET(member) ((int32_t)offsetof(struct leaf_unwinding, member))
#define UNWINDING_HEADER_SIZE (sizeof(struct leaf_unwinding) - UNWINDING_OFFSET(header))

static inline struct leaf_unwinding leaf_unwinding(size_t code_size) {
    const int32_t code = -(int32_t)((code_size + 7) / 8 * 8); /* as seen from the start of this data */
    return (struct leaf_unwinding){
        .common_size = UNWINDING_OFFSET(entry_size) - UNWINDING_OFFSET(common_id),
        .common = {1, 'z', 'R', 0, /* version and augmentation */
                   1, 0x78, 16,    /* code unit 1, data unit -8, the return address is column 16 */
                   1, 0x1b,        /* addresses take 4 bytes and are relative to themselves */
                   0x0c, 7, 8,     /* the frame starts at rsp + 8 */
                   0x90, 1},       /* the return address is just below it */
        .entry_size = UNWINDING_OFFSET(end_mark) - UNWINDING_OFFSET(distance_to_common),
        .distance_to_common = UNWINDING_OFFSET(distance_to_common),
        .code_start = code - UNWINDING_OFFSET(code_start),
        .code_size = code_size,
        .header = {1, 0x1b, 0x03, 0x3b}, /* version, and the encodings of the three things that follow */
        .frame_start = -UNWINDING_OFFSET(frame_start),
        .row_count = 1,
        .row_code_start = code - UNWINDING_OFFSET(header),
        .row_entry = UNWINDING_OFFSET(entry_size) - UNWINDING_OFFSET(header),
    };
}
