/* The options that `kerntap record` hands to its collectors: lines of NAME=VALUE in one environment variable.
 *
 * They are read once, on first use. Values last as long as the process, and any thread may ask. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GUEST_OPTIONS_VARIABLE "KERNTAP_OPTIONS"

/* False when the collector was loaded without `kerntap record`. */
bool guest_is_under_record(void);
/* The option's first value, or NULL. */
const char *guest_option(const char *name);
/* The value of a repeated option that follows `previous`, or NULL. */
const char *guest_option_after(const char *name, const char *previous);
uint64_t guest_option_number(const char *name, uint64_t fallback);
