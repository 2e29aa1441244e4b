#include "analysis/operators/plain_names.h"
#include "analysis/operators/sources.h"
#include "model.h"

/* The FLOP are those that PyTorch's formulas give for these shapes. */
TEST(flop_and_bytes_follow_from_the_shapes) {
    struct model *model = model_open("run.ktap");
    CALL(model, "aten::addmm", "bf16:32 bf16:8,16 bf16:16,32");
    CALL(model, "aten::baddbmm", "f32:1 f32:3,4,5 f32:3,5,6");
    CALL(model, "aten::cudnn_convolution", "f32:2,3,32,32 f32:8,3,3,3 =1,1 =2,2 =1,1");
    CALL(model, "aten::_flash_attention_forward", "bf16:2,10,4,8 bf16:2,20,2,8 bf16:2,20,2,8");
    CALL(model, "aten::_cudnn_attention_backward", "bf16:2,4,10,8 bf16:2,4,10,8 bf16:2,4,20,8 bf16:2,4,20,8");
    CALL(model, "aten::mul", "bf16:4,100 f32:100");
    /* One call, whose first kernel comes twice. */
    for (const char *const *kernel = (const char *const[]){"reorder", "reorder", "dgrad", "reorder", "wgrad", NULL};
         *kernel; kernel++)
        CALL(model, "aten::convolution_backward", "f32:2,8,16,16 f32:2,3,32,32 f32:8,3,3,3 =8 =2 =1 =1 =0 =0 =1 =1,1,0",
             .kernel = *kernel);
    model_end(model);
    json_object *report = shell_json("kerntap report run.ktap --by operator --format json");
#define OF(name, key) number_at(named_in(report, "/operators", name), "/" key)
    assert_int_equal(OF("::addmm", "flop"), 2 * 8 * 16 * 32);
    assert_int_equal(OF("::addmm", "least_bytes"), 2 * (8 * 16 + 16 * 32 + 8 * 32));
    assert_int_equal(OF("baddbmm", "flop"), 2 * 3 * 4 * 5 * 6);
    assert_int_equal(OF("cudnn_convolution", "flop"), 221184);
    assert_int_equal(OF("convolution_backward", "calls"), 1);
    assert_int_equal(OF("convolution_backward", "flop"), 2 * 221184);
    assert_int_equal(OF("attention_forward", "flop"), 2 * 2 * (2 * 4 * 10 * 20 * 8));
    assert_int_equal(OF("attention_backward", "flop"), 5 * 2 * (2 * 4 * 10 * 20 * 8));
    assert_int_equal(OF("::mul", "least_bytes"), 800 + 400 + 1600);
    assert_null(json_at(named_in(report, "/operators", "::mul"), "/flop"));
}

TEST(inductors_names_split_into_operators) {
    assert_string_equal(
        keep(inductor_fused_operators("triton_red_fused__to_copy_add_gelu_backward_native_layer_norm_view_13"), g_free),
        "_to_copy+add+gelu_backward+native_layer_norm+view");
    assert_null(inductor_fused_operators("triton_poi_fused_7"));
    assert_null(inductor_fused_operators("my_fused_kernel_1"));
}

TEST(templates_are_named_by_what_they_do) {
    assert_string_equal(
        keep(kernel_plain_name("void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
                               "std::array<char*, 3ul> >(int)"),
             g_free),
        "add<float> (vectorized)");
    assert_string_equal(keep(kernel_plain_name("void mine::reduce_kernel<AddFunctor<float> >()"), g_free),
                        "void mine::reduce_kernel<AddFunctor<float> >()");
}

TEST(the_ranges_of_emit_nvtx_give_operators_in_a_first_release_recording) {
    struct synthetic *gpu = synthetic_gpu("run.ktap", (struct process_row){0}, NULL);
    const char *const names[] = {
        "autograd::engine::evaluate_function: MmBackward0, op_id = 3, sizes = [], input_op_ids = []",
        "aten::mm, seq = 7, op_id = 41, sizes = [[4, 8], [8, 2], []], input_op_ids = [(39,0)]", "my note"};
    for (uint64_t id = 1; id <= G_N_ELEMENTS(names); id++) {
        SYNTHETIC_ADD(gpu, frame, id, FRAME_RANGE, .name = names[id - 1]);
        SYNTHETIC_ADD(gpu, path, id, id - 1, id);
    }
    SYNTHETIC_ADD(gpu, range, gpu->now_ns, 10, .path = 3);
    synthetic_launch_row(gpu,
                         (struct launch_row){.duration_ns = 5, .shape = synthetic_kernel(gpu, "gemm", 1), .range = 3});
    synthetic_end(gpu);
    json_object *row = json_at(shell_json("kerntap report run.ktap --by operator --format json"), "/operators/0");
    assert_string_equal(json_text(json_at(row, "/shapes")), "[[4,8],[8,2]]");
    assert_string_equal(text_at(row, "/phase"), "backward");
    assert_int_equal(number_at(row, "/flop"), 128);
    assert_null(json_at(row, "/dtypes"));
}

/* The device's peak is 1,000 bytes a nanosecond. */
static void call_measured(struct model *model, uint64_t blocks, uint64_t duration_ns, double dram_share) {
    struct synthetic *gpu = model->gpu;
    SYNTHETIC_ADD(gpu, measurement, gpu->now_ns, gpu->correlation + 1, .method = MEASURED_EXACTLY,
                  .metrics = {(uint64_t[]){1, 2}, 2},
                  .values = {(double[]){1000 * dram_share * (double)duration_ns, 0}, 2});
    CALL(model, "aten::sum", "f32:8", .blocks = blocks, .duration_ns = duration_ns);
}

/* The mean of these launches is at 70% of the peak, but those with most of the time are not. */
TEST(an_operator_has_one_limit_in_every_format) {
    struct model *model = model_open("kerntap.ktap");
    model->is_following = true;
    synthetic_metric(model->gpu, "dram_read_bytes", 0);
    synthetic_metric(model->gpu, "dram_write_bytes", 0);
    for (int i = 0; i < 10; i++)
        call_measured(model, 400, 40 * NS_PER_US, 1);
    call_measured(model, 4000, 600 * NS_PER_US, 0.5);
    model_end(model);
    json_object *row = json_at(shell_json("kerntap report --by operator --format json"), "/operators/0");
    assert_near(number_at(row, "/share_of_peak/dram/value"), 0.7, 0.01);
    assert_string_equal(text_at(row, "/limit"), "unknown");
    assert_contains(shell_ok("kerntap report --by operator").out, " unknown ");
    assert_contains(shell_ok("kerntap report --by operator --format csv").out, ",unknown,");
}
