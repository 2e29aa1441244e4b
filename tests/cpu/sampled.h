/* Recording the CPU in tests. */
#pragma once

#include "support/harness.h"

#define PROGRAM "$BUILD_DIR/tests/cpu/cpu_program"

/* Skips the test where the system forbids sampling. */
void require_sampling(void);
/* Skips it, too, when the shell command fails. */
void require(const char *command);
/* Runs `kerntap record` with these words, and gives the JSON report. */
json_object *recorded(const char *words);
double samples_in(json_object *report, const char *function);
