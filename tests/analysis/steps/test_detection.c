/* Programs of many kinds must be cut into exactly their steps, and programs without steps must get none. */
#include "program.h"

#define US NS_PER_US

static void launch_one_of(struct program *program, const char *prefix, unsigned choice) {
    g_autofree char *name = g_strdup_printf("%s%u", prefix, choice);
    program_launch(program, name, 20 * US);
}

/* Weights are uploaded and set, and some kernels of the step are tried out. */
static void start_up(struct program *program, GRand *random) {
    for (int i = g_rand_int_range(random, 0, 40); i; i--)
        program_launch(program, (const char *[]){"memcpy HtoD", "fill", "gemm", "norm"}[g_rand_int_range(random, 0, 4)],
                       5 * US);
    program_launch(program, "fill", 5 * US);
    program_sync(program);
}

static void assert_no_steps(struct program *program) {
    g_autofree char *folder = g_path_get_dirname(program->file->path);
    program_end(program);
    const struct steps *steps = steps_of(folder, ALL_TIME, NULL);
    if (steps->source != STEPS_NONE)
        fail_msg("%u steps were invented for %s", (unsigned)steps->count, folder);
    assert_string_equal(steps->reason, "no pattern of launches looks like a step");
}

TEST(random_launches_have_no_steps) {
    for (unsigned seed = 0; seed < 25 * SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("random", seed);
        const int kernels = 2 << g_rand_int_range(random, 0, 8), launches = 24 << g_rand_int_range(random, 0, 8);
        const bool is_skewed = kernels > 2 && seed % 2, has_copies = seed % 3 == 0;
        program->call_ns = seed % 5 ? 5 * US : 50 * US;
        for (int i = 0; i < launches; i++) {
            const int choice =
                g_rand_int_range(random, 0, is_skewed ? g_rand_int_range(random, 1, kernels + 1) : kernels);
            if (has_copies && choice == 1)
                program_read(program);
            else if (has_copies && choice == 3)
                program_launch(program, "memcpy HtoD", 3 * US);
            else
                launch_one_of(program, choice == 2 ? "adam" : "kernel", choice);
        }
        assert_no_steps(program);
    }
}

TEST(kernels_that_repeat_without_steps_get_a_true_reason) {
    struct program *program = seeded_program("bursts", 0);
    for (unsigned i = 0; i < 300; i++)
        launch_one_of(program, "kernel", i / 100);
    assert_no_steps(program);
}

TEST(stages_that_each_have_a_loop_are_no_steps) {
    for (unsigned seed = 0; seed < 4 * SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("stages", seed);
        for (int stage = g_rand_int_range(random, 6, 12); stage; stage--) {
            g_autofree char *prefix = g_strdup_printf("stage%d_", stage);
            const int length = g_rand_int_range(random, 1, 6);
            for (int i = g_rand_int_range(random, 20, 60) / length; i; i--)
                program_launch_many(program, prefix, length, 20 * US);
            program_read(program);
        }
        assert_no_steps(program);
    }
}

TEST(the_layers_of_a_model_that_runs_once_are_no_steps) {
    struct program *program = program_new("training.ktap", NULL);
    program_train(program, 24, 20 * US);
    assert_no_steps(program);

    program = program_new("inference.ktap", NULL);
    program_launch(program, "embed", 5 * US);
    for (int layer = 0; layer < 24; layer++) {
        program_launch_many(program, "gemm", 4, 20 * US);
        program_launch(program, "flash_attention", 20 * US);
    }
    program_launch(program, "gemm_head", 5 * US);
    program_read(program);
    assert_no_steps(program);
}

TEST(a_search_for_the_best_configuration_is_no_steps) {
    struct program *program = program_new("tuning.ktap", NULL);
    for (program->blocks = 1; program->blocks < 1024; program->blocks *= 2)
        for (int trial = 0; trial < 100; trial++)
            program_launch_many(program, "trial", 2, 20 * US);
    assert_no_steps(program);
}

