/* One line on stderr that shows how far a long pass over launches has come.
 *
 * It appears only on a terminal, in the foreground, and after half a second; it is wiped at the end. A merge counts the
 * launches that it reads, so a pass only has to begin and end. There is one line, for the main thread; a pass within
 * another counts toward the outer one. Print nothing to the terminal during a pass. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* A pass that lasts until the end of the scope: `PROGRESS("Exporting", launch_count);`. With 0 it shows nothing. */
#define PROGRESS(label, launch_count)                                                                                  \
    CLEANUP(progress_end) UNUSED const bool progress_guard = progress_begin(label, launch_count)

/* True when this call began the line. */
bool progress_begin(const char *label, uint64_t launch_count);
void progress_end(const bool *has_begun);
void progress_advance(uint64_t launch_count);
