/* What the user could change, ranked by the most that each change can gain. Start here to read this folder.
 *
 * A piece of advice comes from one rule of the table in advice.c. A rule reads a scope (scope.h), which is a steady
 * step or, when it has no steps, the whole run. Its gain is an upper bound: the time that the fix removes, less what
 * would then bound the step instead. Gains overlap, so they do not add up. README.md states each rule's model. */
#pragma once

#include "analysis/session.h"

struct advice {
    const char *kind; /* of its rule */
    uint64_t gain_ns; /* the most that the fix can take off one step, or off the run when there are no steps */
    double share;     /* the same, as a share of that time */
    /* The sentences, which hold users' text. The kernel's name, if there is one, belongs between their two halves. */
    const struct kernel *kernel;
    char *text, *text_after;
};

/* All struct advice that is worth giving, the greatest gain first. With a filter it is only about the kernels that
 * match. The caller frees the array. */
GArray *advice_list(const struct session *session);