static void find_sequence(unsigned seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct program *program = seeded_program("sequence", seed);
    int sequence[300];
    const int length = g_rand_int_range(random, 8, G_N_ELEMENTS(sequence)),
              kernels = g_rand_int_range(random, 4 + length / 10, 50);
    for (int i = 0; i < length; i++)
        sequence[i] = g_rand_int_range(random, 0, kernels);
    start_up(program, random);
    for (int step = g_rand_int_range(random, 8, 40); step; step--) {
        program_step(program);
        for (int i = 0; i < length; i++)
            launch_one_of(program, "kernel", sequence[i]);
    }
    program_steps(program, NULL);
}

TEST(any_sequence_that_repeats_is_found) {
    for (unsigned seed = 0; seed < 8 * SEEDS; seed++)
        find_sequence(seed);
}

/* In this sequence the anchor's kernel also comes second, and there follows the kernel that begins a step. */
TEST(a_false_first_mark_does_not_shorten_the_first_step) {
    find_sequence(431);
}

TEST(micro_batches_of_varying_shapes_lie_inside_the_step) {
    for (unsigned seed = 0; seed < 2 * SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("accumulation", seed);
        const unsigned batches = g_rand_int_range(random, 2, 9), layers = g_rand_int_range(random, 2, 7);
        start_up(program, random);
        for (int step = g_rand_int_range(random, 6, 20); step; step--) {
            program_step(program);
            for (unsigned batch = 0; batch < batches; batch++) {
                program_launch(program, "memcpy HtoD", 3 * US);
                for (int i = g_rand_int_range(random, 0, 4); i; i--)
                    launch_one_of(program, "gemm_variant", g_rand_int_range(random, 0, 10));
                program_forward(program, layers, g_rand_int_range(random, 10, 30) * US);
                program_backward(program, layers, 20 * US);
                if (seed % 2)
                    program_read(program);
            }
            program_update(program);
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_true(loop_at(steps, 0)->is_step);
        assert_int_equal(loop_at(steps, 1)->per_step, batches);
        assert_int_equal(loop_at(steps, 1)->count, batches * steps->count);
    }
}

TEST(a_step_may_hold_any_number_of_micro_batches) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 30; step++) {
        program_step(program);
        /* Nothing tells how far back the first step reaches, so a long one would leave some of itself to start-up. */
        for (int batch = step ? g_rand_int_range(random, 2, 8) : 2; batch; batch--) {
            program_launch(program, "memcpy HtoD", 3 * US);
            program_forward(program, 3, 20 * US);
            program_backward(program, 3, 20 * US);
        }
        program_update(program);
    }
    program_steps(program, NULL);
}

