/* What the rules of advice know about a program: where the time of one steady step goes, or that of the whole run when
 * it has no steps. A scope borrows its session, and belongs to one thread. */
#pragma once

#include "analysis/model/group.h"
#include "analysis/session.h"

/* The CPU's time is not constant: allow that the same code needs this much less of it once the step has changed.
 * README.md says where the figure comes from. */
#define CPU_SPEED_UP 0.25

struct scope {
    const struct session *session; /* its profile has the launches of the scope */
    const struct steps *steps;     /* NULL when the scope is the whole run */
    enum framework framework;      /* it decides how a fix is worded */
    unsigned device_count;
    double time_ns;              /* of the step or the run */
    double parts_ns[STEP_PARTS]; /* of a run, only the kernels and the copies are known */
    double late_ns;              /* the part of PART_LAUNCHES in which the launch had not been made yet */
    double cpu_ns;               /* the CPU's own time, which no change on the GPU shortens */
    double kernel_sum_ns;        /* of the kernels that compute; it counts overlapping ones twice */
    double communication_ns;     /* with the communication that kernels hide */
    double upload_ns, download_ns;
    bool has_true_gaps;            /* no gap is due to a launch that is missing, or that kerntap held back */
    struct doing_summary *loading; /* what the CPU did in some steps, if they wait for input; or NULL */
    struct doing *doing;           /* private: it owns the places in that */
};

/* False when there is nothing to give advice about. */
bool scope_init(struct scope *scope, const struct session *session);
void scope_clear(struct scope *scope);
/* The time that a group of the scope's profile takes in it. */
double scope_time_of(const struct scope *scope, const struct group *group);
/* What the step loses when its kernels become shorter by `saved_ns`: no more than the CPU and communication allow. */
double scope_kernel_gain(const struct scope *scope, double saved_ns);
/* The same when `launches` of a step's launches go too, and take their gaps and their share of the CPU's time along. */
double scope_fusing_gain(const struct scope *scope, double saved_ns, double launches);

/* Other processes load the input. This is known only where the steps wait for it. */
static inline bool scope_has_workers(const struct scope *scope) {
    return scope->loading && scope->loading->worker_samples;
}

/* The step waits for them so long that they set its pace. */
bool scope_waits_for_workers(const struct scope *scope);
