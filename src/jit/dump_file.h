/* A jitdump on disk: its folder, the marker that profilers look for, and appending records.
 *
 * The file grows ahead of need, and the spare space is kept as one padded, empty line table. Records replace the start
 * of that filler, their first bytes last. So a process that never closes the dump, or is killed, leaves a well-formed
 * one. Zero is a valid closed dump. Functions return 0 or a negative errno; the caller holds the library's lock. */
#pragma once

#include "jit/window.h"

#include <limits.h>

struct dump_file {
    struct held_file file;
    struct window window;
    void *marker; /* NULL while closed */
    uint64_t end; /* of the records, where the filler starts */
    uint64_t capacity;
    char path[PATH_MAX];
};

/* Writes exactly the promised number of bytes at `to`. */
typedef void record_encoder(uint8_t *to, const void *context);

/* Creates .debug/jit where the environment says, and gives its absolute path. */
int kerntap_dump_find_root(char root[PATH_MAX]);
/* Leaves nothing behind when it fails. */
int kerntap_dump_create(struct dump_file *dump, const char *root, uint64_t time, bool uses_tsc);
/* Appends all of `size` bytes of records, or none. */
int kerntap_dump_append(struct dump_file *dump, uint64_t time, size_t size, record_encoder *encode,
                        const void *context);
int kerntap_dump_close(struct dump_file *dump, uint64_t time);
/* Lets go of the parent's dump in a child of fork, without touching the file. */
void kerntap_dump_disown(struct dump_file *dump);