TEST(evaluations_and_checkpoints_belong_to_the_step_before) {
    for (unsigned seed = 0; seed < 2 * SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("evaluation", seed);
        const unsigned layers = g_rand_int_range(random, 2, 9), period = g_rand_int_range(random, 5, 12);
        const unsigned batches = g_rand_int_range(random, 2, 40);
        start_up(program, random);
        for (unsigned step = 1; step <= 4 * period + 3; step++) {
            program_train(program, layers, 20 * US);
            if (seed % 2)
                program_read(program);
            for (unsigned batch = 0; step % period == 0 && batch < batches; batch++) {
                program_launch(program, "memcpy HtoD", 3 * US);
                program_forward(program, layers, 20 * US);
                program_read(program);
            }
            for (int tensor = 0; step == period + 2 && tensor < 30; tensor++)
                program_read(program);
            program->cpu_ns += step == period + 2 ? NS_PER_S : 0;
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_int_equal(steps->kind_counts[STEP_SLOW], 5);
        assert_int_equal(step_at(steps, 2 * period)->like_count, 4);
        assert_int_equal(step_at(steps, 2 * period)->every, period);
        assert_true(step_at(steps, period + 2)->duration_ns > NS_PER_S);
        assert_contains(step_at(steps, period + 2)->cause, "30 more launches, such as memcpy DtoH");
    }
}

TEST(a_token_is_the_step_and_requests_lie_around_it) {
    for (unsigned seed = 0; seed < 2 * SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("generation", seed);
        const unsigned requests = g_rand_int_range(random, 4, 9), layers = g_rand_int_range(random, 4, 13);
        for (unsigned request = 0; request < requests; request++) {
            const int tokens = seed % 2 ? 32 : g_rand_int_range(random, 8, 60);
            for (int token = 0; token < tokens; token++) {
                if (token || request)
                    program_step(program);
                if (!token)
                    program_launch(program, "memcpy HtoD", 3 * US);
                if (!token && !request)
                    program_step(program);
                program_forward(program, layers, (token ? 10 : 40) * US);
                program_read(program);
            }
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_int_equal(loop_at(steps, 0)->count, requests);
        assert_true(loop_at(steps, 1)->is_step);
        assert_int_equal(loop_at(steps, 2)->per_step, layers);
    }
}

TEST(a_batch_of_inference_is_the_step_and_not_a_layer) {
    for (unsigned batches = 4; batches < 100; batches *= 4) {
        struct program *program = seeded_program("inference", batches);
        for (unsigned batch = 0; batch < batches; batch++) {
            program_step(program);
            program_forward(program, 32, 20 * US);
            program_read(program);
        }
        program_steps(program, NULL);
    }
}

TEST(a_solver_iterates_between_its_checks) {
    for (unsigned period = 5; period <= 500; period *= 10) {
        struct program *program = seeded_program("solver", period);
        for (unsigned iteration = 1; iteration <= 2002; iteration++) {
            program_step(program);
            program_launch_many(program, "sweep", period == 50 ? 1 : 3, 50 * US);
            if (iteration % period)
                continue;
            program_launch(program, "residual", 100 * US);
            program_read(program);
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_int_equal(loop_at(steps, 0)->count, 2000 / period);
        assert_int_equal(step_at(steps, period)->every, period);
        assert_contains(step_at(steps, period)->cause, "2 more launches, such as residual");
    }
}

TEST(a_time_step_holds_its_sweeps_but_not_a_rebuild) {
    struct program *fluid = program_new("fluid.ktap", NULL), *particles = program_new("particles.ktap", NULL);
    for (int step = 1; step <= 205; step++) {
        program_step(fluid);
        program_launch_many(fluid, "advect", 4, 50 * US);
        for (int sweep = 0; sweep < 20; sweep++)
            program_launch_many(fluid, "sweep", 2, 50 * US);
        program_launch_many(fluid, "project", 4, 50 * US);
        program_step(particles);
        program_launch_many(particles, "move", 3, 50 * US);
        program_launch_many(particles, "rebuild", step % 20 ? 0 : 10, 50 * US);
    }
    program_steps(fluid, NULL);
    program_steps(particles, NULL);
}

TEST(a_benchmark_of_one_layer_has_steps) {
    struct program *program = program_new("run.ktap", NULL);
    program_launch_many(program, "initialise", 6, 5 * US);
    for (int step = 0; step < 50; step++) {
        program_step(program);
        program_launch_many(program, "gemm", 4, 20 * US);
        program_launch(program, "flash_attention", 20 * US);
    }
    program_launch(program, "checksum", 5 * US);
    program_read(program);
    program_steps(program, NULL);
}

TEST(two_optimizers_that_take_turns_make_one_step) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 30; step++) {
        program_train(program, 4, 20 * US);
        program_forward(program, 7, 20 * US);
        program_backward(program, 7, 20 * US);
        program_update(program);
    }
    program_steps(program, NULL);
}

TEST(a_short_program_that_is_only_a_loop_has_steps) {
    struct program *program = program_new("run.ktap", NULL);
    program_launch(program, "memcpy HtoD", 3 * US);
    for (int i = 0; i < 10; i++) {
        program_step(program);
        program_launch(program, "saxpy", 100 * US);
    }
    program_read(program);
    program_steps(program, NULL);
}

TEST(a_cycle_of_grids_is_a_step) {
    struct program *program = program_new("run.ktap", NULL);
    for (int cycle = 0; cycle < 30; cycle++) {
        program_step(program);
        for (program->blocks = 4096; program->blocks > 1; program->blocks /= 4)
            program_launch(program, "smooth", 10 * US + program->blocks * 10);
    }
    program_steps(program, NULL);
}

TEST(a_replay_is_never_cut_and_its_preparation_is_start_up) {
    for (int has_names = 0; has_names < 2; has_names++) {
        struct program *program = seeded_program("graph", has_names);
        for (int step = -3; step < 40; step++) {
            if (step >= 0) {
                program_step(program);
                program_replay(program);
            }
            for (int layer = 0; layer < 300; layer++)
                program_launch_many(program, "layer", 1 + 2 * has_names, 10 * US);
        }
        assert_int_equal(program_steps(program, NULL)->anatomy.calls, 1);
    }
}

TEST(streams_may_interleave_differently_in_each_step) {
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("streams", seed);
        for (int step = 0; step < 30; step++) {
            program_step(program);
            program->stream = 0;
            program_launch(program, "memcpy HtoD", 3 * US);
            for (int i = 0; i < 24; i++) {
                program->stream = 1 + i % 3;
                launch_one_of(program, "branch", i);
                program->ends_ns[program->stream] += g_rand_int_range(random, 0, 60) * US;
            }
            program_sync(program);
            program_launch(program, "join", 20 * US);
            program_read(program);
        }
        program_steps(program, NULL);
    }
}

