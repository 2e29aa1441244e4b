/* What the two halves of the AMD back end share. */
#pragma once

#include "cli/backend.h"

#define ROCM_COLLECTOR "libkerntap-rocm.so"

/* The self-test. */
void rocm_diagnose(GArray *checks);
