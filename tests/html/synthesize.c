/* Writes made-up recordings for the tests and the benchmark of the HTML report.
 * usage: synthesize FOLDER SCENE [COUNT]; `scenes` lists them. */
#include "base/host.h"
#include "journal/writer.h"

#include <math.h>
#include <stdio.h>

#define SM_CYCLES_PER_NS 1.8
#define DRAM_BYTES_PER_NS 4000.0

enum {
    SAMPLE_NS = 100000,
    THREAD = 4001
};

enum {
    DRAM_READ,
    DRAM_WRITE,
    INSTRUCTIONS,
    FMA,
    TENSOR,
    SM_ACTIVE,
    SM_ELAPSED,
    METRIC_COUNT
};

/* Each metric's peak is `per_ns` for each nanosecond. */
static const struct made_metric {
    const char *name, *unit;
    double per_ns;
} metrics[METRIC_COUNT] = {
    {"dram_read_bytes", "byte", DRAM_BYTES_PER_NS},      {"dram_write_bytes", "byte", DRAM_BYTES_PER_NS},
    {"instructions", "inst", 528 * SM_CYCLES_PER_NS},    {"fma_instructions", "inst", 528 * SM_CYCLES_PER_NS},
    {"tensor_active_cycles", "cycle", SM_CYCLES_PER_NS}, {"sm_active_cycles", "cycle", SM_CYCLES_PER_NS},
    {"sm_elapsed_cycles", "cycle", SM_CYCLES_PER_NS}};

static const struct made_kernel {
    const char *name;
    uint64_t duration_ns;
    double shares[METRIC_COUNT]; /* of the peaks */
} kernels[] = {
    {"_Z9gemm_bf16PKfS0_Pf", 900000, {.2, .1, .2, .02, .8, 1}},
    {"_Z7softmaxPKfPf", 500000, {.5, .4, .3, .1, 0, 1}},
    {"_Z10layer_normPKfPf", 300000, {.2, .1, .7, .3, 0, 1}},
    {"_Z9adam_stepPf", 700000, {.1, .1, .1, .05, 0, 1}},
    {"_Z4tinyv", 1500, {.01, 0, .01, 0, 0, .1}},
};

struct scene {
    const char *folder;
    struct journal *journal;
    GRand *random;
    uint64_t start_ns, now_ns, correlation, path_count;
    GArray *samples; /* double[METRIC_COUNT], from start_ns on */
};

static struct journal *open_journal(const char *folder, const char *role) {
    struct journal *journal;
    if (g_mkdir_with_parents(folder, 0777) != 0 || journal_open(folder, role, &journal) != 0)
        g_error("cannot write %s", folder);
    JOURNAL_ADD(journal, device, 0, "GPU-0", "Made-up GPU", "cuda", "sm_90", 132, 32, 64, 32, 65536, 233472, 1024,
                (uint64_t)(DRAM_BYTES_PER_NS * 1e9));
    return journal;
}

static void close_journal(struct journal *journal) {
    journal_end(journal, 0, 0);
    journal_free(journal);
}

/* Its shape has the same id. */
static void add_kernel(struct scene *scene, uint64_t id, const char *name, enum kernel_kind kind) {
    JOURNAL_ADD(scene->journal, kernel, id, name, kind);
    JOURNAL_ADD(scene->journal, shape, id, id, 0, 1, 1024, 2, 1, 256, 1, 1, .registers = 32);
}

static uint64_t add_path(struct scene *scene, uint64_t parent, enum frame_kind kind, const char *name,
                         const char *file) {
    const uint64_t id = ++scene->path_count;
    JOURNAL_ADD(scene->journal, frame, id, kind, name, file, .line = kind == FRAME_PYTHON ? 10 * id : 0);
    JOURNAL_ADD(scene->journal, path, id, parent, id);
    return id;
}

/* It starts now, on stream 7 unless it has one. */
static void add_launch(struct scene *scene, struct launch_row row, uint64_t gap_ns) {
    row.start_ns = scene->now_ns;
    row.stream = row.stream ?: 7;
    row.correlation = ++scene->correlation;
    journal_add(scene->journal, &launch_table, &row, 1);
    scene->now_ns += row.duration_ns + gap_ns;
}