TEST(only_whole_steps_in_windows_count) {
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct program *program = seeded_program("windows", seed);
        enum {
            LENGTH = 50
        };
        uint64_t switch_at = g_rand_int_range(random, 1, 200), windows = 0;
        program_window(program, 0);
        for (uint64_t launch = 0; launch < 200 * LENGTH; launch++) {
            if (launch == switch_at) {
                program_window(program, program->is_blind ? ++windows : 0);
                switch_at += g_rand_int_range(random, 100, 500);
            }
            const unsigned place = launch % LENGTH;
            if (!place && !program->is_blind && launch + LENGTH <= switch_at)
                program_step(program);
            if (!place)
                program_launch(program, "memcpy HtoD", 3 * US);
            else if (place == LENGTH - 1)
                program_read(program);
            else
                launch_one_of(program, "kernel", place % 23);
        }
        const struct steps *steps = program_steps(program, NULL);
        assert_int_equal(g_array_index(steps->steady.ranges[steps->part->index], struct time_range, 0).from_ns,
                         step_at(steps, step_at(steps, 1)->kind == STEP_STEADY ? 1 : 2)->start_ns);
        assert_near(steps->max_ns, steps->median_ns, 0.02);
    }
}

TEST(windows_shorter_than_a_step_give_no_layers_for_steps) {
    struct program *program = program_new("run.ktap", NULL);
    for (uint64_t step = 1; step < 20; step++) {
        program_forward(program, 24, 20 * US);
        program_window(program, step);
        program_backward(program, 24, 20 * US);
        program_update(program);
        program_window(program, 0);
        program_launch(program, "unseen", 20 * US);
        program_window(program, 0);
    }
    program_end(program);
    assert_string_equal(steps_of("run.ktap", ALL_TIME, NULL)->reason, "no whole steps repeat inside the windows");
}

