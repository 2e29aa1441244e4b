/* Puts small pieces into a file faster than `write` does, with no risk of SIGBUS.
 *
 * Most of a small write's cost is the file system's bookkeeping, which a shared mapping avoids. But a store into a
 * mapping raises SIGBUS when the file has been truncated, or a copy-on-write disk is full. So the program never touches
 * the mapping. It fills a staging area in a sealed memory file, and reads that file into the mapping: the kernel does
 * the storing, and reports those cases as EFAULT.
 *
 * Zero is a valid window that refuses everything, and so is one that could not be opened; the caller then writes the
 * ordinary way. A child of fork inherits none of the memory. The caller holds the library's lock. */
#pragma once

#include "jit/held_file.h"

enum {
    WINDOW_HEAD_BYTES = 32 /* the part of a piece that goes in last */
};

struct window {
    struct held_file staging_file;
    uint8_t *staging;
    size_t staging_size;
    uint8_t *mapping; /* of the file from `start` to `end` */
    uint64_t start, end;
};

void kerntap_window_open(struct window *window, int fd);
/* Maps the file from `from`, which never decreases, to `to`. */
void kerntap_window_slide(struct window *window, uint64_t from, uint64_t to);
/* Where to build the piece of this size for this offset, or NULL. */
uint8_t *kerntap_window_stage(const struct window *window, uint64_t offset, size_t size);
/* Puts the staged piece into the file. After a failure, that range of the file may hold anything. */
bool kerntap_window_commit(const struct window *window, uint64_t offset, size_t size);
void kerntap_window_close(struct window *window);
