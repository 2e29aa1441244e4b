#include "guest/options.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static char *lines, *lines_end;

static void options_load(void) {
    const char *text = getenv(GUEST_OPTIONS_VARIABLE);
    /* Linux allows no longer variable. An allocation could fail, and change what the collector does. */
    static char copy[128 << 10];
    lines = text ? memcpy(copy, text, strnlen(text, sizeof copy - 1)) : NULL;
    for (lines_end = lines; lines_end && *lines_end; lines_end++)
        if (*lines_end == '\n')
            *lines_end = '\0';
}

bool guest_is_under_record(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, options_load);
    return lines;
}

const char *guest_option_after(const char *name, const char *previous) {
    if (!guest_is_under_record())
        return NULL;
    const size_t length = strlen(name);
    for (const char *line = previous ? previous + strlen(previous) + 1 : lines; line < lines_end;
         line += strlen(line) + 1)
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            return line + length + 1;
    return NULL;
}

const char *guest_option(const char *name) {
    return guest_option_after(name, NULL);
}

uint64_t guest_option_number(const char *name, uint64_t fallback) {
    const char *text = guest_option(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}
