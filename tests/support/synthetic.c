#include "support/synthetic.h"

#include "base/macros.h"
#include "journal/file.h"

#include <inttypes.h>

const struct device_row synthetic_device = {.uuid = "GPU-",
                                            .name = "Test GPU",
                                            .backend = "cuda",
                                            .architecture = "sm_90",
                                            .sm_count = 100,
                                            .warp_size = 32,
                                            .max_warps_per_sm = 64,
                                            .max_blocks_per_sm = 32,
                                            .registers_per_sm = 65536,
                                            .shared_bytes_per_sm = 233472,
                                            .reserved_shared_bytes = 1024,
                                            .dram_bytes_per_s = 1000 * NS_PER_S};

static void write_bytes(struct synthetic *part, const struct buffer *bytes) {
    if (bytes->failed || fwrite(bytes->data, bytes->size, 1, part->file) != 1 || fflush(part->file) != 0)
        g_error("cannot write %s", part->path);
}

struct synthetic *synthetic_open(const char *folder, struct process_row process) {
    static uint64_t last_pid = 1000;
    process.start_ns = process.start_ns ?: SYNTHETIC_START_NS;
    process.pid = process.pid ?: ++last_pid;
    process.host = process.host ?: "node0";
    process.role = process.role ?: "cuda";
    process.command = process.command ?: "./program";
    process.version = process.version ?: KERNTAP_VERSION;
    struct synthetic *part = g_new0(struct synthetic, 1);
    part->now_ns = process.start_ns;
    part->path =
        g_strdup_printf("%s/%s-%" PRIu64 "-%s" JOURNAL_SUFFIX, folder, process.host, process.pid, process.role);
    part->file = folder_ensure(folder) == 0 ? fopen(part->path, "we") : NULL;
    if (!part->file)
        g_error("cannot create %s", part->path);
    CLEANUP(buffer_free) struct buffer header = {0};
    journal_header_append(&header);
    write_bytes(part, &header);
    synthetic_add(part, &process_table, &process);
    return part;
}

struct synthetic *synthetic_gpu(const char *folder, struct process_row process, const char *name) {
    struct synthetic *part = synthetic_open(folder, process);
    g_autofree char *uuid = g_strconcat(synthetic_device.uuid, process.rank, NULL);
    struct device_row device = synthetic_device;
    device.uuid = uuid;
    device.name = name ?: device.name;
    synthetic_add(part, &device_table, &device);
    return part;
}

void synthetic_flush(struct synthetic *part) {
    CLEANUP(buffer_free) struct buffer payload = {0}, bytes = {0};
    for (size_t id = 0; id < SCHEMA_MAX_TABLES; id++) {
        if (!part->encoders[id] || !part->encoders[id]->row_count)
            continue;
        const struct chunk_header header = chunk_encoder_finish(part->encoders[id], &payload);
        chunk_append(&bytes, header, payload.data, payload.size);
    }
    if (bytes.size)
        write_bytes(part, &bytes);
}

void synthetic_add(struct synthetic *part, const struct table *table, const void *row) {
    struct chunk_encoder **encoder = &part->encoders[table->id];
    *encoder = *encoder ?: g_new0(struct chunk_encoder, 1);
    (*encoder)->table = table;
    chunk_encoder_add(*encoder, row, 1);
    if (chunk_encoder_is_full(*encoder))
        synthetic_flush(part);
}

void synthetic_kill(struct synthetic *part) {
    synthetic_flush(part);
    for (size_t id = 0; id < SCHEMA_MAX_TABLES; id++) {
        if (part->encoders[id])
            chunk_encoder_free(part->encoders[id]);
        g_free(part->encoders[id]);
    }
    fclose(part->file);
    g_free(part->path);
    g_free(part);
}

void synthetic_end(struct synthetic *part) {
    synthetic_flush(part);
    SYNTHETIC_ADD(part, ending, .time_ns = part->now_ns);
    synthetic_kill(part);
}

uint64_t synthetic_shape(struct synthetic *part, const char *name, enum kernel_kind kind, struct shape_row shape) {
    shape.id = shape.kernel = ++part->shape_count;
    SYNTHETIC_ADD(part, kernel, shape.kernel, name, kind);
    synthetic_add(part, &shape_table, &shape);
    return shape.id;
}

uint64_t synthetic_kernel(struct synthetic *part, const char *name, uint64_t blocks) {
    const struct shape_row shape = {
        .grid_x = blocks, .grid_y = 1, .grid_z = 1, .block_x = 256, .block_y = 1, .block_z = 1, .registers = 32};
    return synthetic_shape(part, name, KIND_KERNEL, shape);
}

uint64_t synthetic_metric(struct synthetic *part, const char *name, double peak_per_sm_cycle) {
    g_autofree char *source = g_strconcat("vendor__", name, ".sum", NULL);
    SYNTHETIC_ADD(part, metric, .id = ++part->metric_count, .name = name, .source = source,
                  .unit = g_str_has_suffix(name, "bytes") ? "byte" : "", .rollup = "sum");
    if (peak_per_sm_cycle > 0)
        SYNTHETIC_ADD(part, peak, .metric = part->metric_count, .per_sm_cycle = peak_per_sm_cycle);
    return part->metric_count;
}

void synthetic_launch_row(struct synthetic *part, struct launch_row row) {
    row.start_ns = part->now_ns;
    row.correlation = row.correlation ?: ++part->correlation;
    part->now_ns += row.duration_ns;
    synthetic_add(part, &launch_table, &row);
}

void synthetic_launch(struct synthetic *part, uint64_t shape, uint64_t duration_ns) {
    synthetic_launch_row(part, (struct launch_row){.duration_ns = duration_ns, .shape = shape});
}