static void run_kernel(struct scene *scene, unsigned index, uint64_t range, uint64_t stack) {
    const struct made_kernel *kernel = &kernels[index];
    const uint64_t duration_ns = (uint64_t)((double)kernel->duration_ns * g_rand_double_range(scene->random, .9, 1.1));
    const uint64_t from_ns = scene->now_ns - scene->start_ns, to_ns = from_ns + duration_ns;
    g_array_set_size(scene->samples, to_ns / SAMPLE_NS + 1);
    for (uint64_t i = from_ns / SAMPLE_NS; i < scene->samples->len; i++) {
        const double overlap_ns = (double)(MIN(to_ns, (i + 1) * SAMPLE_NS) - MAX(from_ns, i * SAMPLE_NS));
        for (unsigned m = 0; m < METRIC_COUNT; m++)
            g_array_index(scene->samples, double, i *METRIC_COUNT + m) +=
                kernel->shares[m] * metrics[m].per_ns * overlap_ns * g_rand_double_range(scene->random, .9, 1.1);
    }
    add_launch(scene, (struct launch_row){.duration_ns = duration_ns, index + 1, .range = range, stack}, 2000);
}

static void write_samples(const struct scene *scene) {
    struct journal *journal = open_journal(scene->folder, "sampler");
    for (unsigned m = 0; m < METRIC_COUNT; m++) {
        JOURNAL_ADD(journal, metric, m + 1, 0, metrics[m].name, metrics[m].name, metrics[m].unit, "sum", 0);
        if (m < SM_ACTIVE)
            JOURNAL_ADD(journal, peak, m + 1, m > DRAM_WRITE ? metrics[m].per_ns / SM_CYCLES_PER_NS : 0,
                        m > DRAM_WRITE ? 0 : metrics[m].per_ns);
    }
    for (uint64_t i = 0; i < scene->samples->len; i++) {
        double *values = &g_array_index(scene->samples, double, i *METRIC_COUNT);
        values[SM_ELAPSED] = SAMPLE_NS * SM_CYCLES_PER_NS;
        JOURNAL_ADD(journal, sample, scene->start_ns + i * SAMPLE_NS, SAMPLE_NS, 0, {values, METRIC_COUNT});
    }
    close_journal(journal);
}

static void end_range(struct scene *scene, uint64_t path, uint64_t start_ns) {
    JOURNAL_ADD(scene->journal, range, start_ns, scene->now_ns - start_ns, THREAD, path, 0);
}

/* Steps of a copy, 4 × (gemm, softmax, layer_norm) in "forward", and adam_step and tiny in "optimizer". */
static void write_training(struct scene *scene, uint64_t step_count) {
    for (unsigned i = 0; i < G_N_ELEMENTS(kernels); i++)
        add_kernel(scene, i + 1, kernels[i].name, KIND_KERNEL);
    add_kernel(scene, 6, "Copy host to device", KIND_COPY);
    const uint64_t step = add_path(scene, 0, FRAME_RANGE, "step", "");
    const uint64_t forward = add_path(scene, step, FRAME_RANGE, "forward", "");
    const uint64_t optimizer = add_path(scene, step, FRAME_RANGE, "optimizer", "");
    const uint64_t train = add_path(scene, 0, FRAME_PYTHON, "train", "/home/user/train.py");
    const uint64_t model = add_path(scene, train, FRAME_PYTHON, "model", "/home/user/model.py");
    const uint64_t update = add_path(scene, train, FRAME_PYTHON, "update", "/lib/python3/site-packages/optim.py");
    JOURNAL_ADD(scene->journal, thread_label, THREAD, "trainer", 1);
    for (uint64_t i = 0; i < step_count; i++) {
        const uint64_t step_ns = scene->now_ns;
        add_launch(scene, (struct launch_row){.duration_ns = 400000, 6, 9, .size_bytes = 16 << 20}, 10000);
        const uint64_t forward_ns = scene->now_ns;
        for (unsigned k = 0; k < 12; k++)
            run_kernel(scene, k % 3, forward, model);
        end_range(scene, forward, forward_ns);
        const uint64_t optimizer_ns = scene->now_ns;
        run_kernel(scene, 3, optimizer, update);
        run_kernel(scene, 4, optimizer, update);
        end_range(scene, optimizer, optimizer_ns);
        JOURNAL_ADD(scene->journal, wait, optimizer_ns, scene->now_ns - optimizer_ns, THREAD, "cudaStreamSynchronize",
                    optimizer, update);
        end_range(scene, step, step_ns);
        scene->now_ns += g_rand_int_range(scene->random, 500000, 900000);
    }
    write_samples(scene);
}

