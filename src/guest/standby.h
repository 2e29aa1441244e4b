/* A collector that sleeps until `kerntap record -p` visits, and sleeps again afterwards.
 *
 * It has a mailbox (mailbox.h) and a thread that waits on it. During a visit that thread opens the capture gate,
 * resumes the journal and watches the visitor's pulse, so the program is left alone even when `record` is killed. */
#pragma once

#include "base/problem.h"

/* The hooks run on the mailbox's thread, in this order. The first and the last may be NULL. */
struct standby_backend {
    const char *role;
    /* Calls guest_start_parked, unless that has been done. The visit's options can be read. */
    bool (*prepare)(struct problem *problem);
    /* The journal has been resumed. This calls capture_start and frameworks_start. */
    bool (*begin)(struct problem *problem);
    /* The gate has shut. Whether all launches of the visit are in the journal. */
    bool (*is_drained)(void);
    /* Whether the program runs as it did before the visit. If not, the problem says what is waited for, or has no
     * text when that makes no difference to the program. */
    bool (*has_left)(struct problem *problem);
    /* What else this back end misses of graphs from before the visit, as the end of a sentence; or NULL. */
    const char *graph_limit;
};

/* Opens a mailbox. It is quick, and returns 0 or a negative errno. Call it again in a child of fork, or when the
 * program has closed the mailbox's descriptor. */
int standby_start(const struct standby_backend *backend);
