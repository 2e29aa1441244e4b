/* libkerntap-jit: tells profilers (kerntap, perf, samply) about code that a program generates at run time.
 *
 *     struct kerntap_jit *jit;
 *     kerntap_jit_open(KERNTAP_JIT_DUMP, &jit);
 *     kerntap_jit_announce(jit, "gemm_32x32", code, size);   // for each function, before it runs
 *     kerntap_jit_close(jit);
 *
 * Errors are negative errno values; errno itself is left alone. The library never prints, exits or raises a signal.
 * It keeps no pointer that it is given. Once a call has returned, what it announced survives SIGKILL.
 *
 * Any thread may use a handle, but not from a signal handler, and not during or after kerntap_jit_close. After fork,
 * the child may go on using it, and gets files of its own. */
#ifndef KERNTAP_JIT_H
#define KERNTAP_JIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct kerntap_jit;

enum kerntap_jit_flag {
    /* Write jit-PID.dump, in a new folder under .debug/jit below $JITDUMPDIR, else $HOME, else the working folder. */
    KERNTAP_JIT_DUMP = 1,
    /* Append to /tmp/perf-PID.map, which holds names only. */
    KERNTAP_JIT_MAP = 2,
    /* Stamp the dump with the x86 time-stamp counter instead of CLOCK_MONOTONIC. */
    KERNTAP_JIT_TSC = 4
};

/* The code from `offset` up to the next entry's offset comes from this line. */
struct kerntap_jit_line {
    size_t offset; /* from the function's start */
    const char *file;
    uint32_t line;   /* from 1; 0 when not known */
    uint32_t column; /* from 1; 0 when not known */
};

/* Start from all zeros. Later versions add members only at the end. */
struct kerntap_jit_function {
    size_t struct_size;  /* sizeof(struct kerntap_jit_function) */
    const char *name;    /* not empty */
    const void *address; /* where the code runs */
    size_t size;         /* in bytes, not 0 */

    /* The rest is optional. */
    const void *bytes;                    /* a copy of the code, for when `address` cannot be read */
    const struct kerntap_jit_line *lines; /* in order of offset */
    size_t line_count;
    /* An .eh_frame section followed by its .eh_frame_hdr. Relative addresses in them assume that they follow the code
     * at `size` rounded up to 8. perf takes that range for part of the function, so put no other function there. */
    const void *unwinding;
    size_t unwinding_size;        /* of both sections */
    size_t unwinding_header_size; /* of .eh_frame_hdr */
};

#pragma GCC visibility push(default)

/* `flags` has KERNTAP_JIT_DUMP, KERNTAP_JIT_MAP or both. Returns 0, or an error with `*jit` set to NULL. */
int kerntap_jit_open(unsigned flags, struct kerntap_jit **jit);

/* Announces `size` readable bytes of code. It replaces whatever was announced at those addresses before.
 * Returns the function's id, which is positive, or an error. The handle stays usable after an error. */
int64_t kerntap_jit_announce(struct kerntap_jit *jit, const char *name, const void *address, size_t size);

/* The same, with source lines and unwinding data. */
int64_t kerntap_jit_announce_function(struct kerntap_jit *jit, const struct kerntap_jit_function *function);

/* Says that function `id` has moved from `old_address`. `function` is as announced, but for its new address.
 * Returns the id to use for the next move, or an error. */
int64_t kerntap_jit_move(struct kerntap_jit *jit, int64_t id, const void *old_address,
                         const struct kerntap_jit_function *function);

/* Copies the absolute path of this process's dump into `path`. Returns 0, -ERANGE when it needs more than `size`
 * bytes, or -ENOENT for a handle without a dump. */
int kerntap_jit_dump_path(struct kerntap_jit *jit, char *path, size_t size);

/* Ends the dump and frees the handle, even when it returns an error. The files stay. NULL is allowed. */
int kerntap_jit_close(struct kerntap_jit *jit);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
