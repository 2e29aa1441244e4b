/* Events through CUPTI's old event API, which GPUs before Turing have. The caller holds the GPU's lock. */
#pragma once

#include "cuda/exact/settings.h"
#include "cuda/vendor/api.h"

/* Zero is a valid one that has not been set up. */
struct event_groups {
    bool is_set_up;
    CUpti_EventGroup groups[MAX_EVENTS];
    size_t group_count;
    struct grouped_event {
        CUpti_EventID id;
        CUpti_EventGroup group; /* or NULL when it is left out */
    } events[MAX_EVENTS];
};

/* Before a launch: waits for the GPU, and starts counting. False when nothing can be counted. */
bool event_groups_start(struct event_groups *groups, CUcontext context, CUdevice device);
/* After it: waits for the kernel, and saves each hardware instance's count. */
void event_groups_stop(struct event_groups *groups, uint32_t correlation, bool was_launched);
void event_groups_free(struct event_groups *groups);
