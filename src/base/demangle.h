/* Demangles C++ names with libiberty. Safe from any thread; it needs about 100 bytes of stack for each byte of name. */
#pragma once

enum {
    DEMANGLE_MAX_NAME_BYTES = 8192,
    DEMANGLE_MAX_RESULT_BYTES = 65536
};

/* The readable name, which the caller frees. A name that is not mangled, or is past a limit above, comes back as it
 * is. NULL when out of memory. */
char *demangle(const char *name);
