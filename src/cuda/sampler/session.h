/* CUPTI's sampling of one GPU, and the way of its samples into the journal. It belongs to one thread. */
#pragma once

#include "cuda/vendor/device.h"
#include "cuda/vendor/lull.h"

/* Chooses the metrics, and writes the rows of the device and of them. */
struct session *session_open(struct journal *journal, CUdevice device, const char *metrics, uint64_t *last_metric_id,
                             struct problem *problem);

struct plan;
/* `peaks` is as from plan_find_peaks for some of the samples, and NULL for the others. */
typedef void sample_listener(void *context, const struct plan *plan, const struct sample_row *sample,
                             const double *peaks);
/* From now on, samples go to the listener, and not to the journal. */
void session_listen(struct session *session, sample_listener *listener, void *context);

void session_close(struct session **session);
/* The names of those that this GPU or CUPTI cannot sample, or an empty text. */
const char *session_omitted_metrics(const struct session *session);
/* Takes the GPU's counters, which needs a fifth of a second. */
bool session_enable(struct session *session, uint64_t interval_ns, struct problem *problem);
void session_disable(struct session *session);
bool session_is_enabled(const struct session *session);
/* Saves the samples so far, and starts or stops sampling. Call it often while sampling. */
bool session_advance(struct session *session, bool is_wanted, struct problem *problem);
uint64_t session_sample_count(const struct session *session);
/* The samples so far in which the GPU ran a kernel. */
uint64_t session_busy_count(const struct session *session);
/* Forgets the last lull. With `is_wanted`, the samples from now on are searched for another. */
void session_seek_lull(struct session *session, bool is_wanted);
enum lull session_lull(const struct session *session);
