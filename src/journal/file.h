/* Writing inside a recording's folder without harming the process that does it.
 *
 * No descriptor is kept between calls, because the host program may close and reuse any of them. A file-size limit
 * gives EFBIG, never SIGXFSZ. Safe from any thread. Functions return 0 or a negative errno. */
#pragma once

#include "base/hash.h"

#define RECORDING_MARKER "kerntap-recording"
#define RECORDING_OBJECTS "objects"
#define RECORDING_PARTIAL_SUFFIX ".tmp"

/* Creates the folder with its marker, unless it is a recording already. A folder with other contents is -ENOTEMPTY. */
int folder_ensure(const char *folder);
/* Appends all of the bytes to an existing file, or none. `spare_bytes` must still fit under the file-size limit. */
int file_append(const char *path, const void *data, size_t size, size_t spare_bytes);
/* Stores bytes, such as a code object, once under `objects/` in the folder, and gives their name there. */
int object_store(const char *folder, const void *data, size_t size, char name[HASH_TEXT_SIZE]);
