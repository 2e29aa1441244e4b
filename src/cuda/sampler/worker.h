/* The thread that samples one GPU: it decides when, by the collectors' leases and by a schedule of bursts.
 *
 * The functions are for the sampler's main thread. */
#pragma once

#include "cuda/sampler/sampler.h"
#include "cuda/vendor/lease.h"

#include <pthread.h>

/* What all workers share. */
struct worker_context {
    const struct sampler_options *options;
    struct journal *journal;
    int socket_fd;
    _Atomic unsigned worker_count;
    pthread_mutex_t lock; /* for the next member, and for setting CUPTI up */
    uint64_t last_metric_id;
};

/* NULL when no thread can be started. */
struct worker *worker_start(struct worker_context *context, CUdevice device);
/* The sender is answered once the worker samples, or knows that it will not. */
void worker_lease(struct worker *worker, const struct lease *lease, const struct socket_name *sender);
void worker_answer(const struct worker_context *context, const struct socket_name *sender, enum lull lull);
/* Saves their last samples, and frees them. Some may be NULL. */
void workers_stop(struct worker *const *workers, int count);
