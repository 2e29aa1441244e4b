/* The options of `record` for ranges and launch stacks, which every GPU collector follows. */
#include "cli/backend.h"

static struct {
    gboolean wants_stacks;
    char **includes;
} given;

static const GOptionEntry entries[] = {
    {"launch-stacks", 0, 0, G_OPTION_ARG_NONE, &given.wants_stacks,
     "Record the native and Python call stack of each launch", NULL},
    {"nvtx-include", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.includes,
     "Give the costly treatment only to kernels launched in this NVTX or ROCTx range", "NAME[@DOMAIN]"},
    {0}};

static bool validate(struct run *run, GError **error) {
    if (given.wants_stacks)
        run_add_guest_option(run, "launch-stacks", "1");
    for (char **name = given.includes; name && *name; name++) {
        if (!**name)
            return FAIL(error, "--nvtx-include needs the name of a range, as in --nvtx-include forward");
        run_add_guest_option(run, "nvtx-include", "%s", *name);
    }
    return true;
}

const struct backend origin_backend = {.options = entries, .validate = validate};
