#include "model.h"

/* Every layer has the same kernels and grids, and one kernel serves two operators. Only `norm` has a grid that follows
 * the batch, and the cache's size is in no grid. */
static void run_step(struct model *model, const char *prefix, int batch, int cache) {
    model_begin_step(model);
    CALL(model, "aten::embedding", text("f32:%d", batch), text("%sembed", prefix), .blocks = batch);
    for (int layer = 0; layer < 6; layer++) {
        const char *path = text("%slayers.%d", prefix, layer);
        CALL(model, "aten::norm", text("f32:%d,64", batch), path, .blocks = batch);
        CALL(model, "aten::mm", text("f32:%d,64 f32:64,256", batch), text("%s.up", path), .kernel = "gemm");
        CALL(model, "aten::cat", text("f32:4,%d", cache), path);
        CALL(model, "aten::mm", text("f32:%d,256 f32:256,64", batch), text("%s.down", path), .kernel = "gemm");
        CALL(model, "aten::add", "f32:64", path, .kernel = "binary");
        CALL(model, "aten::sub", "f32:64", path, .kernel = "binary");
    }
    CALL(model, "aten::sum", "f32:64");
}

TEST(every_layer_gets_its_own_labels_from_two_followed_steps) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 20; step++) {
        model->is_following = step < 2;
        run_step(model, "", 8, 5);
    }
    model_end(model);
    const char *lines = operator_lines("--unfold");
    for (int layer = 0; layer < 6; layer++) {
        assert_contains(lines, text("\n20 aten::mm f32[8,64] f32[64,256] @layers.%d.up\n", layer));
        assert_contains(lines, text("\n20 aten::sub f32[64] @layers.%d\n", layer));
    }
    assert_contains(operator_lines(""), "\n120 aten::mm f32[8,256] f32[256,64] @layers.*.down\n");
}

TEST(a_size_that_grows_under_one_grid_is_left_out_and_the_others_stay) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 20; step++) {
        model->is_following = step < 2;
        run_step(model, "", 8, 100 + step);
    }
    model_end(model);
    const char *lines = operator_lines("");
    assert_contains(lines, "\n6 aten::cat f32[4,101] @layers.*\n");
    assert_contains(lines, "\n108 aten::cat f32[4,?] @layers.*\n");
    assert_contains(lines, "\n120 aten::mm f32[8,64] f32[64,256] @layers.*.up\n");
}

TEST(two_sets_of_sizes_at_one_site_are_told_apart_by_what_came_before) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 20; step++) {
        model->is_following = step < 3;
        run_step(model, "", 8, 5);
        CALL(model, "aten::copy_", "f32:32,64", "head");
        CALL(model, "aten::copy_", "f32:64,32", "head");
    }
    model_end(model);
    const char *lines = operator_lines("");
    assert_contains(lines, "\n20 aten::copy_ f32[32,64] @head\n");
    assert_contains(lines, "\n20 aten::copy_ f32[64,32] @head\n");
}

struct request {
    int prompt, tokens;
    int glance; /* the token, from 1, of which a part is followed; or 0 */
    int window; /* the cache grows no further; or 0 */
};

/* The first request is followed for two tokens at its start and in its middle, as a check would. */
static const char *generate(const struct request *requests, size_t count) {
    struct model *model = model_open("run.ktap");
    for (const struct request *request = requests; request < requests + count; request++) {
        for (int token = 0; token < request->tokens; token++) {
            const uint64_t start_ns = model->gpu->now_ns;
            const bool is_glance = token && token == request->glance;
            model->is_following = is_glance || (request == requests && token % 12 >= 1 && token % 12 <= 2);
            run_step(model, "", token ? 1 : request->prompt, MIN(request->prompt + token, request->window ?: INT_MAX));
            if (is_glance)
                SYNTHETIC_ADD(model->gpu, following, start_ns, model->gpu->now_ns - start_ns - 1,
                              .reason = FOLLOWING_GLANCE);
        }
    }
    model_end(model);
    return operator_lines("");
}

static unsigned count_lengths(const char *lines, int from, int to) {
    unsigned count = 0;
    for (int length = from; length <= to; length++)
        count += strstr(lines, text("\n6 aten::cat f32[4,%d] @layers.*\n", length)) != NULL;
    return count;
}

TEST(a_growing_size_is_counted_from_a_glance_but_never_across_requests) {
    const char *lines = generate(
        (struct request[]){{100, .tokens = 20}, {300, 20, .glance = 9}, {500, .tokens = 20}, {700, .tokens = 3}}, 4);
    /* A request's last token shares a round with the next prompt. */
    assert_int_equal(count_lengths(lines, 101, 118), 18);
    assert_int_equal(count_lengths(lines, 301, 318), 18);
    assert_int_equal(count_lengths(lines, 0, 1000), 36);
}

TEST(a_size_that_stops_growing_is_given_only_between_levels_that_fit) {
    const char *lines =
        generate((struct request[]){{100, 40, .window = 120}, {300, 20, .glance = 9}, {700, .tokens = 3}}, 3);
    assert_int_equal(count_lengths(lines, 101, 114), 14);
    assert_int_equal(count_lengths(lines, 115, 1000), 1);
    assert_int_equal(count_lengths(lines, 309, 309), 1);
}

