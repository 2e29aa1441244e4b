/* Tells whether the contexts in which the program has launched have finished all their work, without waiting for that.
 *
 * CUPTI's records cannot tell. Work from before its start has none, and a graph with a loop has them only for one round
 * of it. */
#pragma once

#include "cuda/vendor/api.h"

enum {
    MAX_CONTEXTS = 64
};

/* Any thread may call these four. */
void contexts_on_launch(CUcontext context);
void contexts_on_end(CUcontext context);
/* CUPTI has been shut down, so contexts may end unseen. */
void contexts_forget(void);
/* Whether the program has launched in more than one since CUPTI started. */
bool contexts_are_several(void);

/* An event at the end of each context's work. */
struct work_marks {
    CUevent events[MAX_CONTEXTS];
    size_t count;
    int capture_mode;
};

/* No stream may be being captured, since this would spoil the capture. False when the driver cannot do it, as before
 * CUDA 12.5. The marks must be released in either case, on the same thread. */
bool contexts_mark(struct work_marks *marks);
bool work_marks_are_reached(const struct work_marks *marks);
void work_marks_release(struct work_marks *marks);
