/* Where a step's time goes, in programs whose timelines are known. A step of program_train(4) has 93 launches. */
#include "program.h"

#define US NS_PER_US
#define MS NS_PER_MS

static uint64_t part_ns(const struct steps *steps, enum step_part part) {
    return steps->anatomy.parts[part].typical_ns;
}

static const struct step_sync *sync_at(const struct steps *steps, unsigned index) {
    assert_true(index < steps->anatomy.syncs->len);
    return &g_array_index(steps->anatomy.syncs, struct step_sync, index);
}

TEST(a_cpu_that_runs_ahead_leaves_the_kernels_as_the_bound) {
    struct program *program = program_new("run.ktap", NULL);
    program_launch(program, "memcpy HtoD", 3 * MS);
    program_launch(program, "fill", 2 * MS);
    for (int step = 0; step < 20; step++) {
        program->cpu_ns += 2 * MS; /* loading, which the queue hides */
        program_train(program, 4, 100 * US);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_KERNELS);
    assert_int_equal(part_ns(steps, PART_KERNELS), (89 * 100 + 30) * US);
    assert_int_equal(part_ns(steps, PART_INPUT), 0);
    assert_int_equal(steps->anatomy.queued_ns, 93 * US);
    assert_int_equal(steps->start_up.kernels_ns, 2 * MS);
    assert_int_equal(steps->start_up.copies_ns, 3 * MS);
    assert_near(steps->start_up.before_gpu_ns, NS_PER_S, 0.001);
}

TEST(kernels_that_wait_behind_another_process_are_not_called_the_bound) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_train(program, 4, 100 * US);
        program->ends_ns[program->stream] += 30 * MS;
        program_launch(program, "last", 100 * US);
        program_read(program);
    }
    assert_near(part_ns(program_steps(program, NULL), PART_HELD), 30 * MS, 0.01);
    assert_contains(shell_ok("kerntap report run.ktap").out, "A step is bound by waiting: its kernels are queued");
    assert_contains(shell_ok("kerntap report run.ktap | grep -m 1 '%%  '").out, "queued work waits");
}

TEST(a_graph_that_starts_long_after_its_thread_began_to_wait_was_held) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program_replay(program);
        program->ends_ns[program->stream] = program->cpu_ns + 30 * MS;
        program_launch_many(program, "node", 12, 100 * US);
        program_sync(program);
    }
    assert_near(part_ns(program_steps(program, NULL), PART_HELD), 30 * MS, 0.01);
}

/* Its thread never waits, as in JAX, so nothing tells when the call returned. */
static const struct steps *replay_unawaited(unsigned nodes, uint64_t delay_ns) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program_replay(program);
        program->ends_ns[program->stream] = program->cpu_ns + delay_ns;
        program_launch_many(program, "node", nodes, 2 * US);
        program->cpu_ns = program->ends_ns[program->stream];
    }
    return program_steps(program, NULL);
}

TEST(a_small_graph_that_starts_late_was_held_though_no_wait_is_seen) {
    assert_near(part_ns(replay_unawaited(40, 3 * MS), PART_HELD), 2600 * US, 0.02);
    assert_contains(shell_ok("kerntap report run.ktap").out, "A step is bound by waiting: its kernels are queued");
}

TEST(a_large_graph_may_take_long_to_launch) {
    assert_int_equal(part_ns(replay_unawaited(800, 3 * MS), PART_HELD), 0);
}

TEST(a_pause_before_an_upload_is_input_though_a_wait_came_before_it) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program->cpu_ns += 10 * MS;
        program_train(program, 4, 100 * US);
        program_read(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_INPUT);
    assert_near(part_ns(steps, PART_INPUT), 10 * MS, 0.002);
    assert_int_equal(part_ns(steps, PART_SYNCHRONISATION), 0);
    assert_true(steps->anatomy.sync_count == 1 && steps->anatomy.costly_sync_count == 0);
    assert_near(steps->anatomy.cpu_least_ns, 10 * MS + 94 * 5 * US, 0.002);
    assert_near(steps->anatomy.cpu_most_ns, 10 * MS + 94 * 5 * US, 0.002);
}

