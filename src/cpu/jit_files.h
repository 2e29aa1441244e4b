/* Finds and holds the jitdumps and the perf map of one process.
 *
 * A dump shows itself by being mapped as executable. A map has no times, so its growth is watched instead. The files
 * stay open, and can be read after they were removed. It all belongs to one thread at a time. */
#pragma once

#include "cpu/process.h"
#include "cpu/runtimes.h"

/* A map had this size after the write at this time. */
struct map_growth {
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    uint64_t size_bytes;
};

struct jit_file {
    enum jit_file_kind kind;
    char *path;
    int fd;
    GArray *growth; /* struct map_growth; NULL for a dump */
};

struct jit_files {
    GArray *files;     /* struct jit_file */
    unsigned runtimes; /* see runtimes_recognise */
    bool runs_generated_code;
};

/* A fork has its parent's runtimes. `parent` may be NULL. */
struct jit_files *jit_files_new(const struct jit_files *parent);
void jit_files_free(struct jit_files *files);
/* Call this for each file that the process maps. A dump that cannot be read becomes a notice. */
void jit_files_note_mapping(struct cpu_process *process, struct runtimes *runtimes, const char *path,
                            struct journal *journal);
/* Looks for the map, and notes its size. True when it has grown. */
bool jit_files_watch_map(struct cpu_process *process);
/* Removes what the process wrote because of us. */
void jit_files_clear_up(struct cpu_process *process, struct runtimes *runtimes);
