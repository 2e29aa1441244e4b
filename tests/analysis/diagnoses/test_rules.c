/* Each rule, on a made-up kernel: where it speaks, and the nearest cases in which it must not. */
#include "support/harness.h"
#include "support/synthetic.h"

#define PERCENT ".pct_of_peak_sustained_elapsed"
#define LSU(what, rest) "l1tex__" what "_pipe_lsu_mem_" rest ".sum"

/* A kernel of 100 µs at 1 GHz that has no fault and is near no peak. The SMs have 1e7 cycles together, and DRAM could
 * move 1e8 bytes. The first settings are those of the launch. */
static const struct setting {
    const char *key, *metric;
    double value, peak_per_cycle;
} settings[] = {
    {"us", NULL, .value = 100},
    {"blocks", NULL, .value = 80000},
    {"threads", NULL, .value = 256},
    {"registers", NULL, .value = 32},
    {"shared", NULL, .value = 0},
    {"local", NULL, .value = 0},
    {"cycles", "sm_elapsed_cycles", .value = 1e5, 1},
    {"active", "sm_active_cycles", .value = 1e5, 1},
    {"warps", "active_warp_cycles", .value = 6e6, 64},
    {"read", "dram_read_bytes", .value = 16e6},
    {"written", "dram_write_bytes", .value = 16e6},
    {"l2", "l2_bytes", .value = 48e6, 4000},
    {"instructions", "instructions", .value = 8e6, 400},
    {"fp32", "fma_instructions", .value = 2e6, 400},
    {"tensor", "tensor_active_cycles", .value = 0, 1},
    {"fp64", "fp64_active_cycles", .value = 0, 1},
    {"l1", "l1tex__data_pipe_lsu_wavefronts.avg" PERCENT, .value = 10},
    {"special", "sm__inst_executed_pipe_xu.avg" PERCENT, .value = 0},
    {"integer", "sm__inst_executed_pipe_alu.avg" PERCENT, .value = 10},
    {"loads", LSU("t_requests", "global_op_ld"), .value = 125e3},
    {"load_sectors", LSU("t_sectors", "global_op_ld"), .value = 5e5},
    {"load_bytes", "smsp__sass_data_bytes_mem_global_op_ld.sum", .value = 16e6},
    {"stores", LSU("t_requests", "global_op_st"), .value = 125e3},
    {"store_sectors", LSU("t_sectors", "global_op_st"), .value = 5e5},
    {"store_bytes", "smsp__sass_data_bytes_mem_global_op_st.sum", .value = 16e6},
    {"local_loads", LSU("t_sectors", "local_op_ld"), .value = 0},
    {"local_stores", LSU("t_sectors", "local_op_st"), .value = 0},
    {"passes", "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", .value = 0},
    {"shared_loads", "smsp__inst_executed_op_shared_ld.sum", .value = 0},
    {"conflicts", LSU("data_bank_conflicts", "shared"), .value = 0},
    {"load_conflicts", LSU("data_bank_conflicts", "shared_op_ld"), .value = 0},
    {"store_conflicts", LSU("data_bank_conflicts", "shared_op_st"), .value = 0},
    {"atomics", "smsp__inst_executed_op_shared_atom.sum", .value = 0},
    {"atomic_passes", "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum", .value = 0},
    {"busiest_slice", "lts__d_atomic_input_cycles_active.max" PERCENT, .value = 0},
    {"mean_slice", "lts__d_atomic_input_cycles_active.avg" PERCENT, .value = 0},
    {"lanes", "smsp__thread_inst_executed_per_inst_executed.ratio", .value = 32},
    {"flop64", "flop_fp64", .value = 0},
    {"flop32", "flop_fp32", .value = 1e8, 25600},
    {"flop16", "flop_fp16", .value = 0},
    {"flop_tensor", "flop_tensor", .value = 0},
    {"multiply_adds", "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", .value = 1e7},
    {"conversions", "smsp__sass_thread_inst_executed_op_conversion_pred_on.sum", .value = 0},
    {"issuing", "stall_selected", .value = 10},
    {"memory_waits", "stall_long_scoreboard", .value = 20},
    {"barrier_waits", "stall_barrier", .value = 0},
    {"result_waits", "stall_wait", .value = 70},
};

enum {
    SETTING_COUNT = G_N_ELEMENTS(settings),
    FIRST_METRIC = 6
};

#define SPILLS "local_loads=3e6 local_stores=3e6 local=96 l1=80 "
#define PRODUCT "instructions=3e7 fp32=2.4e7 multiply_adds=7e8 flop32=1.4e9 shared_loads=3e6 passes=3e6 l1=35 "
#define WAVE "blocks=204 threads=1024 active=7e4 warps=4e6 "

