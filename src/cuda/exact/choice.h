/* Which launches the filters let through: -k, -s, -c, --nvtx-include and the windows. Any thread may ask. */
#pragma once

#include <stdbool.h>

enum verdict {
    VERDICT_UNMATCHED = 1,
    VERDICT_MATCHED,
    VERDICT_WAITS_FOR_PEERS /* and -k does not name it, so it must not be serialised */
};

enum verdict choice_judge(const char *kernel);
/* For a launch of a kernel that matches: counts it, and says whether it may be measured. */
bool choice_admit(void);
/* For the end: says why nothing was admitted. */
void choice_finish(void);
