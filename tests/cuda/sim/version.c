/* All that a simulated libcupti holds. It depends on the simulated driver, in which dlsym finds the rest. */
#include "sim.h"

CUptiResult cuptiGetVersion(uint32_t *version) {
    MAY_FAIL;
    *version = sim_cupti_version = VERSION;
    return CUPTI_SUCCESS;
}
