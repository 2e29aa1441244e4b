/* This process's place in a job, from the variables that torchrun, mpirun, srun and the like set.
 *
 * The texts belong to the environment. Any thread may call this while no other changes the environment. */
#pragma once

#include <stdint.h>

enum {
    LAUNCHER_MAX_RANKS = 1 << 20
};

struct job_place {
    const char *rank;    /* or NULL */
    uint64_t rank_count; /* or 0 when it is not known */
    const char *attempt; /* counts an elastic job's restarts; or "" */
    /* With rank_count: the same in all ranks of a job. Some launchers give the next job the same ones. */
    const char *launcher, *ids[2];
};

/* Where launchers are nested, as torchrun under srun, the innermost counts. */
struct job_place launcher_place(void);