TEST(one_followed_step_proves_neither_sizes_nor_layers) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 10; step++) {
        model->is_following = step == 0;
        run_step(model, "", 8, 100 + step);
    }
    model_end(model);
    const char *lines = operator_lines("--unfold --steps 2-10");
    assert_contains(lines, " aten::cat f32[?,?] @layers.*\n");
    assert_lacks(lines, "100");
}

/* One step warms up, and a loop on another line runs the others. Only the first two are followed. */
static const char *train_after_warm_up(int warm_up_batch) {
    struct model *model = model_open("run.ktap");
    SYNTHETIC_ADD(model->gpu, frame, 1, FRAME_PYTHON, "step", "train.py", .line = 10);
    for (uint64_t caller = 2; caller <= 3; caller++) {
        SYNTHETIC_ADD(model->gpu, frame, caller, FRAME_PYTHON, "main", "train.py", .line = 20 + caller);
        SYNTHETIC_ADD(model->gpu, path, 2 * caller - 3, 0, caller);
        SYNTHETIC_ADD(model->gpu, path, 2 * caller - 2, 2 * caller - 3, 1);
    }
    for (int step = 0; step < 20; step++) {
        model->is_following = step < 2;
        model_begin_step(model);
        for (int i = 0; i < 24; i++)
            CALL(model, text("aten::op%d", i), text("f32:%d,64", step ? 8 : warm_up_batch), "body",
                 i < 12 ? OPERATOR_PHASE_FORWARD : OPERATOR_PHASE_BACKWARD, .stack = step ? 4 : 2);
    }
    model_end(model);
    return operator_lines("--steps 5-14");
}

TEST(a_warm_up_step_from_another_line_confirms_the_sizes_of_the_loop) {
    assert_contains(train_after_warm_up(8), "\n10 aten::op15 f32[8,64] @body\n");
}

TEST(a_warm_up_step_with_other_sizes_confirms_none) {
    assert_contains(train_after_warm_up(4), "\n10 aten::op15 f32[?,?] @body\n");
}

TEST(a_short_batch_keeps_its_operators_but_not_the_sizes_of_fixed_grids) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 10; step++) {
        model->is_following = step < 3;
        run_step(model, "", step == 9 ? 3 : 8, 5);
    }
    model_end(model);
    const char *lines = operator_lines("");
    assert_contains(lines, "\n54 aten::mm f32[8,64] f32[64,256] @layers.*.up\n");
    assert_contains(lines, "\n6 aten::mm f32[?,?] f32[?,?] @layers.*.up\n");
}

TEST(two_models_with_the_same_kernels_are_not_taken_for_each_other) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 21; step++) {
        model->is_following = step < 4;
        run_step(model, step % 2 ? "pair.student." : "pair.teacher.", 8, 5);
    }
    model_end(model);
    const char *lines = operator_lines("");
    assert_contains(lines, "\n12 aten::add f32[64] @pair.student.layers.*\n");
    assert_contains(lines, "\n12 aten::add f32[64] @pair.teacher.layers.*\n");
    assert_contains(lines, "\n102 aten::add f32[64] @pair\n");
}

TEST(work_that_was_never_followed_gets_no_label_from_a_kernel_that_it_shares) {
    struct model *model = model_open("run.ktap");
    for (int step = 0; step < 6; step++) {
        model->is_following = step < 2;
        run_step(model, "", 8, 5);
    }
    for (int i = 0; i < 7; i++) {
        CALL(model, "aten::topk");
        CALL(model, "aten::mul", .kernel = "binary");
    }
    model_end(model);
    json_object *report = shell_json("kerntap report run.ktap --by operator --format json");
    assert_int_equal(number_at(report, "/operator_coverage/total_ns") -
                         number_at(report, "/operator_coverage/named_ns"),
                     14 * 100000);
}

static json_object *steps_with_slowing(int first, int last) {
    struct model *model = model_open(text("%d.ktap", last));
    for (int step = 1; step <= 12; step++) {
        const uint64_t start_ns = model->gpu->now_ns;
        run_step(model, "", 8, 5);
        if (step >= first && step <= last)
            SYNTHETIC_ADD(model->gpu, following, start_ns, model->gpu->now_ns - start_ns, 1, FOLLOWING_CHECK, 38, true);
    }
    model_end(model);
    return shell_json("kerntap report %d.ktap --by step --format json", last);
}

TEST(steps_that_paid_for_learning_are_not_steady_unless_all_did) {
    json_object *report = steps_with_slowing(5, 6);
    assert_string_equal(text_at(report, "/step_list/3/kind"), "steady");
    assert_string_equal(text_at(report, "/step_list/4/kind"), "other");
    assert_string_equal(text_at(report, "/step_list/5/cause"), "kerntap was learning its operators");
    assert_string_equal(text_at(report, "/step_list/6/kind"), "steady");
    assert_int_equal(number_at(steps_with_slowing(1, 12), "/steps/steady_count"), 11);
}
