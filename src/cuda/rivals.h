/* Notices when the program starts a profiler of its own, such as torch.profiler, and says who loses data. CUPTI serves
 * one subscriber and one pair of buffer callbacks. */
#pragma once

/* Call it once CUPTI is ours. It sees the objects loaded so far. */
void rivals_watch(void);
