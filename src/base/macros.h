/* Small macros for the layers that cannot use GLib. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define EXPORT __attribute__((visibility("default")))

/* Scope guards: `CLEANUP(buffer_free) struct buffer bytes = {0};`, `AUTO_FREE char *text`, `AUTO_CLOSE int fd`. */
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(cleanup_free)
#define AUTO_CLOSE CLEANUP(cleanup_close)

static inline void cleanup_free(void *pointer) {
    free(*(void **)pointer);
}

static inline void cleanup_close(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}
