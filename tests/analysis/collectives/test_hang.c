/* Synthetic jobs that were killed, with and without a hang. */
#include "support/harness.h"
#include "support/job.h"

#define MIB (1 << 20)
#define PAUSE_NS (4 * NS_PER_S)

static struct job *job;
static struct job_group world;

/* Four ranks on two hosts, which have made three rounds of three collectives. */
static void start(void) {
    shell_ok("rm -rf kerntap.ktap");
    job = job_new("kerntap.ktap", (struct job_shape){4, 2, .offset_ns = 60 * NS_PER_S});
    world = job_group(job, 0, 4, 1);
    for (int i = 0; i < 9; i++)
        job_collective(job, world, (const char *[]){"AllReduce", "AllGather", "ReduceScatter"}[i % 3], MIB, NS_PER_MS);
}

static void call(unsigned rank, struct job_group group, const char *operation, int64_t peer) {
    job->ranks[rank].now_ns++;
    job_call(job, rank, group, (struct collective_call_row){.operation = operation, .size_bytes = MIB, .peer = peer},
             false);
}

static void stick(unsigned rank, struct job_group group, const char *operation, int64_t peer) {
    call(rank, group, operation, peer);
    job_kill(job, rank, PAUSE_NS, job->ranks[rank].nccl);
}

static json_object *finish(void) {
    job_end(job);
    return shell_json("kerntap report --format json");
}

/* Ranks 0, 1 and 3 wait in the tenth collective. */
static json_object *finish_waiting_for_rank_2(const char *state) {
    for (unsigned rank = 0; rank < 4; rank += 1 + (rank == 1))
        stick(rank, world, "AllReduce", -1);
    json_object *result = finish();
    assert_int_equal(length_at(result, "/hang/collectives"), 1);
    assert_int_equal(number_at(result, "/hang/collectives/0/sequence"), 10);
    assert_int_equal(length_at(result, "/hang/collectives/0/waiting_ranks"), 3);
    assert_int_equal(length_at(result, "/hang/collectives/0/absent_ranks"), 1);
    assert_string_equal(text_at(result, "/hang/collectives/0/absent_ranks/0"), "2");
    assert_string_equal(text_at(result, "/hang/ranks/2/state"), state);
    return result;
}

TEST(the_rank_that_never_arrived_is_named_first) {
    start();
    job_kill(job, 2, PAUSE_NS, 0);
    assert_string_equal(
        text_at(finish_waiting_for_rank_2("absent"), "/warnings/0"),
        "Rank 2 never arrived: at the end, ranks 0-1, 3 were waiting in AllReduce of 1.00 MiB (number 10) "
        "for at least 4.00 s, while rank 2 was in no collective.");
    assert_contains(shell_ok("kerntap report --by collective").out, "was in no collective\n");
}

TEST(it_may_have_exited_or_crashed_or_be_held_by_its_own_kernel) {
    start();
    assert_contains(text_at(finish_waiting_for_rank_2("exited"), "/warnings/0"), "rank 2 had exited");
    start();
    job_kill(job, 2, 0, 0);
    assert_contains(text_at(finish_waiting_for_rank_2("lost"), "/warnings/0"), "may have crashed");
    start();
    call(2, world, "AllReduce", -1);
    job_kill(job, 2, PAUSE_NS, job->ranks[2].gemm);
    assert_contains(text_at(finish_waiting_for_rank_2("held"), "/warnings/0"), "had not finished the kernel gemm");
}

static void kill_rank_2_in_memset(uint64_t unfinished_count) {
    struct job_rank *rank = &job->ranks[2];
    const uint64_t set = synthetic_shape(rank->part, "memset", KIND_MEMSET, (struct shape_row){0});
    SYNTHETIC_ADD(rank->part, pending, rank->now_ns + rank->offset_ns, 7, set, unfinished_count);
    job_kill(job, 2, PAUSE_NS, 0);
}