/* `diagnoses` are all the kinds, in order. The first one's sentence holds `evidence`. */
static const struct example {
    const char *changes, *diagnoses, *evidence;
} examples[] = {
    {"", "latency", "For 70% of their time, warps wait for the result of the instruction before"},

    {"load_sectors=4e6 read=7e7", "uncoalesced-load", "touches 32 sectors of 32 bytes, where 4 would hold"},
    {"load_sectors=2e6 load_bytes=64e6 read=64e6", "near-roof", NULL}, /* 16 bytes for each thread */
    {"loads=5e5 load_bytes=2e6 read=64e6", "near-roof", NULL},         /* all threads read one word */
    {"load_sectors=6.25e5 read=64e6", "near-roof", NULL},              /* rows that start within a sector */
    {"store_sectors=4e6 l2=3e8", "uncoalesced-store", "A warp's store touches 32 sectors"},
    {"store_sectors=2e6 store_bytes=64e6 written=64e6", "near-roof", NULL},

    {"passes=8e6 conflicts=7e6 store_conflicts=7e6 l1=85", "bank-conflict", "8 times the passes that it needs"},
    {"passes=3e6 conflicts=3e5 l1=35", "latency", NULL},
    {"passes=32e3 conflicts=31e3", "latency", NULL}, /* bad, but too rare to matter */

    {SPILLS, "local-memory", "96 B of local memory, which makes 86% of all accesses"},
    {"local=96", "latency", NULL}, /* a stack that is never touched */
    {"local_loads=1e4 local_stores=1e4 local=96", "latency", NULL},

    {"busiest_slice=90 mean_slice=1", "atomics", "one slice of the L2 cache busy for 90%"},
    {"atomics=1e5 atomic_passes=8e6 passes=8e6 conflicts=7.9e6 l1=85", "atomics", "shared memory busy for 80%"},
    {"busiest_slice=3 mean_slice=2", "latency", NULL},

    {"lanes=8 instructions=3.2e7", "divergence", "only 8 of a warp's 32 threads"},
    {"lanes=28", "latency", NULL},
    {"lanes=16 read=74e6 instructions=2e6 integer=2", "near-roof", NULL},

    {"fp64=8e4 flop64=1e8 conversions=1e8", "fp64", "in double precision"},
    {"fp64=8e4 flop64=1e8 loads=62500", "near-roof", "peak of FP64"}, /* its data is double too */

    {PRODUCT "stores=1e4 store_sectors=4e4 store_bytes=1.28e6", "no-tensor-cores", "FP32 pipe at 60%"},
    {PRODUCT "tensor=8e4 flop_tensor=1e10 stores=1e4 store_sectors=4e4 store_bytes=1.28e6", "near-roof", NULL},
    {"instructions=3.4e7 fp32=3.2e7 multiply_adds=1e9 flop32=2e9", "near-roof", "FP32"}, /* a polynomial */

    {"blocks=16 active=16e3 warps=128e3 read=4e6 written=4e6", "small-grid", "only 16 blocks for the 100 SMs"},
    {"blocks=100 warps=8e5", "small-grid", "fill 12% of the GPU's warp slots"},
    {"blocks=100 warps=8e5 tensor=9e4", "near-roof", "the tensor cores"},
    {"blocks=16 us=4 cycles=4e3 active=600 warps=4e3 read=1e4 written=1e4 l2=1e5 instructions=1e4 fp32=0 flop32=0",
     "short", "It takes 4.00 µs"},

    {WAVE, "partial-wave", "waves of 200, so the last wave has only 4"},
    {"blocks=200 threads=1024", "latency", NULL},
    {WAVE "read=64e6", "near-roof", NULL},
    {"blocks=8004", "latency", NULL},

    {"active=3e4 warps=1.8e6 read=4e6 written=4e6", "imbalance", "empty for 70% of the time"},
    {"active=85e3 warps=5e6", "latency", NULL},

    {"registers=128 warps=1.5e6", "occupancy", "With 128 registers for each thread, an SM holds 16 of its 64 warps"},
    {"shared=100000 warps=1.5e6", "occupancy", "of shared memory for each block"},
    {"threads=32 warps=3e6", "occupancy", "only 32 threads in a block"},
    {"registers=128 warps=1.5e6 read=64e6", "near-roof", NULL},
    {"registers=128 warps=1.5e6 tensor=5e4", "latency", NULL},

    {"barrier_waits=300", "barrier", "75% of their time waiting for the others"},
    {"barrier_waits=300 read=64e6", "near-roof", NULL},
    {"barrier_waits=300 passes=9e6 l1=92", "shared-peak", NULL}, /* its warps are full */
    {"barrier_waits=60", "latency", NULL},                       /* as in a sound reduction */
    {"barrier_waits=20", "latency", NULL},

    {"passes=9e6 l1=92", "shared-peak", "busy for 90%"},
    {"passes=9e6 l1=92 read=72e6", "near-roof", NULL},
    {"l1=92 loads=9e6 load_sectors=36e6 load_bytes=1152e6", "l1-peak", "L1 cache busy for 92%"},
    {"l1=50 loads=5e6 load_sectors=20e6 load_bytes=640e6", "latency", NULL},
    {"special=90", "special-function-peak", "at 90% of its peak"},
    {"special=90 read=72e6", "near-roof", NULL},
    {"l2=3.4e8", "l2-peak", "at 85% of its peak"},
    {"l2=2.8e8 read=72e6", "near-roof", NULL},
    {"instructions=3.4e7", "instructions", "issued at 85% of the peak"},
    {"integer=90", "instructions", "Integer and logic"},
    {"memory_waits=900", "memory-latency", "A thread's mean load is of 4 bytes"},
    {"memory_waits=900 read=64e6", "near-roof", "80% of the peak of DRAM"},
    {"read=47e6", "", NULL}, /* limited by DRAM, but not near its roof */

    {SPILLS "registers=255 warps=7e5 l1=55 memory_waits=900", "local-memory occupancy", "255 registers"},
};

