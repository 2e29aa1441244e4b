/* The part of aqlprofile that makes thread traces: from its own header when that is installed, and else declared here.
 *
 * The functions are declared for their types; the library is loaded at run time. */
#pragma once

#if __has_include(<aqlprofile-sdk/aql_profile_v2.h>)
#include <aqlprofile-sdk/aql_profile_v2.h>
#else
#include <hsa/hsa.h>
#include <hsa/hsa_ven_amd_aqlprofile.h>

typedef struct {
    uint64_t handle;
} aqlprofile_handle_t;

typedef struct {
    uint32_t device_access : 1, host_access : 1, other : 30;
} aqlprofile_buffer_desc_flags_t;

typedef struct {
    hsa_ven_amd_aqlprofile_parameter_name_t parameter_name;
    uint32_t value;
} aqlprofile_att_parameter_t;

typedef struct {
    hsa_agent_t agent;
    const aqlprofile_att_parameter_t *parameters;
    uint32_t parameter_count;
} aqlprofile_att_profile_t;

typedef struct {
    hsa_ext_amd_aql_pm4_packet_t start_packet, stop_packet;
} aqlprofile_att_control_aql_packets_t;

hsa_status_t aqlprofile_att_create_packets(
    aqlprofile_handle_t *handle, aqlprofile_att_control_aql_packets_t *packets, aqlprofile_att_profile_t profile,
    hsa_status_t (*allocate)(void **memory, uint64_t size, aqlprofile_buffer_desc_flags_t flags, void *data),
    void (*release)(void *memory, void *data),
    hsa_status_t (*copy)(void *to, const void *from, size_t size, void *data), void *data);
hsa_status_t aqlprofile_att_iterate_data(aqlprofile_handle_t handle,
                                         hsa_status_t (*take)(uint32_t engine, void *bytes, uint64_t size, void *data),
                                         void *data);
void aqlprofile_att_delete_packets(aqlprofile_handle_t handle);
#endif

/* Older headers lack the names of the last two. */
enum {
    PARAMETER_COMPUTE_UNIT = 0,
    PARAMETER_ENGINE_MASK = 5,
    PARAMETER_SIMD = 8,
    PARAMETER_BUFFER_BYTES = 10
};
