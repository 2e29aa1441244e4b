/* The collector's side of vendor/lease.h. Without a sampler, all of these do nothing. No descriptor is kept open. */
#pragma once

#include "cuda/vendor/api.h"

/* Lets the sampler load its libraries while CUDA starts here. */
void sampler_link_start(void);
/* Forgets the sampler, at the end of a visit. */
void sampler_link_stop(void);
/* With `waits`, it waits a moment, until the sampler is ready. */
void sampler_link_add_device(CUdevice device, bool waits);
/* Waits for a lull (vendor/lull.h) on each GPU of this process. False when the sampler looked, and found none. */
bool sampler_link_await_lull(struct problem *problem);
/* For every traced launch: wakes the sampler after a pause. It takes no lock. */
void sampler_link_on_launch(void);
/* These two are for the guest's thread. The next lease tells the sampler how long the kernels were. */
void sampler_link_on_kernel(uint64_t device, uint64_t duration_ns);
void sampler_link_renew(void);
