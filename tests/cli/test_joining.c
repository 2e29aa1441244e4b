/* The ranks of one job share a folder, under each launcher's variables. */
#include "recording/recording.h"
#include "support/harness.h"

#define SLURM "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$i SLURM_STEP_NUM_TASKS=$n"
#define TORCH "TORCHELASTIC_RUN_ID=none RANK=$i WORLD_SIZE=$n"

/* All start at once, and each waits for the others, as real ranks do. */
static struct outcome launch(const char *variables, unsigned count, const char *options) {
    return shell("n=%u; rm -rf up; mkdir up; for ((i = 0; i < n; i++)); do %s kerntap record %s sh -c "
                 "\"touch up/$i; until [ \\$(ls up | wc -l) = $n ]; do sleep 0.02; done\" & pids+=($!); done; "
                 "for pid in \"${pids[@]}\"; do wait $pid || exit; done",
                 count, variables, options);
}

static unsigned count_ranks(const char *folder) {
    OWNED(recording) recording = recording_open((const char *[]){folder, NULL}, NULL);
    assert_non_null(recording);
    unsigned count = 0;
    POINTERS_FOREACH(recording->parts, const struct part, part)
        count += strcmp(part->process.role, "record") == 0 && *part->process.rank && part->has_ending;
    return count;
}

TEST(ranks_join_and_one_prints_the_summary) {
    static const char *const launchers[] = {
        SLURM,
        TORCH,
        "PMI_RANK=$i PMI_SIZE=$n",
        "FLUX_JOB_ID=f3 FLUX_TASK_RANK=$i FLUX_JOB_SIZE=$n",
        "PMIX_NAMESPACE=12 OMPI_COMM_WORLD_RANK=$i OMPI_COMM_WORLD_SIZE=$n SLURM_STEP_ID=$i",
        (TORCH " SLURM_JOB_ID=7 SLURM_PROCID=$((i / 2)) SLURM_STEP_NUM_TASKS=2"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++) {
        const struct outcome outcome = launch(launchers[i], 4, "-f");
        assert_int_equal(outcome.status, 0);
        assert_int_equal(count_ranks("kerntap.ktap"), 4);
        assert_contains(outcome.err, "Saved");
        assert_lacks(strstr(outcome.err, "Saved") + 1, "Saved");
    }
}

TEST(the_next_job_with_the_same_id_keeps_its_predecessor_whole) {
    for (int round = 0; round < 3; round++)
        assert_int_equal(launch(TORCH, 24, "").status, 0);
    assert_int_equal(count_ranks("kerntap.ktap"), 24);
    assert_int_equal(count_ranks("kerntap.ktap.old"), 24);
}

TEST(a_given_name_needs_force_for_the_next_job) {
    assert_int_equal(launch(SLURM, 3, "-o job").status, 0);
    assert_contains(launch(SLURM " SLURM_STEP_ID=1", 3, "-o job").err, "Add -f to replace it");
    assert_int_equal(launch(SLURM, 3, "-o job").status, 2);
    assert_int_equal(count_ranks("job"), 3);
}

TEST(late_and_restarted_ranks_join) {
    shell_ok("n=2; for attempt in 0 1; do for i in 0 1; do " TORCH " TORCHELASTIC_RESTART_COUNT=$attempt "
             "kerntap record -o job true || exit; done; done");
    assert_int_equal(count_ranks("job"), 4);
}

TEST(a_job_of_one_and_a_batch_script_are_plain_runs) {
    shell_ok("n=1 i=0; for run in 1 2; do " SLURM " kerntap record true; done");
    assert_int_equal(count_ranks("kerntap.ktap.old"), 1);
    shell_ok("for run in 1 2; do SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 kerntap record true; done");
    assert_int_equal(count_ranks("kerntap.ktap"), 1);
}

TEST(another_job_does_not_join_one_that_runs) {
    const struct outcome outcome =
        shell("n=2 i=0; " SLURM " kerntap record env SLURM_JOB_ID=8 SLURM_PROCID=1 kerntap record true");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "another kerntap is still writing");
}
