/* The sampler's namers: they copy into the recording what it needs to be read on another machine. */
#pragma once

#include "cpu/sampler.h"

/* Every function of a jitdump or perf map, with the code and lines of those that were sampled. */
uint64_t naming_keep_generated(struct naming *naming, const struct cpu_process *process, const struct jit_file *file);
/* The functions that were on a stack, with the code of the hot ones. */
void naming_keep_compiled(struct naming *naming, const struct cpu_module *module);
