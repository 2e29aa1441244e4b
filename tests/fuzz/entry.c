/* What libFuzzer calls. $FUZZ_TARGET names the target. */
#include "fuzz/fuzz.h"

#include <err.h>

byte_mutator LLVMFuzzerMutate;

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    for (size_t i = 0; (target = fuzz_targets[i]); i++)
        if (g_strcmp0(target->name, g_getenv("FUZZ_TARGET")) == 0)
            return 0;
    errx(2, "FUZZ_TARGET names no target; scripts/fuzz sets it");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run(data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return target->mutate ? target->mutate(data, size, max_size, seed, LLVMFuzzerMutate)
                          : LLVMFuzzerMutate(data, size, max_size);
}
