/* Where a launch comes from: the ranges that are open, and the call stack. Nothing here is particular to one vendor.
 *
 * Any thread may call these functions, also before guest_start and in a child of fork. They keep errno. Ids are those
 * of the table `path`, and 0 means none. README.md says which ranges a helper thread's launches belong to. */
#pragma once

#include "journal/writer.h"

struct origin {
    uint32_t range, stack;
    uint32_t operator_id; /* origin_capture leaves it 0, for the back end to fill from guest/frameworks/ */
};

/* For the launching thread, in every launch callback. In the steady state it takes no global lock and allocates
 * nothing. `stack` is 0 unless the guest option "launch-stacks" is set. */
struct origin origin_capture(void);
/* For the guest's thread, at each collect, before launches are written: writes new frames, paths and ranges. With
 * `last` it closes unbalanced ranges, and warns of them and of range filters that matched nothing. */
void origin_collect(struct journal *journal, bool last);
/* Calls `changed` on the program's thread when the first range of this name opens and when the last one closes. When
 * one is open already, the first call comes before this returns. `name` must last; there is one watch. */
void origin_watch_range(const char *name, void (*changed)(bool is_open));
/* True when there is no guest option "nvtx-include", or the calling thread is inside a range that one of them names. */
bool origin_is_included(void);
/* Ranges that lie wholly in a time when this is off are followed but not stored. It starts on, except on
 * standby. */
void origin_set_recording(bool is_on);
/* At the start of a visit: takes up its options. Ranges that began earlier are not stored, since the recording does not
 * reach back to them. */
void origin_begin_visit(void);

/* What NVTX and ROCTx report. Names are copied. A domain is NULL for the default one, or else a name that lasts, with
 * one address for each domain. Each domain nests on its own. */

/* Both give the range's depth in its domain, from 0; or -1, as when there is nothing to pop. */
int origin_push(const char *domain, const char *name);
int origin_pop(const char *domain);
/* A range of the whole process, which any thread may end. The id is never 0; ending an unknown one does nothing. */
uint64_t origin_start(const char *domain, const char *name);
void origin_end(uint64_t id);
void origin_name_thread(uint64_t thread, const char *name);

/* Whether a thread of this name runs PyTorch's backward passes, for other threads that wait meanwhile. */
bool origin_names_autograd(const char *thread_name);
