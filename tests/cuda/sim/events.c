/* The old event API, after its header: no GPU that has it was at hand. A group takes events of one domain. */
#include "sim.h"

static const struct {
    const char *name;
    unsigned domain, per_block;
} events[] = {{"inst_executed", 1, SIM_BLOCK_INSTRUCTIONS},
              {"warps_launched", 1, SIM_BLOCK_THREADS / 32},
              {"fb_subp0_read_sectors", 2, 9}};

struct event_group {
    struct event_group *next;
    unsigned domain;
    bool is_enabled, has_all_instances;
    uint64_t blocks[SIM_SMS];
};

CUptiResult cuptiSetEventCollectionMode(UNUSED CUcontext context, UNUSED CUpti_EventCollectionMode mode) {
    MAY_FAIL;
    return sim_cupti_version < 130000 && device_chip()[1] == 'V' ? CUPTI_SUCCESS
                                                                 : CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED;
}

CUptiResult cuptiEventGetIdFromName(UNUSED CUdevice device, const char *name, CUpti_EventID *id) {
    MAY_FAIL;
    for (*id = 0; *id < COUNT_OF(events); ++*id)
        if (strcmp(events[*id].name, name) == 0)
            return CUPTI_SUCCESS;
    return CUPTI_ERROR_INVALID_EVENT_NAME;
}

CUptiResult cuptiEventGroupCreate(CUcontext context, CUpti_EventGroup *handle, UNUSED uint32_t flags) {
    MAY_FAIL;
    LOCKED;
    struct event_group *group = *handle = calloc(1, sizeof *group);
    group->next = context->event_groups;
    context->event_groups = group;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEventGroupDestroy(CUpti_EventGroup handle) {
    MAY_FAIL;
    return ((struct event_group *)handle)->is_enabled ? CUPTI_ERROR_INVALID_OPERATION : CUPTI_SUCCESS;
}

CUptiResult cuptiEventGroupAddEvent(CUpti_EventGroup handle, CUpti_EventID id) {
    MAY_FAIL;
    struct event_group *group = handle;
    group->domain = group->domain ?: events[id].domain;
    return group->domain == events[id].domain ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_COMPATIBLE;
}

CUptiResult cuptiEventGroupSetAttribute(CUpti_EventGroup handle, CUpti_EventGroupAttribute attribute,
                                        UNUSED size_t size, void *value) {
    ANSWER(&((struct event_group *)handle)->has_all_instances,
           attribute == CUPTI_EVENT_GROUP_ATTR_PROFILE_ALL_DOMAIN_INSTANCES && *(uint32_t *)value);
}

CUptiResult cuptiEventGroupEnable(CUpti_EventGroup handle) {
    struct event_group *group = handle;
    memset(group->blocks, 0, sizeof group->blocks);
    ANSWER(&group->is_enabled, true);
}

CUptiResult cuptiEventGroupDisable(CUpti_EventGroup handle) {
    ANSWER(&((struct event_group *)handle)->is_enabled, false);
}

void events_count(const struct work *work) {
    for (struct event_group *group = work->context->event_groups; group; group = group->next)
        for (unsigned block = 0; group->is_enabled && block < work->kernel->blocks; block++)
            group->blocks[block % SIM_SMS]++;
}

CUptiResult cuptiEventGroupReadEvent(CUpti_EventGroup handle, UNUSED CUpti_ReadEventFlags flags, CUpti_EventID id,
                                     size_t *size, uint64_t *counts) {
    MAY_FAIL;
    const struct event_group *group = handle;
    if (!group->is_enabled || group->domain != events[id].domain)
        return CUPTI_ERROR_INVALID_OPERATION;
    *size = (group->has_all_instances ? SIM_SMS : 1) * sizeof *counts;
    for (size_t i = 0; i < *size / sizeof *counts; i++)
        counts[i] = group->blocks[i] * events[id].per_block;
    return CUPTI_SUCCESS;
}
