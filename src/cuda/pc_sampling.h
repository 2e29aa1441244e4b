/* PC sampling: at which instructions warps stand, and why. Without its option these functions do nothing. Any thread
 * may call them; they share one lock, which launches do not take. */
#pragma once

#include "cuda/vendor/api.h"
#include "journal/writer.h"

void pc_sampling_start(struct journal *journal);
bool pc_sampling_is_on(void);
void pc_sampling_on_new_context(CUcontext context, uint32_t device);
void pc_sampling_on_context_end(CUcontext context);
/* Takes CUPTI's samples so far. They count if a window is open, so call this before one opens or closes. */
void pc_sampling_drain(void);
void pc_sampling_collect(bool last);