static void read_changes(const char *changes, double *values) {
    for (size_t i = 0; i < SETTING_COUNT; i++)
        values[i] = settings[i].value;
    g_auto(GStrv) words = g_strsplit_set(changes, " =", 0);
    for (char **word = words; *word && **word; word += 2) {
        size_t i = 0;
        while (i < SETTING_COUNT && !g_str_equal(settings[i].key, *word))
            i++;
        assert_true(i < SETTING_COUNT);
        values[i] = g_ascii_strtod(word[1], NULL);
    }
}

static void add_kernel(struct synthetic *gpu, const char *name, const char *changes) {
    double values[SETTING_COUNT];
    uint64_t numbers[FIRST_METRIC], ids[SETTING_COUNT - FIRST_METRIC];
    read_changes(changes, values);
    for (size_t i = 0; i < FIRST_METRIC; i++)
        numbers[i] = (uint64_t)values[i];
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
        ids[i] = i + 1;
    const struct shape_row row = {.grid_x = numbers[1],
                                  .block_x = numbers[2],
                                  .registers = numbers[3],
                                  .dynamic_shared_bytes = numbers[4],
                                  .local_bytes = numbers[5]};
    const uint64_t shape = synthetic_shape(gpu, name, KIND_KERNEL, row);
    SYNTHETIC_ADD(gpu, measurement, gpu->now_ns, gpu->correlation + 1, .method = MEASURED_BY_REPLAY,
                  .metrics = {ids, G_N_ELEMENTS(ids)}, .values = {values + FIRST_METRIC, G_N_ELEMENTS(ids)});
    synthetic_launch_row(
        gpu, (struct launch_row){.duration_ns = numbers[0] * NS_PER_US, .shape = shape, .flags = LAUNCH_SERIALISED});
}

static struct synthetic *begin_run(void) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){0}, NULL);
    for (size_t i = FIRST_METRIC; i < SETTING_COUNT; i++)
        synthetic_metric(gpu, settings[i].metric, settings[i].peak_per_cycle);
    return gpu;
}

static const char *name_of(size_t example) {
    return keep(g_strdup_printf("example_%02zu", example), g_free);
}

static const char *kinds_of(json_object *kernel) {
    GString *kinds = g_string_new(NULL);
    for (size_t i = 0; i < length_at(kernel, "/diagnoses"); i++)
        g_string_append_printf(kinds, "%s%s", i ? " " : "",
                               text_at(json_object_array_get_idx(json_at(kernel, "/diagnoses"), i), "/kind"));
    return keep(g_string_free(kinds, false), g_free);
}

TEST(each_rule_speaks_where_its_fault_costs_time_and_nowhere_else) {
    struct synthetic *gpu = begin_run();
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
        add_kernel(gpu, name_of(i), examples[i].changes);
    synthetic_end(gpu);
    json_object *report = shell_json("kerntap report --format json");
    unsigned wrong_count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
        json_object *kernel = named_in(report, "/kernels", name_of(i));
        if (g_str_equal(kinds_of(kernel), examples[i].diagnoses) &&
            (!examples[i].evidence || strstr(text_at(kernel, "/diagnoses/0/evidence"), examples[i].evidence)))
            continue;
        print_error("'%s' should give '%s', not %s\n", examples[i].changes, examples[i].diagnoses,
                    json_text(json_at(kernel, "/diagnoses")));
        wrong_count++;
    }
    assert_int_equal(wrong_count, 0);
}

