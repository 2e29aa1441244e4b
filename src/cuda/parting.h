/* Shuts CUPTI down in a running program, at a moment when that is safe. Nothing else takes all of its cost away.
 *
 * NVIDIA allows it at the end of a call of the driver, so one of the program's threads does it. CUPTI waits for the GPU
 * then. That wait could last for ever, if a kernel needs something that the thread would do next. So the thread first
 * waits for the GPU in a way that it can give up, and tries again later if it must. */
#pragma once

#include "cuda/call_role.h"
#include "cuda/vendor/api.h"

/* Whoever calls CUPTI outside a callback holds this lock, so that CUPTI is not shut down meanwhile: such a call would
 * crash, or start it again. False when the lock did not come within a few seconds. */
bool parting_lock(void);
void parting_unlock(void);

/* These need the lock. */

/* All records that matter must have been read, and every call of the driver must reach parting_on_call. */
void parting_ask(void);
void parting_cancel(void);
/* True once after each shutdown. */
bool parting_take_result(void);

/* Any thread may call the rest. */

bool parting_is_asked(void);
/* CUPTI will never be shut down in this process. The reason must last, and the first one counts. */
void parting_forbid(const char *reason);
/* The same, but only if a later window would start CUPTI again. */
void parting_forbid_between_windows(const char *reason);
bool parting_is_forbidden(void);
/* Why it has not happened yet, or never will. */
const char *parting_obstacle(void);

/* For the start and the end of every call of the driver. `is_captured` says that the call has made a graph's node. */
void parting_on_call(enum call_role role, const CUpti_CallbackData *data, bool is_captured);