TEST(each_rank_is_cut_by_its_own_clock) {
    struct program *ranks[3];
    for (int rank = 2; rank >= 0; rank--) {
        ranks[rank] = program_new("run.ktap", (const char *[]){"0", "1", "2"}[rank]);
        ranks[rank]->cpu_ns += rank * 7 * NS_PER_MS;
        for (int step = 0; step < 20; step++) {
            if (rank < 2) {
                program_train(ranks[rank], 4, 20 * US);
            } else { /* another stage of a pipeline */
                program_step(ranks[rank]);
                program_launch_many(ranks[rank], "stage", 40, 50 * US);
            }
        }
        if (rank)
            program_end(ranks[rank]);
    }
    const struct steps *steps = program_steps(ranks[0], NULL);
    assert_string_equal(steps->part->process.rank, "0");
    OWNED(step_selection) selection = steps_select(steps, 5, 7, NULL);
    for (unsigned part = 0; part < 3; part++) {
        assert_int_equal(steps->steady.step_counts[part], 19);
        assert_int_equal(selection->step_counts[part], 3);
        const struct time_range range = g_array_index(selection->ranges[part], struct time_range, 0);
        const GArray *starts_ns = ranks[2 - part]->step_starts_ns;
        assert_between(g_array_index(starts_ns, uint64_t, 4) - range.from_ns, 0, 2 * US);
        assert_between(g_array_index(starts_ns, uint64_t, 7) - range.to_ns, 0, 2 * US);
    }
    g_autoptr(GError) error = NULL;
    assert_null(steps_select(steps, 21, 30, &error));
    assert_contains(error->message, "from 1 to 20");
}

TEST(a_process_with_two_gpus_is_cut_by_the_one_with_more_kernels) {
    struct program *program = program_new("run.ktap", NULL);
    struct device_row second = synthetic_device;
    second.id = 1;
    second.uuid = "GPU-second";
    synthetic_add(program->file, &device_table, &second);
    const uint64_t helper = synthetic_shape(program->file, "helper", KIND_KERNEL, (struct shape_row){.device = 1});
    for (int step = 0; step < 20; step++) {
        program_train(program, 4, 20 * US);
        for (int i = 0; i < step % 7; i++)
            SYNTHETIC_ADD(program->file, launch, program->start_ns - 100 * US + i, NS_PER_MS, .shape = helper);
    }
    const struct steps *steps = program_steps(program, NULL);
    assert_string_not_equal(steps->device->row.uuid, second.uuid);
    assert_int_equal(steps->steady_count, 19);
}

TEST(a_time_range_leaves_out_the_steps_that_it_cuts) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 20; step++)
        program_train(program, 4, 20 * US);
    program_end(program);
    const uint64_t *starts_ns = (uint64_t *)(void *)program->step_starts_ns->data;
    const struct steps *steps =
        steps_of("run.ktap", (struct time_range){starts_ns[4] + 100 * US, starts_ns[15] - 100 * US}, NULL);
    assert_int_equal(steps->count, 9);
    assert_int_equal(steps->steady_count, 9);
}

TEST(steps_past_the_list_still_count) {
    struct program *program = program_new("run.ktap", NULL);
    const uint64_t count = 3 * STEPS_MAX_LISTED;
    for (uint64_t step = 1; step <= count; step++) {
        program_step(program);
        program_launch(program, "first", (step % 50000 ? 20 : 500) * US);
        program_launch(program, "second", (step > STEPS_MAX_LISTED ? 40 : 35) * US);
    }
    struct steps *steps = program_steps(program, NULL);
    assert_int_equal(steps->list->len, STEPS_MAX_LISTED);
    assert_int_equal(steps->kind_counts[STEP_SLOW], 6);
    assert_int_equal(steps->steady.step_counts[steps->part->index], count - 7);
    assert_near(steps->median_ns, 62 * US, 0.01);
    assert_true(steps->trend.is_drifting);
    OWNED(step_selection) selection = steps_select(steps, count, count + 5, NULL);
    assert_int_equal(selection->step_counts[steps->part->index], 1);
}

TEST(a_step_longer_than_the_first_excerpt_is_found) {
    struct program *program = program_new("run.ktap", NULL);
    for (int step = 0; step < 4; step++) {
        program_step(program);
        for (int batch = 0; batch < 400; batch++) {
            program_launch(program, "memcpy HtoD", 3 * US);
            program_forward(program, 12, 10 * US);
            program_backward(program, 12, 10 * US);
        }
        program_update(program);
    }
    assert_int_equal(loop_at(program_steps(program, NULL), 1)->per_step, 400);
}
