/* What a recording lacks and what deserves doubt, in lines for the user. They hold users' text, not yet cleaned.
 *
 * It borrows the profile and belongs to one thread. */
#pragma once

#include "analysis/model/profile.h"

/* A launch that had not finished when its process was cut short. */
struct hung_launch {
    const struct part *part;
    const struct shape *shape;
    struct pending_row row;
};

struct health {
    const struct profile *profile;
    bool is_cut_short;
    bool is_running;    /* `record` is still writing it */
    bool has_collector; /* a process of the program started a GPU runtime */
    bool has_thread_traces;
    const char *empty_reason; /* why there is no kernel, or NULL */
    GPtrArray *warnings;      /* each once; the losses and the empty reason are not among them */
    GArray *losses;           /* struct loss_row */
    GArray *hung;             /* struct hung_launch: kernels only */
    GArray *settings;         /* struct setting_row, each name and value once */
    struct coverage coverage; /* the sum over the processes that had windows */
    /* Private. */
    GStringChunk *strings;
    GHashTable *said;
};

struct health *health_new(const struct profile *profile);
void health_free(struct health *health);
DEFINE_OWNER(health)
/* Damage shows only as chunks are read, so it may become true later. */
bool health_is_damaged(const struct health *health);
/* The first value of a setting, or NULL. */
const char *health_setting(const struct health *health, const char *name);
/* Adds the oldest unfinished launch of each of the part's streams to `unfinished`, an array of struct hung_launch. */
void hung_launches_find(const struct catalog *catalog, struct part *part, GArray *unfinished);
/* The sentence that the warnings have for it. The caller frees it. */
char *hung_launch_describe(const struct health *health, const struct hung_launch *hung);
/* "Lost 12 launches: the cause." The caller frees it. */
char *loss_describe(const struct loss_row *loss);