TEST(every_rule_has_an_example_and_a_row_in_the_manual) {
    g_auto(GStrv) kinds = g_strsplit(
        shell_ok("sed -n 's/^    {\"\\([a-z0-9-]*\\)\".*/\\1/p' $SOURCE_DIR/src/analysis/diagnoses/diagnoses.c").out,
        "\n", 0);
    const char *manual = shell_ok("cat $SOURCE_DIR/docs/diagnoses.md").out;
    assert_true(g_strv_length(kinds) > 20);
    for (char **kind = kinds; **kind; kind++) {
        size_t i = 0;
        while (i < G_N_ELEMENTS(examples) && !g_str_equal(examples[i].diagnoses, *kind))
            i++;
        if (i == G_N_ELEMENTS(examples))
            fail_msg("%s has no example", *kind);
        assert_contains(manual, keep(g_strdup_printf("| `%s` |", *kind), g_free));
    }
}

/* The 32 MB that remain take 32 µs at DRAM's peak, and a third of that from the L2 cache. */
TEST(a_gain_leaves_the_time_that_the_bytes_need) {
    struct synthetic *gpu = begin_run();
    add_kernel(gpu, "conflicts", "passes=8e6 conflicts=7e6 l1=85");
    synthetic_end(gpu);
    json_object *report = shell_json("kerntap report --format json");
    assert_near(number_at(report, "/kernels/0/diagnoses/0/gain_ns"), 100000 - 32000 / 3.0, 1e-4);
    assert_string_equal(text_at(report, "/kernels/0/limit"), "bank-conflict");
}

TEST(no_rule_judges_a_kernel_that_waits_for_its_peers) {
    struct synthetic *gpu = begin_run();
    add_kernel(gpu, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "blocks=16 active=16e3 warps=128e3 barrier_waits=300");
    synthetic_end(gpu);
    assert_int_equal(length_at(shell_json("kerntap report --format json"), "/kernels/0/diagnoses"), 0);
}

TEST(without_counters_only_the_launch_is_judged_and_the_page_gives_the_next_command) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){0}, NULL);
    SYNTHETIC_ADD(gpu, setting, .name = "program", .value = "python 'my train.py'");
    const struct shape_row full = {.grid_x = 9000, .block_x = 128, .registers = 255};
    struct shape_row spilling = full;
    spilling.local_bytes = 512;
    const uint64_t shapes[] = {synthetic_kernel(gpu, "few", 8), synthetic_kernel(gpu, "many", 9000),
                               synthetic_shape(gpu, "spilling", KIND_KERNEL, spilling),
                               synthetic_shape(gpu, "fitting", KIND_KERNEL, full)};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        for (unsigned launch = 0; launch < (i ? 100 : 3); launch++)
            synthetic_launch(gpu, shapes[i], 100 * NS_PER_US);
    synthetic_end(gpu);
    json_object *report = shell_json("kerntap report --format json");
    assert_string_equal(kinds_of(named_in(report, "/kernels", "few")), "small-grid");
    assert_string_equal(kinds_of(named_in(report, "/kernels", "spilling")), "local-memory");
    assert_string_equal(kinds_of(named_in(report, "/kernels", "many")), "");
    assert_string_equal(kinds_of(named_in(report, "/kernels", "fitting")), "");
    assert_contains(shell_ok("kerntap report -k many").out,
                    "  kerntap record -o kernel.ktap -k many --set full --pc-sampling -- python 'my train.py'\n");
    assert_contains(shell_ok("kerntap report -k few").out,
                    "-k few --set full --pc-sampling --counters replay --per-site 1 -s 1 --");
}

TEST(a_few_short_launches_do_not_make_a_kernel_too_short_to_tune) {
    struct synthetic *gpu = synthetic_gpu("kerntap.ktap", (struct process_row){0}, NULL);
    const uint64_t shape = synthetic_kernel(gpu, "mostly_long", 9000);
    for (unsigned launch = 0; launch < 100; launch++)
        synthetic_launch(gpu, shape, (launch < 50 ? 5 : 100) * NS_PER_US);
    synthetic_end(gpu);
    assert_string_equal(kinds_of(json_at(shell_json("kerntap report --format json"), "/kernels/0")), "");
    assert_string_equal(kinds_of(json_at(shell_json("kerntap report --by variant --format json"), "/variants/1")),
                        "short");
}