TEST(a_pause_before_a_kernel_is_other_work_of_the_cpu) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program_forward(program, 4, 100 * US);
        program_read(program);
        program->cpu_ns += 10 * MS;
        program_backward(program, 4, 100 * US);
        program_update(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_CPU);
    assert_near(part_ns(steps, PART_CPU), 10 * MS, 0.002);
}

TEST(kernels_shorter_than_their_calls_wait_for_launches) {
    struct program *program = program_new("run.ktap", NULL);
    program->call_ns = 30 * US;
    for (int step = 0; step < 20; step++) {
        program_train(program, 4, 2 * US);
        program_read(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_LAUNCHES);
    assert_near(part_ns(steps, PART_LAUNCHES), 92 * 28 * US, 0.02);
    assert_near(steps->anatomy.cpu_least_ns, 94 * 30 * US, 0.002);
}

/* The GPU is busy for three quarters of each step, but always done before the next call. */
TEST(a_cpu_that_never_waits_bounds_the_step_even_when_kernels_fill_most_of_it) {
    for (unsigned waits = 0; waits < 2; waits++) {
        struct program *program = seeded_program("waits", waits);
        program->call_ns = 40 * US;
        for (int step = 0; step < 20; step++) {
            program_train(program, 4, 30 * US);
            if (waits) {
                program_launch(program, "long", 1 * MS);
                program_read(program);
            }
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_in_range(100 * steps->busy_share, 71, 82);
        assert_int_equal(steps->anatomy.bound, waits ? PART_KERNELS : PART_LAUNCHES);
    }
}

/* The second wait is followed by a long kernel at once, and costs only one launch's delay. */
TEST(gaps_that_a_lead_would_hide_are_due_to_the_wait_that_lost_it) {
    struct program *program = program_new("run.ktap", NULL);
    program->call_ns = 30 * US;
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program_launch(program, "long_first", 2 * MS);
        program_sync(program);
        program_launch(program, "long_second", 2 * MS);
        program_sync(program);
        program_launch_many(program, "short", 100, 2 * US);
    }
    program_end(program);
    const struct steps *steps = steps_of("run.ktap", ALL_TIME, "long_first");
    assert_int_equal(steps->anatomy.bound, PART_SYNCHRONISATION);
    assert_near(part_ns(steps, PART_SYNCHRONISATION), 102 * 28 * US, 0.02);
    assert_string_equal(sync_at(steps, 0)->after->name, "long_second");
    assert_string_equal(sync_at(steps, 0)->call, "cuStreamSynchronize");
    assert_near(sync_at(steps, 1)->idle_ns, 37 * US, 0.01);
    assert_near(steps->anatomy.blocked_ns, 4 * MS, 0.01);
}

TEST(communication_and_copies_count_only_where_no_kernel_hides_them) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program->stream = 0;
        program_launch(program, "compute", 2 * MS);
        program->stream = 1;
        program_launch(program, "ncclDevKernel_AllReduce", 5 * MS);
        program->stream = 2;
        program_launch(program, "memcpy DtoD", 6 * MS);
        program_sync(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_COMMUNICATION);
    assert_int_equal(part_ns(steps, PART_KERNELS), 2 * MS);
    assert_near(part_ns(steps, PART_COMMUNICATION), 3 * MS, 0.005);
    assert_near(part_ns(steps, PART_COPIES), MS, 0.01);
}

TEST(a_pageable_copy_holds_the_cpu) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++) {
        program_step(program);
        program_launch(program, "memcpy HtoD", 8 * MS);
        SYNTHETIC_ADD(program->file, wait, program->cpu_ns, program->ends_ns[0] - program->cpu_ns, 7,
                      .call = "cuMemcpyHtoDAsync_v2");
        program->cpu_ns = program->ends_ns[0];
        program_forward(program, 4, 50 * US);
        program_read(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->anatomy.bound, PART_COPIES);
    assert_near(steps->anatomy.blocking_copy_ns, 8 * MS, 0.005);
    assert_int_equal(steps->anatomy.blocking_copy_bytes, 4096);
}

