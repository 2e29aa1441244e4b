/* The little of rocprofiler-sdk that we use: from its own headers when they are installed, and else declared here.
 *
 * All of it has been the same since the first release. The client id has not, so we leave it alone. */
#pragma once

#if __has_include(<rocprofiler-sdk/registration.h>)
#include <rocprofiler-sdk/intercept_table.h>
#include <rocprofiler-sdk/registration.h>
#else
#include <stddef.h>
#include <stdint.h>

typedef struct rocprofiler_client_id_t rocprofiler_client_id_t;

typedef struct {
    size_t size;
    void *initialize, *finalize, *tool_data;
} rocprofiler_tool_configure_result_t;

typedef enum {
    ROCPROFILER_STATUS_SUCCESS
} rocprofiler_status_t;

typedef enum {
    ROCPROFILER_HSA_TABLE = 1 << 0,
    ROCPROFILER_MARKER_CORE_TABLE = 1 << 3
} rocprofiler_intercept_table_t;

typedef void (*rocprofiler_intercept_library_cb_t)(rocprofiler_intercept_table_t kind, uint64_t version,
                                                   uint64_t instance, void **tables, uint64_t count, void *data);

rocprofiler_status_t rocprofiler_at_intercept_table_registration(rocprofiler_intercept_library_cb_t callback, int kinds,
                                                                 void *data);
rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t version, const char *version_text,
                                                           uint32_t priority, rocprofiler_client_id_t *client);
#endif