TEST(an_unfinished_memset_holds_a_rank_only_with_launches_behind_it) {
    start();
    kill_rank_2_in_memset(1);
    assert_contains(text_at(finish_waiting_for_rank_2("absent"), "/warnings/0"), "rank 2 was in no collective");
    start();
    call(2, world, "AllReduce", -1);
    kill_rank_2_in_memset(2);
    assert_contains(text_at(finish_waiting_for_rank_2("held"), "/warnings/0"),
                    "rank 2 had launches behind a memset that was not seen to end");
}

TEST(a_kernel_that_a_watchdog_aborted_still_counts) {
    start();
    for (unsigned rank = 1; rank < 4; rank++) {
        call(rank, world, "AllReduce", -1);
        job_run(job, rank, job->ranks[rank].now_ns + PAUSE_NS);
        job_kill(job, rank, PAUSE_NS, 0);
    }
    job_kill(job, 0, PAUSE_NS, 0);
    assert_contains(text_at(finish(), "/warnings/0"), "Rank 0 never arrived");
}

TEST(a_chain_of_waits_leads_to_the_rank_that_waits_for_nobody) {
    start();
    const struct job_group pair = job_group(job, 2, 2, 1);
    stick(0, world, "AllReduce", -1);
    stick(1, world, "AllReduce", -1);
    stick(2, pair, "Recv", 1);
    job_kill(job, 3, PAUSE_NS, 0);
    json_object *result = finish();
    assert_contains(text_at(result, "/warnings/0"),
                    "Rank 3 never arrived: at the end, rank 2 was waiting in Recv of 1.00 MiB from rank 3");
    assert_contains(text_at(result, "/warnings/1"), "Ranks 2-3 never arrived");
}

TEST(communicators_that_are_called_in_different_orders_wait_for_each_other) {
    start();
    const struct job_group pair = job_group(job, 0, 2, 1), other = job_group(job, 0, 2, 1);
    call(0, pair, "AllReduce", -1);
    stick(0, other, "AllGather", -1);
    call(1, other, "AllGather", -1);
    stick(1, pair, "AllReduce", -1);
    assert_contains(text_at(finish(), "/warnings/0"), "while rank 1 was waiting in AllGather");
}

TEST(when_all_have_arrived_nobody_is_blamed) {
    start();
    for (unsigned rank = 0; rank < 4; rank++)
        stick(rank, world, "AllReduce", -1);
    json_object *result = finish();
    assert_int_equal(length_at(result, "/hang/collectives/0/absent_ranks"), 0);
    assert_contains(text_at(result, "/warnings/0"), "Every rank had arrived");
}

TEST(a_rank_that_skips_a_collective_and_goes_on_is_named) {
    for (unsigned skipper = 0; skipper < 4; skipper += 3) {
        start();
        for (unsigned rank = 0; rank < 4; rank++)
            stick(rank, world, rank == skipper ? "AllGather" : "AllReduce", -1);
        json_object *result = finish();
        assert_int_equal(strtol(text_at(result, "/hang/skipping_rank"), NULL, 10), skipper);
        assert_contains(text_at(result, "/warnings/0"),
                        "seems to have skipped a call of AllReduce. The ranks disagree on collective number 10: ");
    }
    start();
    for (unsigned rank = 0; rank < 4; rank++)
        stick(rank, world, rank ? "AllReduce" : "AlltoAll", -1);
    json_object *result = finish();
    assert_null(json_at(result, "/hang/skipping_rank"));
    assert_contains(text_at(result, "/hang/disagreement"),
                    "rank 0 called AlltoAll of 1.00 MiB, and ranks 1-3 called AllReduce");
}

TEST(a_job_that_was_killed_at_work_or_between_collectives_did_not_hang) {
    start();
    for (unsigned rank = 0; rank < 4; rank++) {
        for (unsigned i = 0; i < rank; i++) /* each lost a different part of its last moments */
            call(rank, world, "AllReduce", -1);
        job_kill(job, rank, 0, rank ? job->ranks[rank].nccl : 0);
    }
    assert_null(json_at(finish(), "/hang"));
    start();
    for (unsigned rank = 0; rank < 4; rank++)
        job_kill(job, rank, PAUSE_NS, 0);
    assert_null(json_at(finish(), "/hang"));
}
