/* What `kerntap doctor` knows of the self-test program. */
#pragma once

#define SELFTEST_PROGRAM "kerntap-rocm-selftest"
#define SELFTEST_KERNEL "kerntap_selftest"

enum {
    SELFTEST_LAUNCHES = 3,
    /* Exit statuses. */
    SELFTEST_NO_HIP = 3,
    SELFTEST_WRONG_RESULTS
};
