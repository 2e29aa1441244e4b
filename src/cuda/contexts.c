#include "cuda/contexts.h"

#include "cuda/memory_pools.h"

#include <stdatomic.h>

static struct {
    _Atomic(CUcontext) items[MAX_CONTEXTS]; /* in any places, and perhaps twice */
    _Atomic bool has_overflowed;
} contexts;

void contexts_on_launch(CUcontext context) {
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        CUcontext known = atomic_load_explicit(&contexts.items[i], memory_order_relaxed);
        if (known == context || (!known && atomic_compare_exchange_strong(&contexts.items[i], &known, context)))
            return;
    }
    contexts.has_overflowed = true;
}

void contexts_on_end(CUcontext context) {
    for (size_t i = 0; i < MAX_CONTEXTS; i++)
        atomic_compare_exchange_strong(&contexts.items[i], &(CUcontext){context}, NULL);
}

void contexts_forget(void) {
    for (size_t i = 0; i < MAX_CONTEXTS; i++)
        contexts.items[i] = NULL;
}

bool contexts_are_several(void) {
    CUcontext first = NULL;
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        CUcontext context = contexts.items[i];
        if (context && context != (first = first ?: context))
            return true;
    }
    return false;
}

static bool mark_context(struct work_marks *marks, CUcontext context) {
    CUevent *event = &marks->events[marks->count];
    if (nv.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return false;
    const bool has_event = nv.cuEventCreate(event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS;
    marks->count += has_event;
    const bool is_marked = has_event && nv.cuCtxRecordEvent(context, *event) == CUDA_SUCCESS;
    nv.cuCtxPopCurrent(&(CUcontext){NULL});
    return is_marked;
}

/* Another thread may begin a capture while we wait, and asking about an event would spoil it in the usual mode. */
bool contexts_mark(struct work_marks *marks) {
    *marks = (struct work_marks){.capture_mode = pools_relax_capture_mode()};
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        CUcontext context = contexts.items[i];
        if (context && !mark_context(marks, context))
            return false;
    }
    return !contexts.has_overflowed;
}

bool work_marks_are_reached(const struct work_marks *marks) {
    for (size_t i = 0; i < marks->count; i++)
        if (nv.cuEventQuery(marks->events[i]) != CUDA_SUCCESS)
            return false;
    return true;
}

void work_marks_release(struct work_marks *marks) {
    for (size_t i = 0; i < marks->count; i++)
        nv.cuEventDestroy(marks->events[i]);
    pools_restore_capture_mode(&marks->capture_mode);
}
