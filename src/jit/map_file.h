/* Appends to /tmp/perf-PID.map, which lies in a public folder and may have other writers.
 *
 * Functions return 0 or a negative errno, and the caller holds the library's lock. */
#pragma once

#include "jit/held_file.h"
#include "kerntap/jit.h"

/* Refuses anything but a plain file with one name that this user owns. */
int kerntap_map_open(struct held_file *map);
int kerntap_map_append(struct held_file *map, const struct kerntap_jit_function *function);
