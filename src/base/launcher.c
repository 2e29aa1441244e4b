#include "base/launcher.h"

#include "base/macros.h"

/* The names of the variables. Launchers that others start come first. */
static const struct launcher {
    const char *name, *rank, *rank_count, *ids[2], *attempt;
} launchers[] = {
    {"torch", "RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID"}, "TORCHELASTIC_RESTART_COUNT"},
    {"openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}, NULL},
    {"pmi", "PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"}, NULL},
    {"flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", {"FLUX_JOB_ID", NULL}, NULL},
    {"slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}, NULL},
    {"pmix", "PMIX_RANK", NULL, {NULL, NULL}, NULL},
};

static const char *variable(const char *name) {
    return (name ? getenv(name) : NULL) ?: "";
}

struct job_place launcher_place(void) {
    struct job_place place = {.attempt = "", .launcher = "", .ids = {"", ""}};
    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers); launcher++) {
        const char *rank = variable(launcher->rank);
        if (!*rank)
            continue;
        char *end;
        const uint64_t count = strtoull(variable(launcher->rank_count), &end, 10);
        if (count && count <= LAUNCHER_MAX_RANKS && !*end)
            return (struct job_place){rank,
                                      count,
                                      variable(launcher->attempt),
                                      launcher->name,
                                      {variable(launcher->ids[0]), variable(launcher->ids[1])}};
        place.rank = place.rank ?: rank;
    }
    return place;
}
