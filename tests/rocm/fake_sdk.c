/* A simulated rocprofiler-sdk. conda-forge's ROCr knows no SDK, so this one gets the tables as an ordinary tool.
 *
 * Like the real one it finds its clients in $ROCP_TOOL_LIBRARIES and in the global scope, and drops the last entry of a
 * list that does not end in a colon. */
#include "base/macros.h"
#include "rocm/sdk_interface.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

static struct {
    rocprofiler_intercept_library_cb_t callback;
    int kinds;
    void *data;
    bool is_locked;
} sdk;

EXPORT rocprofiler_status_t rocprofiler_at_intercept_table_registration(rocprofiler_intercept_library_cb_t callback,
                                                                        int kinds, void *data) {
    if (sdk.is_locked || getenv("FAKE_SDK_LOCKED"))
        return (rocprofiler_status_t)1;
    sdk.callback = callback;
    sdk.kinds = kinds;
    sdk.data = data;
    return ROCPROFILER_STATUS_SUCCESS;
}

static void configure(void *library) {
    __typeof__(rocprofiler_configure) *function = dlsym(library, "rocprofiler_configure");
    /* No client id: its layout differs between releases, so a client that touches it is wrong. */
    const rocprofiler_tool_configure_result_t *result = function ? function(10000, "1.0.0", 0, NULL) : NULL;
    if (result && result->size != sizeof *result)
        abort();
}

static void find_clients(void) {
    AUTO_FREE char *list = strdup(getenv("ROCP_TOOL_LIBRARIES") ?: "");
    if (strchr(list, ':'))
        *strrchr(list, ':') = '\0';
    for (char *rest = list, *path; (path = strsep(&rest, ":"));)
        if (*path)
            configure(dlopen(path, RTLD_LAZY) ?: RTLD_NEXT);
    if (!sdk.callback)
        configure(RTLD_DEFAULT);
    sdk.is_locked = true;
}

/* What the runtimes and ROCTx call, through rocprofiler-register. */
EXPORT void fake_sdk_register(rocprofiler_intercept_table_t kind, void *table) {
    if (!sdk.is_locked)
        find_clients();
    if (sdk.kinds & kind)
        sdk.callback(kind, 0, 0, &table, 1, sdk.data);
}

EXPORT bool OnLoad(void *tables) {
    fake_sdk_register(ROCPROFILER_HSA_TABLE, tables);
    return true;
}