TEST(a_loader_that_stalls_every_few_steps_is_the_bound) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 1; step <= 41; step++) {
        program->cpu_ns += step % 4 ? 0 : 40 * MS;
        program_train(program, 4, 100 * US);
        program_read(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(step_at(steps, 8)->every, 4);
    assert_string_equal(step_at(steps, 8)->cause, "40.0 ms more waiting for input");
    assert_near(steps->anatomy.stalls_ns[PART_INPUT], 400. * MS / 41, 0.005);
    assert_int_equal(steps->anatomy.bound, PART_INPUT);
}

TEST(pauses_between_runs_of_steps_do_not_bound_a_step) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 1; step <= 101; step++) {
        program_step(program);
        program_forward(program, 4, 100 * US);
        program->cpu_ns += step % 20 ? 0 : 2 * NS_PER_S;
        program_backward(program, 4, 100 * US);
        program_update(program);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_true(steps->anatomy.stalls_ns[PART_CPU] > (double)steps->median_ns);
    assert_int_equal(steps->anatomy.bound, PART_KERNELS);
    assert_contains(shell_ok("kerntap report run.ktap").out, "Some steps stall, which adds");
}

TEST(slow_first_steps_are_warm_up_and_serialised_ones_are_not_slow) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 1; step <= 20; step++) {
        program->flags = step == 9 ? LAUNCH_SERIALISED : 0;
        program_train(program, 4, (step <= 3 || step == 9 || step == 12 ? 200 : 100) * US);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->kind_counts[STEP_WARM_UP], 3);
    assert_int_equal(step_at(steps, 9)->kind, STEP_OTHER);
    assert_int_equal(step_at(steps, 12)->kind, STEP_SLOW);
    assert_string_equal(step_at(steps, 12)->cause, "8.90 ms more in kernels, most of all gemm");
    assert_false(steps->trend.is_drifting);
}

TEST(steps_that_grow_drift_and_stay_steady) {
    struct program *program = program_new("run.ktap", NULL);
    for (uint64_t step = 0; step < 600; step++)
        program_train(program, 1, 100 * US + step * 200);
    struct synthetic *sampler = synthetic_gpu("run.ktap", (struct process_row){.role = "sampler"}, NULL);
    synthetic_metric(sampler, "sm_active_cycles", 0);
    synthetic_metric(sampler, "sm_elapsed_cycles", 0);
    const uint64_t from_ns = SYNTHETIC_START_NS + NS_PER_S, middle_ns = from_ns + (program->ends_ns[0] - from_ns) / 2;
    for (uint64_t time_ns = from_ns; time_ns < program->ends_ns[0]; time_ns += MS) {
        const double cycles = time_ns < middle_ns ? 1.9e6 : 1.4e6;
        SYNTHETIC_ADD(sampler, sample, time_ns, MS, 0, {(double[]){cycles, cycles}, 2});
    }
    synthetic_end(sampler);
    const struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->steady_count, 599);
    assert_true(steps->trend.is_drifting && steps->trend.is_clock_falling);
    assert_near((double)steps->trend.late_ns / (double)steps->trend.early_ns, 205. / 115, 0.02);
    assert_near(steps->trend.early_clock_hz, 1.9e9, 1e-6);
    assert_near(steps->trend.late_clock_hz, 1.4e9, 1e-6);
}

TEST(a_long_run_is_measured_in_part_until_all_is_asked_for) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 1; step <= 5000; step++)
        program_train(program, 4, (step == 3456 ? 200 : 100) * US);
    struct steps *steps = program_steps(program, NULL);
    assert_in_range(steps->anatomy.measured_count, 100, 2000);
    assert_contains(step_at(steps, 3456)->cause, "more in kernels");
    steps_measure_all(steps);
    assert_int_equal(steps->anatomy.measured_count, 4998);
    assert_int_equal(step_at(steps, 4999)->parts_ns[PART_KERNELS], (89 * 100 + 30) * US);
}
