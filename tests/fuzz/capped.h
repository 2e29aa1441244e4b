/* Runs kerntap with little memory and processor time, so that a hang or a runaway allocation ends in a signal. */
#pragma once

#include "support/harness.h"

#ifdef __has_feature
#define HAS_SANITIZER (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER 1
#else
#define HAS_SANITIZER 0
#endif

/* A sanitizer reserves terabytes of addresses, so with one only the time is capped. */
static inline struct outcome run_capped(unsigned memory_mib, const char *arguments) {
    return shell("ulimit -t 30 -c 0; ((%d)) || ulimit -v %u; exec kerntap %s", HAS_SANITIZER, memory_mib << 10,
                 arguments);
}
