/* Runs kerntap with little memory and processor time, so that a hang or a runaway allocation ends in a signal. */
#pragma once

#include "support/harness.h"

/* A sanitizer reserves terabytes of addresses, so with one only the time is capped. */
static inline struct outcome run_capped(unsigned memory_mib, const char *arguments) {
    return shell("ulimit -t 30 -c 0; ((%d)) || ulimit -v %u; exec kerntap %s", HAS_SANITIZER, memory_mib << 10,
                 arguments);
}