/* One kernel of 1 ms that does 2 GFLOP on 1 GB, measured exactly. */
static void write_flop(struct scene *scene, uint64_t count) {
    static const char *const names[] = {"dram_read_bytes", "dram_write_bytes", "flop_fp32"};
    add_kernel(scene, 1, "saxpy", KIND_KERNEL);
    for (unsigned m = 0; m < G_N_ELEMENTS(names); m++) {
        JOURNAL_ADD(scene->journal, metric, m + 1, 0, names[m], names[m], m < 2 ? "byte" : "flop", "sum", 0);
        JOURNAL_ADD(scene->journal, peak, m + 1, 0, m < 2 ? DRAM_BYTES_PER_NS : 60000);
    }
    for (uint64_t i = 0; i < count; i++) {
        JOURNAL_ADD(scene->journal, measurement, scene->now_ns, scene->correlation + 1, 0, MEASURED_EXACTLY,
                    {(uint64_t[]){1, 2, 3}, 3}, {(double[]){6e8, 4e8, 2e9}, 3}, 1);
        add_launch(scene, (struct launch_row){.duration_ns = 1000000, 1, .flags = LAUNCH_SERIALISED}, 1000);
    }
}

/* Random launches of 300 kernels on four streams: hard to compress. */
static void write_storm(struct scene *scene, uint64_t count) {
    for (unsigned i = 1; i <= 300; i++) {
        g_autofree char *name = g_strdup_printf("kernel_%u", i);
        add_kernel(scene, i, name, KIND_KERNEL);
    }
    for (uint64_t i = 0; i < count; i++)
        add_launch(scene,
                   (struct launch_row){.duration_ns = (uint64_t)exp(g_rand_double_range(scene->random, 7, 12)),
                                       g_rand_int_range(scene->random, 1, 301),
                                       1 + i / 50 % 4},
                   g_rand_int_range(scene->random, 500, 5000));
}

/* Markup and bytes that are not UTF-8 wherever a user's text goes; also a loss, a window and overlapping kernels. */
static void write_odd(struct scene *scene, uint64_t count) {
    const char *text = "</script><img src=x onerror=\"document.title='run'\">\xff\xe2\x80\xae<!--";
    add_kernel(scene, 1, text, KIND_KERNEL);
    add_kernel(scene, 2, "__proto__", KIND_KERNEL);
    add_kernel(scene, 3, text, KIND_COPY);
    const uint64_t range = add_path(scene, 0, FRAME_RANGE, text, ""),
                   stack = add_path(scene, 0, FRAME_PYTHON, text, text);
    JOURNAL_ADD(scene->journal, thread_label, THREAD, text, 1);
    JOURNAL_ADD(scene->journal, setting, text, text);
    JOURNAL_ADD(scene->journal, notice, scene->now_ns, text);
    JOURNAL_ADD(scene->journal, loss, "launches", 12, text);
    JOURNAL_ADD(scene->journal, window, scene->now_ns, 1);
    for (uint64_t i = 0; i < count; i++) {
        add_launch(scene, (struct launch_row){.duration_ns = 100000, 1 + i % 3, .range = range, stack, 1}, 0);
        scene->now_ns -= 50000;
    }
    end_range(scene, range, scene->start_ns);
    JOURNAL_ADD(scene->journal, window, scene->now_ns, 0);
}

static void write_nothing(G_GNUC_UNUSED struct scene *scene, G_GNUC_UNUSED uint64_t count) {}

static const struct {
    const char *name;
    void (*write)(struct scene *scene, uint64_t count);
} scenes[] = {{"training", write_training},
              {"flop", write_flop},
              {"storm", write_storm},
              {"odd", write_odd},
              {"nothing", write_nothing}};

int main(int argc, char **argv) {
    for (size_t i = 0; argc >= 3 && i < G_N_ELEMENTS(scenes); i++) {
        if (!g_str_equal(argv[2], scenes[i].name))
            continue;
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        g_autoptr(GArray) samples = g_array_new(false, true, METRIC_COUNT * sizeof(double));
        const uint64_t start_ns = (uint64_t)(g_get_real_time() + G_USEC_PER_SEC) * 1000;
        struct scene scene = {argv[1], open_journal(argv[1], "cuda"), random, start_ns, start_ns, .samples = samples};
        scenes[i].write(&scene, argc > 3 ? g_ascii_strtoull(argv[3], NULL, 10) : 30);
        close_journal(scene.journal);
        return 0;
    }
    fputs("usage: synthesize FOLDER training|flop|storm|odd|nothing [COUNT]\n", stderr);
    return 2;
}
