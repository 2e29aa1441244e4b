/* Follows ROCTx ranges. Any thread may call these functions, but not under the collector's lock.
 *
 * Only AMD's newer ROCTx library has a way in for tools that does not shut others out, and only when rocprofiler-sdk is
 * loaded. So we also redirect the program's calls, and count a call that comes by both ways once. */
#pragma once

#include "rocm/roctx_interface.h"

void roctx_watch_table(struct roctx_table *table);
/* Cheap when no library has been loaded since the last call. */
void roctx_watch_imports(void);
